"""Heavy-tailed noise, as a normal whose variance is drawn anew for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Approximated, Likelihood, Sites, Tilted
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.quadrature import tilt, total
from bayesgp.solvers.base import LOG_2PI

_GRID = np.linspace(0.0, 1.0, 48)
# The grid ends where the density of the log precision has fallen by this many nats.
_DROP = 16.0


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Approximated):
    """Noise with heavy tails, so that outliers hardly move the fit.

    Parameters
    ----------
    nu : float or PyMC variable, optional
        The degrees of freedom. `gp_model` learns them, above 2 so that the noise has a variance.
    scale : float or PyMC variable, optional
        In the units of y.
    """

    nu: Any = None
    scale: Any = None

    linear, nodes = True, len(_GRID)
    _SLOTS: ClassVar[tuple[Slot, ...]] = (
        Slot("nu", Role.DEGREES, None, default=4.0),
        Slot("scale", Role.NOISE, None),
    )

    def describe(self) -> str:
        """Name it."""
        return "Student-t"

    def signal(self, y: Array) -> Array:
        """Return y with its wildest values pulled in."""
        low, high = np.quantile(y, [0.1, 0.9])
        return np.clip(y, 2 * low - high, 2 * high - low) if high > low else y

    def sites(self, y: Array) -> Sites:
        """Guess normal noise."""
        return Sites(self.signal(y), 2 * self.scale**2)

    def noiseless(self) -> Likelihood:
        """Return no noise."""
        return Gaussian(0.0)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Add noise."""
        return f + self.scale * rng.standard_t(self.nu, size=f.shape)

    def _mixing(self, residual: Array, variance: Array) -> tuple[Array, Array]:
        """Return a grid of log precisions that explain each residual, and their gamma log weights."""
        nu = self.nu
        excess = np.maximum(residual**2 - variance, 0.0) / self.scale**2
        depth = 2 * _DROP / nu
        low = -np.log1p(excess / nu) - depth - np.sqrt(2 * depth) / (1 + depth / 4)
        high = np.log1p(depth + np.sqrt(2 * depth))
        t = low + np.multiply.outer(_GRID, high - low)
        log_weights = nu / 2 * (t - np.expm1(t))
        log_weights -= log_weights.max(axis=0)
        return t, log_weights - np.log(np.exp(log_weights).sum(axis=0))

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate over the noise's precision; the integral over f is then exact."""
        residual = y - mean
        t, log_weights = self._mixing(residual, variance)
        precision = 1 / (variance + self.scale**2 * np.exp(-t))
        pull = residual * precision
        log_mass = log_weights + 0.5 * (np.log(precision) - residual * pull)
        top, scores = log_mass.max(axis=0), None
        if whole:
            by_nu = (t - np.expm1(t)) / 2
            scores = [by_nu - total(np.exp(log_weights), by_nu), -self.nu * np.expm1(t) / self.scale]
        return tilt(np.exp(log_mass - top), top - LOG_2PI / 2, pull, precision, scores)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        t, log_weights = self._mixing(y - mean, variance)
        return total(np.exp(log_weights), ndtr((y - mean) / np.sqrt(variance + self.scale**2 * np.exp(-t))))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Add the noise's variance, which is infinite for up to 2 degrees of freedom."""
        with np.errstate(divide="ignore"):
            return mean, variance + self.scale**2 * self.nu / np.maximum(self.nu - 2, 0.0)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Bound the sum's quantile by those of its two parts."""
        tail = min(level, 1 - level) / 2
        reach = -ndtri(tail) * np.sqrt(variance) - stdtrit(self.nu, tail) * np.abs(self.scale)
        return mean - reach, mean + reach
