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
# With ‖F‖τ ≤ ½, the next term is below rounding.
_TAYLOR_TERMS = 18


class Markov(NamedTuple):
    """A product of processes, in the time of the first one's lengthscale."""

    h: Array
    #: What each factor adds to F.
    drifts: list[Array]
    #: ‖F‖.
    speed: float
    #: The Taylor coefficients in ‖F‖τ of A = exp(F τ) and Q = I − A Aᵀ, flat and the highest first.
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


@lru_cache(64)
def product(factors: tuple[tuple[float, float], ...]) -> Markov:
    """Multiply kernels, each given by its ν and its rate. The product of none is a constant."""
    processes = [_process(nu) for nu, _ in factors]
    h = reduce(np.kron, [h for _, h in processes], np.ones(1))
    drifts = [
        reduce(np.kron, [rate * F if i == j else np.eye(len(F)) for j, (F, _) in enumerate(processes)])
        for i, (_, rate) in enumerate(factors)
    ]
    F = sum(drifts, np.zeros((len(h), len(h))))
    if not np.isfinite(F).all():
        raise np.linalg.LinAlgError("A lengthscale is not finite.")
    speed = float(np.linalg.norm(F, 2)) or 1.0
    F = F / speed
    # dA/dτ = F A and dQ/dτ = F Q + Q Fᵀ + W.
    terms = [(np.eye(len(h)), 0 * F), (F, -(F + F.T))]
    for k in range(2, _TAYLOR_TERMS):
        A, Q = terms[-1]
        terms.append((F @ A / k, (F @ Q + Q @ F.T) / k))
    return Markov(h, drifts, speed, np.reshape(terms[::-1], (_TAYLOR_TERMS, -1)))
