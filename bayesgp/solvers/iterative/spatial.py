"""The thresholded and the H-matrix products, for kernels that fall with distance."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Pullback
from bayesgp.solvers import threads
from bayesgp.solvers.iterative.lanczos import IterationError
from bayesgp.solvers.iterative.products import MAX_STORED, Multiplier, Tile, Tiled, both_triangles
from bayesgp.solvers.iterative.tree import Reordered, Tree, box_gaps, node_size


class _Thresholded:
    """The upper triangle of K, with half its diagonal, without the entries at or under the threshold."""

    def __init__(self, kernel: Kernel, tree: Tree, threshold: float) -> None:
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
        near = np.flatnonzero(tree.ceiling(box_gaps(self._boxes[leaf], self._boxes[leaf:])) > self._least)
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
    tree = Tree(kernel, X, 64)
    return Reordered(_Thresholded(kernel, tree, threshold), tree.order)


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


def _compress(kernel: Kernel, tree: Tree, rows: slice, columns: slice, error: float) -> _Skeleton | None:
    """Find a skeleton from a sample of the block, and accept it if it also fits another sample."""
    X, rng = tree.X, np.random.default_rng([rows.start, columns.start])

    def sampler(node: slice, other: slice) -> Callable[[int], Index]:
        # Entries are largest, and change fastest, at the rows that face the other box.
        points = np.stack([X[node], X[node]], axis=1)
        ranked = node.start + np.argsort(((box_gaps(tree.box(other), points) / tree.scales) ** 2).sum(axis=1))
        return lambda count: ranked[np.unique((rng.random(count) ** 2 * len(ranked)).astype(int))]

    draw_rows, draw_columns = sampler(rows, columns), sampler(columns, rows)
    for count in (48, 192):
        some_rows = draw_rows(count)
        R, order = qr(kernel.block(X[some_rows], X[columns])[0], mode="r", pivoting=True, check_finite=False)
        rank = max(int((np.abs(R.diagonal()) > error / 10).sum()), 1)
        if rank > 0.75 * len(some_rows):
            continue
        if 3 * rank > node_size(rows):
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
    tree = Tree(kernel, X, 192)
    error, tiles, room, far = threshold * tree.peak, list[Tile](), MAX_STORED, 0
    pending = [(slice(0, len(X)), slice(0, len(X)))]
    while pending:
        rows, columns = pending.pop()
        gap = box_gaps(tree.box(rows), tree.box(columns))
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
            room -= node_size(rows) * node_size(columns)
            tiles.append(Tile(kernel, tree.X, rows, columns, store=room > 0))
        else:
            pending += pairs
    return Reordered(Tiled(tiles), tree.order)
