"""The GP that Vecchia's approximation defines (Katzfuss & Guinness, 2021; Gyger, Furrer & Sigrist, 2025).

The covariance of y is V Vᵀ + R⁻¹. The first part is that of the inducing values z, which are standard normal.
R approximates the precision of the remainder and the noise: it is the sum over blocks of U diag(signs) Uᵀ,
where U standardizes a block given its neighbors. So z has the posterior covariance Z Zᵀ = (I + Vᵀ R V)⁻¹, and
P = R − H Hᵀ with H = R V Z. A new row is one more block: it is conditioned on z and on neighbors of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.base import LOG_2PI, Conditioned, Gradient, HeldOut, Sums, held_out_loss
from bayesgp.solvers.cholesky import inverse_root
from bayesgp.solvers.exact import Exact
from bayesgp.solvers.vecchia.conditional import Conditional
from bayesgp.solvers.vecchia.prior import NOISE_FLOOR, Prior, apart, in_turn
from bayesgp.solvers.vecchia.terms import Terms

#: The least and most neighbors from which new rows get their correlations: 0.05 s and 1 s of work.
_JOINT_ROWS = 1000, 4000


class _Local(NamedTuple):
    """The remainder at some new rows, given their neighbors."""

    new: Index
    rows: Index
    given: Conditional
    #: The neighbors' covariances and weights, with a column for each new row.
    cross: Array
    weights: Array
    #: By new row, what the neighbors leave of V: its weights on z.
    loadings: Array
    #: By new row, the variance that they and z take from the prior's.
    explained: Array


class Factored(Conditioned):
    """Conditioned through inducing points and neighbors."""

    _last: tuple[Array, Kernel | None, tuple[Array, Array, Array]] | None = None

    def __init__(self, prior: Prior, residual: Array, variance: Array) -> None:
        self._prior, self._kernel, self._X, self._V = prior, prior.kernel, prior.X, prior.V
        self._y = residual
        self._floored = np.abs(variance) < prior.least
        self._noise = np.where(self._floored, prior.least, variance)
        self.jitter = float((self._noise - variance).max())

        # The rows of V and y, standardized as each block's are.
        W, white = np.empty(prior.V.shape), np.empty(len(residual))

        def factorize(index: int) -> tuple[Array, Array, float]:
            rows, given = prior.blocks[index]
            block = Conditional(prior.of_block(index, V := prior.V[rows]), self._noise[rows], given)
            W[rows[given:]], white[rows[given:]] = block.U.T @ V, residual[rows] @ block.U * block.signs
            return block.U, block.signs, block.volume

        self._U, self._signs, volumes = zip(*threads.each(factorize, range(len(prior.blocks))), strict=True)
        self._volume = sum(volumes)
        flipped = W[
            np.concatenate([b.rows[b.given :] for b in prior.blocks])[np.concatenate(self._signs) < 0]
        ]
        # The posterior is proper just if the covariance has a negative eigenvalue for each negative variance.
        if len(flipped) != (self._noise < 0).sum() or np.isnan(self._volume):
            raise np.linalg.LinAlgError("The posterior is improper, or the kernel is not finite.")
        gram = np.eye(W.shape[1]) + W.T @ W - 2 * flipped.T @ flipped
        self._Z = inverse_root(gram).T if gram.size else gram
        self._z = self._Z @ (white @ W @ self._Z)
        #: What z leaves of y.
        self._left = residual - self._V @ self._z
        self.weights = self._times_R(self._left)

    def _times_R(self, B: Array) -> Array:
        def work(index: int) -> Array:
            U, rows = self._U[index], self._prior.blocks[index].rows
            return U @ (B[rows].T @ U * self._signs[index]).T

        out, blocks = np.zeros(B.shape), self._prior.blocks
        parts = (in_turn if B.ndim > 1 else map)(work, range(len(blocks)))
        for block, part in zip(blocks, parts, strict=True):
            out[block.rows] += part
        return out

    @cached_property
    def _H(self) -> Array:
        return self._times_R(self._V) @ self._Z

    def nle(self) -> float:
        """Return −log p(y | θ)."""
        volume = self._volume - 2 * np.log(self._Z.diagonal()).sum()
        return 0.5 * float(self._left @ self.weights + self._z @ self._z + volume + len(self._y) * LOG_2PI)

    @cached_property
    def _precision_diagonal(self) -> Array:
        whole = np.zeros(len(self._y))
        for block, U, signs in zip(self._prior.blocks, self._U, self._signs, strict=True):
            whole[block.rows] += U**2 @ signs
        # A row that alone determines a weight has almost no precision, which rounding could make negative.
        diagonal = whole - np.einsum("ij,ij->i", self._H, self._H)
        return np.where(np.abs(diagonal) < 1e-13 * whole, 1e-13 * whole, diagonal)

    def precision_diagonal(self) -> Array:
        """Return the diagonal of P."""
        return self._precision_diagonal

    @cached_property
    def _sparse(self) -> csr_array:
        """The blocks' U, side by side."""
        columns = [
            (b.rows, column) for b, U in zip(self._prior.blocks, self._U, strict=True) for column in U.T
        ]
        rows, values = zip(*columns, strict=True)
        starts = np.cumsum([0, *map(len, rows)])
        return csc_array((np.concatenate(values), np.concatenate(rows), starts)).tocsr()

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        """Return blocks of P."""
        signs, blocks = np.concatenate(self._signs), []
        for rows in groups:
            U, H = self._sparse[rows], self._H[rows]
            signed = csr_array((U.data * signs[U.indices], U.indices, U.indptr), U.shape)
            blocks.append((signed @ U.T).toarray() - H @ H.T)
        return blocks

    def nle_gradient(self) -> Gradient:
        """Differentiate `nle`."""
        found = self._pull(self._left / 2, -self._z / 2, self._Z @ self._Z.T / 2, volume=0.5)
        return Gradient(self._prior.pull(self._X, self._V, *found[:2]), found[2], self.weights)

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        """Differentiate a function of `leave_one_out`, whose derivatives for α and diag(P) are u and c."""
        (residual, variance), F = self.leave_one_out(), self._H @ self._Z.T
        u = d_residual * variance
        c = -u * residual - d_variance * variance**2
        Y, a = -2 * c[:, None] * F, u - self._V @ (u @ F)
        d_V, direct, d_noise = self._pull(a, -u @ F, -F.T @ Y / 2, rows=(c, Y), kernel=kernel)
        gradient = self._prior.pull(self._X, self._V, d_V, direct) if kernel else np.empty(0)
        return Gradient(gradient, d_noise, self._times_R(a))

    def _pull(
        self,
        a: Array,
        g: Array,
        S: Array,
        *,
        rows: tuple[Array, Array] | None = None,
        volume: float = 0.0,
        kernel: bool = True,
    ) -> tuple[Array, Array, Array]:
        """Return the derivatives for V, for the kernel through the blocks alone, and for the noise.

        With e = y − V z and (c, Y) the `rows`, a criterion's derivatives for R and, at fixed R, for V are

            G = diag(c) + sym(a eᵀ + V Yᵀ) + V S Vᵀ,    R (2 V S + Y − a zᵀ) + α gᵀ.

        It also holds the blocks' log determinants, times `volume`. With A the inverse covariance of a block's
        neighbors and B its part of R, the derivative for its covariance is −sym((2 A + B) G B) + volume · B.
        """
        prior, e, own = self._prior, self._left, slice(self._prior.size)

        def work(index: int) -> tuple[Array, Array | float, Array | float]:
            (at, given), U, signs = prior.blocks[index], self._U[index], self._signs[index]
            V, X = self._V[at], self._X[at]
            W, a_U, e_U = U.T @ V, a[at] @ U, e[at] @ U
            half = W @ S if rows is None else W @ S + U.T @ (Y := rows[1][at]) / 2
            GU = np.array([a[at], e[at]]).T @ np.array([e_U / 2, a_U / 2]) + V @ half.T
            if rows is not None:
                GU += rows[0][at, None] * U + Y @ W.T / 2
            GU *= signs
            T = U @ (np.diag(volume * signs) - signs[:, None] * (U.T @ GU))
            if given:
                C = prior.of_block(index, V[:given])
                T[:given] -= 2 * Conditional(C, self._noise[at[:given]], given).solve(GU[:given])
            d_noise = np.einsum("ij,ij->i", T, U)
            if not kernel:
                return d_noise, 0.0, 0.0
            inner = signs[:, None] * (2 * half - np.outer(a_U, self._z))
            inner[:, own] -= T.T @ V[:, own]
            d_V = U @ inner
            d_V[:, own] -= T @ W[:, own]
            return d_noise, d_V, prior.terms.pull(X, X, T @ U.T)

        d_V = np.outer(self.weights, g) if kernel else np.empty((len(e), 0))
        d_noise, direct = np.zeros(len(e)), np.zeros(1)
        for block, parts in zip(prior.blocks, in_turn(work, range(len(prior.blocks))), strict=True):
            d_noise[block.rows] += parts[0]
            d_V[block.rows] += parts[1]
            direct = direct + parts[2]
        return d_V, *self._unfloored(direct, d_noise, kernel)

    def _unfloored(self, direct: Array, d_noise: Array, kernel: bool = True) -> tuple[Array, Array]:
        """Pass the derivative for a noise that is at its floor on to the kernel."""
        if kernel and self._prior.rest and self._floored.any():
            direct = direct + self._prior.rest.diagonal(self._X)[1](NOISE_FLOOR * self._floored * d_noise)
        return direct, d_noise * ~self._floored

    def _given(self, X: Array, V: Array, terms: Terms, new: Index, rows: Index) -> _Local:
        """Condition some of the rows `X`, where the function has `V` and these `terms`, on these rows."""
        prior, near, V = self._prior, self._V[rows], V[new]
        given = Conditional(prior.remainder(self._X[rows], near), self._noise[rows], len(rows))
        own = slice(prior.size)
        cross = terms(X[new], self._X[rows]).T - near[:, own] @ V[:, own].T
        weights = given.solve(cross)
        explained = np.einsum("ij,ij->j", cross, weights) + np.einsum("ij,ij->i", V[:, own], V[:, own])
        return _Local(new, rows, given, cross, weights, V - weights.T @ near, explained)

    def _locals(self, X: Array, term: Kernel | None = None) -> Iterator[_Local]:
        V, terms = self._prior.features(X, term), Terms(apart(term or self._kernel)[0])
        return in_turn(lambda sets: self._given(X, V, terms, *sets), self._prior.neighbors.around(X))

    def _moments(self, X: Array, term: Kernel | None, found: Iterator[_Local]) -> tuple[Array, Array, Array]:
        """Return the mean, the variance given z, and the loadings on z's standardized error."""
        rest = apart(term or self._kernel)[0]
        mean, variance = np.empty(len(X)), rest.diagonal(X)[0].copy() if rest else np.zeros(len(X))
        loadings = np.empty((len(X), len(self._z)))
        for local in found:
            mean[local.new] = self._y[local.rows] @ local.weights
            variance[local.new] -= local.explained
            loadings[local.new] = local.loadings
        return mean + loadings @ self._z, np.maximum(variance, 0.0), loadings @ self._Z

    def _latest(self, X: Array, term: Kernel | None) -> tuple[Array, Array, Array]:
        """Return `_moments`. The mean and the covariance of the same rows are often asked for in turn."""
        last = self._last
        if last is None or last[1] is not term or not np.array_equal(last[0], X):
            last = self._last = X.copy(), term, self._moments(X, term, self._locals(X, term))
        return last[2][0].copy(), *last[2][1:]

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the function's mean and variance."""
        mean, variance, loadings = self._latest(X, term)
        return mean, variance + np.einsum("ij,ij->i", loadings, loadings)

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's mean."""
        return self.predict(X, term)[0]

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the derivative of `mean` for y."""
        found = list(self._locals(X, term))
        gains = self._H @ self._moments(X, term, iter(found))[2].T
        for local in found:
            gains[np.ix_(local.rows, local.new)] += local.weights
        return gains

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the covariance, with the variances of `predict`.

        Given z, the correlations are those that the new rows have given all their nearest neighbors at once.
        """
        _, variance, loadings = self._latest(X, term)
        covariance, V = loadings @ loadings.T, self._prior.features(X, term)
        if rest := apart(term or self._kernel)[0]:
            rows = self._prior.neighbors.around_all(X, int(np.clip(4 * len(X), *_JOINT_ROWS)))
            local, V = self._given(X, V, Terms(rest), np.arange(len(X)), rows), V[:, : self._prior.size]
            left = rest.block(X, X)[0] - V @ V.T - local.cross.T @ local.weights
            scale = np.sqrt(variance / np.maximum(left.diagonal(), np.maximum(0.01 * variance, 1e-300)))
            covariance += scale[:, None] * (left + left.T) / 2 * scale
        covariance.flat[:: len(X) + 1] = variance + np.einsum("ij,ij->i", loadings, loadings)
        return covariance

    def sums(self, sums: Sums, term: Kernel) -> Array:
        """Sum the moments of the rows, each of which has neighbors of its own."""
        return np.transpose([(w @ self.mean(X, term), w @ self.covariance(X, term) @ w) for X, w in sums])

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        """Return the posterior of a design's weights. Anything else has no neighbors, and needs all of K."""
        C, own = cross(self._X), slice(self._prior.size, None)
        if np.array_equal(C, self._V[:, own]):
            return self._z[own], prior - np.eye(len(prior)) + self._Z[own] @ self._Z[own].T
        Exact().check(self._kernel, *self._X.shape)
        return Exact().condition(self._kernel, self._X, self._y, self._noise).project(cross, prior)

    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        """Score other rows, and differentiate the score."""
        prior, own, count = self._prior, slice(self._prior.size), len(self._y)
        mean, spread = self.predict(X)
        value, d_error, d_variance = held_out_loss(loss, residual - mean, spread + variance)
        both, V = np.vstack([self._X, X]), np.vstack([self._V, prior.features(X)])
        d_V, (d_noise, d_y), direct = np.zeros(V.shape), np.zeros((2, count)), np.zeros(1)
        covariance, loadings = self._Z @ self._Z.T, np.empty((len(X), len(self._z)))
        for new, rows, given, _, weights, h, _ in self._locals(X):
            # The errors of the neighbors' predictions are Eᵀ times the remainder, and h = Eᵀ V.
            at, E = np.r_[rows, count + new], np.vstack([-weights, np.eye(len(new))])
            d_h = 2 * d_variance[new, None] * h @ covariance - np.outer(d_error[new], self._z)
            T = E * d_variance[new]
            T[: len(rows)] -= given.solve(V[rows] @ d_h.T + np.outer(self._y[rows], d_error[new]))
            d_V[at] += E @ d_h
            d_V[at, own] -= E @ (T.T @ V[at, own]) + T @ h[:, own]
            direct = direct + prior.terms.pull(near := both[at], near, T @ E.T)
            d_noise[rows] += np.einsum("ij,ij->i", T, E)[: len(rows)]
            d_y[rows] -= weights @ d_error[new]
            loadings[new] = h @ covariance
        g, (direct, d_noise) = -d_error @ loadings, self._unfloored(direct, d_noise)
        through = self._pull(self._V @ g, g, -(loadings.T * d_variance) @ loadings)
        d_V[:count] += through[0]
        kernel = prior.pull(both, V, d_V, direct + through[1])
        gradient = Gradient(kernel, d_noise + through[2], d_y + self._times_R(self._V @ g))
        return HeldOut(value, gradient, d_variance, d_error)
