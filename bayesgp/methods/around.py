"""A few weighted draws of the hyperparameters, near a point fit's: what an interval needs of them."""

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array
from bayesgp.methods.copies import copied_rows
from bayesgp.methods.importance import effective_size
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Region, descend
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import mode_at
from bayesgp.optimize.objective import Objective

#: A variance that few rows or groups inform has a longer upper tail than the curvature at its mode shows.
_WIDER = 1.25
#: The time that the proposals may take, by `Problem.seconds`.
_SECONDS = 1.0


def draws_around(problem: Problem, u: Array) -> tuple[Array, Array]:
    """Climb from u to the posterior's mode, and importance-sample there. Return points and their weights."""
    copies, designed = copied_rows(problem)
    if len(copies) and not designed:
        problem = problem.select(np.delete(np.arange(len(problem.process.X)), copies))
    objective, geometry = Objective(problem, penalized=True), Geometry(problem)
    with blas_threads(problem.seconds), np.errstate(all="ignore"):
        best = descend(objective, Region.around(u, geometry, True), u)
        if not np.isfinite(best.value):
            return u[None], np.ones(1)
        power = int(np.clip(np.log2(_SECONDS / objective.seconds), 5, 8))
        z = ndtri(qmc.Sobol(len(u), rng=np.random.default_rng(0)).random_base2(power))
        z[0] = 0.0
        points = best.u + _WIDER * z @ mode_at(problem, [best]).root.T
        log_ratios = (z * z).sum(axis=1) / 2 - np.fromiter(map(objective.warm().value, points), float)
    possible = np.isfinite(log_ratios)
    points, log_ratios = points[possible], log_ratios[possible]
    # Among many lengthscales a few draws would take all the weight, and their noise would rule an interval.
    while effective_size(log_ratios) < np.sqrt(len(points)):
        log_ratios *= 0.8
    return points, softmax(log_ratios)
