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
# The same for a logarithm's shift, in lower quartiles. A smaller one would fling the least value far out.
_SHIFTS = 2 ** (np.arange(60) / 4)
# Evenly spaced quantiles, which are plenty to choose on those grids.
_MOST_VALUES = 1000


def _usual(values: Array) -> Array | None:
    """Sort a column's values, without the remote ones; None if they are too few to bend."""
    values = np.sort(values[~is_remote(values)])
    return values if np.count_nonzero(np.diff(values) > 1e-9 * values.std()) > 1 else None


def _skewness(values: Array) -> Array:
    """SciPy's takes ten times as long, and each fold learns every column's warp."""
    centered = values - values.mean(axis=0)
    return (centered * centered * centered).mean(axis=0) / centered.std(axis=0) ** 3


def _quantiles(ordered: Array) -> Array:
    return ordered[
        np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_VALUES)).round().astype(int), None
    ]


def _yeo_johnson(z: Array, power: Array | float) -> Array:
    """Unlike SciPy's, this takes all the powers at once, which makes choosing one eight times as fast."""
    return np.sign(z) * boxcox1p(np.abs(z), np.where(z < 0, 2 - power, power))


def _log_slope(z: Array, power: Array | float) -> Array:
    return (power - 1) * np.sign(z) * np.log1p(np.abs(z))


@dataclass(frozen=True)
class PowerWarp:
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
        """Choose the power under which the values are likeliest normal."""
        if (usual := _usual(values)) is None:
            return None
        center, spread = usual.mean(), usual.std()
        sample = _quantiles(z := (usual - center) / spread)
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


@dataclass(frozen=True)
class LogWarp:
    """log(x − least + shift), given back the column's mean and spread. Below `least` it is its tangent."""

    least: float
    shift: float
    intercept: float
    slope: float

    @classmethod
    def learn(cls, values: Array) -> Self | None:
        """Choose the shift that leaves the least skewness; None unless the long tail is the upper one."""
        if (usual := _usual(values)) is None:
            return None
        above = usual - usual[0]
        if _skewness(above) < 0.01:
            return None
        shifts = _SHIFTS * np.quantile(above[above > 1e-9 * above.std()], 0.25)
        shift = shifts[np.abs(_skewness(np.log1p(_quantiles(above) / shifts))).argmin()]
        slope = above.std() / (bent := np.log1p(above / shift)).std()
        return cls(usual[0], shift, usual.mean() - slope * bent.mean(), slope)

    def __call__(self, values: Array) -> Array:
        """Warp a column."""
        z = (values - self.least) / self.shift
        return self.intercept + self.slope * (np.log1p(np.maximum(z, 0)) + np.minimum(z, 0))


@dataclass(frozen=True, eq=False)
class Warp:
    """A warp, or None, for each of some matrix columns."""

    columns: dict[int, PowerWarp | LogWarp | None]
    #: `gp_model`'s ``warp_inputs``.
    kind: bool | str = False

    @classmethod
    def learn(cls, X: Array, columns: Iterable[int], kind: bool | str) -> Self:
        """Fit the warps to the inputs alone."""
        learn = LogWarp.learn if kind == "log" else PowerWarp.learn
        return cls({j: learn(X[:, j]) for j in columns}, kind)

    def __call__(self, X: Array) -> Array:
        """Warp an encoded matrix."""
        warped = X.copy() if self.columns else X
        for j, warp in self.columns.items():
            warped[:, j] = warp(X[:, j]) if warp else X[:, j]
        return warped
