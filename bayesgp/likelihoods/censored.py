"""Any likelihood, where some rows' y is only a bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr

from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.quadrature import Tilted, probit_slopes
from bayesgp.solvers.base import log_normal


def _inner(name: str) -> Any:
    return property(lambda self: getattr(self.uncensored, name))


@dataclass(frozen=True, eq=False, repr=False)
class Censored(Family):
    """A row with a bound counts with the probability of that bound or beyond.

    Censoring is a fact about what was seen of y, not about y. So only `tilted`, the densities and `levels`
    know of it, and all that predicts or draws y is the `uncensored` likelihood's.
    """

    inner: Any
    #: By row: 1 where y is a lower bound, −1 where it is an upper one, and 0 where it is a value.
    sides: Any = 0.0

    learns_level = True
    g, discrete, measure, linear, size, largest = map(
        _inner, ("g", "discrete", "measure", "linear", "size", "largest")
    )
    column, slots, signal, check, check_known = map(
        _inner, ("column", "slots", "signal", "check", "check_known")
    )
    response, noiseless, with_noise, smooth = map(_inner, ("response", "noiseless", "with_noise", "smooth"))
    draw, cdf, moments, bracket, scatter = map(_inner, ("draw", "cdf", "moments", "bracket", "scatter"))
    probability, variance, before, nodes = map(_inner, ("probability", "variance", "before", "nodes"))
    log_concave = _inner("log_concave")

    @property
    def uncensored(self) -> Any:
        """The likelihood of y itself."""
        return self.inner

    def describe(self) -> str:
        """Name it."""
        return f"censored {self.inner.describe()}"

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy it with new values."""
        return self._with(inner=self.inner.bind(values))

    def given(self, known: Array | None) -> Self:
        """Copy it for rows with these values of `column`."""
        return self._with(inner=self.inner.given(known))

    def trained_on(self, y: Array, known: Array | None = None) -> Self:
        """Copy it with whatever it measures on the training rows."""
        return self._with(inner=self.inner.trained_on(y, known))

    def at(self, X: Array) -> Self:
        """Place it at these rows."""
        return self._with(inner=self.inner.at(X))

    def check_learnable(self, X: Array, y: Array) -> None:
        """Check the values alone, since bounds are often tied."""
        if (seen := np.broadcast_to(self.sides == 0, y.shape)).sum() > 1:
            self.inner.check_learnable(X[seen], y[seen])

    def scales(self, y: Array) -> tuple[float, float]:
        """Widen the spread: bounds at a limit hide about their share of the variance."""
        center, spread = self.inner.scales(y)
        return center, spread / np.sqrt(max(np.mean(self.sides == 0), 0.05))

    def sites(self, y: Array) -> Sites:
        """Guess a weak observation at each bound."""
        value, variance, _ = self.inner.sites(y)
        return Sites(value, variance + np.var(value) * (1e-8 + np.abs(self.sides)))

    def levels(self, y: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Let a row with a bound reach to that end of the distribution."""
        below, upto = self.inner.levels(y, mean, variance)
        return np.where(self.sides < 0, 0.0, below), np.where(self.sides > 0, 1.0, upto)

    def log_density(self, y: Array, f: Array) -> Array:
        """Return log p(y | f) or, for a bound, the log probability of it or beyond."""
        inner, under = self.inner, self.inner.before(y)
        chance = np.ones(())
        if np.any(right := (self.sides > 0) & (inner.linear | (under >= 0))):
            chance = np.where(right, inner.exceedance(np.where(right, under, y), f), chance)
        if np.any(self.sides < 0):
            chance = np.where(self.sides < 0, inner.probability(y, f), chance)
        beyond = np.log(np.maximum(chance + 0 * f, 1e-300))
        return beyond if np.all(self.sides) else np.where(self.sides, beyond, inner.log_density(y, f))

    def expansion(self, y: Array, f: Array) -> tuple[Array, Array, Array]:
        """Return the log density and its `slopes`; for normal noise in closed form."""
        if not self.inner.conjugate:
            return super().expansion(y, f)
        log_mass, (slope, curvature), _ = self._tilted_normal(y, f, 0 * f, False)
        return log_mass, slope, -curvature

    def _bend(self, y: Array) -> tuple[Array, Array]:
        return self.inner._bend(y)

    def _is_smooth(self) -> bool:
        """Say no: a bound is a wall, which can be far steeper than the peak beside it."""
        return False

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate the values as the likelihood does, and the bounds by quadrature."""
        if self.inner.conjugate:
            return self._tilted_normal(y, mean, variance, whole)
        bound = np.broadcast_to(self.sides != 0, np.shape(mean))
        found = self.inner.tilted(y, mean, variance, whole)
        if not bound.any():
            return found

        def some(values: Any) -> Any:
            return np.broadcast_to(values, bound.shape)[bound] if np.ndim(values) else values

        beyond = Family.tilted(self.map(some), some(y), some(mean), some(variance), whole)
        pairs = [*zip([[found.log_mass], found.slopes], [[beyond.log_mass], beyond.slopes], strict=True)]
        for ours, theirs in [*pairs, *zip(found.by_slot, beyond.by_slot, strict=True)]:
            for target, source in zip(ours, theirs, strict=True):
                target[bound] = source
        return found

    def _tilted_normal(self, y: Array, mean: Array, variance: Array, whole: bool) -> Tilted:
        """Integrate in closed form. `by_slot` is for the sites' value, variance and offset."""
        value, noise, offset = self.inner.sites(y)
        spread, seen = variance + noise + 1e-300, self.sides == 0
        rate = self.sides / np.sqrt(spread)
        z, pull = (mean - value) * rate, (value - mean) / spread
        log_mass = np.where(seen, log_normal(value - mean, spread) + offset, beyond := log_ndtr(z))
        pairs = zip((pull, -1 / spread, 0.0, 0.0), probit_slopes(z, beyond, rate, whole), strict=False)
        slopes = [np.where(seen, normal, bound) for normal, bound in pairs]
        if not whole:
            return Tilted(log_mass, slopes)
        # The noise's variance acts as the cavity's does, for which Z solves the heat equation.
        a, b, c, d = slopes
        by_noise = (a * a + b) / 2, c / 2 + a * b, d / 2 + b * b + a * c
        return Tilted(log_mass, slopes, [(-a, -b, -c), by_noise, (seen + 0 * a, 0 * a, 0 * a)])

    def through_rows(self, y: Array, X: Array, by_slot: list[Array]) -> list[Any]:
        """Carry the derivatives to the slots of the likelihood of y."""
        if self.inner.conjugate:
            return self.inner.pull_back(y, X, Sites(*by_slot))
        return self.inner.through_rows(y, X, by_slot)

    def __repr__(self) -> str:
        return f"Censored({self.inner!r})"


def censor(likelihood: Likelihood, sides: Any) -> Any:
    """Return the likelihood of rows with these `Censored.sides`; for None, the likelihood as it is."""
    return likelihood if sides is None else Censored(likelihood.uncensored, sides)
