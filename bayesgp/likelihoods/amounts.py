"""Positive amounts and shares, whose spread follows their expected value."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, betaln, digamma, expit, gammainc, gammaincc, gammaln

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import LOG, LOGIT

#: A draw that rounds to an end of the support is moved this far inside.
_LEAST, _BELOW_ONE = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Family):
    """Positive amounts with the mean μ = eᶠ and the variance μ²/shape.

    Parameters
    ----------
    shape : float or PyMC variable, optional
        1 gives the exponential distribution, and large values a nearly normal one.
    """

    shape: Any = None

    name, g, log_concave = "gamma", LOG, True
    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("shape", Role.PRECISION, None),)

    def _fall(self, y: Array, f: Array) -> Array:
        """Return how far the log density is below its peak, for a shape of 1."""
        excess = np.minimum(np.log(y) - f, 300.0)
        return np.expm1(excess) - excess

    def log_density(self, y: Array, f: Array) -> Array:
        """Measure it from its peak, so that nothing cancels under a large shape."""
        k = self.shape
        return (k * np.log(k) - k - gammaln(k) - np.log(y)) - k * self._fall(y, f)

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less."""
        return gammainc(self.shape, self.shape * y * np.exp(-f))

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y."""
        return gammaincc(self.shape, self.shape * y * np.exp(-f))

    def variance(self, expected: Array) -> Array:
        """Return μ²/shape."""
        return expected**2 / self.shape

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw amounts."""
        return np.maximum(np.exp(f) * rng.gamma(self.shape, size=f.shape) / self.shape, _LEAST)

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Differentiate for f."""
        scaled = self.shape * np.exp(np.minimum(np.log(y) - f, 300.0))
        return scaled - self.shape, scaled

    def scores(self, y: Array, f: Array) -> list[Array]:
        """Differentiate for the shape."""
        return [np.log(self.shape) - digamma(self.shape) - self._fall(y, f)]


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Family):
    """Shares strictly between 0 and 1, with the mean μ = 1 / (1 + e⁻ᶠ).

    Parameters
    ----------
    precision : float or PyMC variable, optional
        The variance is μ(1 − μ) / (1 + precision). It is ``nu`` in ``pm.Beta``.
    """

    precision: Any = None

    name, g = "beta", LOGIT
    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("precision", Role.PRECISION, None, default=4.0),)

    def _shapes(self, f: Array) -> tuple[Array, Array]:
        f = np.clip(f, -300.0, 300.0)
        return self.precision * expit(f), self.precision * expit(-f)

    def log_density(self, y: Array, f: Array) -> Array:
        """Return log p(y | f)."""
        a, b = self._shapes(f)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less."""
        return betainc(*self._shapes(f), y)

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y."""
        return betainc(*self._shapes(-f), 1 - y)

    def variance(self, expected: Array) -> Array:
        """Return μ(1 − μ) / (1 + precision)."""
        return expected * (1 - expected) / (1 + self.precision)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw shares."""
        return np.clip(rng.beta(*self._shapes(f)), _LEAST, _BELOW_ONE)

    def scores(self, y: Array, f: Array) -> list[Array]:
        """Differentiate for the precision."""
        (a, b), total = self._shapes(f), self.precision
        return [digamma(total) + (a * (np.log(y) - digamma(a)) + b * (np.log1p(-y) - digamma(b))) / total]
