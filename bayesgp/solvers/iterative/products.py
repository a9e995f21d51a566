"""Ways to multiply by the kernel matrix: in dense tiles, or through a low-rank factor."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.iterative.lanczos import IterationError
from bayesgp.solvers.sparse.nystrom import Basis, row_blocks, upper_times
from bayesgp.solvers.sparse.selection import IncompleteCholesky

#: A product stores at most this many numbers, 1.2 GB.
MAX_STORED = 150_000_000


class Multiplier(Protocol):
    """The kernel matrix K of the training rows, without the noise."""

    def times(self, B: Array) -> Array:
        """Return K B."""

    def pull(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""


class Added:
    """The product with a sum of kernels, from that of each term."""

    def __init__(self, terms: Iterable[Multiplier]) -> None:
        self._terms = list(terms)

    def times(self, B: Array) -> Array:
        """Return K B."""
        return np.sum([term.times(B) for term in self._terms], axis=0)

    def pull(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""
        return np.concatenate([term.pull(left, right) for term in self._terms])


class Tile:
    """A block of K on or above the diagonal. Unless it is stored, it is evaluated anew at each use."""

    def __init__(self, kernel: Kernel, X: Array, rows: slice, columns: slice, store: bool) -> None:
        self.kernel, self.X, self.rows, self.columns = kernel, X, rows, columns
        self._stored = kernel.block(X[rows], X[columns])[0] if store else None

    def add_times(self, B: Array, out: Array) -> None:
        """Add this block's share of K B, and its mirror image's."""
        K = self._stored
        if K is None:
            K = self.kernel.block(self.X[self.rows], self.X[self.columns])[0]
        out[self.rows] += K @ B[self.columns]
        if self.rows != self.columns:
            out[self.columns] += K.T @ B[self.rows]

    def pull(self, left: Array, right: Array) -> Array:
        """Pull back the weights ``left @ right.T`` on this block."""
        return self.kernel.block(self.X[self.rows], self.X[self.columns])[1](left @ right.T)


def both_triangles(left: Array, right: Array) -> tuple[Array, Array]:
    """Return factors of W + Wᵀ for W = left rightᵀ, so that the upper triangle can stand for both."""
    return np.hstack([left, right]), np.hstack([right, left])


class Tiled:
    """A product made of tiles that cover the upper triangle, shared among the threads."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles

    def times(self, B: Array) -> Array:
        """Return K B."""
        B = np.ascontiguousarray(B)

        def work(tiles: Sequence[Tile]) -> Array:
            out = np.zeros(B.shape)
            for tile in tiles:
                tile.add_times(B, out)
            return out

        first, *others = threads.in_lanes(work, self.tiles)
        return sum(others, first)

    def pull(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""
        left, right = both_triangles(left, right)

        def work(tile: Tile) -> list[Array]:
            return [tile.pull(left[tile.rows], right[tile.columns]) * (1 - (tile.rows == tile.columns) / 2)]

        return threads.total(work, self.tiles)[0]


def dense(kernel: Kernel, X: Array, threshold: float) -> Multiplier:
    """Multiply exactly, in O(n²) time. Tiles are kept while `MAX_STORED` allows, and the rest recomputed."""
    side = 256
    edges = threads.spans(len(X), side)
    pairs = [(rows, columns) for i, rows in enumerate(edges) for columns in edges[i:]]
    return Tiled(
        threads.each(lambda i: Tile(kernel, X, *pairs[i], i * side**2 < MAX_STORED), range(len(pairs)))
    )


class LowRank:
    """K ≈ VᵀV, through basis points."""

    def __init__(self, kernel: Kernel, X: Array, points: Array) -> None:
        self._basis, self._X = Basis(kernel, points), X
        self._blocks = row_blocks(len(X), len(points))
        self.V = np.empty((len(points), len(X)))
        threads.each(lambda rows: np.copyto(self.V[:, rows], self._basis.features(X[rows])), self._blocks)

    def times(self, B: Array) -> Array:
        """Return VᵀV B."""
        return self.V.T @ (self.V @ B)

    def pull(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ VᵀV right."""
        left, right = both_triangles(left, right)
        return self.pull_factor(self.V @ left, right.T)

    def pull_factor(self, left: Array, right: Array) -> Array:
        """Pull back ∂criterion/∂V = left @ right, for a criterion that depends on VᵀV alone."""
        basis = self._basis
        left = upper_times(basis.whitener, left)

        def work(rows: slice) -> list[Array]:
            cross = basis.kernel.block(basis.points, self._X[rows])[1](left @ right[:, rows])
            return [cross, right[:, rows] @ self.V[:, rows].T]

        gradient, inner = threads.total(work, self._blocks)
        square = left @ inner @ basis.whitener
        return gradient + basis.pull(-(square + square.T) / 4)


def low_rank(kernel: Kernel, X: Array, threshold: float) -> Multiplier:
    """Pivot an incomplete Cholesky factorization until no entry is off by more than the threshold."""
    most = min(MAX_STORED // len(X), 3000)
    factorization = IncompleteCholesky(kernel, X, most, threshold).complete(np.random.default_rng(0))
    if not factorization.exhausted:
        raise IterationError(
            f"The kernel matrix is not of low rank: {most:,} pivots leave errors above the threshold of "
            f"{threshold:g}. That product suits long lengthscales. Use product='dense' or solver='sparse'."
        )
    points = X[factorization.pivots]
    del factorization
    return LowRank(kernel, X, points)
