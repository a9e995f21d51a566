"""The seasons of a series: periods that stand out from a trend and from its own `Background`.

Periods of the calendar are tested by name, which needs little evidence. Others are searched for among the
periodogram's peaks.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, stats
from scipy.optimize import minimize_scalar

from bayesgp._types import Array
from bayesgp.data.encoding import Column
from bayesgp.data.training import is_remote, spacing
from bayesgp.kernels import Periodic
from bayesgp.kernels.durations import MONTH, YEAR, Clock
from bayesgp.model.numeric.process import Process
from bayesgp.optimize.periods import residual, waves
from bayesgp.series.background import Background
from bayesgp.series.clock import CALENDAR, span_text, time_column, times_of
from bayesgp.series.cycles import LEAST_CYCLES, strongest_line

#: Fewer times cannot tell a season from a trend and noise, which already take six parameters.
LEAST_TIMES = 16
# These bound the cost, of the search and of the fits that follow.
_MOST_TIMES, _MOST_SEASONS, _MOST_HARMONICS = 20_000, 3, 8
# Odds of 20 to 1, in nats: what it takes to give up the simpler of two periods.
_CLEAR = 3.0


@dataclass(frozen=True)
class Season:
    """A period along a column, with `Periodic`'s meaning of `period` and `calendar`."""

    column: Column
    period: float
    calendar: bool = True

    def cycles(self, times: Array) -> Array:
        """Count the cycles up to each time."""
        dated = self.calendar and self.column.kind == "date"
        clock = Clock.of(self.period, self.column.zone or "") if dated else None
        return (clock.read(times)[0] if clock else times) / self.period

    def kernel(self, columns: str | None) -> Periodic:
        """Return its kernel, whose period is no more exact than it prints."""
        return Periodic(period=float(f"{self.period:.7g}"), calendar=self.calendar, columns=columns)

    @property
    def name(self) -> str:
        """Its name in the calendar, or its length."""
        if self.column.kind == "number":
            return f"period {self.period:.4g}"
        named = (name for name, days in CALENDAR.items() if np.isclose(self.period, days))
        return next(named, span_text(self.period, self.column))

    @property
    def source(self) -> str:
        """Its kernel as a user would type it."""
        if self.column.kind == "number":
            period = f"{self.period:.5g}"
        elif self.period in (MONTH, 3 * MONTH, YEAR):
            period = f"pd.DateOffset(months={self.period / MONTH:.0f})"
        else:
            period = f"pd.Timedelta(days={self.period:.7g})"
        return f"kernels.Periodic(period={period}{'' if self.calendar else ', calendar=False'})"


def seasons_of(process: Process) -> list[Season]:
    """Return the seasons along a process's time, longest first."""
    data = process.data
    column = time_column(data, None)
    signal = process.likelihood.given(data.known).signal(data.y)
    others = data.X[:, (data.encoder.owner != data.encoder.inputs.index(column)) & ~data.encoder.coded]
    if 0 < others.shape[1] < len(signal) / 4:
        # What the other inputs explain would drown a season. Among few rows they would explain that too.
        signal = residual(np.c_[np.ones(len(signal)), others - others.mean(axis=0)], signal)
    # A false season costs little, since its amplitude is then fitted.
    series = _Series.of(column, times_of(data, column), signal, level=0.005)
    while series and len(series.found) < _MOST_SEASONS and (season := series.next_season()):
        series = series.plus(season)
    return sorted(series.found if series else (), key=lambda season: -season.period)


def leftover_season(column: Column, times: Array, errors: Array, level: float) -> tuple[Season, float] | None:
    """Return a season in a fit's errors, and its share of their variance. Each test has this `level`."""
    series = _Series.of(column, times, errors, level)
    if not series or not (season := series.next_season()) or series.span < LEAST_CYCLES * season.period:
        return None
    return season, float(1 - residual(series.waves(season), series.y).var())


@dataclass(frozen=True, eq=False)
class _Series:
    """A standardized y at increasing times, and the seasons found so far."""

    column: Column
    times: Array
    y: Array
    #: The chance that one test finds a season where there is none.
    level: float
    found: tuple[Season, ...] = ()

    @classmethod
    def of(cls, column: Column, times: Array, y: Array, level: float) -> Self | None:
        """Average y over each time; None if too little is left to hold a season."""
        near = ~is_remote(times)
        times, tick = np.unique(times[near], return_inverse=True)
        times, y = times[-_MOST_TIMES:], (np.bincount(tick, y[near]) / np.bincount(tick))[-_MOST_TIMES:]
        if len(times) < LEAST_TIMES or not np.ptp(y):
            return None
        return cls(column, times, (y - y.mean()) / y.std(), level)

    def plus(self, season: Season) -> Self:
        return replace(self, found=(*self.found, season))

    def next_season(self) -> Season | None:
        """Try the calendar, and then search the spectrum."""
        if residual(self.basis, self.y).std() < 1e-5:
            return None
        quarter, month = Season(self.column, 3 * MONTH), Season(self.column, MONTH)
        # Shortest first: a longer period can pose as a shorter one through its overtones.
        for season in reversed(self.named):
            if season not in (quarter, month) and self.has(season):
                # But the overtones of a year hold a quarter, which may be all that there is.
                inner = season.period == YEAR and self.has(quarter) and not self.plus(quarter).has(season)
                return self.refined(quarter if inner else season)
        # Many periods lie near an overtone of these two, as ten days do. So they must add to the best line.
        line = (line := self.line()) and self.fundamental(line)
        rest = self.plus(line) if line else self
        for season in (month, quarter) if self.named else ():
            # One step in y would pass for two cycles of a season that restarts.
            if rest.has(season, 2.5) and (tuned := rest.refined(season)).period in (season.period, 30):
                return tuned
        return line

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.times))

    @cached_property
    def x(self) -> Array:
        """The times, from 0 to 1. A frequency counts the cycles in that span."""
        return (self.times - self.times[0]) / self.span

    @cached_property
    def shortest(self) -> float:
        """The period with two times a cycle where the times are closest, and a little room."""
        return spacing(self.times, 0.1) / 0.52

    @cached_property
    def named(self) -> list[Season]:
        """The calendar's periods, longest first."""
        return [] if self.column.kind == "number" else [Season(self.column, p) for p in CALENDAR.values()]

    def waves(self, season: Season, most: int = _MOST_HARMONICS) -> Array:
        """Return the harmonics of a season that these times can show, with eight times for each."""
        harmonics = max(int(min(season.period / self.shortest, len(self.x) / 8, most)), 1)
        return waves(season.cycles(self.times), harmonics)

    @cached_property
    def basis(self) -> Array:
        """A parabola, and the seasons found so far."""
        return _joined(np.vander(2 * self.x - 1, 3), *map(self.waves, self.found))

    @cached_property
    def background(self) -> Background:
        return Background.fitted(self.x, self.y, self.basis)

    def slip(self, season: Season, other: Season, overtones: float = np.inf) -> float:
        """Return by how many cycles in all a season misses the nearest of another's first overtones."""
        nearest = np.clip(round(other.period / season.period), 1, overtones)
        return self.span * abs(1 / season.period - nearest / other.period)

    def is_new(self, season: Season, overtones: float = np.inf) -> bool:
        """Whether it is no overtone of a season found, nor a sideband from that one's change over time."""
        return all(self.slip(season, other, overtones) > 1.5 for other in self.found)

    def has(self, season: Season, cycles: float = 1.5) -> bool:
        """Test a season that was named beforehand. It needs so many cycles, of three times each."""
        seen = 1.5 * self.shortest <= season.period <= self.span / cycles
        if not seen or not self.is_new(season, _MOST_HARMONICS):
            return False
        # A background that is fitted without the season would mistake it for wandering.
        background, every, chances = self.plus(season).background, self.waves(season), []
        before = background.innovations(self.y, self.basis)
        # An F test for a sine, for a nearly smooth shape, and for any.
        for harmonics in {min(each, every.shape[1] // 2) for each in (1, 2, _MOST_HARMONICS)}:
            basis = _joined(self.basis, self.waves(season, harmonics))
            after = background.innovations(self.y, basis)
            added, left = basis.shape[1] - self.basis.shape[1], len(basis) - basis.shape[1]
            if added > 0 and left > 0:
                chances.append(stats.beta.cdf(after @ after / (before @ before), left / 2, added / 2))
        return bool(chances) and len(chances) * min(chances) < self.level

    def line(self) -> Season | None:
        """Return the strongest line of the spectrum, if it is real and new."""
        z = self.background.innovations(self.y, self.basis)
        # Clipped, so that an outlier does not hide the rest.
        z = np.clip(z, -4 * z.std(), 4 * z.std())
        frequency = strongest_line(self.x, z - z.mean(), self.level)
        season = frequency and Season(self.column, self.span / frequency, calendar=False)
        return self.refined(season) if season and self.is_new(season) else None

    def fundamental(self, season: Season) -> Season:
        """Take a season for the overtone of a longer one, if that adds to it."""
        multiples = range(2, 7)
        rest = replace(self.plus(season), level=self.level / len(multiples))
        other = rest.line()
        for multiple in multiples:
            longer = replace(season, period=multiple * season.period)
            # A second cycle would leak into the overtones of any period.
            given = rest.plus(other) if other and self.slip(other, longer) > 0.5 else rest
            if given.has(longer, LEAST_CYCLES):
                return self.fundamental(self.refined(longer))
        return season

    def refined(self, season: Season) -> Season:
        """Tune a period; prefer one of the calendar, or a whole number of steps, if that does as well."""
        background, frequency = self.plus(season).background, self.span / season.period

        def misfit(season: Season, harmonics: int = _MOST_HARMONICS) -> float:
            return background.misfit(self.y, _joined(self.basis, self.waves(season, harmonics)))

        # Three harmonics leave one minimum within the peak.
        best = minimize_scalar(
            lambda f: misfit(Season(self.column, self.span / f, calendar=False), 3),
            bounds=(frequency - 0.4, frequency + 0.4),
        )
        tuned = Season(self.column, float(self.span / best.x))
        steps = np.rint(np.diff(self.x) / spacing(self.x, 0.5)).sum()
        whole = Season(self.column, float(self.span / steps * max(round(steps / best.x), 1)))
        for simple in (*self.named, whole):
            # A season's own change of shape can mimic a slip of a tenth of a cycle.
            slip = self.slip(simple, tuned, 1)
            if slip < 0.1 or (slip < 0.5 and misfit(simple, 3) < best.fun + _CLEAR):
                # The sun ignores daylight saving, and a cycle of 30 days ignores the months.
                rival = replace(simple, calendar=False)
                if simple.period == MONTH:
                    rival = min(rival, Season(self.column, 30.0), key=misfit)
                return rival if misfit(rival) + _CLEAR < misfit(simple) else simple
        return tuned


def _joined(*bases: Array) -> Array:
    """Return an orthonormal basis of them all: at even times, harmonics can vanish or coincide."""
    return linalg.orth(np.hstack(bases), rcond=1e-6)
