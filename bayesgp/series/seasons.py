"""The periods of a series, from its data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar

from bayesgp._types import Array
from bayesgp.data.training import is_remote, spacing
from bayesgp.model.numeric.process import Process
from bayesgp.optimize.periods import residual, waves
from bayesgp.series.background import Background
from bayesgp.series.clock import CALENDAR, time_column, times_of
from bayesgp.series.cycles import Spectrum

LEAST_TIMES, _MOST_TIMES, _MOST_SEASONS, _MOST_HARMONICS = 16, 20_000, 3, 8
# The chance of a false season in each test. One costs little, since its amplitude is then fitted.
_LEVEL = 0.005
# How many cycles must have been seen: of a period of the calendar, and of one that is searched for.
_KNOWN_CYCLES, _FOUND_CYCLES = 1.5, 3
# A round period is taken if it costs less than these nats, or slips less than this share of a cycle in all.
_ROUNDING, _SLIP = 3.0, 0.1


def seasons_of(process: Process) -> list[float]:
    """Return the periods along a process's one input, longest first."""
    data = process.data
    column = time_column(data, None)
    times, signal = times_of(data, column), process.likelihood.given(data.known).signal(data.y)
    near = ~is_remote(times)
    times, tick = np.unique(times[near], return_inverse=True)
    times, y = times[-_MOST_TIMES:], (np.bincount(tick, signal[near]) / np.bincount(tick))[-_MOST_TIMES:]
    if len(times) < LEAST_TIMES or not np.ptp(y):
        return []
    span = float(np.ptp(times))
    calendar = () if column.kind == "number" else tuple(span / period for period in CALENDAR.values())
    series = _Series((times - times[0]) / span, (y - y.mean()) / y.std(), calendar)
    while len(series.found) < _MOST_SEASONS and (frequency := series.next_season()):
        series = series.plus(frequency)
    return [float(f"{span / frequency:.7g}") for frequency in sorted(series.found)]


@dataclass(frozen=True, eq=False)
class _Series:
    """A standardized y at times from 0 to 1. A frequency counts the cycles in that span."""

    x: Array
    y: Array
    calendar: tuple[float, ...]
    found: tuple[float, ...] = ()

    def plus(self, frequency: float) -> Self:
        return replace(self, found=(*self.found, frequency))

    @cached_property
    def highest(self) -> float:
        """The frequency with two times a cycle where the times are closest, and a little room."""
        return 0.52 / spacing(self.x, 0.1)

    def harmonics(self, frequency: float) -> int:
        return max(int(min(self.highest / frequency, _MOST_HARMONICS, len(self.x) / 8)), 1)

    @cached_property
    def basis(self) -> Array:
        """The trend and the seasons found so far."""
        cycles = (waves(each * self.x, self.harmonics(each)) for each in self.found)
        return np.hstack([np.vander(2 * self.x - 1, 3), *cycles])

    @cached_property
    def background(self) -> Background:
        return Background.fitted(self.x, self.y, self.basis)

    def next_season(self) -> float | None:
        """Try the calendar, and then search the spectrum."""
        if residual(self.basis, self.y).std() < 1e-5:
            return None
        known = [f for f in self.calendar if _KNOWN_CYCLES <= f <= self.highest / 1.5 and self.is_new(f)]
        chances = {frequency: self.chance(frequency) for frequency in known}
        if real := [frequency for frequency in known if chances[frequency] < _LEVEL]:
            # A longer period can pose as a shorter one through its overtones, but not the reverse.
            return self.refined(max(real))
        z = self.background.innovations(self.y, self.basis)
        z = np.clip(z, -4 * z.std(), 4 * z.std())
        line = Spectrum(self.x, z - z.mean()).strongest(_LEVEL, _FOUND_CYCLES)
        return self.refined(line) if line and self.is_new(line) else None

    def is_new(self, frequency: float) -> bool:
        """Whether it is no overtone of a season, nor a sideband from a season's change over time."""
        return all(abs(frequency - max(round(frequency / f), 1) * f) > 1.5 for f in self.found)

    def chance(self, frequency: float) -> float:
        """Return the probability of so strong a season at a frequency that was named beforehand."""
        # A background that is fitted without the season would mistake it for wandering.
        background, chances = self.plus(frequency).background, []
        before, rank = background.innovations(self.y, self.basis), _rank(self.basis)
        for harmonics in {1, min(2, self.harmonics(frequency)), self.harmonics(frequency)}:
            basis = np.c_[self.basis, waves(frequency * self.x, harmonics)]
            after, added = background.innovations(self.y, basis), _rank(basis) - rank
            left = len(after) - rank - added
            if added > 0 and left > 0:
                chances.append(stats.beta.cdf(after @ after / (before @ before), left / 2, added / 2))
        return float(len(chances) * min(chances)) if chances else 1.0

    def refined(self, frequency: float) -> float:
        """Tune a frequency; prefer one of the calendar, or a whole number of steps, if that does as well."""
        background, harmonics = self.plus(frequency).background, min(self.harmonics(frequency), 3)

        def misfit(frequency: float) -> float:
            return background.misfit(self.y, np.c_[self.basis, waves(frequency * self.x, harmonics)])

        best = minimize_scalar(misfit, bounds=(frequency - 0.4, frequency + 0.4))
        steps = np.rint(np.diff(self.x) / spacing(self.x, 0.5)).sum()
        for rounded in (*self.calendar, steps / max(round(steps / best.x), 1)):
            slip = abs(rounded - best.x)
            if slip < _SLIP or (slip < 0.5 and misfit(rounded) < best.fun + _ROUNDING):
                return float(rounded)
        return float(best.x)


def _rank(basis: Array) -> int:
    return int(np.linalg.matrix_rank(basis, rtol=1e-8))
