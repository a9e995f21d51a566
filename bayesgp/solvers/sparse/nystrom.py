"""The low-rank covariance Q = K_fu K_uu⁻¹ K_uf = VᵀV that basis points u span."""

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import cholesky
from bayesgp.solvers.threads import spans

#: Added to K_uu, as a share of its diagonal. It counts as noise on u, so the variational bound still holds.
JITTER = 1e-10


def row_blocks(rows: int, size: int) -> list[slice]:
    """Cut the rows into blocks that stay in cache for a small basis and keep BLAS busy for a large one."""
    return spans(rows, max(2**16 // size, min(2 * size, 1536)))


def _panels(size: int) -> list[slice]:
    return spans(size, min(max(size // 8, 64), 256))


def lower_times(T: Array, B: Array) -> Array:
    """Return T B for a lower triangular T, skipping most of its zeros."""
    out = np.empty((len(T), B.shape[1]))
    for rows in _panels(len(T)):
        np.matmul(T[rows, : rows.stop], B[: rows.stop], out=out[rows])
    return out


def upper_times(T: Array, B: Array) -> Array:
    """Return Tᵀ B for a lower triangular T, skipping most of its zeros."""
    out = np.empty((len(T), B.shape[1]))
    for rows in _panels(len(T)):
        np.matmul(T[rows.start :, rows].T, B[rows.start :], out=out[rows])
    return out


def sandwich(T: Array, S: Array) -> Array:
    """Return Tᵀ S T for a lower triangular T and a symmetric S."""
    return upper_times(T, upper_times(T, S).T)


class Basis:
    """Basis points at given hyperparameters.

    Attributes
    ----------
    whitener : ndarray
        L⁻¹, for K_uu = L Lᵀ; so V = L⁻¹ K_uf.
    """

    def __init__(self, kernel: Kernel, points: Array, share: float = JITTER) -> None:
        self.kernel, self.points = kernel, points
        K = kernel.block(points, points)[0]
        # A kernel can vanish at a point, as a polynomial without offset does at the origin.
        jitter = share * np.where(K.diagonal() > 0, K.diagonal(), 1.0)
        L, floor = cholesky.factorize(lambda: np.array(K.T, order="F"), jitter)
        self._shares = np.maximum(floor, share)
        self.whitener = cholesky.invert_factor(L)

    def features(self, X: Array) -> Array:
        """Return V for the rows of `X`, one column each."""
        return lower_times(self.whitener, self.kernel.block(self.points, X)[0])

    def pull(self, Q: Array, d_points: Array | None = None) -> Array:
        """Pull back a symmetric Q = ∂criterion/∂K_uu, overwriting it; add to `d_points` if it is given."""
        Q[np.diag_indices(len(Q))] *= 1 + self._shares
        moves = None if d_points is None else np.zeros_like(d_points)
        gradient = self.kernel.block(self.points, self.points)[1](Q, moves)
        if d_points is not None and moves is not None:
            d_points += 2 * moves
        return gradient
