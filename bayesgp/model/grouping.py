"""Names that have moved."""

from bayesgp.kernels.combine import group_columns
from bayesgp.solvers.choose import choose_solver as solver_for

__all__ = ["group_columns", "solver_for"]
