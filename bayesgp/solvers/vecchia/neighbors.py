"""Which rows each block of rows, and each new row, is conditioned on."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Leaf
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.group import Group
from bayesgp.kernels.periodic import Periodic
from bayesgp.kernels.stationary import Stationary
from bayesgp.solvers.threads import allowed_threads, spans

#: Up to this many coordinates, rows fill their space: neighbors are shared, and screen what lies behind them.
FEW_INPUTS = 3
# Each level of the ordering has this many times the rows of the last: on a map, half the spacing.
_GROWTH = 4
# How many neighbors each row of a block puts forward. Together they are several times as many as are taken.
_PROPOSED = 12
# New rows share neighbors only if those hold this many of the nearest of each. Their cell is halved until
# that is so, this many times at most.
_ESSENTIAL, _REFINEMENTS = 4, 4
# Among rows the nearest is a tenth as far as the last neighbor. In a gap, where it is over this share, no row
# screens those behind it, so many times the neighbors are taken. Cells are large there, so that costs little.
_GAP, _ACROSS = 0.5, 8
# In lengthscales, a distance across which nothing is shared.
_APART = 1e3


class Block(NamedTuple):
    """Some rows, after the earlier ones on which they are conditioned."""

    rows: Index
    #: How many of them are the earlier ones.
    given: int


def measured(term: Kernel) -> list[Leaf]:
    """List the factors of a term that say which rows are alike."""
    leaves = [leaf for leaf, _ in Sum(term).leaves() if isinstance(leaf, Leaf) and not leaf.low_rank]
    return [leaf for leaf in leaves if isinstance(leaf, Group) or hasattr(leaf, "lengthscale")]


class Metric:
    """A map from inputs to points whose distances say how alike a term finds the rows.

    It uses the term's lengthscales and periods if they are `fitted`, and else the spread of the rows `X`.
    """

    def __init__(self, term: Kernel, X: Array, fitted: bool) -> None:
        self._leaves, self._fitted = measured(term), fitted
        self._spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)

    def __call__(self, X: Array) -> Array:
        """Return the points."""
        return np.hstack([self._place(leaf, X) for leaf in self._leaves] or [X / self._spread])

    def _place(self, leaf: Leaf, X: Array) -> Array:
        A = X[:, columns := list(leaf.columns or range(X.shape[1]))]
        if isinstance(leaf, Group):
            return _APART * A
        if not self._fitted:
            return A / self._spread[columns]
        if isinstance(leaf, Periodic):
            phases = 2 * np.pi * leaf._read(A)[0] / leaf.period
            return np.hstack([np.cos(phases) / leaf.lengthscale, np.sin(phases) / leaf.lengthscale])
        return (leaf.coordinates(A) if isinstance(leaf, Stationary) else A) / leaf.lengthscale


def _split(Z: Array, rows: Index, count: int) -> list[Index]:
    """Cut the rows into `count` parts of equal size, each time across the coordinate that varies most."""
    if count == 1:
        return [rows]
    rows = rows[np.argsort(Z[rows, Z[rows].std(axis=0).argmax()], kind="stable")]
    cut = len(rows) * (count // 2) // count
    return _split(Z, rows[:cut], count // 2) + _split(Z, rows[cut:], count - count // 2)


def _merge(rankings: Sequence[Index], count: int) -> Index:
    """Take rows from each ranking in turn, until there are `count` distinct ones."""
    from bayesgp.native.vecchia import distinct

    rows, taken = np.concatenate(rankings), np.empty(count, np.intp)
    if len(rankings) > 1:
        rows = rows[np.argsort(np.concatenate([np.arange(len(each)) for each in rankings]), kind="stable")]
    return taken[: distinct(rows, taken)]


class Neighbors:
    """The rows in levels, from a few scattered ones to all, with a search tree for each level and metric.

    The order is random, which serves about as well as a maximin one (Guinness, 2018). Blocks are compact in
    the first metric. The others, which are those of other terms of the kernel, get a share of the neighbors.
    """

    def __init__(self, metrics: Sequence[Metric], X: Array, count: int) -> None:
        self._metrics, self._count, self._size = metrics, count, -(-count // 2)
        self._order = np.random.default_rng(0).permutation(len(X))
        self._points = [place(X[self._order]) for place in metrics]
        self._ends = [len(X)]
        while self._ends[0] > count + self._size:
            self._ends.insert(0, max(self._ends[0] // _GROWTH, count + self._size))
        self._trees = [[KDTree(Z[:end]) for end in self._ends] for Z in self._points]

    def _query(
        self, metric: int, level: int, Z: Array, count: int, slack: float = 0.0
    ) -> tuple[Array, Index]:
        tree = self._trees[metric][level]
        found = tree.query(Z, min(count, tree.n), eps=slack, workers=allowed_threads() if len(Z) > 64 else 1)
        return found[0].reshape(len(Z), -1), found[1].reshape(len(Z), -1)

    @cached_property
    def blocks(self) -> list[Block]:
        """Every row once. Blocks of a level are conditioned on coarser levels, and on each other."""
        blocks, turn = [Block(self._order[: self._ends[0]], 0)], np.zeros(len(self._order), int)
        for level in range(1, len(self._ends)):
            start, stop = self._ends[level - 1 : level + 1]
            parts = _split(self._points[0], np.arange(start, stop), -(-(stop - start) // self._size))
            for i, part in enumerate(parts):
                turn[part] = len(blocks) + i
            rankings = [self._ranked(i, level, parts, turn) for i in range(len(self._metrics))]
            for part, *ranked in zip(parts, *rankings, strict=True):
                given = _merge(ranked, self._count)
                blocks.append(Block(self._order[np.r_[given, part]], len(given)))
        return blocks

    def _ranked(self, metric: int, level: int, parts: list[Index], turn: Index) -> Iterator[Index]:
        """Yield, for each part, earlier rows by their distance from any of its own, then from its center."""
        Z, start = self._points[metric], self._ends[level - 1]
        # Up to twice the least distance will do here, which is many times faster to find in many inputs.
        found = [
            self._query(metric, at, Z[start : self._ends[level]], _PROPOSED, 1.0) for at in (level - 1, level)
        ]
        distances, rows = (np.hstack(each) for each in zip(*found, strict=True))
        centers = np.array([Z[part].mean(axis=0) for part in parts])
        for part, around in zip(parts, self._query(metric, level - 1, centers, self._count)[1], strict=True):
            near, earlier = rows[part - start], turn[rows[part - start]] < turn[part[0]]
            near = near[earlier][np.argsort(distances[part - start][earlier], kind="stable")]
            yield _merge([np.r_[near, around]], self._count)

    def around(self, X: Array) -> Iterator[tuple[Index, Index]]:
        """Yield some new rows and the neighbors that they share. Other new rows have no say in those."""
        anchors = [self._anchors(i, place(X)) for i, place in enumerate(self._metrics)]
        _, first, owner = np.unique(np.hstack(anchors), axis=0, return_index=True, return_inverse=True)
        members = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
        wide = self._in_a_gap(anchors[0][first])
        for chosen, count in ((~wide, 2 * self._count), (wide, _ACROSS * self._count)):
            if not len(cells := np.flatnonzero(chosen)):
                continue
            for some in spans(len(cells), 1024):
                rankings = [self._nearest(i, Z[first[cells[some]]], count) for i, Z in enumerate(anchors)]
                for cell, *ranked in zip(cells[some], *rankings, strict=True):
                    yield members[cell], self._order[_merge(ranked, count)]

    def _in_a_gap(self, Z: Array) -> np.ndarray:
        """Mark the points whose nearest row is not much nearer than their other neighbors."""
        if Z.shape[1] > FEW_INPUTS:
            return np.zeros(len(Z), bool)
        distances = self._query(0, -1, Z, self._count)[0]
        return distances[:, 0] > _GAP * distances[:, -1]

    def around_all(self, X: Array, count: int) -> Index:
        """Return `count` rows for the new ones together: the nearest of each, then the next, and so on."""
        each = min(2 * self._count, 8 * count // len(X) + 1)
        found = [self._query(i, -1, place(X), each)[1] for i, place in enumerate(self._metrics)]
        rows = np.r_[np.vstack(found).T.ravel(), : min(count, len(self._order))]
        return self._order[rows[np.sort(np.unique(rows, return_index=True)[1])[:count]]]

    def _anchors(self, metric: int, Z: Array) -> Array:
        """Move each point to the center of a cell of a grid, if its nearest rows are near that too."""
        if Z.shape[1] > FEW_INPUTS:
            return Z
        distances, rows = self._query(metric, -1, Z, max(self._count // 3, 1))
        anchors, left = Z.copy(), np.flatnonzero(distances[:, -1] > 0)
        side = 2.0 ** np.floor(np.log2(distances[left, -1:]))
        for _ in range(_REFINEMENTS):
            if not len(left):
                break
            centers = (np.floor(Z[left] / side) + 0.5) * side
            distinct, owner = np.unique(centers, axis=0, return_inverse=True)
            reach = self._query(metric, -1, distinct, self._count)[0][owner, -1]
            nearest = self._points[metric][rows[left, :_ESSENTIAL]]
            fine = np.linalg.norm(nearest - centers[:, None], axis=2).max(axis=1) <= reach
            anchors[left[fine]] = centers[fine]
            left, side = left[~fine], side[~fine] / 2
        return anchors

    def _nearest(self, metric: int, Z: Array, total: int) -> Index:
        """Rank rows for each point. In few inputs, coarser levels follow the nearest, to see across a gap."""
        count, nearest = self._count, self._query(metric, -1, Z, total)[1]
        if Z.shape[1] > FEW_INPUTS or len(self._order) <= total:
            return nearest
        levels = range(len(self._ends) - 1)
        coarse = [self._query(metric, level, Z, -((count - total) // len(levels)))[1] for level in levels]
        return np.hstack([nearest[:, :count], *coarse, nearest[:, count:]])
