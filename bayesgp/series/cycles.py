"""Cycles that stand out from a series' own background, however correlated that is."""

from dataclasses import dataclass
from math import gcd
from typing import Self

import numpy as np

from bayesgp._types import Array
from bayesgp.optimize.periods import residual, spectral_peaks, waves

# The background is measured at up to this many independent frequencies on each side.
_NEIGHBORS = 25
_OVERTONES, _FAMILY_LEVEL = 6, 1e-3


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Values `y` without a trend, at times `x` from 0 to 1. A frequency counts the cycles in that span."""

    x: Array
    y: Array

    def chance(self, frequency: float) -> float:
        """Return the probability of so strong a line at this frequency, if the spectrum is smooth there."""
        rest = self.without(frequency, 1).y
        power = max(float(self.y @ self.y - rest @ rest), 0.0) / 2
        steps = np.arange(1, min(max(int(frequency) - 1, 3), _NEIGHBORS) + 1)
        near = frequency + np.r_[steps, -steps[steps < frequency - 0.5]]
        around = np.sort(np.abs(np.exp(2j * np.pi * np.outer(near, self.x)) @ rest) ** 2) / len(rest)
        # The ratio of one exponential power to the median of others has a closed form (Rohling, 1983).
        ranks = len(around) - np.arange(len(around) // 2 + 1)
        return float(np.prod(ranks / (ranks + power / max(around[len(ranks) - 1], 1e-100))))

    def without(self, frequency: float, harmonics: int) -> Self:
        """Remove a cycle by least squares."""
        return type(self)(self.x, residual(waves(frequency * self.x, harmonics), self.y))

    def strongest(self, level: float, least: float) -> float | None:
        """Return the strongest cycle that is real at this level, among frequencies from `least` up."""
        # A search between the independent frequencies has about three chances a row.
        rarity, rows = level / (3 * len(self.x)), len(self.x)
        peaks = (peak for peak in spectral_peaks(self.x, self.y) if peak >= least)
        left = {peak: self.without(peak, 1).y.var() / self.y.var() for peak in peaks}
        # Across gaps, neighboring frequencies tell less than they seem to. So white noise must be beaten too.
        real = [p for p in left if left[p] ** ((rows - 3) / 2) < rarity and self.chance(p) < rarity]
        return self._fundamental(min(real, key=left.__getitem__), least) if real else None

    def _fundamental(self, line: float, least: float) -> float:
        """Take a line for the k-th harmonic, if there is a lower one that no smaller k accounts for."""
        rest = self.without(line, 1)
        for k in range(min(_OVERTONES, int(line / least)), 1, -1):
            if min(rest.chance(line * j / k) for j in range(1, k) if gcd(j, k) == 1) < _FAMILY_LEVEL:
                return line / k
        return line
