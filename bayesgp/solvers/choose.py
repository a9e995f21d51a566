"""From a user's ``solver=`` argument to a solver."""

from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import Solver
from bayesgp.solvers.exact import Exact

NAMED: dict[str, Solver] = {"exact": Exact()}


def choose_solver(solver: str | Solver, kernel: Kernel, rows: int, width: int) -> Solver:
    """Look up a solver by name, and refuse one that cannot take the problem."""
    if isinstance(solver, Solver):
        chosen = solver
    elif solver == "auto":
        chosen = Exact()
    elif solver in NAMED:
        chosen = NAMED[solver]
    else:
        raise ValueError(f"Unknown solver {solver!r}. Use one of {['auto', *NAMED]} or a bg.solvers object.")
    chosen.check(kernel, rows, width)
    return chosen
