"""Ways to choose basis points among the rows."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel

#: Selection holds a matrix of basis points × rows. Rows are sampled to keep it within 1 GB.
MAX_ENTRIES = 120_000_000

# A row whose prior variance the basis explains up to this share would add only rounding error.
_EXHAUSTED = 1e-9


def distinct(X: Array, size: int) -> Array:
    """Return the first `size` distinct rows."""
    return X[np.sort(np.unique(X, axis=0, return_index=True)[1])[:size]]


def random_rows(X: Array, size: int, rng: np.random.Generator) -> Array:
    """Draw up to `size` distinct rows."""
    return distinct(X[rng.choice(len(X), min(len(X), 20 * size), replace=False)], size)


def with_spares(points: Array, X: Array, size: int, rng: np.random.Generator) -> Array:
    """Add random rows if selection stopped with the kernel spanned. They allow for shorter lengthscales."""
    wanted = min(size, 2 * len(points) + 50)
    return (
        distinct(np.vstack([points, random_rows(X, wanted, rng)]), wanted) if len(points) < wanted else points
    )


def input_scales(kernel: Kernel, X: Array) -> Array:
    """Return, per column, the distance over which the kernel changes: its shortest lengthscale."""
    scales = np.full(X.shape[1], np.inf)
    for slot in kernel.slots():
        if slot.role in (Role.LENGTHSCALE, Role.PERIOD):
            columns = slice(None) if slot.columns is None else list(slot.columns)
            scales[columns] = np.minimum(scales[columns], slot.value / slot.unit)
    if np.isinf(scales).all():
        return np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
    return scales


def cluster_centers(kernel: Kernel, X: Array, size: int, rng: np.random.Generator) -> Array:
    """Run k-means in the kernel's own metric."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = X[rng.choice(len(X), min(len(X), max(30 * size, 20_000)), replace=False)]
    start = random_rows(sample, size, rng)
    origin, scales = sample.mean(axis=0), input_scales(kernel, sample)
    search = KMeans(len(start), init=(start - origin) / scales, n_init=1, max_iter=20, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = search.fit_predict((sample - origin) / scales)
    sums, counts = np.zeros_like(start), np.bincount(labels, minlength=len(start))[:, None]
    np.add.at(sums, labels, sample)
    return np.where(counts > 0, sums / np.maximum(counts, 1), start)


class IncompleteCholesky:
    """A factor V with VᵀV ≈ K, grown a batch of pivots at a time so that the work is matrix products.

    Attributes
    ----------
    pivots : list of int
    gap : ndarray
        The diagonal of K − VᵀV.
    """

    def __init__(self, kernel: Kernel, X: Array, size: int, tolerance: float = _EXHAUSTED) -> None:
        self._kernel, self._X = kernel, X
        self._rows = np.empty((min(size, len(X)), len(X)))
        self.gap = kernel.diagonal(X)[0].copy()
        self._least = tolerance * self.gap
        self.pivots: list[int] = []

    @property
    def factor(self) -> Array:
        """V so far."""
        return self._rows[: len(self.pivots)]

    @property
    def exhausted(self) -> bool:
        """Whether every row is explained to the tolerance."""
        return not (self.gap > self._least).any()

    def batch(self) -> int:
        """Return how many pivots to take next; 0 when there is no room or no need for more."""
        done = len(self.pivots)
        return 0 if self.exhausted else min(len(self._rows) - done, max(done // 4, 4), 128)

    def candidates(self, weights: Array, count: int, rng: np.random.Generator) -> Index:
        """Draw four unexplained rows for each pick, in proportion to `weights`, and always the heaviest."""
        unexplained = np.flatnonzero(self.gap > self._least)
        weights = weights[unexplained]
        keys = weights / rng.exponential(size=len(weights))
        keys[weights.argmax()] = np.inf
        return unexplained[np.argsort(-keys)[: 4 * count]]

    def remainder(self, rows: Index, columns: Index | slice) -> Array:
        """Return a block of K − VᵀV."""
        V = self.factor
        return self._kernel.block(self._X[rows], self._X[columns])[0] - V[:, rows].T @ V[:, columns]

    def pick(
        self,
        rows: Index,
        square: Array,
        count: int,
        scores: Callable[[int | None], Array] | None = None,
    ) -> tuple[list[int], Array]:
        """Eliminate up to `count` candidates from `square`, their block of the remainder.

        The next is the one with most variance left, or with the best of ``scores(previous pick)``. Returns
        their positions among `rows`, and the Cholesky factor of their block.
        """
        left, columns = square.diagonal().copy(), np.zeros((count, len(rows)))
        picks: list[int] = []
        for step in range(count):
            # A pivot far smaller than its rivals would magnify rounding error in their rows.
            usable = left > np.maximum(self._least[rows], 1e-4 * left.max())
            if not usable.any():
                break
            merit = left if scores is None else scores(picks[-1] if picks else None)
            best = int(np.where(usable, merit, -np.inf).argmax())
            columns[step] = (square[best] - columns[:step, best] @ columns[:step]) / np.sqrt(left[best])
            left -= columns[step] ** 2
            left[best] = 0.0
            picks.append(best)
        if not picks:
            self.gap[rows] = 0.0
        return picks, np.tril(columns[: len(picks), picks].T)

    def append(self, rows: Index, root: Array, remainder: Array) -> Array:
        """Add pivots, given their rows of the remainder; return the new rows of V."""
        new = self._rows[len(self.pivots) :][: len(rows)]
        new[:] = solve_triangular(root, remainder, lower=True, check_finite=False)
        self.gap -= np.einsum("ij,ij->j", new, new)
        self.gap[rows] = 0.0
        self.pivots += rows.tolist()
        return new

    def complete(self, rng: np.random.Generator) -> "IncompleteCholesky":
        """Pivot on the largest remaining variances until the factor is full or the tolerance is met."""
        while count := self.batch():
            rows = self.candidates(self.gap, count, rng)
            picks, root = self.pick(rows, self.remainder(rows, rows), count)
            if picks:
                self.append(rows[picks], root, self.remainder(rows[picks], slice(None)))
        return self


def _sample(rows: int, size: int, rng: np.random.Generator) -> Index:
    count = min(rows, max(size, min(MAX_ENTRIES // size, max(40 * size, 20_000))))
    return np.sort(rng.choice(rows, count, replace=False))


def pivoted_rows(kernel: Kernel, X: Array, size: int, rng: np.random.Generator) -> Array:
    """Choose the rows that the basis so far explains least."""
    X = X[_sample(len(X), size, rng)]
    return X[IncompleteCholesky(kernel, X, size).complete(rng).pivots]


def greedy_rows(
    kernel: Kernel, X: Array, residual: Array, variance: Array, size: int, rng: np.random.Generator
) -> Array:
    """Choose the rows that most reduce the penalized squared error, refitting all weights at each step.

    Candidates come in batches, drawn where the error is largest.
    """
    sample = _sample(len(X), size, rng)
    X, y = X[sample], residual[sample]
    growing = IncompleteCholesky(kernel, X, size)
    precision = 1 / np.maximum(variance[sample], 1e3 * _EXHAUSTED * growing.gap.mean())
    # The Cholesky factor of the weights' precision, I + V Λ⁻¹ Vᵀ.
    L, error = np.zeros((0, 0)), y
    while count := growing.batch():
        rows = growing.candidates(error**2 * precision, count, rng)
        R = growing.remainder(rows, slice(None))
        weighted = R * precision
        shared = solve_triangular(L, growing.factor @ weighted.T, lower=True, check_finite=False)
        gram = R[:, rows] + weighted @ R.T - shared.T @ shared
        picks, root = growing.pick(rows, R[:, rows], count, _error_reductions(gram, weighted @ error))
        if not picks:
            continue
        new = growing.append(rows[picks], root, R[picks])
        side = solve_triangular(root, shared[:, picks].T, lower=True)
        corner = np.linalg.cholesky(np.eye(len(new)) + (new * precision) @ new.T - side @ side.T)
        L = np.block([[L, np.zeros(side.T.shape)], [side, corner]])
        error = y - cho_solve((L, True), growing.factor @ (precision * y)) @ growing.factor
    return X[growing.pivots]


def _error_reductions(gram: Array, slope: Array) -> Callable[[int | None], Array]:
    """Track what each candidate would gain, as others are taken: orthogonal least squares."""
    tiny = 1e-12 * np.abs(gram.diagonal()) + np.finfo(float).tiny
    curvature, taken = gram.diagonal().copy(), np.zeros((0, len(gram)))

    def scores(pick: int | None) -> Array:
        nonlocal slope, curvature, taken
        if pick is not None and curvature[pick] > tiny[pick]:
            pivot = np.sqrt(curvature[pick])
            column = (gram[pick] - taken[:, pick] @ taken) / pivot
            slope, curvature = slope - column * slope[pick] / pivot, curvature - column**2
            taken = np.vstack([taken, column])
        return slope**2 / np.maximum(curvature, tiny)

    return scores
