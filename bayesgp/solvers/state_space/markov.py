"""Stationary kernels of one input as Markov processes (Särkkä & Solin, 2019, chapter 12).

A process is dx = F x dt + noise, seen as h·x. Its states are scaled to have the covariance I, so the noise
has the intensity W = −(F + Fᵀ), and the kernel is hᵀ exp(F τ) h.
"""

from functools import cache, lru_cache, reduce
from math import comb, perm
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from bayesgp._types import Array

#: The degrees of Padé's approximation to the squared exponential's spectrum (Särkkä & Piché, 2014).
PADE = (6, 14)
#: The ω²/2 around which it is taken: of all whole numbers, this one leaves the least error.
_CENTER = 5.0
#: What that changes in the kernel at most, as a share of its variance.
SE_ERROR = 1e-8
# With nodes this far apart in ‖F‖τ, what a series of `kalman.TERMS` leaves out is below rounding.
_SPACING = 0.5
# With no larger entry in A, the state has forgotten where it was.
_FORGOTTEN = 1e-17


class Markov(NamedTuple):
    """A product of processes, in the time of the first one's lengthscale."""

    h: Array
    #: What each factor adds to F.
    drifts: list[Array]
    #: The number of nodes in a unit of time.
    rate: float
    #: The Taylor coefficients of A = exp(F τ) and Q = I − A Aᵀ, by node, falling power and entry.
    series: Array


@cache
def _process(nu: float) -> tuple[Array, Array]:
    """Return F and h for a Matérn of unit lengthscale. An infinite ν is the squared exponential."""
    if np.isfinite(nu):
        zeros, poles = np.empty(0), np.full(round(nu + 0.5), -np.sqrt(2 * nu))
    else:
        # The spectrum is exp(−x), with x = ω²/2 = −s²/2.
        roots = [polynomial.polyroots([comb(n, j) / perm(sum(PADE), j) for j in range(n + 1)]) for n in PADE]
        zeros, poles = -np.sqrt(2 * (roots[0] - _CENTER) + 0j), -np.sqrt(-2 * (roots[1] + _CENTER) + 0j)
    # Routh's table of the denominator gives a tridiagonal F, with noise in the first state only. So the small
    # entries of Q, on which smooth functions depend, keep all their digits.
    denominator, ratios = np.poly(poles).real, []
    upper, lower = denominator[::2], denominator[1::2]
    while len(lower):
        ratios.append(upper[0] / lower[0])
        upper, lower = lower, upper[1:] - ratios[-1] * np.r_[lower[1:], 0.0][: len(upper) - 1]
    F = np.diag(np.multiply(ratios[1:], ratios[:-1]) ** -0.5, -1)
    F = F - F.T
    F[0, 0] = -1 / ratios[0]
    # The last state has the poles alone, and the numerator weighs its derivatives.
    h = np.zeros(len(F))
    for coefficient in np.atleast_1d(np.poly(zeros)).real:
        h = h @ F
        h[-1] += coefficient
    return F, h / np.linalg.norm(h)


def order(nu: float) -> int:
    """Return the number of a process's states."""
    return len(_process(nu)[1])


@lru_cache(16)
def product(factors: tuple[tuple[float, float], ...]) -> Markov:
    """Multiply kernels, each given by its ν and its rate. The product of none is a constant."""
    processes = [_process(nu) for nu, _ in factors]
    h = _kron([np.ones(1), *(h for _, h in processes)])
    drifts = [
        _kron([rate * F if i == j else np.eye(len(F)) for j, (F, _) in enumerate(processes)])
        for i, (_, rate) in enumerate(factors)
    ]
    F = sum(drifts, np.zeros((len(h), len(h))))
    if not np.isfinite(F).all():
        raise np.linalg.LinAlgError("A lengthscale is not finite.")
    rate = float(np.linalg.norm(F, 2)) / _SPACING
    return Markov(h, drifts, rate, _series(F / (rate or 1.0)))


def _series(F: Array) -> Array:
    """Expand A and Q around τ = 0, 1, 2, … until A is zero."""
    from bayesgp.native.kalman import TERMS

    # dA/dτ = F A and dQ/dτ = F Q + Q Fᵀ + W.
    identity = np.eye(len(F))
    terms = [(identity, 0 * F), (F, -(F + F.T))]
    for k in range(2, TERMS):
        A, Q = terms[-1]
        terms.append((F @ A / k, (F @ Q + Q @ F.T) / k))
    # Two gaps in a row have A = A₂ A₁ and Q = Q₂ + A₂ Q₁ A₂ᵀ, in which nothing cancels.
    (step, noise), A, Q = np.sum(terms, axis=0), identity[None], 0 * F[None]
    while F.any() and np.abs(A[-1]).max() > _FORGOTTEN:
        A, Q = np.vstack([A, step @ A]), np.vstack([Q, noise + step @ Q @ step.T])
        step, noise = step @ step, noise + step @ noise @ step.T
    kept = np.abs(A).max(axis=(1, 2)) > _FORGOTTEN
    A, Q = np.vstack([A[kept], [0 * F]])[:, None], np.vstack([Q[kept], [identity]])
    of_A, of_Q = np.swapaxes(terms, 0, 1)
    series = np.stack([A @ of_A, A @ of_Q @ A.mT], axis=2)
    series[:, 0, 1] = Q
    return series[:, ::-1].reshape(len(A), TERMS, -1)


def _kron(factors: list[Array]) -> Array:
    return reduce(lambda a, b: np.asarray(np.kron(a, b), float), factors)
