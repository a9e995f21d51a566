"""From a user's ``solver=`` argument to a solver."""

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.solvers.base import Solver
from bayesgp.solvers.exact import Exact
from bayesgp.solvers.iterative.solver import CG
from bayesgp.solvers.sparse.solver import Sparse
from bayesgp.solvers.state_space.solver import StateSpace
from bayesgp.solvers.state_space.terms import Unsuited
from bayesgp.solvers.vecchia.families import has_too_many_levels
from bayesgp.solvers.vecchia.solver import Vecchia
from bayesgp.solvers.weight_space import WeightSpace, count_weights

NAMED: dict[str, Solver] = {
    "exact": Exact(),
    "sparse": Sparse(),
    "cg": CG(),
    "state-space": StateSpace(),
    "vecchia": Vecchia(),
}

#: ``solver="auto"`` is exact up to this many rows, where a gradient takes a few seconds.
AUTO_EXACT_ROWS = 5000
# Three seasons have about this many states. Up to that, the exact answer is worth more than a quicker one.
_AFFORDABLE_STATES = 200


def choose_solver(solver: str | Solver, kernel: Kernel, X: Array, marginals: bool = False) -> Solver:
    """Look up a solver by name, and refuse one that cannot take the problem.

    With `marginals`, every evaluation will need each row's distribution given the others.
    """
    rows = len(X)
    if isinstance(solver, Solver):
        chosen = solver.as_given(X.shape[1])
    elif solver == "auto":
        chosen = _state_space_or(_automatic(kernel, X, marginals), kernel, X)
    elif solver == "exact" and count_weights(kernel) < rows:
        chosen = WeightSpace(int(count_weights(kernel)))
    elif solver in NAMED:
        chosen = NAMED[solver]
    else:
        raise ValueError(f"Unknown solver {solver!r}. Use one of {['auto', *NAMED]} or a bg.solvers object.")
    chosen = chosen.sized(kernel, X) if isinstance(chosen, StateSpace) else chosen
    if marginals:
        chosen.require_marginals()
    chosen.check(kernel, *X.shape)
    if isinstance(chosen, Sparse) and chosen.count(rows) < (needed := min(_basis_needed(kernel, X), rows)):
        raise ValueError(
            f"Each level of a Group needs basis points of its own, {needed:,} in all, and the "
            f"sparse solver has {chosen.count(rows):,}. Use solver='auto' or 'exact', or a larger size."
        )
    return chosen


def _state_space_or(other: Solver, kernel: Kernel, X: Array) -> Solver:
    """Return the state-space solver if it takes the kernel and loses nothing against the other."""
    try:
        own = StateSpace().sized(kernel, X)
    except Unsuited:
        return other
    # Twice as fast, because its loops must first be loaded.
    faster = 2 * own.seconds(*X.shape) < other.seconds(*X.shape)
    better = faster or own.states <= _AFFORDABLE_STATES if other.approximate else faster and not own.error
    return own if better else other


def _automatic(kernel: Kernel, X: Array, marginals: bool) -> Solver:
    if len(X) <= AUTO_EXACT_ROWS:
        return Exact()
    # Neighbors can follow one grouping of very many levels, but not two that cross.
    if len({term.levels for term in Sum(kernel).parts if has_too_many_levels(term, X)}) < 2:
        return Vecchia()
    # Up to twice the usual rows, a factorization still takes less time than the iterations.
    return Exact() if len(X) <= 2 * AUTO_EXACT_ROWS or marginals else CG()


def _basis_needed(kernel: Kernel, X: Array) -> int:
    """Levels share nothing, so each needs basis points of its own: 4 for an offset, and 40 for a curve."""
    return sum(
        len(np.unique(X[:, columns], axis=0)) * (4 if len(Sum(term).leaves()) == 1 else 40)
        for term in Sum(kernel).parts
        for columns in term.levels
    )
