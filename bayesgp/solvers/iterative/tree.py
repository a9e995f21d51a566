"""The KD-tree that the products for kernels that fall with distance share."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers.iterative.products import Multiplier
from bayesgp.solvers.sparse.selection import input_scales


def node_size(node: slice) -> int:
    """Return a node's number of rows."""
    return node.stop - node.start


class Tree:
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
            if node_size(node) <= self._leaf_size
            else [slice(node.start, middle), slice(middle, node.stop)]
        )

    def _sort(self, Z: Array, node: slice) -> Iterator[slice]:
        halves = self.children(node)
        if len(halves) == 1:
            yield node
            return
        rows = self.order[node]
        widest = np.ptp(Z[rows], axis=0).argmax()
        self.order[node] = rows[np.argpartition(Z[rows, widest], node_size(halves[0]))]
        for half in halves:
            yield from self._sort(Z, half)

    def ceiling(self, gaps: Array) -> Array:
        """Return the most that the kernel can be between rows this far apart, per row of `gaps`."""
        return self._kernel.block(np.zeros((1, gaps.shape[1])), gaps)[0][0]


def box_gaps(a: Array, b: Array) -> Array:
    """Return the distance along each column between boxes, given as their lower and upper corners."""
    return np.maximum(np.maximum(b[..., 0, :] - a[..., 1, :], a[..., 0, :] - b[..., 1, :]), 0.0)


class Reordered:
    """A product built on the rows in a tree's order."""

    def __init__(self, inner: Multiplier, order: Index) -> None:
        self.inner, self._order = inner, order

    def times(self, B: Array) -> Array:
        """Return K B."""
        out = np.empty(B.shape)
        out[self._order] = self.inner.times(B[self._order])
        return out

    def pull(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""
        return self.inner.pull(left[self._order], right[self._order])
