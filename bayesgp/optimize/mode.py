"""The posterior's mode and its curvature, from which sampling starts."""

from typing import NamedTuple

import numpy as np

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Optimum, curvature
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.staging import optimize

# No direction is taken to be wider than this, in units where 1 is a factor of e in a hyperparameter.
_WIDEST = 3.0


class Mode(NamedTuple):
    """A Gaussian approximation: u = optima[0].u + root @ z, with z standard normal."""

    objective: Objective
    optima: list[Optimum]
    root: Array
    #: False if the search ended somewhere that is no mode, such as the neck of a funnel.
    proper: bool


def find_mode(problem: Problem, starts: int | None, run: Run) -> Mode:
    """Optimize the posterior, and approximate it there."""
    if not len(problem.prior.initial):
        raise ValueError(
            "The model has no free hyperparameters to draw. Give one a prior, or use method 'ml'."
        )
    return mode_at(*optimize(Objective(problem, penalized=True), starts, run.labelled("mode")))


def mode_at(problem: Problem, optima: list[Optimum]) -> Mode:
    """Take the Hessian at the first optimum, by differences of the gradient."""
    objective, u, geometry = Objective(problem, penalized=True), optima[0].u, Geometry(problem)
    unit = geometry.unit * geometry.sharpness(u)
    gradient, curvatures, axes = curvature(objective, u, np.diag(unit))
    widths = np.maximum(curvatures, _WIDEST**-2) ** -0.5
    # The symmetric root keeps each z close to one hyperparameter, which suits a diagonal mass matrix.
    root = axes * widths @ axes.T
    proper = bool(optima[0].converged and curvatures[0] > -0.1 and np.abs(gradient @ root).max() < 0.5)
    return Mode(objective, optima, unit[:, None] * (root if proper else np.eye(len(u))), proper)
