"""Normal noise: the same for all rows, given by row, or varying smoothly with the inputs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites
from bayesgp.likelihoods.curves import curves
from bayesgp.solvers.base import log_normal

# Makes a variance of zero a step, and not 0 / 0.
_TINY = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(Likelihood):
    """y = f + normal noise."""

    #: A standard deviation, one or per row.
    noise: Any = None

    name, conjugate, lacks = "Gaussian", True, frozenset()
    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("noise", Role.NOISE, None, per_row=True),)

    def __post_init__(self) -> None:
        """Leave the noise, which may be zero or differ by row, to `known_noise`."""

    def sites(self, y: Array) -> Sites:
        """Return y as it is."""
        return Sites(y, self.noise * self.noise)

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """Return the gradient for the noise."""
        return [2 * self.noise * cotangent.variance]

    def noiseless(self) -> Likelihood:
        """Return it with no noise."""
        return Gaussian(0.0)

    def with_noise(self, noise: Any) -> Likelihood:
        """Return it with another noise."""
        return Gaussian(noise)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Add noise."""
        return f + self.noise * rng.normal(size=f.shape) if np.any(self.noise) else f

    def log_predictive(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the normal log density."""
        return log_normal(y - mean, self.moments(mean, variance)[1] + _TINY)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the normal probability."""
        return ndtr((y - mean) / np.sqrt(self.moments(mean, variance)[1] + _TINY))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Add the noise's variance."""
        return mean, np.maximum(variance + self.noise * self.noise, 0.0)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the quantile itself, twice."""
        return (mean + ndtri(level) * np.sqrt(self.moments(mean, variance)[1]),) * 2


@dataclass(frozen=True, eq=False, repr=False)
class Varying(Gaussian):
    """Normal noise whose logarithm is a sum of smooth `curves`, one for each column of the inputs."""

    #: By column and then by harmonic.
    noise_weights: Any = None
    #: The spread of each column.
    noise_units: Any = None

    name = "Gaussian with varying noise"
    _SLOTS: ClassVar[tuple[Slot, ...]] = (
        Slot("noise", Role.NOISE, None),
        Slot("noise_weights", Role.WEIGHTS, None),
        Slot("noise_units", Role.UNITS, None),
    )

    def _curves(self, X: Array) -> Array:
        return curves(X, self.noise_weights, self.noise_units)

    def at(self, X: Array) -> Likelihood:
        """Return the noise of these rows."""
        return Gaussian(self.noise * np.exp(self._curves(X) @ np.atleast_1d(self.noise_weights)))

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """Return the gradients for the noise and the weights; the units are never learned."""
        by_log_noise = 2 * self.at(X).sites(y).variance * cotangent.variance
        return [by_log_noise / self.noise, by_log_noise @ self._curves(X), np.zeros(X.shape[1])]


@dataclass(frozen=True, eq=False, repr=False)
class ByOutput(Gaussian):
    """Normal noise times a factor for each level of a category."""

    noise_scale: Any = None
    #: The category's matrix columns.
    columns: tuple[int, ...] = ()

    name = "Gaussian with a noise for each output"
    _SLOTS: ClassVar[tuple[Slot, ...]] = (
        Slot("noise", Role.NOISE, None),
        Slot("noise_scale", Role.OTHER, None),
    )

    def _codes(self, X: Array) -> Any:
        return X[:, list(self.columns)].argmax(axis=1)

    def at(self, X: Array) -> Likelihood:
        """Return the noise of these rows."""
        return Gaussian(self.noise * self.noise_scale[self._codes(X)])

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """Return the gradients for the noise and the factors."""
        by_log_noise = 2 * self.at(X).sites(y).variance * cotangent.variance
        by_level = np.bincount(self._codes(X), by_log_noise, len(self.columns))
        return [by_log_noise / self.noise, by_level / self.noise_scale]
