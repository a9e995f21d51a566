"""Smooth increasing maps that spread the values of skewed inputs more evenly."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import boxcox1p

from bayesgp._types import Array
from bayesgp.data.training import is_remote

# A grid, so that rounding in the data cannot move the power. 1 changes nothing.
_POWERS = np.arange(-15, 36) / 10
# Evenly spaced quantiles, which are plenty to choose among those powers.
_MOST_VALUES = 1000


def _yeo_johnson(z: Array, power: Array | float) -> Array:
    """Unlike SciPy's, this takes all the powers at once, which makes choosing one eight times as fast."""
    return np.sign(z) * boxcox1p(np.abs(z), np.where(z < 0, 2 - power, power))


def _log_slope(z: Array, power: Array | float) -> Array:
    return (power - 1) * np.sign(z) * np.log1p(np.abs(z))


@dataclass(frozen=True)
class ColumnWarp:
    """The Yeo-Johnson transform of a standardized column, given back the column's mean and spread.

    Past the training range its slope returns smoothly to 1, so far rows neither fly off nor seem near.
    """

    center: float
    spread: float
    power: float
    #: The training range, standardized.
    low: float
    high: float
    #: The mean and standard deviation of the transformed values.
    level: float
    scale: float

    @classmethod
    def learn(cls, values: Array) -> Self | None:
        """Choose the power under which the values are likeliest normal; None if they are too few to bend."""
        values = np.sort(values[~is_remote(values)])
        center, spread = values.mean(), values.std()
        if np.count_nonzero(np.diff(values) > 1e-9 * spread) < 2:
            return None
        z = (values - center) / spread
        sample = z[np.linspace(0, len(z) - 1, min(len(z), _MOST_VALUES)).round().astype(int), None]
        fit = _log_slope(sample, _POWERS).mean(axis=0) - np.log(_yeo_johnson(sample, _POWERS).std(axis=0))
        power = _POWERS[fit.argmax()]
        bent = _yeo_johnson(z, power)
        return cls(center, spread, power, z[0], z[-1], bent.mean(), bent.std())

    def __call__(self, values: Array) -> Array:
        """Warp a column."""
        z = (values - self.center) / self.spread
        inside, reach = np.clip(z, self.low, self.high), self.high - self.low
        beyond, slope = z - inside, np.exp(_log_slope(inside, self.power)) / self.scale
        beyond += (slope - 1) * reach * np.tanh(beyond / reach)
        bent = (_yeo_johnson(inside, self.power) - self.level) / self.scale
        return self.center + self.spread * (bent + beyond)


@dataclass(frozen=True, eq=False)
class Warp:
    """A `ColumnWarp`, or None, for each of some matrix columns."""

    columns: dict[int, ColumnWarp | None]

    @classmethod
    def learn(cls, X: Array, columns: Iterable[int]) -> Self:
        """Fit the warps to the inputs alone."""
        return cls({j: ColumnWarp.learn(X[:, j]) for j in columns})

    def __call__(self, X: Array) -> Array:
        """Warp an encoded matrix."""
        warped = X.copy() if self.columns else X
        for j, warp in self.columns.items():
            warped[:, j] = warp(X[:, j]) if warp else X[:, j]
        return warped
