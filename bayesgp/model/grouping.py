"""What a `Group` kernel asks of the data and of the solver."""

import numpy as np
import pandas as pd

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.group import Group
from bayesgp.solvers.base import Solver
from bayesgp.solvers.choose import AUTO_EXACT_ROWS, choose_solver
from bayesgp.solvers.iterative.solver import CG
from bayesgp.solvers.sparse.solver import Sparse

#: Levels share nothing, so each needs basis points of its own: this many for an offset, and for a curve.
_POINTS_PER_OFFSET, _POINTS_PER_CURVE = 4, 40
_AUTO_EXACT_ROWS = 10_000


def _groups(kernel: Kernel) -> list[Group]:
    return [leaf for leaf, _ in Sum(kernel).leaves() if isinstance(leaf, Group)]


def group_columns(kernel: Kernel, names: pd.Index) -> list[str]:
    """Name the columns of a table that the kernel reads as labels."""
    places = {key: [j] for j, name in enumerate(names) for key in (name, j)}
    return [names[j] for leaf in _groups(kernel) for j in leaf.resolve(places).columns or ()]


def _basis_needed(kernel: Kernel, X: Array) -> int:
    return sum(
        len(np.unique(X[:, leaf.columns], axis=0))
        * (_POINTS_PER_OFFSET if term is leaf else _POINTS_PER_CURVE)
        for term in Sum(kernel).parts
        for leaf in _groups(term)
    )


def solver_for(solver: str | Solver, kernel: Kernel, X: Array) -> Solver:
    """Do as `choose_solver`, and keep to the solvers that can tell the levels of a `Group` apart."""
    rows, needed = len(X), _basis_needed(kernel, X)
    if needed and solver == "auto" and rows > AUTO_EXACT_ROWS:
        direct = "exact" if rows <= _AUTO_EXACT_ROWS else "cg"
        solver = Sparse(basis="pivoted") if needed <= Sparse().count(rows) else direct
    chosen = choose_solver(solver, kernel, *X.shape)
    if not needed:
        return chosen
    if isinstance(chosen, CG) and chosen.product != "dense":
        raise ValueError(f"The {chosen.product!r} product cannot take a Group kernel. Use product='dense'.")
    if isinstance(chosen, Sparse):
        if chosen.basis not in ("greedy", "pivoted") or chosen.approximation == "sor":
            raise ValueError(
                "With a Group kernel the sparse solver needs basis='greedy' or 'pivoted', which pick rows of "
                "each level, and any approximation but 'sor', which gives a new level no variance."
            )
        if chosen.count(rows) < min(needed, rows):
            raise ValueError(
                f"Each level of a Group needs basis points of its own, {min(needed, rows):,} in all, and the "
                f"sparse solver has {chosen.count(rows):,}. Use solver='exact' or 'cg', or a larger size."
            )
    return chosen
