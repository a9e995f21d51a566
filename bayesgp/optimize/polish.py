"""One descent on an objective that is dear, in as few evaluations as possible."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesgp._parallel.run import Report
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Chart, Optimum, Patience, curvature, descend, solver_failure
from bayesgp.optimize.objective import Evaluation, Objective

#: Where a gradient is expected to take longer, the descent stops at a gain that is small for the rows.
_DEAR_SECONDS = 3.5


def whitened(chart: Chart, cheap: Objective, u: Array, weight: float) -> Chart:
    """Turn a chart's directions so that `weight` times the cheap objective has unit curvature at u."""
    T = chart.directions
    if T.size:
        _, curvatures, axes = curvature(cheap, u, T)
        # What a sample cannot see, all rows may: a flat direction gets a moderate step, not an endless one.
        T = T @ axes / np.sqrt(weight * np.maximum(np.abs(curvatures), 1.0))
    return Chart(T, chart.bounds, whitened=True)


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


@dataclass(frozen=True, eq=False)
class Polish:
    """A descent in a whitened chart, to a tolerance that suits its cost."""

    objective: Objective
    chart: Chart
    #: Whether to move the solver's own numbers too.
    jointly: bool = False
    #: Whether the result is only a start for another descent.
    rough: bool = False
    #: Stop after about this many evaluations, in place of the usual limit.
    evaluations: int | None = None

    def __call__(self, start: Array, report: Report) -> tuple[Problem, Optimum]:
        """Descend, and return the problem with its solver at the best point."""
        problem, start = self.objective.problem, np.clip(start, *self.chart.bounds)
        first = self.objective(start)
        patience = self._patience(first.posterior.function.nle_se if first.posterior else 0.0)
        # The conditioned GP can hold gigabytes.
        first = first._replace(posterior=None)
        if self.jointly and first.solver_gradient is not None:
            return self._jointly(start, first, first.solver_gradient, patience, report)
        optimum = descend(self.objective, self.chart, start, report, patience, first[:2])
        final = not (self.rough or self.evaluations)
        if final and optimum.wall is not None and (error := solver_failure(problem, optimum.wall)):
            warnings.warn(
                f"The fit stopped short of the optimum, where the solver fails. {error}", stacklevel=2
            )
        return problem, optimum

    def _patience(self, noise: float) -> Patience:
        problem = self.objective.problem
        dear = problem.seconds > _DEAR_SECONDS
        gain = 2e-4 * len(problem.process.data.y) if dear or self.jointly or self.rough else 1e-3
        gain, evaluations = max(gain, noise / 10), self.evaluations or (60 if dear else 500)
        # In a whitened chart, half the squared slope is what is left to gain.
        return Patience(
            0.03 * gain**0.5, gain, 3, evaluations, 8, rough_slope=(2 * max(gain, noise, 1.0)) ** 0.5
        )

    def _jointly(
        self, start: Array, first: Evaluation, gradient: Array, patience: Patience, report: Report
    ) -> tuple[Problem, Optimum]:
        joint = _Joint(self.objective.problem, inner=self.objective)
        free, step = joint.problem.process.solver.free, 1e-3
        # The solver's numbers move in the unit that has curvature 1 along their gradient.
        along = -gradient / (np.linalg.norm(gradient) or 1.0)
        moved = joint(np.r_[start, free + step * along]).gradient[len(start) :]
        unit = max(abs(float((moved - gradient) @ along)) / step, 1.0) ** -0.5
        chart = Chart(
            sparse.block_diag([self.chart.directions, unit * sparse.eye_array(len(free))], "csr"),
            np.c_[self.chart.bounds, np.tile([[-np.inf], [np.inf]], len(free))],
            whitened=True,
        )
        origin = first.value, np.r_[first.gradient, gradient]
        optimum = descend(joint, chart, np.r_[start, free], report, patience, origin)
        problem, u = joint.split(optimum.u)
        return problem, replace(optimum, u=u, steps=optimum.steps[:, : len(u)], wall=None)
