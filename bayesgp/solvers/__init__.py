"""Ways to do a GP's linear algebra, for the ``solver=`` argument of `gp_model` and `Marginal`."""

from bayesgp.solvers.exact import Exact
from bayesgp.solvers.iterative.solver import CG
from bayesgp.solvers.sparse.solver import Sparse
from bayesgp.solvers.state_space.solver import StateSpace
from bayesgp.solvers.vecchia.solver import Vecchia

__all__ = ["CG", "Exact", "Sparse", "StateSpace", "Vecchia"]
