"""One descent on an objective that is dear, in as few evaluations as possible."""

import warnings
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from bayesgp._types import Array
from bayesgp.inference.objective import Objective
from bayesgp.inference.running import Report
from bayesgp.inference.search import Chart, Optimum
from bayesgp.model.problem import Problem

#: Where a gradient is expected to take longer, the descent stops at a gain that is small for the rows.
_DEAR_SECONDS = 3.5
_WINDOW, _LINE_STEPS = 3, 8


def whitened(chart: Chart, cheap: Objective, u: Array, weight: float) -> Chart:
    """Turn a chart's directions so that `weight` times the cheap objective has unit curvature at u."""
    T, step = chart.directions, 1e-3
    if not T.size:
        return chart
    here = cheap(u).gradient
    hessian = np.array([(cheap(u + step * move).gradient - here) @ T for move in T.T]) / step
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    # What a sample cannot see, all rows may: a flat direction gets a moderate step, not an endless one.
    return Chart(T @ axes / np.sqrt(weight * np.maximum(np.abs(curvatures), 1.0)), chart.bounds)


def _warn_blocked(problem: Problem, u: Array) -> None:
    try:
        problem.process.condition(problem.prior.theta(u))
    except np.linalg.LinAlgError as error:
        warnings.warn(f"The fit stopped short of the optimum, where the solver fails. {error}", stacklevel=2)


@dataclass(frozen=True, eq=False)
class Polish:
    """L-BFGS in a whitened chart. Bounds are kept by clipping, as they are no box in such a chart."""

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
        problem, T, bounds = self.objective.problem, self.chart.directions, self.chart.bounds
        start, solver, size = np.clip(start, *bounds), problem.process.solver, T.shape[1]
        first = self.objective(start)
        if not np.isfinite(first.value) or not (size or self.jointly):
            return problem, Optimum(start, first.value, start[None], evaluations=1)
        free = solver.free if self.jointly else np.empty(0)
        unit = self._free_unit(start, first.solver_gradient) if self.jointly else 1.0
        tolerance, limit = self._limits(first.conditioned.nle_se if first.conditioned else 0.0)
        # The conditioned GP can hold gigabytes.
        first = first._replace(conditioned=None)
        best: list[Any] = [first.value, start, problem]
        steps, values = [start], [first.value]
        # Of the latest evaluations, the u of those that failed.
        failures: deque[Array | None] = deque(maxlen=_LINE_STEPS)

        def evaluate(v: Array) -> tuple[float, Array]:
            wanted = start + T @ v[:size]
            u = np.clip(wanted, *bounds)
            at = problem.with_solver(solver.with_free(free + unit * v[size:])) if self.jointly else problem
            value, gradient, _, own = self.objective.on(at)(u) if v.any() else first
            if value < best[0]:
                best[:] = value, u, at
            failures.append(None if np.isfinite(value) else u)
            if not np.isfinite(value):
                # An infinite value would end the line search; a high one shortens the step.
                return 10 * stride**2, np.zeros(len(v))
            slope = np.r_[
                (gradient * (u == wanted)) @ T, unit * own if self.jointly and own is not None else []
            ]
            return value - first.value, slope

        def record(intermediate_result: OptimizeResult) -> None:
            steps.append(np.asarray(best[1]))
            values.append(best[0])
            report(len(steps) / (len(steps) + limit / 8))
            if len(values) > _WINDOW and values[-1 - _WINDOW] - values[-1] < tolerance:
                raise StopIteration

        # L-BFGS's first step has length 1. Make that Newton's step, or less if it would go far.
        origin, stride = np.zeros(size + len(free)), 1.0
        slope = evaluate(origin)[1]
        stride = max(float(np.linalg.norm(slope) / max(np.abs(T @ slope[:size]).max(initial=0.0), 1.0)), 1.0)

        def stretched(v: Array) -> tuple[float, Array]:
            value, slope = evaluate(stride * v)
            return value, stride * slope

        options = {
            "maxfun": limit,
            "maxls": _LINE_STEPS,
            "maxcor": 30,
            "ftol": 0.0,
            "gtol": 0.03 * stride * tolerance**0.5,
        }
        result = minimize(stretched, origin, jac=True, method="L-BFGS-B", callback=record, options=options)
        walls = [u for u in failures if u is not None]
        # In a whitened chart, half the squared slope is what is left to gain.
        blocked = bool(walls) and np.linalg.norm(result.jac[:size] / stride) ** 2 / 2 > max(tolerance, 1.0)
        if blocked and not (self.rough or self.evaluations):
            _warn_blocked(best[2], walls[-1])
        converged = result.status != 1 and not blocked
        return best[2], Optimum(best[1], float(best[0]), np.array(steps), converged, result.nfev)

    def _limits(self, noise: float) -> tuple[float, int]:
        """Return the gain in nats, over a few steps, at which to stop, and the most evaluations."""
        problem = self.objective.problem
        dear = problem.seconds > _DEAR_SECONDS
        tolerance = 2e-4 * len(problem.process.data.y) if dear or self.jointly or self.rough else 1e-3
        return max(tolerance, noise / 10), self.evaluations or (60 if dear else 500)

    def _free_unit(self, u: Array, gradient: Array | None) -> float:
        """Return the step in the solver's numbers that has unit curvature, measured along their gradient."""
        problem, step = self.objective.problem, 1e-3
        if gradient is None or not gradient.any():
            return 1.0
        solver, along = problem.process.solver, -gradient / np.linalg.norm(gradient)
        moved = self.objective.on(problem.with_solver(solver.with_free(solver.free + step * along)))(u)
        if moved.solver_gradient is None:
            return step
        return max(abs(float((moved.solver_gradient - gradient) @ along)) / step, 1.0) ** -0.5
