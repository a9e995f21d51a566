"""Point fits on the evidence: type-II maximum likelihood and MAP."""

from bayesgp._parallel.run import Run
from bayesgp.methods.base import Estimate, Method, point_estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.staging import optimize


def _maximize(objective: Objective, starts: int | None, run: Run) -> Estimate:
    problem, optima = optimize(objective, starts, run)
    return point_estimate(problem, optima[0].u, optima, uses_prior=objective.penalized)


def fit_ml(problem: Problem, run: Run, *, starts: int | None = None) -> Estimate:
    """Maximize the evidence, ignoring the priors."""
    return _maximize(Objective(problem), starts, run)


def fit_map(problem: Problem, run: Run, *, starts: int | None = None, jacobian: bool = True) -> Estimate:
    """Find the posterior mode of the unconstrained parameters or, without the Jacobian, the declared ones."""
    return _maximize(Objective(problem, penalized=True, jacobian=jacobian), starts, run)


ML = Method(fit_ml, "type-II maximum likelihood")
MAP = Method(fit_map, "MAP")
