"""A transform g of y under normal noise: the exact GP of g(y), with the Jacobian in every density."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd
from scipy.special import boxcox, inv_boxcox

from bayesgp._findings import Advice
from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites, use_another
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.links import IDENTITY, LOG, LOGIT, Link
from bayesgp.likelihoods.quadrature import spread_of

#: Box-Cox is a power up to this multiple of the largest training y, which ordinary new rows stay below.
_HEADROOM = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Transformed(Likelihood):
    """g(y) = f + noise. A subclass gives a `name` and the link `g`."""

    inner: Gaussian = field(default_factory=Gaussian)

    conjugate = True
    lacks: ClassVar[frozenset[str]] = frozenset()

    def slots(self) -> list[Slot]:
        """List the noise's parameters, then the transform's."""
        return self.inner.slots() + super().slots()

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy it with new values."""
        cut = len(self.inner._SLOTS)
        return super().bind(values[cut:])._with(inner=self.inner.bind(values[:cut]))

    def at(self, X: Array) -> Likelihood:
        """Place the noise at these rows."""
        return self._with(inner=self.inner.at(X))

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse values outside the transform's domain."""
        remedy = Advice("Leave the transform out and {}.", use_another(y, self.bounded))
        self._check_support(y, labels, f"transform={self.name!r}", remedy)

    def describe(self) -> str:
        """Name it."""
        return f"{self.inner.describe()} on the {self.name} scale"

    def signal(self, y: Array) -> Array:
        """Return g(y)."""
        return self.g.forward(y)

    def sites(self, y: Array) -> Sites:
        """Return g(y), with the Jacobian."""
        return self.inner.sites(self.g.forward(y))._replace(offset=self.g.log_slope(y))

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """Return the gradients for the noise."""
        return self.inner.pull_back(y, X, cotangent)

    def noiseless(self) -> Likelihood:
        """Return it with no noise, which predicts the median of y given f."""
        return self.with_noise(0.0)

    def with_noise(self, noise: Any) -> Likelihood:
        """Return it with another noise, on the transformed scale."""
        return self._with(inner=Gaussian(noise))

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Add noise, and transform back."""
        return self.response(self.inner.draw(f, rng))

    def log_predictive(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the log density in y's own units."""
        inside = self.g.takes(y)
        y = np.where(inside, y, 0.5)
        density = self.inner.log_predictive(self.g.forward(y), mean, variance) + self.g.log_slope(y)
        return np.where(inside, density, -np.inf)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        with np.errstate(divide="ignore"):
            upto = self.inner.cdf(self.linked(y), mean, variance)
        # Box-Cox has a mass at 0, which no lower y may count.
        return np.where(y < self.g.support[0], 0.0, upto)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Add the noise, and transform back."""
        center, spread = self.g.moments(*self.inner.moments(mean, variance))
        return self.size * center, self.size**2 * spread

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the quantile itself, twice."""
        return (self.response(self.inner.bracket(level, mean, variance)[0]),) * 2


class Log(Transformed):
    """g(y) = log y."""

    name, g = "log", LOG


class Logit(Transformed):
    """g(y) = log(y / (1 − y))."""

    name, g, nodes = "logit", LOGIT, 80


@dataclass(frozen=True, eq=False, repr=False)
class Expected(Transformed):
    """A family's probability or expected count, which ``noise=False`` predicts: its link, with no noise."""

    g: Link = IDENTITY
    size: Any = 1.0
    largest: Any = None

    name, nodes = "link's", 80

    def log_predictive(self, *arguments: Any) -> NoReturn:
        """Refuse."""
        raise ValueError("y is scored by its probability under this likelihood. Omit noise=.")


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(Transformed):
    """g(y) = c + ((y / eᶜ)^power − 1) / power, which for every power agrees with log y near eᶜ.

    g has a lowest value. What the GP puts below it counts as y = 0. Above `ceiling`, where no data tell the
    power, g goes on along its tangent.
    """

    power: Any = None
    #: c, the mean of log y.
    pivot: Any = None
    ceiling: Any = 1e60

    name, nodes = "box-cox", 80
    # A learned power could shrink any squared error.
    lacks = Likelihood.lacks
    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("power", Role.POWER, None), Slot("pivot", Role.CENTER, None))

    @property
    def g(self) -> Link:  # type: ignore[override]
        """The link at these parameters."""
        return Link(self._forward, self._inverse, self._log_slope, LOG.support, self._moments)

    def signal(self, y: Array) -> Array:
        """Return log y."""
        return np.log(y)

    def trained_on(self, y: Array, known: Array | None = None) -> Self:
        """Put the ceiling well above every training row."""
        return super().trained_on(y)._with(ceiling=_HEADROOM * float(y.max()))

    def _forward(self, y: Array) -> Array:
        curved = self.pivot + boxcox(np.minimum(y, self.ceiling) * np.exp(-self.pivot), self.power)
        return curved + np.maximum(y - self.ceiling, 0.0) * np.exp(self._log_slope(self.ceiling))

    def _log_slope(self, y: Array) -> Array:
        y = np.minimum(y, self.ceiling)
        return self.power * (np.log(y) - self.pivot) - np.log(y)

    def _inverse(self, f: Array) -> Array:
        top = self._forward(self.ceiling)
        curved, straight = np.minimum(f, top) - self.pivot, np.maximum(f - top, 0.0)
        inside = self.power * curved > -1
        y = np.exp(self.pivot) * inside * inv_boxcox(inside * curved, self.power)
        return y + straight * np.exp(-self._log_slope(self.ceiling))

    def _moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return spread_of(self._inverse, mean, variance, self.pivot - 1 / self.power, np.sqrt(variance) / 4)

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """Return the gradients for the noise and the power; the pivot is never learned."""
        x = np.log(np.minimum(y, self.ceiling)) - self.pivot
        straight = np.maximum(y - self.ceiling, 0.0) * np.exp(self._log_slope(self.ceiling))
        t = self.power * x
        small = np.abs(t) < 1e-4
        curve = np.where(small, 0.5 + t / 3, (t * np.exp(t) - np.expm1(t)) / np.where(small, 1.0, t * t))
        return [
            *super().pull_back(y, X, cotangent),
            x * ((x * curve + straight) * cotangent.value + cotangent.offset),
            0 * x,
        ]
