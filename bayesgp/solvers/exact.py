"""The exact solver: one Cholesky factorization per evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy.linalg import blas, lapack

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Pullback
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.features import Features
from bayesgp.solvers import cholesky, threads
from bayesgp.solvers.base import LOG_2PI, Conditioned, FullRank, Gradient, HeldOut, Solver, Stages
from bayesgp.solvers.cholesky import column_dots

#: Four matrices of this size take 13 GB.
MAX_ROWS = 20_000
#: Every start runs on all rows up to this many, where a gradient takes about a quarter of a second.
DIRECT_ROWS = 2000
#: A prior variance this many times the noise's takes half of the noise's digits, if the two are added.
VAGUE = 1e8


@dataclass(frozen=True)
class Exact(Solver):
    """The exact GP, in O(n³) time and about four n×n matrices of memory, for up to 20,000 rows."""

    approximate: ClassVar[bool] = False

    @property
    def exact(self) -> bool:
        """True, unless this is a subclass, which may compute anything."""
        return type(self) is Exact

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Factorize the covariance."""
        return _factorizer(kernel, X)(residual, variance)

    def conditioner(self, kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
        """Evaluate the kernel only once."""
        return _factorizer(kernel, X) if self.exact else super().conditioner(kernel, X)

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
                f"{4 * 8 * rows**2 / 1e9:,.0f} GB of memory. Use solver='auto', 'sparse' or 'cg'."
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


def _factorizer(kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
    """Return the way to condition, which keeps a mean with a vague prior out of K."""
    rest, features = _apart(kernel)
    # The term's slots must come last in a gradient.
    if features is None or rest is None or features is not getattr(kernel, "parts", [None])[-1]:
        return partial(_Factorized, kernel, X, _blocks(kernel, X))
    prior, blocks = features.diagonal(X)[0], cache(lambda vague: _blocks(rest if vague else kernel, X))

    def condition(residual: Array, variance: Array) -> Conditioned:
        if (prior > VAGUE * np.abs(variance)).any():
            return _WeightSpace(rest, features, X, blocks(True), residual, variance)
        return _Factorized(kernel, X, blocks(False), residual, variance)

    return condition


def _apart(kernel: Kernel) -> tuple[Kernel | None, Features | None]:
    """Split off the integrated variables of the mean, if there are any."""
    parts = kernel.parts if isinstance(kernel, Sum) else (kernel,)
    found = [part for part in parts if isinstance(part, Features) and part.label == "mean"]
    if len(found) != 1:
        return kernel, None
    return Sum(*(part for part in parts if part is not found[0])) if len(parts) > 1 else None, found[0]


def _blocks(kernel: Kernel, X: Array) -> list[tuple[Array, Pullback]]:
    """Evaluate the upper triangle of K, in panels of rows."""
    _keep_freed_pages()
    blocks = []
    for start, stop in _panels(len(X)):
        rows = X[start:stop]
        blocks.append(kernel.block(rows, rows if stop == len(X) else X[start:]))
    return blocks


class _Factorized(FullRank):
    """Builds and differentiates one triangle of K only.

    L factorizes K with the absolute values of the variances, and P = (L Lᵀ)⁻¹ − G Gᵀ, where G has a column
    for each negative variance: usually none.
    """

    def __init__(
        self, kernel: Kernel, X: Array, blocks: list[tuple[Array, Pullback]], residual: Array, variance: Array
    ) -> None:
        self._kernel, self._X, self._blocks, self._residual = kernel, X, blocks, residual
        self._factor, self._floor = cholesky.factorize(self._build, np.abs(variance))
        self._G, self._flipped_volume = np.empty((len(X), 0)), 0.0
        if len(negative := (variance < 0).nonzero()[0]):
            self._flip(negative, -2 * variance[negative])
        self.weights = self.solve(residual)
        if self._floor.any():
            self.jitter = float((self._floor * kernel.diagonal(X)[0] - np.abs(variance)).max())

    def _build(self) -> Array:
        K = np.empty((len(self._X), len(self._X)))
        for (start, stop), (block, _) in zip(_panels(len(K)), self._blocks, strict=True):
            K[start:stop, start:] = block
        return K.T

    def _flip(self, rows: Index, excess: Array) -> None:
        """Take `excess` off these rows' variances, by Woodbury's identity.

        Its small matrix is positive definite just if the posterior of the function is proper.
        """
        columns = self._whitener.T @ self._whitener[:, rows]
        inner = cholesky.inverse_root(columns[rows] - np.diag(1 / excess))
        self._G = columns @ inner.T
        self._flipped_volume = np.log(excess / inner.diagonal() ** 2).sum()

    @cached_property
    def _whitener(self) -> Array:
        """L⁻¹."""
        return cholesky.invert_factor(self._factor)

    @cached_property
    def _precision(self) -> Array:
        """P, in the upper triangle of a C-ordered array. It takes over the memory of L⁻¹."""
        P = lapack.dlauum(self._whitener, lower=1, overwrite_c=1)[0]
        del self._whitener
        return (blas.dsyrk(-1.0, self._G, 1.0, P, lower=1, overwrite_c=1) if self._G.size else P).T

    @cached_property
    def _full_precision(self) -> Array:
        P = self._precision
        for start, stop in _panels(len(P)):
            square = P[start:stop, start:stop]
            square[:] = np.where(_upper_mask(stop - start), square, square.T)
            P[stop:, start:stop] = P[start:stop, stop:].T
        return P

    @cached_property
    def _precision_diagonal(self) -> Array:
        diagonal = column_dots(self._whitener, self._whitener)
        return diagonal - column_dots(self._G.T, self._G.T) if self._G.size else diagonal

    def solve(self, B: Array) -> Array:
        solved = lapack.dpotrs(self._factor, B, lower=1)[0]
        return solved - self._G @ (self._G.T @ B) if self._G.size else solved

    def pull_outer(self, left: Array, right: Array) -> Array:
        def work(rows: slice) -> list[Array]:
            return [self._kernel.block(self._X[rows], self._X)[1](left[rows] @ right.T)]

        return threads.total(work, threads.spans(len(left), 256))[0]

    def nle(self) -> float:
        log_determinant = 2 * np.log(self._factor.diagonal()).sum() + self._flipped_volume
        return 0.5 * float(self._residual @ self.weights + log_determinant + len(self._X) * LOG_2PI)

    def precision_diagonal(self) -> Array:
        return self._precision_diagonal

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        return [self._full_precision[np.ix_(rows, rows)] for rows in groups]

    def nle_gradient(self) -> Gradient:
        alpha, P = self.weights, self._precision

        # Rasmussen & Williams, eq. 5.9: Q = (P − ααᵀ) / 2.
        def panel(start: int, stop: int) -> Array:
            Q = P[start:stop, start:].copy()
            return blas.dger(-1.0, alpha[start:], alpha[start:stop], a=Q.T, overwrite_a=1).T

        return Gradient(*self._contract(panel), alpha)

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        # With u and c the derivatives for α and for the diagonal of P, Q = −P diag(c) P − sym(P u αᵀ).
        (residual, variance), alpha, P = self.leave_one_out(), self.weights, self._full_precision
        u = d_residual * variance
        c, Pu = -u * residual - d_variance * variance**2, P @ u
        if not kernel:
            return Gradient(np.empty(0), -np.einsum("ij,ij,j->i", P, P, c) - Pu * alpha, Pu)
        left, right = np.stack([Pu, alpha], axis=1), np.stack([alpha, Pu])

        def panel(start: int, stop: int) -> Array:
            Q = (P[start:stop] * (-2 * c)) @ P[start:].T
            Q -= left[start:stop] @ right[:, start:]
            return Q

        return Gradient(*self._contract(panel), Pu)

    def _contract(self, doubled: Callable[[int, int], Array]) -> tuple[Array, Array]:
        """Pull back a symmetric Q, given panels of 2Q: off the diagonal, one triangle stands for both."""
        n = len(self._X)
        gradients, diagonal = [], np.empty(n)
        for (start, stop), (_, pullback) in zip(_panels(n), self._blocks, strict=True):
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

    def _whiten(self, cross: Array) -> Array:
        # Multiplying by L⁻¹ is twice as fast as solving with L, once there are rows enough to pay for it.
        if len(cross) > len(self._X):
            return blas.dtrmm(1.0, self._whitener, cross.T, lower=1)
        return blas.dtrsm(1.0, self._factor, cross.T, lower=1)

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        kernel = term or self._kernel
        cross = kernel.block(self._X, X)[0].T
        white, widening = self._whiten(cross), (cross @ self._G).T
        variance = kernel.diagonal(X)[0] - column_dots(white, white) + column_dots(widening, widening)
        return cross @ self.weights, np.maximum(variance, 0.0)

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        C = cross(self._X).T
        white, widening = self._whiten(C), C @ self._G
        covariance = prior - white.T @ white
        return C @ self.weights, covariance + widening @ widening.T if widening.size else covariance


class _WeightSpace(_Factorized):
    """Keeps a term A z out of the matrix that is factorized (Rasmussen & Williams, section 2.7).

    With P₀ the precision of the rest, z has the posterior covariance Z Zᵀ = (I + Aᵀ P₀ A)⁻¹, and
    P = P₀ − H Hᵀ with H = P₀ A Z. So H joins G. What follows avoids multiplying P by A, where all digits
    would cancel: P A = H Zᵀ, and Aᵀ α is the posterior mean of z.
    """

    def __init__(
        self,
        rest: Kernel,
        features: Features,
        X: Array,
        blocks: list[tuple[Array, Pullback]],
        residual: Array,
        variance: Array,
    ) -> None:
        super().__init__(rest, X, blocks, residual, variance)
        self._kernel, self._features = Sum(rest, features), features
        self._given, self._flips = (residual, variance), self._G
        self._A, self._pull_design = features.design(X)
        if not np.isfinite(self._A).all():
            raise np.linalg.LinAlgError("The mean's prior is not finite.")
        # QR finds Z without squaring A. The second factor is the identity, unless variances are negative.
        identity = np.eye(self._A.shape[1])
        Q, R = np.linalg.qr(np.vstack([self._whiten(self._A.T), identity]))
        scaled = blas.dtrsm(1.0, self._factor, Q[: len(X)], lower=1, trans_a=1)
        root = cholesky.invert_factor(R.T).T
        flipped = self._flips.T @ self._A @ root
        inner = cholesky.inverse_root(identity - flipped.T @ flipped)
        self._Z, self._H = root @ inner.T, (scaled - self._flips @ flipped) @ inner.T
        self._flipped_volume += 2 * np.log(np.abs(R.diagonal()) / inner.diagonal()).sum()
        self._z = self._Z @ (self._H.T @ residual)
        self._residual = residual - self._A @ self._z
        self.weights = self.solve(self._residual)
        self._G = np.hstack([self._flips, self._H])

    @cached_property
    def _precision_diagonal(self) -> Array:
        # A row that alone determines a weight has almost no precision, which rounding could make negative.
        whole = column_dots(self._whitener, self._whitener)
        diagonal = whole - column_dots(self._G.T, self._G.T)
        return np.where(np.abs(diagonal) < 1e-13 * whole, 1e-13 * whole, diagonal)

    def nle(self) -> float:
        return super().nle() + 0.5 * float(self._z @ self._z)

    def _with_design(self, gradient: Gradient, Q: Array) -> Gradient:
        """Add the gradient of the term's slots, given that of A."""
        return gradient._replace(kernel=np.concatenate([gradient.kernel, self._pull_design(Q)]))

    def nle_gradient(self) -> Gradient:
        return self._with_design(
            super().nle_gradient(), self._H @ self._Z.T - np.outer(self.weights, self._z)
        )

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        gradient = super().pull_leave_one_out(d_residual, d_variance, kernel)
        if not kernel:
            return gradient
        residual, variance = self.leave_one_out()
        u, PA = d_residual * variance, self._H @ self._Z.T
        c = -u * residual - d_variance * variance**2
        Q = -2 * self.solve(c[:, None] * PA) - np.outer(gradient.residual, self._z)
        return self._with_design(gradient, Q - np.outer(self.weights, u @ PA))

    def _parts(self, X: Array, term: Kernel | None) -> tuple[Kernel | None, Array, Array]:
        """Return a term without A z, the covariance of that with the training rows, and its A."""
        rest, features = _apart(term or self._kernel)
        cross = rest.block(self._X, X)[0].T if rest else np.zeros((len(X), len(self._X)))
        return rest, cross, features.design(X)[0] if features else np.zeros((len(X), len(self._z)))

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        _, cross, A = self._parts(X, term)
        return cross @ self.weights + A @ self._z

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        _, cross, A = self._parts(X, term)
        return self.solve(cross.T) + self._H @ (A @ self._Z).T

    def _roots(self, cross: Array, A: Array) -> tuple[Array, Array]:
        """Return roots of what the data take off the covariance of the rest, and of what is added to it."""
        return self._whiten(cross), np.hstack([cross @ self._flips, A @ self._Z - cross @ self._H]).T

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        rest, cross, A = self._parts(X, term)
        less, more = self._roots(cross, A)
        variance = (rest.diagonal(X)[0] if rest else 0.0) - column_dots(less, less) + column_dots(more, more)
        return cross @ self.weights + A @ self._z, np.maximum(variance, 0.0)

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        rest, cross, A = self._parts(X, term)
        less, more = self._roots(cross, A)
        return (rest.block(X, X)[0] if rest else 0.0) - less.T @ less + more.T @ more

    def kernel_of(self, term: Kernel | None = None) -> Kernel:
        """Narrow the prior of z."""
        rest, features = _apart(term or self._kernel)
        if features is None:
            return term or self._kernel
        narrow = features.narrowed(*np.linalg.svd(self._Z)[:2])
        return Sum(rest, narrow) if rest else narrow

    @cached_property
    def _narrowed(self) -> _Factorized:
        kernel = self.kernel_of()
        return _Factorized(kernel, self._X, _blocks(kernel, self._X), *self._given)

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        C = cross(self._X)
        if np.array_equal(C, self._A):
            # The quantities are z itself, and whatever is independent of the function.
            return self._z, prior - np.eye(len(prior)) + self._Z @ self._Z.T
        return self._narrowed.project(lambda _: C, prior)

    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        return self._narrowed.held_out(X, residual, variance, loss)
