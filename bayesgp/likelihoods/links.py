"""Links: increasing maps g from the scale of y to that of f."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri, owens_t

from bayesgp._types import Array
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


IDENTITY = Link(np.positive, np.positive, np.zeros_like, own_moments=lambda *moments: moments)
#: Stands for any other relation between f and the expected y, which only the likelihood itself knows.
OTHER = Link(np.positive, np.positive, np.zeros_like)
LOG = Link(np.log, np.exp, lambda y: -np.log(y), (0.0, np.inf), _log_normal_moments)
LOGIT = Link(logit, expit, lambda y: -np.log(y) - np.log1p(-y), (0.0, 1.0))
PROBIT = Link(ndtri, ndtr, lambda y: -log_normal(ndtri(y), np.ones(())), (0.0, 1.0), _probit_moments)
