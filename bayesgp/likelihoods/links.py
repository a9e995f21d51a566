"""Links: increasing maps g from the scale of y to that of f, and what likelihoods with one share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, owens_t

from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, refuse_rows
from bayesgp.likelihoods.quadrature import spread_of
from bayesgp.solvers.base import log_normal


@dataclass(frozen=True)
class Link:
    """A map g, its inverse, and log g′."""

    forward: Callable[[Any], Array]
    inverse: Callable[[Array], Array]
    log_slope: Callable[[Any], Array]
    #: g takes values strictly between these.
    support: tuple[float, float] = (-np.inf, np.inf)
    #: A better way to `moments` than nodes that expect g⁻¹ to bend within 1 of 0.
    own_moments: Callable[[Array, Array], tuple[Array, Array]] | None = None

    def takes(self, y: Array) -> np.ndarray:
        """Mark the values inside the support."""
        return (self.support[0] < y) & (y < self.support[1])

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of g⁻¹(f), for f ~ N(mean, variance)."""
        if self.own_moments:
            return self.own_moments(mean, variance)
        return spread_of(self.inverse, mean, variance, bend=0.0, width=1.0)


def _log_normal_moments(mean: Array, variance: Array) -> tuple[Array, Array]:
    # Floats end near e⁷⁰⁹, and the mean will be squared.
    center, square = np.minimum(mean + variance / 2, 340.0), np.minimum(2 * (mean + variance), 680.0)
    return np.exp(center), -np.exp(square) * np.expm1(-variance)


def _probit_moments(mean: Array, variance: Array) -> tuple[Array, Array]:
    """Φ(f)² is the chance that two normals, which share f, are both positive."""
    z = mean / np.sqrt(1 + variance)
    return ndtr(z), np.maximum(ndtr(z) * ndtr(-z) - 2 * owens_t(z, (1 + 2 * variance) ** -0.5), 0.0)


LOG = Link(np.log, np.exp, lambda y: -np.log(y), (0.0, np.inf), _log_normal_moments)
LOGIT = Link(logit, expit, lambda y: -np.log(y) - np.log1p(-y), (0.0, 1.0))
PROBIT = Link(ndtri, ndtr, lambda y: -log_normal(ndtri(y), np.ones(())), (0.0, 1.0), _probit_moments)


class Linked(Likelihood):
    """A likelihood whose `response` is `size` × g⁻¹(f)."""

    #: The link.
    g: Any
    _largest = np.inf

    def response(self, f: Array) -> Array:
        """Undo the link."""
        return self.size * self.g.inverse(f)

    def _check_support(self, y: Array, labels: pd.Index, subject: str, remedy: str) -> None:
        low, high = self.g.support
        need = f"above {low:g}" if high == np.inf else f"strictly between {low:g} and {high:g}"
        refuse_rows(~self.g.takes(y), y, labels, f"{subject} needs y {need}", remedy)

    def trained_on(self, y: Array, known: Array | None = None) -> Self:
        """Note the largest y for its size."""
        if self.column and known is None:
            return self
        return self._with(_largest=float(np.max(y / self.given(known).size)))

    @property
    def largest(self) -> Any:
        """The largest training y, if the link is exponential."""
        return self.size * self._largest if self.g.support == LOG.support else None
