"""Triangular factors and their inverses, on LAPACK.

Matrices here are in Fortran order, and only their lower triangles mean anything.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from bayesgp._types import Array

# A pivot below this share of its diagonal entry is mostly rounding error, even if it is positive.
_FLOORS = (1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6)


def factorize(build: Callable[[], Array], variance: Array) -> tuple[Array, Array]:
    """Factorize ``build() + diag(variance)``, raising the variances only if that fails.

    Returns
    -------
    L : ndarray
        The Cholesky factor.
    floor : ndarray
        Per row, the share of the kernel's diagonal that stood in for the variance; 0 where none did.
    """
    for floor in (0.0, *_FLOORS):
        K = build()
        diagonal = K.T.reshape(-1)[:: len(K) + 1]
        least = floor * diagonal
        diagonal += np.maximum(variance, least)
        needed = 0.99 * _FLOORS[0] * diagonal
        L, failed = lapack.dpotrf(K, lower=1, clean=0, overwrite_a=1)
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


def invert(L: Array) -> Array:
    """Return (L Lᵀ)⁻¹ in a new array."""
    return lapack.dlauum(invert_factor(L), lower=1, overwrite_c=1)[0]
