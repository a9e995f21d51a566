"""The sparse solver: k basis points stand in for n rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np

from bayesgp._checks import check_choice, check_count
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import Conditioned, Solver, Stages
from bayesgp.solvers.sparse import selection
from bayesgp.solvers.sparse.projected import Projected

#: A gradient holds about ten matrices of this size, 8 GB.
MAX_SIZE = 10_000

APPROXIMATIONS = {"vfe": "variational bound", "fitc": "FITC", "dtc": "DTC", "sor": "subset of regressors"}
BASES = ("greedy", "pivoted", "random", "kmeans", "optimized")


@dataclass(frozen=True, eq=False)
class Sparse(Solver):
    """A GP approximated through k basis points, in O(nk²) time and O(k²) memory beyond the data.

    Parameters
    ----------
    size : int, optional
        k, up to 10,000. By default 2,000, falling towards 500 past 30,000 rows; 256 if optimized. It is cut
        to the number of distinct rows, and where "greedy" or "pivoted" finds that far fewer span the kernel.
    approximation : {"vfe", "fitc", "dtc", "sor"}, default "vfe"
        "vfe" is Titsias's variational bound, whose `nle` is never below the exact one. "dtc" predicts in the
        same way but drops the bound's penalty on what the basis misses. "fitc" treats that as extra noise.
        "sor", the subset of regressors, ignores it, so its variances shrink away from the basis.
    basis : {"greedy", "pivoted", "random", "kmeans", "optimized"}, default "greedy"
        Rows by forward selection on the squared error, by pivoted Cholesky, or at random; k-means centers;
        or locations optimized together with the hyperparameters.
    steps : int, default 200
        About how many gradients may move optimized locations. The time grows with it, and the error falls.
    points : array_like of shape (k, inputs), optional
        Basis points of your own, in the units of X, with one column for each category. Without them, `fit`
        fills in the ones that it chose.
    scale : ndarray
        Not a setting: `fit` fills in the unit per column in which an optimized basis moves.
    """

    gives = frozenset({"loo", "training-error"})

    size: int | None = None
    _: KW_ONLY
    approximation: str = "vfe"
    basis: str = "greedy"
    steps: int = 200
    points: Array | None = field(default=None, repr=False)
    scale: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.size is not None:
            check_count("size", self.size, 1, MAX_SIZE)
        check_count("steps", self.steps, 1, 100_000)
        check_choice("approximation", self.approximation, list(APPROXIMATIONS))
        check_choice("basis", self.basis, (*BASES, "given") if self.points is not None else BASES)

    def as_given(self, width: int) -> Self:
        """Take the points, if the user has set any, as the basis."""
        if self.points is None or self.basis == "given":
            return self
        points = np.array(self.points, dtype=float)
        points = points[:, None] if points.ndim == 1 else points
        if points.shape[1:] != (width,) or not points.size or not np.isfinite(points).all():
            raise ValueError(f"points must be finite numbers of shape (k, {width}), not {points.shape}.")
        if self.basis != "greedy" or self.size not in (None, len(points)):
            raise ValueError("points is the whole basis, so leave size and basis out, or leave points out.")
        return replace(self, points=points, basis="given")

    def placed(self, inputs: Callable[[Array], Array]) -> Self:
        """Move given points as the rows are moved."""
        return replace(self, points=inputs(np.asarray(self.points))) if self.basis == "given" else self

    def count(self, rows: int) -> int:
        """Return the number of basis points for this many rows; before `prepare`, the most there can be."""
        if self.points is not None:
            return len(self.points)
        if self.size is not None:
            return min(self.size, rows)
        if self.basis == "optimized":
            return min(256, rows)
        return min(int(np.clip(round(np.sqrt(1.2e11 / rows), -2), 500, 2000)), rows)

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Sweep the rows once. Before `prepare`, the basis is random rows, the same at every call."""
        points = self.points
        if points is None:
            points = selection.random_rows(X, self.count(len(X)), np.random.default_rng(0))
        return Projected(kernel, X, residual, variance, points, self.approximation, self.scale)

    def describe(self) -> str:
        """Name the approximation and the basis."""
        size = self.size if self.points is None else len(self.points)
        count = "" if size is None else f"{size:,} "
        return f"sparse ({APPROXIMATIONS[self.approximation]}, {count}{self.basis} basis points)"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Refuse settings that cannot tell the levels of a `Group` apart."""
        if kernel.levels and (self.basis not in ("greedy", "pivoted") or self.approximation == "sor"):
            raise ValueError(
                "With a Group kernel the sparse solver needs basis='greedy' or 'pivoted', which pick rows of "
                "each level, and any approximation but 'sor', which gives a new level no variance."
            )

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient."""
        k = self.count(rows)
        return 1e-3 + rows * k * (1.2e-8 + 2e-10 * width + 1e-10 * k) + 1.5e-10 * k**3

    def stages(self, rows: int, width: int) -> Stages:
        """Go through a smaller copy, since the optimum and its curvature differ from the exact GP's."""
        size = self.count(rows)
        # No dearer than the exact GP on which the starts run anyway.
        cheap = rows * size * max(size, 100) <= 500**3
        if not cheap:
            rows, size = (40 * size, size) if rows > 320 * size else (max(rows // 4, size), -(-size // 2))
        basis = "greedy" if self.basis == "optimized" else self.basis
        return Stages(
            smaller=(
                rows,
                self if basis == "given" else replace(self, size=size, basis=basis, points=None, scale=None),
            ),
            low_rank=True,
            # A very small basis has many optima, some of which fit only the mean.
            restart=cheap,
            own_steps=self.steps if self.basis == "optimized" else 0,
        )

    def prepare(
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Self:
        """Choose the basis."""
        if self.basis == "given":
            return self
        size = replace(self, points=None).count(len(X))
        if self.basis == "random" or size == len(X):
            points = selection.random_rows(X, size, rng)
        elif self.basis == "kmeans":
            points = selection.cluster_centers(kernel, X, size, rng)
        elif self.basis == "pivoted":
            points = selection.pivoted_rows(kernel, X, size, rng)
        else:
            points = selection.greedy_rows(kernel, X, residual, variance, size, rng)
        points = selection.with_spares(points, X, size, rng)
        scale = None
        if self.basis == "optimized":
            spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
            scale = np.minimum(selection.input_scales(kernel, X), 3 * spread)
        return replace(self, points=points, scale=scale)

    @property
    def free(self) -> Array:
        """The locations, if they are to be optimized."""
        return (
            np.empty(0) if self.points is None or self.scale is None else (self.points / self.scale).ravel()
        )

    def with_free(self, free: Array) -> Self:
        """Copy the solver with the locations moved."""
        if self.scale is None:
            return self
        return replace(self, points=free.reshape(-1, len(self.scale)) * self.scale)
