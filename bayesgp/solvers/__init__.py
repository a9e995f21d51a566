"""Ways to do a GP's linear algebra, for the ``solver=`` argument of `gp_model` and `Marginal`."""

from bayesgp.solvers.exact import Exact

__all__ = ["Exact"]
