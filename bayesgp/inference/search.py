"""Minimizing an objective from several starts."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from bayesgp._types import Array
from bayesgp.inference.geometry import Geometry
from bayesgp.inference.objective import Objective
from bayesgp.inference.running import Report, Run
from bayesgp.inference.starts import start_targets

DEFAULT_STARTS = 4
TYPICAL_EVALUATIONS = 60
_MAX_ITERATIONS = 500
# In nats: the gradient, and the gain of one step, at which to stop.
_FLAT, _STALLED = 1e-4, 1e-7
_TIED = 1e-5
# A prior holds its mode in place, so bounds are then only a guard.
_PRIOR_WIDENING = 7.0


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where one start ended."""

    u: Array
    value: float
    #: u at the start and after each step.
    steps: Array
    converged: bool = True
    evaluations: int = 0


class Chart(NamedTuple):
    """The region to search: u = start + directions @ v, within bounds on u."""

    directions: Array
    bounds: Array


def chart_for(geometry: Geometry, penalized: bool, isotropic: bool = False) -> Chart:
    """Return the region for an objective."""
    return Chart(geometry.directions(penalized, isotropic), geometry.bounds(_PRIOR_WIDENING * penalized))


def descend(objective: Objective, chart: Chart, start: Array, report: Report = lambda _: None) -> Optimum:
    """Run L-BFGS-B from one start."""
    T, start = chart.directions, np.clip(start, *chart.bounds)
    first = objective(start)[:2]
    if not np.isfinite(first[0]) or not T.size:
        return Optimum(start, first[0], start[None], evaluations=1)
    # L-BFGS-B's first step is as long as the gradient, which would land it on a bound.
    scale = max(float(np.linalg.norm(first[1] @ T)), 1.0)
    # More rows sharpen the optimum, so a larger gradient still means a small error in u.
    slack = min(max(len(objective.problem.process.X) / 100, 1.0), 10.0) ** 2 / scale
    steps, least, best = [start], first[0], start

    def scaled(v: Array) -> tuple[float, Array]:
        nonlocal least, best
        u = start + T @ v
        value, gradient = objective(u)[:2] if v.any() else first
        if value < least:
            least, best = value, u
        # An infinite value would end the line search; a high one shortens the step.
        return (value - first[0]) / scale if np.isfinite(value) else 10.0, gradient @ T / scale

    def record(v: Array) -> None:
        steps.append(start + T @ v)
        report(len(steps) / (len(steps) + TYPICAL_EVALUATIONS / 2))

    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.sort((chart.bounds - start)[:, :, None] / np.where(T == 0, np.nan, T), axis=0)
    result = minimize(
        scaled,
        np.zeros(T.shape[1]),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.nanmax(ends[0], axis=0), np.nanmin(ends[1], axis=0)),
        callback=record,
        options={"maxiter": _MAX_ITERATIONS, "maxcor": 30, "gtol": _FLAT * slack, "ftol": _STALLED * slack},
    )
    return Optimum(best, float(least), np.array(steps), result.status != 1, result.nfev)


def search(objective: Objective, starts: int, run: Run) -> list[Optimum]:
    """Return where each start ended, best first."""
    problem = objective.problem
    geometry = Geometry(problem)
    chart = chart_for(geometry, objective.penalized)

    def descend_all(chart: Chart, points: list[Array], run: Run) -> list[Optimum]:
        found = run.map(partial(descend, objective, chart), points, TYPICAL_EVALUATIONS * problem.seconds)
        # A tie goes to the earliest start, or rounding would choose among the ends of one optimum.
        least = min(optimum.value for optimum in found) + _TIED
        return sorted(found, key=lambda optimum: max(optimum.value, least))

    # Where the data's scales do not settle a parameter, starts lie on both sides of its initial value.
    unguided = geometry.active & ~(
        geometry.direct & geometry.drives[:, geometry.roles != "other"].any(axis=1)
    )
    points = []
    for index, target in enumerate(start_targets(geometry, starts, run.rng(0), False)):
        offset = (-1) ** index * run.rng(1, (index + 1) // 2).normal(size=len(unguided))
        points.append(geometry.locate(target, problem.prior.initial + bool(index) * unguided * offset))
    # The prior, or the author of the model, may know what the data's scales do not.
    if starts > 1 and (objective.penalized or not problem.relative):
        points[-1] = problem.prior.initial

    tied = chart_for(geometry, objective.penalized, isotropic=True)
    if not objective.penalized and tied.directions.shape != chart.directions.shape:
        # Descending from the best isotropic fit guarantees that ARD is no worse than it.
        isotropic = [geometry.locate(target) for target in _isotropic_targets(geometry, starts, run)]
        points[0] = descend_all(tied, isotropic, run.labelled("isotropic"))[0].u
    optima = descend_all(chart, points, run)
    if not np.isfinite(optima[0].value):
        # Lets the solver say what is wrong, if it is the solver that fails.
        problem.process.condition(problem.prior.theta(points[0]))
        raise ValueError(
            "The objective is not finite at any start. Check that the priors allow positive lengthscales, "
            "amplitude and noise on the scale of the data."
        )
    return optima


def _isotropic_targets(geometry: Geometry, starts: int, run: Run) -> list[Array]:
    """Lengthscales equal in standard deviations and, where the model rescales nothing, also in raw units."""
    targets = start_targets(geometry, starts, run.rng(0), True)
    shift = np.zeros(len(geometry.roles))
    for slot, span in geometry.slots:
        if slot.role == "lengthscale" and not geometry.problem.relative:
            typical = geometry.typical[span]
            shift[span] = np.log(np.sqrt(np.mean(typical**2)) / typical)
    return targets + [target + shift for target in targets] if np.abs(shift).max() > 1e-9 else targets
