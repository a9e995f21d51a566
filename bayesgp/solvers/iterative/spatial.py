"""Products that sort the rows into a KD-tree, for kernels that fall with distance."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Pullback
from bayesgp.kernels.combine import Combination
from bayesgp.kernels.stationary import Stationary
from bayesgp.solvers import threads
from bayesgp.solvers.iterative.lanczos import IterationError
from bayesgp.solvers.iterative.products import MAX_STORED, Multiplier, Tile, Tiled, both_triangles
from bayesgp.solvers.sparse.selection import input_scales


def decays(kernel: Kernel) -> bool:
    """Whether the kernel only falls as rows move apart along any column, so that boxes bound it."""
    leaves = [leaf for leaf, _ in kernel.leaves()] if isinstance(kernel, Combination) else [kernel]
    return all(isinstance(leaf, Stationary) for leaf in leaves)


def _size(node: slice) -> int:
    return node.stop - node.start


class _Tree:
    """The rows, ordered so that each node is a slice, split at the median of its widest column."""

    def __init__(self, kernel: Kernel, X: Array, leaf_size: int) -> None:
        self._kernel, self._leaf_size = kernel, leaf_size
        self.scales = input_scales(kernel, X)
        self.order = np.arange(len(X))
        self.leaves = list(self._sort(X / self.scales, slice(0, len(X))))
        self.X = X[self.order]
        self.box = cache(lambda node: np.stack([self.X[node].min(axis=0), self.X[node].max(axis=0)]))
        self.peak = float(kernel.diagonal(X[:1])[0][0])

    def children(self, node: slice) -> list[slice]:
        """Return a node's halves, or a leaf itself."""
        middle = (node.start + node.stop) // 2
        return (
            [node]
            if _size(node) <= self._leaf_size
            else [slice(node.start, middle), slice(middle, node.stop)]
        )

    def _sort(self, Z: Array, node: slice) -> Iterator[slice]:
        halves = self.children(node)
        if len(halves) == 1:
            yield node
            return
        rows = self.order[node]
        widest = np.ptp(Z[rows], axis=0).argmax()
        self.order[node] = rows[np.argpartition(Z[rows, widest], _size(halves[0]))]
        for half in halves:
            yield from self._sort(Z, half)

    def ceiling(self, gaps: Array) -> Array:
        """Return the most that the kernel can be between rows this far apart, per row of `gaps`."""
        return self._kernel.block(np.zeros((1, gaps.shape[1])), gaps)[0][0]


def _gaps(box: Array, boxes: Array) -> Array:
    return np.maximum(np.maximum(boxes[..., 0, :] - box[1], box[0] - boxes[..., 1, :]), 0.0)


class _Reordered:
    """A product built on the rows in a tree's order."""

    def __init__(self, inner: Multiplier, order: Index) -> None:
        self.inner, self._order = inner, order

    def times(self, B: Array) -> Array:
        out = np.empty(B.shape)
        out[self._order] = self.inner.times(B[self._order])
        return out

    def pull(self, left: Array, right: Array) -> Array:
        return self.inner.pull(left[self._order], right[self._order])


class _Thresholded:
    """The upper triangle of K, with half its diagonal, without the entries at or under the threshold."""

    def __init__(self, kernel: Kernel, tree: _Tree, threshold: float) -> None:
        self._kernel, self._tree, self._least = kernel, tree, threshold * tree.peak
        self._boxes = np.array([tree.box(leaf) for leaf in tree.leaves])
        counts: list[int] = []

        def build(leaf: int) -> sparse.csr_array:
            columns, K, _, kept = self._strip(leaf)
            strip = sparse.csr_array(K * kept)
            counts.append(strip.nnz)
            # Each entry has an index too, and stacking the strips copies them.
            if 2 * sum(counts) > MAX_STORED:
                raise IterationError(
                    f"The kernel matrix is not sparse: over {MAX_STORED:,} entries exceed the threshold. "
                    "Use product='tree' or 'dense', or solver='sparse'."
                )
            shape = (len(K), len(tree.X))
            return sparse.csr_array((strip.data, columns[strip.indices], strip.indptr), shape)

        self._upper = sparse.vstack(threads.each(build, range(len(tree.leaves))), format="csr")

    def _strip(self, leaf: int) -> tuple[Index, Array, Pullback, Array]:
        """Return the columns near a leaf, its block of K with the pullback, and each entry's weight."""
        tree, rows = self._tree, self._tree.leaves[leaf]
        near = np.flatnonzero(tree.ceiling(_gaps(self._boxes[leaf], self._boxes[leaf:])) > self._least)
        columns = np.r_[tuple(tree.leaves[leaf + j] for j in near)].astype(np.int32)
        K, pullback = self._kernel.block(tree.X[rows], tree.X[columns])
        kept = (self._least < K).astype(float)
        kept[:, : len(K)] *= np.tri(len(K)).T - np.eye(len(K)) / 2
        return columns, K, pullback, kept

    def times(self, B: Array) -> Array:
        return np.add(*threads.each(lambda half: half @ B, [self._upper, self._upper.T]))

    def pull(self, left: Array, right: Array) -> Array:
        left, right = both_triangles(left, right)

        def work(leaf: int) -> list[Array]:
            columns, _, pullback, kept = self._strip(leaf)
            return [pullback(kept * (left[self._tree.leaves[leaf]] @ right[columns].T))]

        return threads.total(work, range(len(self._tree.leaves)))[0]


def thresholded(kernel: Kernel, X: Array, threshold: float) -> Multiplier:
    """Keep the entries above the threshold in a sparse matrix, never visiting boxes that are far apart."""
    tree = _Tree(kernel, X, 64)
    return _Reordered(_Thresholded(kernel, tree, threshold), tree.order)


class _Skeleton(Tile):
    """A far block, as K(rows, J) K(I, J)⁻¹ K(I, columns) for a few of its rows I and columns J."""

    def __init__(self, kernel: Kernel, X: Array, rows: slice, columns: slice, pivots: tuple[Index, Index]):
        super().__init__(kernel, X, rows, columns, store=False)
        self._pivots = pivots
        tall = kernel.block(X[rows], X[pivots[1]])[0]
        self.wide = kernel.block(X[pivots[0]], X[columns])[0]
        self.interpolator = np.linalg.solve(tall[pivots[0] - rows.start].T, tall.T).T

    def add_times(self, B: Array, out: Array) -> None:
        out[self.rows] += self.interpolator @ (self.wide @ B[self.columns])
        out[self.columns] += self.wide.T @ (self.interpolator.T @ B[self.rows])

    def pull(self, left: Array, right: Array) -> Array:
        X, (some_rows, some_columns) = self.X, self._pivots
        tall, pull_tall = self.kernel.block(X[self.rows], X[some_columns])
        near = self.interpolator.T @ left
        far = np.linalg.solve(tall[some_rows - self.rows.start], self.wide @ right)
        Q = left @ far.T
        Q[some_rows - self.rows.start] -= near @ far.T
        return pull_tall(Q) + self.kernel.block(X[some_rows], X[self.columns])[1](near @ right.T)


def _compress(kernel: Kernel, tree: _Tree, rows: slice, columns: slice, error: float) -> _Skeleton | None:
    """Find a skeleton from a sample of the block, and accept it if it also fits another sample."""
    X, rng = tree.X, np.random.default_rng([rows.start, columns.start])

    def sampler(node: slice, other: slice) -> Callable[[int], Index]:
        # Entries are largest, and change fastest, at the rows that face the other box.
        points = np.stack([X[node], X[node]], axis=1)
        ranked = node.start + np.argsort(((_gaps(tree.box(other), points) / tree.scales) ** 2).sum(axis=1))
        return lambda count: ranked[np.unique((rng.random(count) ** 2 * len(ranked)).astype(int))]

    draw_rows, draw_columns = sampler(rows, columns), sampler(columns, rows)
    for count in (48, 192):
        some_rows = draw_rows(count)
        R, order = qr(kernel.block(X[some_rows], X[columns])[0], mode="r", pivoting=True, check_finite=False)
        rank = max(int((np.abs(R.diagonal()) > error / 10).sum()), 1)
        if rank > 0.75 * len(some_rows):
            continue
        if 3 * rank > _size(rows):
            break
        some_columns = columns.start + order[:rank]
        order = qr(kernel.block(X[some_columns], X[rows])[0], mode="r", pivoting=True, check_finite=False)[1]
        try:
            tile = _Skeleton(kernel, X, rows, columns, (rows.start + order[:rank], some_columns))
        except np.linalg.LinAlgError:
            break
        i, j = draw_rows(128), draw_columns(128)
        guess = tile.interpolator[i - rows.start] @ tile.wide[:, j - columns.start]
        if np.abs(guess - kernel.block(X[i], X[j])[0]).max() <= error:
            return tile
    return None


def hierarchical(kernel: Kernel, X: Array, threshold: float) -> Multiplier:
    """Build an H-matrix: dense blocks between neighboring boxes, low-rank ones or none between far ones."""
    tree = _Tree(kernel, X, 192)
    error, tiles, room, far = threshold * tree.peak, list[Tile](), MAX_STORED, 0
    pending = [(slice(0, len(X)), slice(0, len(X)))]
    while pending:
        rows, columns = pending.pop()
        gap = _gaps(tree.box(rows), tree.box(columns))
        if tree.ceiling(gap[None])[0] <= error:
            continue
        pairs = [(a, b) for a in tree.children(rows) for b in tree.children(columns) if a.start <= b.start]
        diameter = np.linalg.norm(np.ptp(tree.box(rows), axis=0) / tree.scales)
        apart = rows != columns and np.linalg.norm(gap / tree.scales) >= diameter / 4
        if apart and (tile := _compress(kernel, tree, rows, columns, error)):
            size = tile.wide.size + tile.interpolator.size
            room, far = room - size, far + size
            if far > MAX_STORED:
                raise IterationError(
                    f"The tree's far blocks need over {MAX_STORED:,} numbers. Raise threshold= in "
                    "bg.solvers.CG, or use product='dense' or solver='sparse'."
                )
            tiles.append(tile)
        elif len(pairs) == 1:
            room -= _size(rows) * _size(columns)
            tiles.append(Tile(kernel, tree.X, rows, columns, store=room > 0))
        else:
            pending += pairs
    return _Reordered(Tiled(tiles), tree.order)
