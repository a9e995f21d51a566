"""Triangular factors and their inverses, on LAPACK.

Matrices here are in Fortran order. Of a symmetric one, only the lower triangle is read or written.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from bayesgp._types import Array

# A pivot below this share of its diagonal entry is mostly rounding error, even if it is positive.
FLOORS = (1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6)


def factorize(build: Callable[[], Array], variance: Array) -> tuple[Array, Array]:
    """Factorize ``build() + diag(variance)``, raising the variances only if that fails.

    Returns
    -------
    L : ndarray
        The Cholesky factor.
    floor : ndarray
        Per row, the share of the kernel's diagonal that stood in for the variance; 0 where none did.
    """
    for floor in (0.0, *FLOORS):
        K = build()
        diagonal = K.T.reshape(-1)[:: len(K) + 1]
        least = floor * diagonal
        diagonal += np.maximum(variance, least)
        needed = 0.99 * FLOORS[0] * diagonal
        L, failed = lapack.dpotrf(K, lower=1, overwrite_a=1)
        if not failed and (diagonal**2 >= needed).all():
            return L, np.where(least > variance, floor, 0.0)
        if not np.isfinite(needed).all():
            break
    raise np.linalg.LinAlgError(
        "The covariance matrix is not positive definite, even with jitter. Check that the kernel is a "
        "valid covariance and its parameters are finite, or give the model some noise."
    )


def invert_factor(L: Array) -> Array:
    """Return L⁻¹ in a new array."""
    n = len(L)
    # Between these sizes dtrtri runs at a fraction of dtrmm's speed, so halving the matrix pays.
    if not 64 < n <= 1500:
        return lapack.dtrtri(L, lower=1)[0]
    half = n // 16 * 8
    out = np.empty((n, n), order="F")
    out[:half, half:] = 0.0
    out[:half, :half] = top = invert_factor(L[:half, :half])
    out[half:, half:] = bottom = invert_factor(L[half:, half:])
    corner = blas.dtrmm(-1.0, top, L[half:, :half], side=1, lower=1)
    out[half:, :half] = blas.dtrmm(1.0, bottom, corner, lower=1, overwrite_b=1)
    return out


def inverse_root(A: Array) -> Array:
    """Return the inverse of the Cholesky factor of a small symmetric A, which takes no jitter."""
    L, failed = lapack.dpotrf(A.T, lower=1)
    if failed or not np.isfinite(L.diagonal()).all():
        raise np.linalg.LinAlgError(
            "The posterior's precision is not positive definite. Check that the kernel's parameters are "
            "finite, or give the model more noise."
        )
    return invert_factor(L)


def column_dots(A: Array, B: Array) -> Array:
    """Return the diagonal of AᵀB."""
    return np.einsum("ij,ij->j", A, B)


def covariance_root(covariance: Array) -> Array:
    """Return R with R Rᵀ = covariance. A function's covariance is often singular, so this adds no jitter."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(variances, 0.0))
