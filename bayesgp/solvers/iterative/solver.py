"""The conjugate-gradient solver: the full kernel, touched only through products with it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import groupby
from typing import Self

import numpy as np

from bayesgp._checks import check_choice, check_count, check_fraction
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.solvers.base import Conditioned, Solver
from bayesgp.solvers.iterative import multipole, products, spatial
from bayesgp.solvers.iterative.iterated import Iterated
from bayesgp.solvers.sparse import selection

PRODUCTS: dict[str, Callable[[Kernel, Array, float], products.Multiplier]] = {
    "dense": products.dense,
    "lowrank": products.low_rank,
    "sparse": spatial.thresholded,
    "tree": spatial.hierarchical,
    "multipole": multipole.nested,
}
_SPATIAL = ("sparse", "tree", "multipole")

#: One product then takes minutes.
MAX_DENSE_ROWS = 200_000
#: In more inputs, hardly any boxes are far apart.
MAX_INPUTS = {"tree": 4, "multipole": 3}
#: The preconditioner holds at most this many numbers, rank × rows: 0.8 GB.
_MAX_ENTRIES = 100_000_000


@dataclass(frozen=True, eq=False)
class CG(Solver):
    """The full GP by preconditioned conjugate gradients. Its evidence is an estimate, and it has no LOO.

    Parameters
    ----------
    product : {"dense", "lowrank", "sparse", "tree", "multipole"}, default "dense"
        How to multiply by the kernel matrix. "dense" is exact and O(n²), in blocks, for up to 200,000 rows.
        "lowrank", an incomplete Cholesky factor, suits long lengthscales. "sparse" drops small entries, and
        suits short ones and `Wendland` kernels. "tree", an H-matrix, suits any lengthscale in up to four
        inputs. "multipole", a fast multipole method, does so in up to three, in time and memory linear in
        the rows. The last three need a kernel that falls with distance, apart from terms of low rank.
    threshold : float, default 1e-8
        The error allowed in an entry of the matrix, as a share of its diagonal. "dense" ignores it.
    tolerance : float, default 1e-4
        The relative error of a solve, in the covariance's norm, at which the iteration stops.
    max_iterations : int, default 1000
        Reaching it is an error.
    rank : int, optional
        Of the pivoted-Cholesky preconditioner. More means fewer iterations and a smaller standard error. By
        default a tenth of the rows, between 100 and 1,000, and at most 100 with the "sparse" product.
    probes : int, default 16
        Random vectors behind the evidence and its gradient, whose standard errors fall as 1/√probes.
    variances : {"auto", "solve", "bound"}, default "auto"
        "solve" finds each predictive variance by a solve of its own. "bound" conditions on the
        preconditioner's summary of y and the 256 nearest rows, which is far quicker and errs only upwards.
        "auto" solves for up to 2,000 training rows.
    seed : int, default 0
        Of the probes. They are the same at every evaluation.
    points : ndarray, optional
        The preconditioner's pivots, which `fit` fills in.
    """

    gives = frozenset()

    product: str = "dense"
    _: KW_ONLY
    threshold: float = 1e-8
    tolerance: float = 1e-4
    max_iterations: int = 1000
    rank: int | None = None
    probes: int = 16
    variances: str = "auto"
    seed: int = 0
    points: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_choice("product", self.product, list(PRODUCTS))
        check_choice("variances", self.variances, ("auto", "solve", "bound"))
        check_count("max_iterations", self.max_iterations, 1, 100_000)
        check_count("probes", self.probes, 2, 1000)
        check_count("seed", self.seed, 0, 2**32 - 1)
        if self.rank is not None:
            check_count("rank", self.rank, 1, 10_000)
        check_fraction("threshold", self.threshold)
        check_fraction("tolerance", self.tolerance)

    def _rank(self, rows: int) -> int:
        default = 100 if self.product == "sparse" else int(np.clip(rows // 10, 100, 1000))
        return min(self.rank or max(min(default, _MAX_ENTRIES // rows), 1), rows)

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Iterate. Before `prepare`, the preconditioner's pivots are random rows, the same at every call."""
        points = self.points
        if points is None:
            points = selection.random_rows(X, self._rank(len(X)), np.random.default_rng(0))
        return Iterated(self, self._multiplier(kernel, X), points, kernel, X, residual, variance)

    def _multiplier(self, kernel: Kernel, X: Array) -> products.Multiplier:
        build = PRODUCTS[self.product]
        if self.product not in _SPATIAL or kernel.decays:
            return build(kernel, X, self.threshold)
        # Terms of low rank, such as a linear mean, are taken apart, and down to rounding error.
        return products.Added(
            products.low_rank(Sum(*terms), X, 1e-10) if low else build(Sum(*terms), X, self.threshold)
            for low, terms in groupby(Sum(kernel).parts, lambda term: term.low_rank)
        )

    def describe(self) -> str:
        """Name the product."""
        return f"conjugate gradients ({self.product} product, {self.probes} probes)"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Refuse a product that does not suit the kernel or the size."""
        if kernel.levels and self.product != "dense":
            raise ValueError(f"The {self.product!r} product cannot take a Group kernel. Use product='dense'.")
        terms = [term for term in Sum(kernel).parts if not term.low_rank]
        if self.product in _SPATIAL and not (terms and all(term.decays for term in terms)):
            raise ValueError(
                f"The {self.product!r} product needs a kernel that falls with distance (SE, Matern, "
                f"RationalQuadratic, Wendland), not {kernel!r}. Use product='dense' or 'lowrank'."
            )
        if self.product == "multipole" and kernel.compact:
            raise ValueError(
                "The 'multipole' product needs a kernel that is smooth at a distance, and a Wendland kernel "
                "ends at its radius. Use product='sparse', which is exact for it, or 'tree'."
            )
        used = {j for term in terms for slot in term.slots() for j in slot.columns or range(width)}
        if len(used) > (most := MAX_INPUTS.get(self.product, width)):
            raise ValueError(
                f"The {self.product!r} product takes up to {most} inputs, not {len(used)} (a category counts "
                "once for each level): beyond that hardly any boxes are far apart. Use product='dense', or "
                "solver='sparse'."
            )
        if self.product == "dense" and rows > MAX_DENSE_ROWS:
            raise ValueError(
                f"The 'dense' product takes up to {MAX_DENSE_ROWS:,} rows; {rows:,} would need hours per "
                "solve. Use solver='sparse', or product='multipole', 'sparse' or 'lowrank'."
            )
        if self._rank(rows) * rows > _MAX_ENTRIES:
            raise ValueError(
                f"A preconditioner of rank {self.rank:,} on {rows:,} rows needs too much memory. Use "
                f"rank={_MAX_ENTRIES // rows} or less."
            )

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient, at fifty iterations."""
        entries = rows**2 / 2 if self.product == "dense" else rows * min(rows / 2, 1000)
        recomputed = max(entries - products.MAX_STORED, 0.0) * (4e-9 + 5e-11 * width)
        rank = self._rank(rows)
        each = recomputed + (entries + rows * rank) * (5e-10 + 1e-10 * self.probes)
        return 5e-3 + 50 * each + 1.5e-10 * rows * rank**2

    def prepare(
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Self:
        """Fix the preconditioner's pivots, so that the estimates are smooth in the hyperparameters."""
        return replace(self, points=selection.pivoted_rows(kernel, X, self._rank(len(X)), rng))
