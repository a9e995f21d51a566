"""What likelihoods of whole numbers share: log p(y | f) is concave in f, and is integrated by quadrature."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesgp._types import Array
from bayesgp.likelihoods.base import Approximated, Likelihood, Sites, Tilted, refuse_rows
from bayesgp.likelihoods.quadrature import BEND, rule, smooth_nodes, tilt, total
from bayesgp.solvers.base import LOG_2PI

_DROP = 16.0
_AT_MODE, _FAR = (-8.0, -4.5, -2.0, 0.0, 2.0, 4.5, 8.0), (-8.0, -4.0, -1.5, 1.5, 4.0, 8.0)


class Discrete(Approximated):
    """A likelihood of counts. A subclass writes it given f; `sites` says where it bends, and how fast."""

    discrete, nodes = True, 120

    @abstractmethod
    def _log_density(self, y: Array, f: Array) -> Array: ...

    @abstractmethod
    def _slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Return the first derivative of `_log_density` for f, and minus the second."""

    def expansion(self, y: Array, f: Array) -> tuple[Array, Array, Array]:
        """Return log p(y | f), its first derivative for f, and minus its second."""
        return self._log_density(y, f), *self._slopes(y, f)

    def _scores(self, y: Array, f: Array) -> list[Array]:
        """Return the derivative of `_log_density` for each slot."""
        return []

    @abstractmethod
    def _probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less, for y ≥ 0."""

    @abstractmethod
    def inverse(self, expected: Array) -> Array:
        """Undo `response`."""

    @abstractmethod
    def response_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of `response`."""

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse anything but counts."""
        need = f"The {self.describe()} likelihood needs y to be a whole number of at least 0"
        remedy = "For a rate or a share, give the count as y, and name a column as exposure= or trials=."
        refuse_rows((y < 0) | (y != np.round(y)), y, labels, need, remedy)

    def noiseless(self) -> Likelihood:
        """Return the likelihood of the expected value itself."""
        return Expected(self)

    def _mode(self, y: Array, mean: Array, variance: Array, sites: Sites) -> tuple[Array, Array]:
        """Return the peak of likelihood × normal and its width, by Newton's steps inside a bracket."""
        f = mean + (sites.value - mean) * variance / (variance + sites.variance)
        low, high = np.minimum(mean, sites.value) - 30, np.maximum(mean, sites.value) + 30
        for _ in range(100):
            slope, curvature = self._slopes(y, f)
            slope, width = slope - (f - mean) / variance, (curvature + 1 / variance) ** -0.5
            if not np.abs(slope * width).max() > 0.1:
                break
            low, high = np.where(slope > 0, f, low), np.where(slope > 0, high, f)
            step = f + slope * width**2
            f = np.where((low <= step) & (step <= high), step, (low + high) / 2)
        return f + slope * width**2, width

    def _nodes(self, y: Array, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """Return the peak, and nodes around it with their weights."""
        sites, sd = self.sites(y), np.sqrt(variance)
        mode, width = self._mode(y, mean, variance, sites)
        # The log density is concave, so beyond these points it falls at least as it does there.
        near = np.multiply.outer((-4.0, 4.0), width)
        slope = np.abs(self._slopes(y, mode + near)[0] - (mode + near - mean) / variance)
        low, high = np.minimum(np.abs(near) + _DROP / slope, 6.5 * sd)
        count = np.max((low + high) / np.minimum(0.7 * width, 0.45))
        if count < self.nodes:
            # Evenly spaced nodes converge geometrically, and are few unless the normal is very wide.
            grid = np.arange(int(count) + 2) / (int(count) + 1)
            return mode, np.multiply.outer(grid, low + high) - low, (low + high) * grid[1]
        bend = (sites.value - mode, np.minimum(np.sqrt(sites.variance), 1.0), BEND)
        return mode, *rule(mode.shape, 8 * sd, (0.0, width, _AT_MODE), (0.0, sd, _FAR), bend)

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate around the peak."""
        variance = np.maximum(variance, 1e-14)
        with np.errstate(over="ignore"):
            mode, step, weights = self._nodes(y, mean, variance)
            f, distance = mode + step, (mode - mean) + step
            pull = distance / variance
            log_mass = self._log_density(y, f) - 0.5 * distance * pull
        top = log_mass.max(axis=0)
        shift = top - (np.log(variance) + LOG_2PI) / 2
        scores = self._scores(y, f) if whole else None
        return tilt(weights * np.exp(log_mass - top), shift, pull, 1 / variance, scores)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        count = np.maximum(y, 0.0)
        sites = self.sites(count)
        f, weights = smooth_nodes(mean, variance, sites.value, np.minimum(np.sqrt(sites.variance), 1.0))
        with np.errstate(over="ignore"):
            return total(weights, self._probability(count, f)) * (y >= 0)


@dataclass(frozen=True, eq=False, repr=False)
class Expected(Likelihood):
    """The probability or expected count itself, which is what ``noise=False`` predicts."""

    of: Discrete

    nodes = 80

    def describe(self) -> str:
        """Name it."""
        return self.of.describe()

    def sites(self, y: Array) -> Sites:
        """Return f."""
        return Sites(self.of.inverse(y), 0.0)

    def noiseless(self) -> Likelihood:
        """Return itself."""
        return self

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Return the expected value."""
        return self.of.response(f)

    def log_predictive(self, *arguments: Any) -> NoReturn:
        """Refuse."""
        raise ValueError(
            f"y is scored by its probability under the {self.describe()} likelihood. Omit noise=."
        )

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability that the expected value is y or less."""
        with np.errstate(divide="ignore"):
            return ndtr((self.of.inverse(y) - mean) / np.sqrt(variance + 1e-300))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the expected value."""
        return self.of.response_moments(mean, variance)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the quantile itself, twice."""
        return (self.of.response(mean + ndtri(level) * np.sqrt(variance)),) * 2
