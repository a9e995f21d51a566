"""Linear algebra without copies, on SciPy's BLAS and LAPACK, and an exponential that vectorizes.

Only the upper triangle of a square matrix is used, which Fortran sees as the lower one.

Integers are passed as 64 bits, by reference. A LAPACK of 32-bit integers reads their low halves, which on
every processor that Numba supports come first; so the same code serves either kind.
"""

import math

import numpy as np
from numba.extending import get_cython_function_address, register_jitable

from bayesgp._types import Array, Index
from bayesgp.kernels.stationary import EXPONENT_LIMIT
from bayesgp.native.loops.memory import OPTIONS, call, jitted

NAMES = {"blas": ("dgemv", "dsymv", "dtrsv", "dtrmm", "dsyrk"), "lapack": ("dpotrf", "dtrtri", "dlauum")}
GEMV, SYMV, TRSV, TRMM, SYRK, POTRF, TRTRI, LAUUM = range(8)
#: What the functions here take as `lapack`.
ADDRESSES = np.array(
    [get_cython_function_address(f"scipy.linalg.cython_{k}", name) for k in NAMES for name in NAMES[k]]
)
# Fortran's flags.
L, N, R, T = b"LNRT"
# LAPACK inverts a triangle at a fraction of the speed at which it multiplies by one.
_BLOCK = 32
# Taylor's series of exp, highest order first; it is exact to rounding within ±½ log 2.
_SERIES = tuple(1 / math.factorial(order) for order in range(13, -1, -1))


@register_jitable(**OPTIONS, forceinline=True)
def decay(x: float) -> float:
    """Return exp(−x) for x ≥ 0, as 2⁻ᵏ exp(k log 2 − x). The C library's would take one number at a time."""
    x = x if x < EXPONENT_LIMIT else EXPONENT_LIMIT
    k = np.rint(x * (1 / math.log(2)))
    rest, series = k * math.log(2) - x, 0.0
    for coefficient in _SERIES:
        series = series * rest + coefficient
    return series * np.int64((1023 - np.int32(k)) << 52).view(np.float64)


@register_jitable(fastmath={"contract", "reassoc"})
def dot(a: Array, b: Array) -> float:
    """Return a · b."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jitted
def multiply(lapack: Index, flag: int, factor: float, M: Array, x: Array, out: Array) -> None:
    """Set `out` to factor · x M if the flag is N, and to factor · M x if it is T."""
    rows, columns = M.shape
    call(lapack[GEMV], (flag, columns, rows, factor, M, columns, x, 1, 0.0, out, 1))


@jitted
def cholesky(lapack: Index, A: Array) -> bool:
    """Overwrite A with U, where UᵀU = A, and return whether that succeeded."""
    status = np.zeros(1, np.int64)
    call(lapack[POTRF], (L, len(A), A, len(A), status))
    return status[0] == 0


@jitted
def solve(lapack: Index, U: Array, x: Array) -> None:
    """Overwrite x with (UᵀU)⁻¹ x."""
    for flag in (N, T):
        call(lapack[TRSV], (L, flag, N, len(U), U, len(U), x, 1))


@jitted
def invert_triangle(lapack: Index, U: Array) -> None:
    """Overwrite U with its inverse, block by block from the last."""
    n = len(U)
    for start in range((n - 1) // _BLOCK * _BLOCK, -1, -_BLOCK):
        stop = min(start + _BLOCK, n)
        corner, beside, rest = U[start, start:], U[start, stop:], n - stop
        call(lapack[TRTRI], (L, N, stop - start, corner, n, 0))
        if rest:
            call(lapack[TRMM], (R, L, N, N, rest, stop - start, -1.0, corner, n, beside, n))
            call(lapack[TRMM], (L, L, N, N, rest, stop - start, 1.0, U[stop, stop:], n, beside, n))


@jitted
def square_triangle(lapack: Index, V: Array) -> None:
    """Overwrite V with V Vᵀ."""
    call(lapack[LAUUM], (L, len(V), V, len(V), 0))


@jitted
def multiply_symmetric(lapack: Index, P: Array, x: Array, out: Array) -> None:
    """Set `out` to P x."""
    call(lapack[SYMV], (L, len(P), 1.0, P, len(P), x, 1, 0.0, out, 1))


@jitted
def sandwich(lapack: Index, P: Array, diagonal: Array, B: Array) -> None:
    """Overwrite P with P diag(diagonal) P, for a diagonal that is not negative, using B as scratch."""
    n = len(P)
    for i in range(n):
        root = math.sqrt(diagonal[i])
        for j in range(n):
            B[i, j] = root * (P[j, i] if j < i else P[i, j])
    call(lapack[SYRK], (L, N, n, n, 1.0, B, n, 0.0, P, n))
