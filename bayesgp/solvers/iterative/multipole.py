"""A kernel-independent fast multipole method, on skeletons (Martinsson & Rokhlin, 2007).

Seen from afar, the rows of a box act like a few of them, its skeleton, with other weights. A box picks its
skeleton among those of its halves, so weights pass up the tree and results pass down it in linear time. In
between, each box meets the few that are far from it but not from its parent.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.iterative.lanczos import IterationError
from bayesgp.solvers.iterative.products import MAX_STORED, Multiplier, Tile, Tiled
from bayesgp.solvers.iterative.tree import Reordered, Tree, box_gaps, node_size

#: A skeleton stands for its box from this many diameters away. Nearer, skeletons grow; farther, meetings.
_APART = 0.3
#: One box's share of the error: those of both sides and of all levels add up.
_SHARE = 0.04
#: The pivoted QR of a box with more candidates takes minutes, and there are many boxes.
_MAX_CANDIDATES = 3000


class _Nodes:
    """The tree as arrays, parents first. A leaf has one child, its bare rows, which need no distance."""

    def __init__(self, tree: Tree) -> None:
        self.rows, parents, self.bare = [slice(0, len(tree.X))], [-1], [False]
        halves = []
        for i, rows in enumerate(self.rows):
            parts = [] if self.bare[i] else tree.children(rows)
            halves.append([len(self.rows) + j if j < len(parts) else -1 for j in range(2)])
            self.rows += parts
            parents += [i] * len(parts)
            self.bare += [len(parts) == 1] * len(parts)
        self.parents, self.children = parents, np.array(halves)
        self.boxes = np.array([tree.box(rows) for rows in self.rows])
        diameters = np.linalg.norm(np.ptp(self.boxes, axis=1) / tree.scales, axis=1)
        self.reach = np.where(self.bare, -1.0, _APART * diameters)


def _meetings(tree: Tree, nodes: _Nodes, error: float) -> Index:
    """Return pairs of nodes that cover the upper triangle of K, but for what is under the error."""
    pairs, found = np.zeros((1, 2), dtype=int), []
    while len(pairs):
        a, b = np.take_along_axis(pairs, np.argsort(-nodes.reach[pairs], axis=1), axis=1).T
        gaps = box_gaps(nodes.boxes[a], nodes.boxes[b])
        matters = tree.ceiling(gaps) > error
        # A node is never apart from itself, even if all its rows are equal.
        apart = np.where(a == b, -0.5, np.linalg.norm(gaps / tree.scales, axis=1)) >= nodes.reach[a]
        found.append(np.column_stack([a, b])[matters & apart])
        own, other = (matters & ~apart & side for side in (a == b, a != b))
        split = [nodes.children[a[own]][:, which] for which in ([0, 0], [0, 1], [1, 1])]
        split += [np.column_stack([half, b[other]]) for half in nodes.children[a[other]].T]
        pairs = np.vstack(split)
        pairs = pairs[(pairs >= 0).all(axis=1)]
    return np.vstack(found)


def _far_fields(nodes: _Nodes, pairs: Index) -> list[list[int]]:
    """Return, per node, the nodes that it or any of its ancestors meets."""
    fields: list[list[int]] = [[] for _ in nodes.rows]
    for a, b in pairs.tolist():
        fields[a].append(b)
        fields[b].append(a)
    for i, parent in enumerate(nodes.parents[1:], 1):
        fields[i] += fields[parent]
    return fields


def _proxies(tree: Tree, X: Array, box: Array, far: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw points in the far boxes, most of them near the rows `X`, where the kernel changes fastest."""
    distances = np.linalg.norm((box_gaps(box, far) + np.ptp(box, axis=0) / 10) / tree.scales, axis=1)
    nearness = 1 / np.maximum(distances, 1e-12)
    low, high = far[rng.choice(len(far), count, p=nearness / nearness.sum())].transpose(1, 0, 2)
    facing = np.clip(X[rng.integers(len(X), size=count)], low, high)
    # Past 1 the points come to lie on the boxes' faces and corners, where errors peak.
    depth = 1.5 * rng.random((count, 1)) ** 2
    return np.clip(facing + depth * (rng.uniform(low, high) - facing), low, high)


def _skeleton(
    kernel: Kernel, tree: Tree, X: Array, box: Array, far: Array, error: float
) -> tuple[Index, Array]:
    """Return a few of the rows `X`, and T such that K(far, X) ≈ K(far, those rows) T."""
    rng, count = np.random.default_rng(len(X)), 2 * len(X) // 3 + 20
    # A skeleton that also fits slightly different kernels fits the derivatives, which `pull` needs.
    kernels = [kernel.bind([factor * slot.value for slot in kernel.slots()]) for factor in (0.997, 1, 1.003)]

    def sample() -> Array:
        return np.vstack([each.block(_proxies(tree, X, box, far, count, rng), X)[0] for each in kernels])

    known = sample()
    while True:
        R, order = qr(known, mode="r", pivoting=True, check_finite=False)
        rank = max(int((np.abs(R.diagonal()) > error / 4).sum()), 1)
        T = np.zeros((rank, len(X)))
        T[:, order[:rank]] = np.eye(rank)
        if R[0, 0]:
            T[:, order[rank:]] = solve_triangular(R[:rank, :rank], R[:rank, rank:], check_finite=False)
        fresh = sample()
        missed = np.abs(fresh[:, order[:rank]] @ T - fresh).max(axis=1) > error
        if not missed.any():
            return order[:rank], T
        known = np.vstack([known, fresh[missed]])


class _Transfer(NamedTuple):
    """From the weights of a node's children to those of its skeleton."""

    sources: Index
    target: slice
    matrix: Array


class _Nested:
    """K ≈ Eᵀ S E, where E appends the skeletons' weights to the rows', and S holds the meetings' blocks."""

    def __init__(self, transfers: list[_Transfer], meetings: Tiled, size: int) -> None:
        self.transfers, self.meetings, self._size = transfers, meetings, size

    def _up(self, B: Array) -> Array:
        weights = np.empty((self._size, B.shape[1]))
        weights[: len(B)] = B
        for sources, target, matrix in self.transfers:
            weights[target] = matrix @ weights[sources]
        return weights

    def times(self, B: Array) -> Array:
        out = self.meetings.times(self._up(B))
        for sources, target, matrix in reversed(self.transfers):
            out[sources] += matrix.T @ out[target]
        return out[: len(B)]

    def pull(self, left: Array, right: Array) -> Array:
        return self.meetings.pull(self._up(left), self._up(right))


def nested(kernel: Kernel, X: Array, threshold: float) -> Multiplier:
    """Build the product. Blocks are kept while `MAX_STORED` allows, and the rest recomputed."""
    tree = Tree(kernel, X, leaf_size=128)
    nodes, error = _Nodes(tree), threshold * tree.peak
    pairs = _meetings(tree, nodes, error)
    fields = _far_fields(nodes, pairs)
    # Each node's points, and their place among the weights.
    points = {i: tree.X[rows] for i, rows in enumerate(nodes.rows) if nodes.bare[i]}
    places = {i: nodes.rows[i] for i in points}
    error *= _SHARE
    transfers, size, room = list[_Transfer](), len(X), MAX_STORED
    for i in reversed(range(len(fields))):
        if nodes.bare[i] or not fields[i]:
            continue
        children = [child for child in nodes.children[i] if child >= 0]
        candidates = np.vstack([points[child] for child in children])
        if len(candidates) > _MAX_CANDIDATES or room < 0:
            raise IterationError(
                "The multipole product's skeletons grow too large for this kernel. Raise threshold= in "
                "bg.solvers.CG, or use product='dense' or solver='sparse'."
            )
        # A pivoted QR this small spends its time waiting for BLAS's threads, above all on a busy machine.
        with threads.limited(1):
            kept, T = _skeleton(kernel, tree, candidates, nodes.boxes[i], nodes.boxes[fields[i]], error)
        points[i], places[i] = candidates[kept], slice(size, size + len(kept))
        transfers.append(_Transfer(np.r_[tuple(places[child] for child in children)], places[i], T))
        size, room = size + len(kept), room - T.size
    every = np.empty((size, X.shape[1]))
    for i, place in places.items():
        every[place] = points[i]
    blocks = [(places[a], places[b]) for a, b in pairs.tolist()]
    stored = np.cumsum([node_size(a) * node_size(b) for a, b in blocks]) <= room
    tiles = threads.each(lambda i: Tile(kernel, every, *blocks[i], stored[i]), range(len(blocks)))
    return Reordered(_Nested(transfers, Tiled(tiles), size), tree.order)
