"""The kernel on the training rows, as V Vᵀ and a remainder that is only ever evaluated in blocks."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.features import Features
from bayesgp.solvers import threads
from bayesgp.solvers.sparse.nystrom import Basis, lower_times, row_blocks, sandwich, upper_times
from bayesgp.solvers.vecchia.families import SHARED, family_of, members
from bayesgp.solvers.vecchia.neighbors import Neighbors
from bayesgp.solvers.vecchia.terms import Terms

#: The noise variance is at least this share of the kernel's diagonal, to stay above rounding errors.
NOISE_FLOOR = 1e-10
# What this jitter takes from the inducing points stays in the remainder, so it can be ample.
_JITTER = 1e-8
# Between sweeps, the blocks of the remainder are kept if they have no more numbers than this: 300 MB.
_MOST_KEPT = 4e7


def in_turn[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield ``work(item)`` in order, from all threads, holding only a few results at a time."""
    for some in batched(items, 64):
        yield from threads.each(work, some)


def apart(kernel: Kernel) -> tuple[Kernel | None, list[Features]]:
    """Split off the terms that have a design. Their priors can be so vague as to round the others away."""
    parts = Sum(kernel).parts
    rest = [part for part in parts if not isinstance(part, Features)]
    designs = [part for part in parts if isinstance(part, Features)]
    return (Sum(*rest) if len(rest) > 1 else rest[0] if rest else None), designs


def _count(term: Kernel) -> int:
    return sum(np.size(slot.value) for slot in term.slots())


class _Inducing(NamedTuple):
    """The inducing points of one family of terms, and their columns of V."""

    family: Hashable
    basis: Basis
    columns: slice

    def fill(self, V: Array, X: Array, terms: Terms, rows: slice) -> None:
        V[rows, self.columns] = lower_times(self.basis.whitener, terms(self.basis.points, X[rows])).T

    def pull(self, X: Array, V: Array, d_V: Array) -> Array:
        """Return the gradient for the family's terms."""
        basis, own, terms = self.basis, self.columns, Terms(self.basis.kernel)

        def work(rows: slice) -> list[Array]:
            d_cross = upper_times(basis.whitener, d_V[rows, own].T)
            return [terms.pull(basis.points, X[rows], d_cross), V[rows, own].T @ d_V[rows, own]]

        # Only V Vᵀ matters, so this product is symmetric, and the Cholesky factor needs no derivative.
        through, product = threads.total(work, row_blocks(len(X), len(basis.points)))
        return through + basis.pull(sandwich(basis.whitener, -(product + product.T) / 4))


class Prior:
    """All that does not depend on y or the noise.

    Attributes
    ----------
    V : ndarray
        By row: the whitened covariances with the function at the `size` inducing points, then any design.
    """

    def __init__(
        self, kernel: Kernel, X: Array, points: Array, owners: Index, neighbors: Neighbors, keeps: bool
    ) -> None:
        self.kernel, self.X, self.neighbors, self.blocks = kernel, X, neighbors, neighbors.blocks
        self.rest, self._designs = apart(kernel)
        self.terms = Terms(self.rest)
        self.size, self._inducing = 0, []
        for owner in np.unique(owners):
            family, own = (
                () if owner == SHARED else family_of(Sum(kernel).parts[owner]),
                points[owners == owner],
            )
            if terms := members(kernel, family):
                columns = slice(self.size, self.size + len(own))
                self._inducing.append(_Inducing(family, Basis(terms, own, _JITTER), columns))
                self.size = columns.stop
        self._widths = [part.design(X[:1])[0].shape[1] for part in self._designs]
        self.V = self.features(X)
        self.least = NOISE_FLOOR * self.rest.diagonal(X)[0] if self.rest else np.zeros(len(X))
        self._keeps = keeps and sum(len(block.rows) ** 2 for block in self.blocks) <= _MOST_KEPT
        self._kept: dict[int, Array] = {}

    def features(self, X: Array, term: Kernel | None = None) -> Array:
        """Return V for any rows, of the function or of one term."""
        designs = apart(term or self.kernel)[1]
        V = np.zeros((len(X), self.size + sum(self._widths)))
        for each in self._inducing:
            if terms := members(term or self.kernel, each.family):
                threads.each(partial(each.fill, V, X, Terms(terms)), row_blocks(len(X), self.size))
        for own, columns in zip(self._designs, self._columns(), strict=True):
            for part in designs:
                if part.forward is own.forward:
                    V[:, columns] = part.design(X)[0]
        return V

    def _columns(self) -> list[slice]:
        ends = self.size + np.cumsum(self._widths, dtype=int)
        return [slice(end - width, end) for end, width in zip(ends, self._widths, strict=True)]

    def remainder(self, X: Array, V: Array) -> Array:
        """Return the upper triangle of what the inducing points leave of the kernel on some rows."""
        from bayesgp.native import vecchia

        K = self.terms(X, X)
        if self.size:
            vecchia.subtract_square(vecchia.LAPACK, K, V, self.size)
        return K

    def of_block(self, index: int, V: Array) -> Array:
        """Return the `remainder` on a block's first rows, whose V is given. It must not be modified."""
        if (found := self._kept.get(index)) is None:
            found = self.remainder(self.X[self.blocks[index].rows[: len(V)]], V)
            if self._keeps:
                self._kept[index] = found
        return found

    def pull(self, X: Array, V: Array, d_V: Array, direct: Array) -> Array:
        """Return the kernel's gradient, given the derivative for these rows' V and the blocks' own part."""
        rest = [part for part in Sum(self.kernel).parts if not isinstance(part, Features)]
        families, sizes = [family_of(part) for part in rest], [_count(part) for part in rest]
        for each in self._inducing:
            through = np.zeros(sum(sizes))
            through[np.repeat([family == each.family for family in families], sizes)] = each.pull(X, V, d_V)
            direct = direct + through
        parts, columns = [], iter(self._columns())
        for part in Sum(self.kernel).parts:
            if isinstance(part, Features):
                parts.append(part.design(X)[1](d_V[:, next(columns)]))
            else:
                own_part, direct = np.split(direct, [_count(part)])
                parts.append(own_part)
        return np.concatenate(parts)
