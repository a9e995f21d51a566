"""One descent on many rows, in as few gradients as possible. It takes a preconditioned `Region`."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesgp._parallel.run import Report
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Optimum, Region, Tolerances, descend, solver_failure
from bayesgp.optimize.objective import Evaluation, Objective

# Beyond this many rows a gradient takes seconds, and the last few nats change no prediction.
_MANY_ROWS = 5000


def refine(objective: Objective, region: Region, start: Array, report: Report, rough: int = 0) -> Optimum:
    """Descend; if the result is only a start for another descent, with about `rough` gradients at most."""
    problem, start = objective.problem, np.clip(start, *region.bounds)
    value, gradient, posterior, _ = objective(start)
    tolerances = _tolerances(problem, rough, posterior.function.nle_se if posterior else 0.0)
    # It can hold gigabytes.
    del posterior
    optimum = descend(objective, region, start, report, tolerances, (value, gradient))
    if not rough and optimum.wall is not None and (error := solver_failure(problem, optimum.wall)):
        warnings.warn(f"The fit stopped short of the optimum, where the solver fails. {error}", stacklevel=2)
    return optimum


def _tolerances(problem: Problem, rough: int, error: float = 0.0) -> Tolerances:
    """Stop at a gain that is small for the rows, or beside the standard `error` of the objective."""
    rows = len(problem.process.X)
    if problem.process.solver.stages(*problem.process.X.shape).sample:
        # Three more gradients must earn about a nat for each second that one takes.
        gain, steps, evaluations = max(problem.seconds, 1e-3), 3, 500
    elif rough:
        gain, steps, evaluations = 2e-4 * rows, 3, rough
    elif rows > _MANY_ROWS:
        gain, steps, evaluations = 2e-4 * rows, 2, 60
    else:
        gain, steps, evaluations = 1e-3, 3, 500
    gain = max(gain, error / 10)
    # At unit curvature, half the squared slope is what is left to gain.
    return Tolerances(0.03 * gain**0.5, gain, steps, evaluations, 8, (2 * max(gain, error, 1.0)) ** 0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Joint(Objective):
    """An objective over u followed by the solver's own free numbers."""

    inner: Objective

    def split(self, point: Array) -> tuple[Problem, Array]:
        u, free = np.split(point, [len(self.problem.prior.initial)])
        return self.problem.with_solver(self.problem.process.solver.with_free(free)), u

    def __call__(self, u: Array) -> Evaluation:
        problem, own = self.split(u)
        value, gradient, _, for_solver = self.inner.on(problem)(own)
        return Evaluation(
            value, np.r_[gradient, np.zeros(len(u) - len(own)) if for_solver is None else for_solver]
        )


def refine_jointly(
    objective: Objective, region: Region, u: Array, report: Report, steps: int
) -> tuple[Problem, Array]:
    """Move u and `Solver.free` together, and return the problem with that solver, and u."""
    joint, free = _Joint(objective.problem, inner=objective), objective.problem.process.solver.free
    start, own = np.r_[np.clip(u, *region.bounds), free], np.arange(len(u) + len(free)) >= len(u)
    value, gradient = joint(start)[:2]
    # The solver's numbers move in the unit that has curvature 1 along their gradient.
    along, step = -gradient * own / (np.linalg.norm(gradient[own]) or 1.0), 1e-3
    unit = max(abs(float((joint(start + step * along).gradient - gradient) @ along)) / step, 1.0) ** -0.5
    region = region._replace(
        directions=sparse.block_diag([region.directions, unit * sparse.eye_array(len(free))], "csr"),
        bounds=np.c_[region.bounds, np.tile([[-np.inf], [np.inf]], len(free))],
    )
    return joint.split(
        descend(joint, region, start, report, _tolerances(joint.problem, steps), (value, gradient)).u
    )
