"""The inner loops of the Vecchia solver, which threads run side by side, each on a block of its own.

Points are in lengthscales, a row for each coordinate. Of two sets that are the `same`, pairs i ≤ j count.
Inner indices are unsigned, because Numba's test for negative ones would keep a loop from being vectorized.
"""

import numpy as np
from numba import uintp
from numba.extending import get_cython_function_address

from bayesgp._types import Array, Index
from bayesgp.native.jit import kept
from bayesgp.native.loops.evidence import _add_term
from bayesgp.native.loops.linalg import ADDRESSES, SYRK, L, N, R, T, cholesky, dot
from bayesgp.native.loops.memory import call, jitted

#: What the functions here take as `lapack`: that of `loops.linalg`, and then dtrsm.
LAPACK = np.r_[ADDRESSES, get_cython_function_address("scipy.linalg.cython_blas", "dtrsm")]


@jitted
def _profiles(kind: int, variance: float, A: Array, B: Array, same: bool) -> tuple[Array, Array]:
    """Return, pair by pair, the kernel and the derivative of its profile for the squared distance."""
    rows, columns = A.shape[1], B.shape[1]
    space = np.zeros((3, rows * (rows + 1) // 2 if same else rows * columns))
    K, squared, start = space[0], space[1], 0
    for i in range(rows):
        first = i * same
        for k in range(len(A)):
            a = A[k, i]
            for j in range(columns - first):
                squared[uintp(start + j)] += (a - B[k, uintp(first + j)]) ** 2
        start += columns - first
    _add_term(kind, variance, K, space[2], squared)
    return K, squared


@kept()
def add_term(kind: int, variance: float, A: Array, B: Array, same: bool, K: Array) -> None:
    """Add a stationary kernel to K."""
    pairs, start = _profiles(kind, variance, A, B, same)[0], 0
    for i in range(len(K)):
        first = i * same
        for j in range(K.shape[1] - first):
            K[i, uintp(first + j)] += pairs[uintp(start + j)]
        start += K.shape[1] - first


@kept()
def pull_term(kind: int, variance: float, A: Array, B: Array, same: bool, Q: Array) -> Array:
    """Return the gradient of ΣQ∘K for the log of each coordinate's lengthscale, and of the amplitude."""
    (K, slope), start = _profiles(kind, variance, A, B, same), 0
    gradient, weights, spread = np.zeros(len(A) + 1), np.empty(len(K)), np.zeros(B.shape)
    for i in range(len(Q)):
        first = i * same
        for j in range(Q.shape[1] - first):
            weights[uintp(start + j)] = Q[i, uintp(first + j)]
        for j in range(1, (len(Q) - i) * same):
            weights[uintp(start + j)] += Q[uintp(i + j), i]
        for k in range(len(A)):
            a = A[k, i]
            for j in range(Q.shape[1] - first):
                pair, other = uintp(start + j), uintp(first + j)
                spread[k, other] += weights[pair] * slope[pair] * (a - B[k, other]) ** 2
        start += Q.shape[1] - first
    for k in range(len(A)):
        gradient[k] = -2 * variance * spread[k].sum()
    gradient[-1] = 2 * dot(weights, K)
    return gradient


@kept()
def subtract_square(lapack: Index, K: Array, V: Array, size: int) -> None:
    """Take from the upper triangle of K the products of the rows of V, in their first `size` columns."""
    call(lapack[SYRK], (L, T, len(K), size, -1.0, V, V.shape[1], 1.0, K, len(K)))


@kept()
def factorize(lapack: Index, C: Array, noise: Array, root: Array, U: Array) -> float:
    """Fill `root`, an upper triangle with rootᵀ root = C + diag(noise), and U with root⁻¹'s last columns.

    Return the log determinant of the covariance of those last rows given the others, or NaN on failure.
    """
    size, own = U.shape
    for i in range(size):
        for j in range(i, size):
            root[i, uintp(j)] = C[i, uintp(j)]
        root[i, i] += noise[i]
    if not cholesky(lapack, root):
        return np.nan
    volume = 0.0
    for j in range(own):
        U[size - own + j, j] = 1.0
        volume += 2 * np.log(root[size - own + j, size - own + j])
    if own:
        call(lapack[-1], (R, L, N, N, own, size, 1.0, root, size, U, own))
    return volume


@kept()
def solve(lapack: Index, root: Array, B: Array) -> None:
    """Overwrite B with its solution under as many of the first rows of rootᵀ root as it has."""
    size, count = B.shape
    for flag in (T, N):
        call(lapack[-1], (R, L, flag, N, count, size, 1.0, root, len(root), B, count))


@kept()
def distinct(rows: Index, taken: Index) -> int:
    """Fill `taken` with the first distinct rows, and return how many there were."""
    count = 0
    for row in rows:
        if count == len(taken):
            break
        repeats = 0
        for i in range(count):
            repeats += taken[i] == row
        if not repeats:
            taken[count] = row
            count += 1
    return count
