"""Kernels as φ(a)·φ(b). Each function returns φ by row and feature, or one row for all, and its pullback."""

from collections.abc import Callable
from functools import cache, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import factorial, ive

from bayesgp._types import Array, Index
from bayesgp.kernels import Group, Periodic, Polynomial
from bayesgp.kernels.coregion import Coregion

type Design = tuple[Array, Callable[[Array], Array]]

#: The share of a periodic kernel's variance that the omitted harmonics may have.
PERIODIC_ERROR = 1e-9


def amplitude(leaf: Any, X: Array) -> Design:
    """The one feature of a kernel whose shape the states' motion gives."""
    zeros = dict.fromkeys(leaf._names, np.zeros(1)) | {
        "lengthscale": 0 * np.ravel(getattr(leaf, "lengthscale", 0))
    }
    return np.full((1, 1), leaf.amplitude), lambda Q: leaf._flat(**zeros | {"amplitude": Q.sum()})


def codes(X: Array) -> Index:
    """Number the distinct rows."""
    return reduce(lambda so_far, x: pd.factorize(so_far + 1j * x)[0], X.T[1:], pd.factorize(X[:, 0])[0])


def levels(leaf: Group, X: Array) -> Design:
    """An indicator for each level."""
    level = codes(X[:, leaf.columns])
    marks = level[:, None] == np.arange(level.max() + 1)
    return leaf.amplitude * marks, lambda Q: np.array([Q.sum(where=marks)])


def outputs(leaf: Coregion, X: Array) -> Design:
    """A root B of the covariance C between the levels. A gradient for B is twice that for C, times B."""
    level, count = codes(X[:, leaf.columns]), round(np.size(leaf.correlation) ** 0.5)
    rows = X[np.unique(level, return_index=True)[1]]
    C, pull = leaf.block(rows, rows)
    # The outputs may be in very different units.
    sd = np.sqrt(C.diagonal())[:, None] + 1e-150
    variances, axes = np.linalg.eigh(C / sd / sd.T)
    roots, spare = np.sqrt(variances.clip(1e-14)), np.eye(len(rows), count)

    def pullback(Q: Array) -> Array:
        return pull((np.eye(len(rows))[level].T @ Q @ spare.T / roots) @ (axes / sd).T / 2)

    return ((sd * axes * roots) @ spare)[level], pullback


def count_harmonics(leaf: Periodic) -> int:
    """Return how many leave out `PERIODIC_ERROR` at most, or a thousand."""
    z = 1 / np.ravel(leaf.lengthscale)[0] ** 2
    # The weights fall at least as fast as a normal density of variance z + j, so these hold the answer.
    weights = ive(np.arange(np.fmin(16 + 8 * np.sqrt(z), 1000)), z)
    return max(int(np.sum(~(1 + weights[0] - 2 * weights.cumsum() <= PERIODIC_ERROR))), 1)


def harmonics(leaf: Periodic, X: Array) -> Design:
    """A constant, cosines and sines: exp(z cos a − z) = Σ e⁻ᶻ Iⱼ(z) cos ja (Solin & Särkkä, 2014)."""
    count, z = count_harmonics(leaf), 1 / np.ravel(leaf.lengthscale)[0] ** 2
    times = leaf._read(X if leaf.columns is None else X[:, leaf.columns])[0]
    angle = (times - times.mean()) * (2 * np.pi / leaf.period)
    bessel, j = ive(np.arange(-1, count + 2), z) + 1e-300, np.arange(1, count + 1)
    waves = np.cumprod(np.broadcast_to(np.exp(1j * angle), (len(X), count)), axis=1)
    waves *= leaf.amplitude * np.sqrt(2 * bessel[2:-1])
    phi = np.hstack([np.full((len(X), 1), leaf.amplitude * np.sqrt(bessel[1])), waves.real, waves.imag])

    def pullback(Q: Array) -> Array:
        shares, (cosines, sines) = np.einsum("ij,ij->j", Q, phi), np.hsplit(Q[:, 1:], 2)
        growth = (bessel[:-2] + bessel[2:]) / (2 * bessel[1:-1]) - 1
        return leaf._flat(
            lengthscale=-(shares @ growth[np.r_[0, j, j]]) * z / leaf.lengthscale,
            amplitude=shares.sum() / leaf.amplitude,
            period=((cosines * waves.imag - sines * waves.real) @ j) @ angle / leaf.period,
        )

    return phi, pullback


@cache
def _monomials(inputs: int, degree: int) -> tuple[Index, Index]:
    """Return the factors of each monomial, and how often it has each input."""
    factors = np.array(list(combinations_with_replacement(range(inputs), degree)))
    return factors, (factors[:, :, None] == np.arange(inputs)).sum(axis=1)


def monomials(leaf: Polynomial, X: Array) -> Design:
    """The terms of the multinomial theorem, with the offset's root as the first input."""
    scaled = (X if leaf.columns is None else X[:, leaf.columns]) / leaf.lengthscale
    inputs = np.c_[np.full(len(X), np.sqrt(leaf.offset)), scaled]
    factors, powers = _monomials(inputs.shape[1], leaf.degree)
    counts = factorial(leaf.degree) / factorial(powers).prod(axis=1)
    phi = leaf.amplitude * np.sqrt(counts) * inputs[:, factors].prod(axis=2)

    def pullback(Q: Array) -> Array:
        shares = np.einsum("ij,ij->j", Q, phi)
        return leaf._flat(
            lengthscale=-(shares @ powers[:, 1:]) / leaf.lengthscale,
            amplitude=shares.sum() / leaf.amplitude,
            offset=shares @ powers[:, 0] / (2 * leaf.offset or 1.0),
        )

    return phi, pullback
