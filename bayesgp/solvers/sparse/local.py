"""What ``solver="auto"`` does on a large table.

Where a basis misses much, the variational bound bends the hyperparameters to hide that, and every step of
the descent pays for the basis. It is quicker and better to fit them on cells of neighbors, and then to spend
the time on one basis twice the size.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import Conditioned, Gradient, Solver, Stages
from bayesgp.solvers.sparse import cells, selection
from bayesgp.solvers.sparse.calibrated import Calibrated, Calibration, Rows, calibrate
from bayesgp.solvers.sparse.solver import Sparse

#: A quarter of the usual basis, and so a sixteenth of the work, where an evaluation takes about ten sweeps.
MARGINALS_SIZE = 500
#: The bound is kept if its basis misses under this share of the noise variance: 5% of an interval's width.
_NEGLIGIBLE = 0.1
# Enough rows to set a variance within 3%, and to tell whether the bound will do.
_HELD_OUT_ROWS, _FIRST_ROWS = 2000, 10_000
# The basis may leave a hundredth of the noise variance, within these shares of a row's prior variance. The
# first is just above the least pivot that `cholesky` takes.
_TOLERANCES = 2e-11, 1e-9


@dataclass(frozen=True, eq=False)
class Automatic(Sparse):
    """The sparse solver, but for a point fit on the evidence, where `Local` takes over."""

    def for_marginals(self) -> Solver:
        """Return FITC, whose evidence and leave-one-out terms are those of one GP."""
        return Sparse(self.size or MARGINALS_SIZE, approximation="fitc")

    def for_point_fit(self) -> Solver:
        """Fit the hyperparameters without the basis."""
        return Local(self.size)

    def prepare(  # type: ignore[override]
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Sparse:
        """Choose the basis."""
        return Sparse(self.size).prepare(kernel, X, residual, variance, rng)


@dataclass(frozen=True, eq=False)
class Local(Solver):
    """The evidence by `cells`; predictions and leave-one-out terms by a calibrated basis.

    Attributes
    ----------
    size : int, optional
        That of the `Sparse` solver that it stands in for.
    yields : bool
        Whether `prepare` returns that solver if its basis is enough.
    scales : ndarray
        Per column, the unit of distance for the cells, from `prepare`.
    points, calibration : ndarray
        From `finish`.
    """

    size: int | None = None
    yields: bool = True
    scales: Array | None = field(default=None, repr=False)
    points: Array | None = field(default=None, repr=False)
    calibration: Array | None = field(default=None, repr=False)

    def _count(self, rows: int) -> int:
        return max(min(2 * Sparse(self.size).count(rows), rows // 2), 1)

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Evaluate the cells and, after `finish`, the basis."""
        rows = X, residual, variance
        scales = selection.input_scales(kernel, X) if self.scales is None else self.scales
        evidence = cells.Evidence(kernel, *rows, scales)
        if self.points is None or self.calibration is None:
            return evidence
        return _Paired(evidence, kernel, rows, self.points, Calibration(*self.calibration))

    def for_marginals(self) -> Solver:
        """Do as `Automatic`."""
        return Automatic(self.size).for_marginals()

    def for_point_fit(self) -> Solver:
        """Drop the basis."""
        return Local(self.size, self.yields)

    def describe(self) -> str:
        """Name both parts."""
        count = "" if self.points is None else f"{len(self.points):,} "
        return f"sparse (evidence on cells of neighbors, {count}greedy basis points, calibrated intervals)"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Accept any problem."""

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time that the basis takes, which dwarfs that of the cells."""
        return Sparse(self._count(rows)).seconds(rows, width) / 2

    def stages(self, rows: int, width: int) -> Stages:
        """Begin on fewer rows, which are enough to tell whether the bound will do."""
        return Stages(smaller=(min(rows // 2, _FIRST_ROWS), Local(self.size, yields=False)))

    def prepare(  # type: ignore[override]
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Solver:
        """Fix the cells, so that the evidence is smooth; or yield to the bound, if that is nearly exact.

        A finished solver is being moved to other rows, to predict from them. It chooses its basis again.
        """
        if self.points is not None:
            return self.finish(kernel, X, residual, variance, rng)
        bound = Sparse(self.size)
        if self.yields and _missed(kernel, X, bound.count(len(X)), rng) < _NEGLIGIBLE * variance.mean():
            return bound.prepare(kernel, X, residual, variance, rng)
        return Local(self.size, scales=selection.input_scales(kernel, X))

    def finish(
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Self:
        """Choose the basis on most rows, and calibrate it on the rest."""
        parts = np.split(rng.permutation(len(X)), [min(_HELD_OUT_ROWS, len(X) // 5)])
        held_out, training = ((X[rows], residual[rows], variance[rows]) for rows in parts)
        tolerance = float(np.clip(0.01 * variance.mean() / kernel.diagonal(X)[0].mean(), *_TOLERANCES))
        points = selection.greedy_rows(kernel, *training, self._count(len(X)), rng, tolerance)
        return replace(
            self, points=points, calibration=np.array(calibrate(kernel, training, held_out, points))
        )


def _missed(kernel: Kernel, X: Array, size: int, rng: np.random.Generator) -> float:
    """Estimate the mean prior variance that a basis of this size misses."""
    sample = X[rng.choice(len(X), min(len(X), 3 * size), replace=False)]
    gaps = selection.IncompleteCholesky(kernel, sample, size).complete(rng).gap
    return float(gaps.sum()) / max(len(sample) - size, 1)


class _Paired(Calibrated):
    """A calibrated basis, with the evidence of the cells."""

    def __init__(
        self, evidence: cells.Evidence, kernel: Kernel, rows: Rows, points: Array, calibration: Calibration
    ) -> None:
        super().__init__(kernel, rows, points, calibration)
        self._evidence, self.jitter = evidence, evidence.jitter

    def nle(self) -> float:
        return self._evidence.nle()

    def nle_gradient(self) -> Gradient:
        return self._evidence.nle_gradient()
