"""From a user's ``solver=`` argument to a solver."""

from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import Solver
from bayesgp.solvers.exact import Exact
from bayesgp.solvers.iterative.solver import CG
from bayesgp.solvers.sparse.local import Automatic
from bayesgp.solvers.sparse.solver import Sparse

NAMED: dict[str, Solver] = {"exact": Exact(), "sparse": Sparse(), "cg": CG()}

#: ``solver="auto"`` is exact up to this many rows.
AUTO_EXACT_ROWS = 5000


def choose_solver(solver: str | Solver, kernel: Kernel, rows: int, width: int) -> Solver:
    """Look up a solver by name, and refuse one that cannot take the problem."""
    if isinstance(solver, Solver):
        chosen = solver
    elif solver == "auto":
        chosen = NAMED["exact"] if rows <= AUTO_EXACT_ROWS else Automatic()
    elif solver in NAMED:
        chosen = NAMED[solver]
    else:
        raise ValueError(f"Unknown solver {solver!r}. Use one of {['auto', *NAMED]} or a bg.solvers object.")
    chosen.check(kernel, rows, width)
    return chosen
