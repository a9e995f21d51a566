"""Chapelle's mixed strategy: the evidence first, then a leave-one-out criterion for the bandwidth."""

import numpy as np
from scipy.optimize import minimize_scalar

from bayesgp._checks import check_choice
from bayesgp._parallel.run import Run
from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.methods.base import Estimate, Method, point_estimate
from bayesgp.methods.evidence import fit_ml
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.solvers.base import NEEDS

# A factor of 2 on the inverse squared lengthscale.
_REACH = np.log(2) / 2


def fit_mixed(
    problem: Problem, run: Run, *, starts: int | None = None, criterion: str = "nlp_loo"
) -> Estimate:
    """Fit by type-II ML, then move all inverse squared lengthscales by one factor between 1/2 and 2."""
    check_choice("criterion", criterion, ("nlp_loo", "mse_loo"))
    problem.process.require(NEEDS[criterion], f"'mixed' with {criterion!r}", "Use 'ml'")
    geometry = Geometry(problem)
    lengthscales = (geometry.roles == Role.LENGTHSCALE) & geometry.drives.any(axis=0)
    if not lengthscales.any():
        raise ValueError("'mixed' adjusts lengthscales, and this model learns none. Use 'ml' or 'loo-nlp'.")
    first = fit_ml(problem, run, starts=starts)
    u, objective = first.u[0, 0], Objective(first.problem, criterion)
    scaled = geometry.scaled(u)

    def shifted(shift: float) -> Array:
        return geometry.locate(scaled + shift * lengthscales, u) if shift else u

    def value(shift: float) -> float:
        return objective.value(shifted(shift))

    grid = _REACH * np.arange(-3, 4) / 3
    values = [value(shift) for shift in grid]
    at = int(np.argmin(values))
    refined = minimize_scalar(
        value, bounds=(grid[max(at - 1, 0)], grid[min(at + 1, 6)]), options={"xatol": 1e-4}
    )
    shift = refined.x if refined.fun < values[at] else grid[at]
    return point_estimate(first.problem, shifted(shift), first.optima, uses_prior=False)


MIXED = Method(fit_mixed, "evidence, then leave-one-out", needs={"loo"})
