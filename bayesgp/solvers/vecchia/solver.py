"""The Vecchia solver: each row is conditioned on its neighbors, and on inducing points."""

import hashlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from bayesgp._checks import check_count
from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.solvers.base import Conditioned, Solver, Stages
from bayesgp.solvers.sparse import selection
from bayesgp.solvers.vecchia.conditioned import Factored
from bayesgp.solvers.vecchia.families import SHARED, family_of, inducing_points
from bayesgp.solvers.vecchia.neighbors import FEW_INPUTS, Metric, Neighbors, measured
from bayesgp.solvers.vecchia.prior import Prior

#: With this many neighbors or inducing points, a row costs as much as one of the largest exact GP.
MAX_SIZE = 4000
# The most numbers that the factors may hold, 16 GB.
_MOST_NUMBERS = 2e9
# The descent begins on this many rows, where a gradient takes a fraction of a second.
_FIRST_ROWS = 4000
# A term needs no neighbors of its own if inducing points miss under this share of what they miss of another.
_NEGLIGIBLE = 0.01

# The latest neighbors, by a digest of what they depend on. A descent or a chain asks for the same each time.
_latest: dict[bytes, Neighbors] = {}


@dataclass(frozen=True, eq=False)
class Vecchia(Solver):
    """A GP in which each row depends on a few neighbors, in time and memory that are linear in the rows.

    Inducing points carry what is smooth or far-reaching. Vecchia's approximation is applied to the rest of
    the kernel and the noise, so nothing is dropped (Gyger, Furrer & Sigrist, 2025).

    Parameters
    ----------
    neighbors : int, default 96
        Rows are taken in compact blocks of half this many. Each block is conditioned on this many earlier
        rows, and a new row on twice as many. With as many neighbors as rows, the GP is exact.
    inducing : int, optional
        The number of inducing points; 0 for none. By default 256 for up to three inputs and 512 for more,
        falling to a quarter of that as the rows grow. The offsets of a `Group` get one more for each level.
    points, owners, reference, terms : ndarray
        Not settings. `fit` fills in the inducing points, the terms that they serve, the kernel's parameters
        by which rows are near, and the terms that choose neighbors.
    """

    local = True

    neighbors: int = 96
    inducing: int | None = None
    _: KW_ONLY
    points: Array | None = field(default=None, repr=False)
    owners: Index | None = field(default=None, repr=False)
    reference: Array | None = field(default=None, repr=False)
    terms: Index | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_count("neighbors", self.neighbors, 1, MAX_SIZE)
        if self.inducing is not None:
            check_count("inducing", self.inducing, 0, MAX_SIZE)

    def as_given(self, width: int) -> Self:
        """Drop what an earlier fit has filled in."""
        return type(self)(self.neighbors, self.inducing)

    def _size(self, rows: int, width: int) -> int:
        """Return how many inducing points to choose. In few inputs, neighbors leave them little to add."""
        if self.inducing is not None:
            return min(self.inducing, rows)
        most, numbers = (256, 6e6) if width <= FEW_INPUTS else (512, 2e7)
        return min(int(np.clip(numbers // rows // 32 * 32, most // 4, most)), rows)

    def _neighbors(self, kernel: Kernel, X: Array) -> Neighbors:
        """Find them in a metric that stays as the hyperparameters move, so that the evidence is smooth."""
        if self.reference is None or self.terms is None:
            terms = _distinct(kernel, [i for i, part in enumerate(Sum(kernel).parts) if not part.low_rank])
        else:
            kernel, terms = _bound(kernel, self.reference), list(self.terms)
        parts = [Sum(kernel).parts[i] for i in terms or [0]]
        metrics = [Metric(part, X, fitted=self.reference is not None) for part in parts]
        numbers = np.concatenate([self.neighbors, X, *(metric(X) for metric in metrics)], axis=None)
        if (found := _latest.get(key := hashlib.sha256(numbers.data).digest())) is None:
            _latest.clear()
            found = _latest[key] = Neighbors(metrics, X, self.neighbors)
        return found

    def _prior(self, kernel: Kernel, X: Array, keeps: bool) -> Prior:
        """Before `prepare`, the inducing points are random rows."""
        points, owners, size = self.points, self.owners, self._size(*X.shape)
        if points is None or owners is None:
            rng = np.random.default_rng(0)
            points, owners = inducing_points(kernel, X, size, lambda _: selection.random_rows(X, size, rng))
        return Prior(kernel, X, points, owners, self._neighbors(kernel, X), keeps)

    def conditioner(self, kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
        """Evaluate the kernel only once."""
        return partial(Factored, self._prior(kernel, X, keeps=True))

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Factorize each block."""
        return Factored(self._prior(kernel, X, keeps=False), residual, variance)

    def describe(self) -> str:
        """Name the sizes."""
        size = self.inducing if self.points is None else len(self.points)
        points = "" if size is None else f", {size:,} inducing points"
        return f"Vecchia ({self.neighbors:,} neighbors{points})"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Refuse factors that would not fit in memory."""
        numbers = rows * (1.5 * min(self.neighbors, rows) + 3 * self._size(rows, width))
        if numbers > _MOST_NUMBERS:
            raise ValueError(
                f"On {rows:,} rows the Vecchia solver needs about {8 * numbers / 1e9:,.0f} GB of memory. "
                "Use solver=bg.solvers.Vecchia(neighbors=32, inducing=0), solver='sparse', or fewer rows."
            )

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient."""
        m, k = min(self.neighbors, rows), self._size(rows, width)
        return 1e-3 + rows * (6e-4 / m + m * (2e-7 + 1e-9 * (m + k)) + k * (4e-8 + 3e-10 * k))

    def stages(self, rows: int, width: int) -> Stages:
        """Begin on fewer rows, with the same share of inducing points."""
        if rows <= 2 * _FIRST_ROWS:
            return Stages()
        return Stages(smaller=(_FIRST_ROWS, Vecchia(self.neighbors, self._size(rows, width) // 4)))

    def prepare(
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Self:
        """Choose the inducing points by pivoted Cholesky, and fix the lengthscales in which rows are near."""
        size, parts = self._size(*X.shape), Sum(kernel).parts
        points, owners = inducing_points(
            kernel,
            X,
            size,
            lambda terms: selection.with_spares(selection.pivoted_rows(terms, X, size, rng), X, size, rng),
        )
        families, sample = [family_of(part) for part in parts], X[rng.permutation(len(X))[: 1000 + size]]

        def missed_of(i: int) -> float:
            count = np.sum(owners == (families.index(families[i]) if parts[i].levels else SHARED))
            return (
                selection.IncompleteCholesky(parts[i], sample, count if parts[i].levels else count // 2)
                .complete(rng)
                .gap.mean()
            )

        missed = {i: missed_of(i) for i, part in enumerate(parts) if not part.low_rank}
        ranked = sorted(missed, key=lambda i: -missed[i])
        terms = _distinct(kernel, [i for i in ranked if missed[i] >= _NEGLIGIBLE * missed[ranked[0]]])
        reference = np.concatenate([[], *(slot.value for slot in kernel.slots())], axis=None)
        return replace(self, points=points, owners=owners, reference=reference, terms=np.array(terms, int))

    def extended(self, kernel: Kernel, X: Array) -> Self:
        """Prepare again if there are levels, since those of the other rows have no inducing points."""
        if self.reference is None or not kernel.levels:
            return self
        return self.prepare(_bound(kernel, self.reference), X, X[:0], X[:0], np.random.default_rng(0))


def _bound(kernel: Kernel, values: Array) -> Kernel:
    return kernel.bind(np.split(values, np.cumsum([np.size(slot.value) for slot in kernel.slots()]))[:-1])


def _distinct(kernel: Kernel, terms: list[int]) -> list[int]:
    """Keep the first of the terms that measure the same columns in the same way."""
    first: dict[frozenset[object], int] = {}
    for i in terms:
        leaves = measured(Sum(kernel).parts[i])
        first.setdefault(frozenset((leaf.columns, hasattr(leaf, "period")) for leaf in leaves), i)
    return list(first.values())
