"""The exact solver: one Cholesky factorization per evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Pullback
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import LOG_2PI, Conditioned, Gradient, Solver, Stages

MAX_ROWS = 20_000
#: Every start runs on all rows up to this many.
DIRECT_ROWS = 2000
_MATRICES = 4


@dataclass(frozen=True)
class Exact(Solver):
    """The exact GP, in O(n³) time and about four n×n matrices of memory, for up to 20,000 rows."""

    gives = frozenset({"loo", "matrix"})

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Factorize the covariance."""
        if len(X) > 100:
            _keep_freed_pages()
        return _Factorized(kernel, X, residual, variance)

    def matrix(self, kernel: Kernel, X: Array) -> tuple[Array, Pullback]:
        """Evaluate the kernel."""
        _keep_freed_pages()
        return kernel.block(X, X)

    def stages(self, rows: int, width: int) -> Stages:
        """Use no pilot while all rows are affordable."""
        return Stages(direct=rows <= DIRECT_ROWS)

    def describe(self) -> str:
        """Name the solver."""
        return "exact"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Refuse more rows than the limit."""
        if rows > MAX_ROWS:
            raise ValueError(
                f"The exact solver takes up to {MAX_ROWS:,} rows; {rows:,} rows would need about "
                f"{_MATRICES * 8 * rows**2 / 1e9:,.0f} GB of memory. Use solver='auto', 'sparse' or 'cg'."
            )

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient."""
        return 2e-4 + rows**2 * (8e-9 + 5e-11 * width) + 2.5e-11 * rows**3


@cache
def _keep_freed_pages() -> None:
    """Free one large block, untouched. Until it has seen that, glibc returns freed arrays to the system.

    Faulting their pages in again takes a third of an evaluation at 500 rows.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


@cache
def _panels(n: int) -> list[tuple[int, int]]:
    """Split the rows so that a panel of the upper triangle stays in cache, yet is worth a Python call."""
    edges = [0]
    while edges[-1] < n:
        left = n - edges[-1]
        edges.append(edges[-1] + (left if left <= 160 else min(max(32_000 // left // 8 * 8, 64), 104)))
    return list(pairwise(edges))


@cache
def _upper_mask(size: int) -> Array:
    return np.triu(np.ones((size, size)))


class _Factorized(Conditioned):
    """Builds and differentiates one triangle of K only, in panels of rows."""

    def __init__(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> None:
        self._kernel, self._X, self._residual = kernel, X, residual
        self._pullbacks: list[Pullback] = []
        self._factor, self._floor = cholesky.factorize(self._build, variance)
        self.weights = lapack.dpotrs(self._factor, residual, lower=1)[0]
        if self._floor.any():
            self.jitter = float((self._floor * kernel.diagonal(X)[0] - variance).max())

    def _build(self) -> Array:
        X, n = self._X, len(self._X)
        K = np.empty((n, n))
        self._pullbacks = []
        for start, stop in _panels(n):
            rows = X[start:stop]
            K[start:stop, start:], pullback = self._kernel.block(rows, rows if stop == n else X[start:])
            self._pullbacks.append(pullback)
        return K.T

    @cached_property
    def _precision(self) -> Array:
        """P, in the upper triangle of a C-ordered array."""
        return cholesky.invert(self._factor).T

    def _full_precision(self) -> Array:
        P = self._precision
        for start, stop in _panels(len(P)):
            square = P[start:stop, start:stop]
            square[:] = np.where(_upper_mask(stop - start), square, square.T)
            P[stop:, start:stop] = P[start:stop, stop:].T
        return P

    def nle(self) -> float:
        log_determinant = 2 * np.log(self._factor.diagonal()).sum()
        return 0.5 * float(self._residual @ self.weights + log_determinant + len(self._X) * LOG_2PI)

    def precision_diagonal(self) -> Array:
        return self._precision.diagonal()

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        P = self._full_precision()
        return [P[np.ix_(rows, rows)] for rows in groups]

    def gradient(self, criterion: str) -> Gradient:
        alpha = self.weights
        if criterion == "nle":
            P = self._precision

            # Rasmussen & Williams, eq. 5.9: Q = (P − ααᵀ) / 2.
            def panel(start: int, stop: int) -> Array:
                Q = P[start:stop, start:].copy()
                return blas.dger(-1.0, alpha[start:], alpha[start:stop], a=Q.T, overwrite_a=1).T

            return Gradient(*self._contract(panel), alpha)

        u, c = self.loo_cotangents(criterion)
        P = self._full_precision()
        Pu = P @ u
        left, right = np.stack([Pu, alpha], axis=1), np.stack([alpha, Pu])

        def loo_panel(start: int, stop: int) -> Array:
            Q = (P[start:stop] * (-2 * c)) @ P[start:].T
            Q -= left[start:stop] @ right[:, start:]
            return Q

        return Gradient(*self._contract(loo_panel), Pu)

    def _contract(self, doubled: Callable[[int, int], Array]) -> tuple[Array, Array]:
        """Pull back a symmetric Q, given panels of 2Q: off the diagonal, one triangle stands for both."""
        n = len(self._X)
        gradients, diagonal = [], np.empty(n)
        for (start, stop), pullback in zip(_panels(n), self._pullbacks, strict=True):
            Q = doubled(start, stop)
            Q[:, : stop - start] *= _upper_mask(stop - start)
            own = Q.reshape(-1)[:: n - start + 1]
            own *= 0.5
            diagonal[start:stop] = own
            if self.jitter:
                own *= 1 + self._floor[start:stop]
            gradients.append(pullback(Q))
        if self.jitter:
            diagonal[self._floor > 0] = 0.0
        return sum(gradients[1:], gradients[0]), diagonal

    @cached_property
    def _whitener(self) -> Array:
        return cholesky.invert_factor(self._factor)

    def _whiten(self, cross: Array) -> Array:
        # Multiplying by L⁻¹ is twice as fast as solving with L, once there are rows enough to pay for it.
        if len(cross) > len(self._X):
            return blas.dtrmm(1.0, self._whitener, cross.T, lower=1)
        return blas.dtrsm(1.0, self._factor, cross.T, lower=1)

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        kernel = term or self._kernel
        cross = kernel.block(self._X, X)[0].T
        white = self._whiten(cross)
        variance = kernel.diagonal(X)[0] - np.einsum("ij,ij->j", white, white)
        return cross @ self.weights, np.maximum(variance, 0.0)

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        kernel = term or self._kernel
        white = self._whiten(kernel.block(self._X, X)[0].T)
        return kernel.block(X, X)[0] - white.T @ white
