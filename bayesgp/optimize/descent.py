"""One descent by L-BFGS-B, and the curvature where it ends."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from bayesgp._parallel.run import Report
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective

#: The gradients that one descent takes, for planning work and showing progress.
TYPICAL_EVALUATIONS = 60


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where one start ended."""

    u: Array
    value: float
    #: u at the start and after each step.
    steps: Array
    converged: bool = True
    evaluations: int = 0
    #: A point that could not be evaluated, if such points stopped the descent.
    wall: Array | None = None


class Region(NamedTuple):
    """Where to search: u = start + directions @ v, within bounds on u."""

    #: A dense or sparse matrix.
    directions: Any
    bounds: Array
    #: Whether the objective has unit curvature in v. The bounds are then no box, and are kept by clipping.
    preconditioned: bool = False

    @classmethod
    def around(cls, u: Array, geometry: Geometry, penalized: bool, ard: bool = True) -> "Region":
        """Return a criterion's region, with steps that suit the neighborhood of u."""
        directions = geometry.sharpness(u)[:, None] * geometry.directions(penalized, ard)
        return cls(directions, geometry.bounds(penalized))


class Tolerances(NamedTuple):
    """When a descent stops. Slopes and gains are in nats."""

    slope: float
    #: The least gain over `window` steps.
    gain: float
    window: int = 1
    evaluations: int = 600
    line_steps: int = 20
    #: The steepest slope that passes for an optimum when the line search fails, as rounding can make it.
    rough_slope: float = 1.0
    #: Give up on falling below this value, once that is out of reach.
    to_beat: float = np.inf

    @classmethod
    def tight(cls, problem: Problem) -> "Tolerances":
        """Go on to the optimum itself."""
        # More rows sharpen the optimum, so a larger gradient still means a small error in u.
        slack = min(max(len(problem.process.X) / 100, 1.0), 10.0)
        # An approximate evidence errs by more than a finer descent would gain.
        loose = slack**2 if problem.process.likelihood.conjugate else 100.0
        return cls(1e-4 * loose, 2e-7 * loose, rough_slope=slack)

    def met(self, values: list[float]) -> bool:
        """Whether to stop, given the value after each step."""

        def gain(steps: int) -> float:
            return values[-1 - steps] - values[-1] if len(values) > steps else np.inf

        # A restart gives up when its last three steps closed under a sixth of the gap, or under 0.1 nats.
        behind = values[-1] - self.to_beat
        return gain(self.window) < self.gain or (behind > 0 and gain(3) < max(behind / 6, 0.1))


def descend(
    objective: Objective,
    region: Region,
    start: Array,
    report: Report = lambda _: None,
    tolerances: Tolerances | None = None,
    first: tuple[float, Array] | None = None,
    known: Callable[[Array, float], object] = lambda *_: False,
) -> Optimum:
    """Run L-BFGS-B from one start; `first` is the value and gradient there, if they are at hand.

    It stops at a u and value from which the rest of the way is `known`.
    """
    objective = objective.warm(rough=True)
    T, start = region.directions, np.clip(start, *region.bounds)
    limits, origin = tolerances or Tolerances.tight(objective.problem), first or objective(start)[:2]
    if not np.isfinite(origin[0]) or not T.shape[1]:
        return Optimum(start, origin[0], start[None], evaluations=1)
    # The first step gets length 1, or if preconditioned is Newton's unless that would go far.
    slope = origin[1] @ T
    steepness = float(np.linalg.norm(slope))
    stride = max(steepness / max(np.abs(T @ slope).max(), 1.0), 1.0) if region.preconditioned else 1.0
    scale = max(stride * steepness, 1.0)
    best, (least, gradient_at_best) = start, origin
    steps, values = [start], [least]
    # Of the latest evaluations, the u of those that failed.
    failures: deque[Array | None] = deque(maxlen=limits.line_steps)

    def scaled(v: Array) -> tuple[float, Array]:
        nonlocal best, least, gradient_at_best
        wanted = start + T @ (stride * v)
        u = np.clip(wanted, *region.bounds) if region.preconditioned else wanted
        value, gradient = objective(u)[:2] if v.any() else origin
        if value < least:
            best, least, gradient_at_best = u, value, gradient
        failures.append(None if np.isfinite(value) else u)
        # An infinite value would end the line search; a high one shortens the step.
        height = (value - origin[0]) / scale if np.isfinite(value) else 10.0
        return height, (gradient * (u == wanted)) @ T * (stride / scale)

    def record(intermediate_result: OptimizeResult) -> None:
        steps.append(best)
        values.append(least)
        report(len(steps) / (len(steps) + min(limits.evaluations / 8, TYPICAL_EVALUATIONS / 2)))
        if limits.met(values) or known(best, least):
            raise StopIteration

    options = {"maxfun": limits.evaluations, "maxls": limits.line_steps, "maxcor": 30, "ftol": 0.0}
    result = minimize(
        scaled,
        np.zeros(T.shape[1]),
        jac=True,
        method="L-BFGS-B",
        bounds=None if region.preconditioned else _box(region, start),
        callback=record,
        options=options | {"gtol": limits.slope * stride / scale},
    )
    held = np.abs(np.where(gradient_at_best > 0, *region.bounds) - best) < 1e-9
    steep = np.linalg.norm((gradient_at_best * ~held) @ T) > limits.rough_slope
    wall = next((u for u in reversed(failures) if u is not None), None) if steep else None
    # Status 2 is a failed line search, or the callback's stop: only the slope tells if that is an optimum.
    stuck = steep and result.status == 2 and not limits.met(values)
    converged = result.status != 1 and wall is None and not stuck
    return Optimum(best, float(least), np.array(steps), converged, result.nfev, wall)


def _box(region: Region, start: Array) -> Bounds:
    T = region.directions
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.sort((region.bounds - start)[:, :, None] / np.where(T == 0, np.nan, T), axis=0)
    return Bounds(np.nanmax(ends[0], axis=0), np.nanmin(ends[1], axis=0))


def curvature(objective: Objective, u: Array, directions: Array) -> tuple[Array, Array, Array]:
    """Return the slope along the directions, and the eigenvalues and eigenvectors of the Hessian in them."""
    objective = objective.warm()
    here, step = objective(u).gradient, 1e-3
    hessian = np.array([objective(u + step * move).gradient - here for move in directions.T]) @ directions
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / (2 * step))
    return here @ directions, curvatures, axes


def solver_failure(problem: Problem, u: Array) -> np.linalg.LinAlgError | None:
    """Return the solver's own account of why it fails at u, if it does."""
    try:
        problem.process.condition(problem.prior.theta(u))
    except np.linalg.LinAlgError as error:
        return error
    return None


def require_finite(problem: Problem, optimum: Optimum) -> None:
    """Refuse a search that found no finite value."""
    if not np.isfinite(optimum.value):
        raise solver_failure(problem, optimum.u) or ValueError(
            "The objective is not finite at any start. Check that the priors allow positive lengthscales, "
            "amplitude and noise on the scale of the data, or add some noise."
        )
