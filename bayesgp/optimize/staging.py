"""Optimizing in stages when one evaluation is dear: starts on a sample of rows, then one descent on all."""

from dataclasses import replace

import numpy as np

from bayesgp._checks import check_count
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array, Index
from bayesgp.data.training import Scales
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Chart, Optimum, require_finite
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.polish import Polish, whitened
from bayesgp.optimize.search import DEFAULT_STARTS, chart_for, search
from bayesgp.solvers import Exact
from bayesgp.solvers.base import Solver

#: The starts run on the first number of rows. Without a rehearsal, the best goes on with the second.
PILOT_ROWS = (500, 1500)

_CLUSTERS, _CLUSTERED_INPUTS = 4, 4
# In ψ, the log of a ratio to the typical value.
_LONGEST, _QUIETEST = 2.5, np.log(0.01)


def optimize(
    objective: Objective, starts: int | None, run: Run, rows: Index | None = None
) -> tuple[Problem, list[Optimum]]:
    """Return the problem, with its solver prepared, and the optima, best first.

    The pilot fit and the solver's preparation see only `rows`, if they are given.
    """
    starts = DEFAULT_STARTS if starts is None else starts
    check_count("starts", starts)
    problem = objective.problem
    solver = problem.process.solver
    stages = solver.stages(*problem.process.X.shape)
    if stages.direct:
        return problem, search(objective, starts, run)

    seen = problem if rows is None else problem.select(rows)

    def prepared(u: Array) -> Problem:
        arguments = seen.process.arguments(problem.prior.theta(u))
        return problem.with_solver(solver.prepare(*arguments, run.rng("solver")))

    u = problem.prior.initial
    if not len(u) and not stages.own_steps:
        problem = prepared(u)
        optimum = Optimum(u, objective.on(problem).value(u), u[None], evaluations=1)
        require_finite(problem, optimum)
        return problem, [optimum]

    evidence = Objective(seen, penalized=objective.penalized, jacobian=objective.jacobian)
    sample, piloted = _pilot(evidence, starts, run)
    u, count = piloted, len(problem.process.data.y)
    if rehearsal := solver.stages(*seen.process.X.shape).rehearsal:
        sample, u = _rehearsal(evidence, *rehearsal, stages.error_in_noise, u, run)
    chart = _chart(sample, u, count)
    if stages.follows_lengthscales:
        # A rehearsal's smaller solver has drawn the lengthscales out.
        nudge = Polish(objective.on(prepared(u)), chart, evaluations=3)
        u = _tempered(problem, _polish(nudge, u, run.labelled("basis"))[1].u)
    ends = [_finish(objective.on(prepared(u)), chart, u, stages.own_steps, run)]
    if stages.restart:
        other = prepared(piloted)
        u = search(objective.on(other), starts, run)[0].u
        chart = _chart(evidence.on(other), u, count)
        ends.append(_finish(objective.on(other), chart, u, stages.own_steps, run))
    current, optimum = min(ends, key=lambda end: end[1].value)
    require_finite(current, optimum)
    return current, [optimum]


def _polish(polish: Polish, u: Array, run: Run) -> tuple[Problem, Optimum]:
    return run.map(polish, [u], 0.0)[0]


def _finish(
    objective: Objective, chart: Chart, u: Array, own_steps: int, run: Run
) -> tuple[Problem, Optimum]:
    """Descend on all rows, after moving the solver's own numbers if it has any."""
    if own_steps and objective.problem.process.solver.free.size:
        joint = Polish(objective, chart, jointly=True, evaluations=own_steps)
        problem, optimum = _polish(joint, u, run.labelled("basis"))
        objective, u = objective.on(problem), optimum.u
    return _polish(Polish(objective, chart), u, run.labelled("all rows"))


def _chart(sample: Objective, u: Array, rows: int) -> Chart:
    """Return the region to search, whitened for this many rows by the curvature on a sample."""
    problem = sample.problem
    with blas_threads(problem.seconds):
        return whitened(
            chart_for(Geometry(problem), sample.penalized, u), sample, u, rows / len(problem.process.X)
        )


def _settle(sample: Objective, chart: Chart, u: Array, run: Run) -> Array:
    """Descend roughly on a sample, to a point from which a larger one can go on."""
    with blas_threads(sample.problem.seconds):
        u = _polish(Polish(sample, chart, rough=True), u, run.labelled("pilot"))[1].u
    return _tempered(sample.problem, u)


def _tempered(problem: Problem, u: Array) -> Array:
    """Undo a sample's switching off of weak inputs or the noise: no gradient leads back from there."""
    geometry = Geometry(problem)
    psi = geometry.psi(u)
    target = np.where(geometry.roles == "lengthscale", np.minimum(psi, _LONGEST), psi)
    target = np.where(geometry.roles == "noise", np.maximum(psi, _QUIETEST), target)
    return u if np.array_equal(psi, target) else geometry.locate(target, u)


def _pilot(evidence: Objective, starts: int, run: Run) -> tuple[Objective, Array]:
    """Return the exact evidence on a sample of rows, and hyperparameters that suit it."""
    problem = evidence.problem
    X, order, (few, more) = (
        problem.process.X,
        run.rng("pilot rows").permutation(len(problem.process.X)),
        PILOT_ROWS,
    )

    def on(rows: Index, scales: Scales = problem.scales) -> Objective:
        return evidence.on(replace(problem.select(rows).with_solver(Exact()), scales=scales))

    def best(sample: Objective) -> Array:
        with blas_threads(sample.problem.seconds):
            return _tempered(problem, search(sample, starts, run.labelled("pilot"), problem)[0].u)

    rows, more_rows = order[:few], order[:more]
    u = best(on(rows))
    encoder = problem.process.data.encoder
    # Categories, groups and flags hold no fine detail, and add no direction to look for neighbors in.
    graded = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0) & ~encoder.coded
    if len(X) > more and 0 < graded.sum() <= _CLUSTERED_INPUTS:
        # Scattered rows take fine detail for noise. Clusters of neighbors see it, from starts on their scale.
        Z = (X / Geometry(problem).column_scales)[:, graded]
        clusters = _clusters(Z, order[:_CLUSTERS], few)
        spread = np.sqrt(Z[clusters].var(axis=1).mean()) or 1.0
        near = problem.scales.x_scale * np.where(np.bincount(encoder.owner, graded), spread, 1.0)
        fine = best(on(np.unique(clusters), problem.scales._replace(x_scale=near)))
        # Other rows, of both kinds, decide between the two.
        mixed = [np.union1d(order[-n // 2 :], _clusters(Z, order[-_CLUSTERS:], n // 2)) for n in PILOT_ROWS]
        if on(mixed[1]).value(fine) < on(mixed[1]).value(u):
            (rows, more_rows), u = mixed, fine
    if problem.process.solver.stages(*X.shape).rehearsal or len(X) < 2 * more:
        return on(rows), u
    return on(more_rows), _settle(on(more_rows), _chart(on(rows), u, more), u, run)


def _clusters(Z: Array, centers: Index, size: int) -> Index:
    """Return the rows nearest to each of the given ones, `size` in all."""
    distances = [((Z - Z[i]) ** 2).sum(axis=1) for i in centers]
    return np.argsort(distances, axis=1, kind="stable")[:, : size // len(centers)]


def _rehearsal(
    evidence: Objective, rows: int, smaller: Solver, error: float | None, u: Array, run: Run
) -> tuple[Objective, Array]:
    """Fit a smaller copy of the problem, whose optimum and curvature differ from the exact GP's."""
    part = evidence.problem.select(run.rng("pilot rows").permutation(len(evidence.problem.process.X))[:rows])
    sample = evidence.on(
        part.with_solver(smaller.prepare(*part.process.arguments(part.prior.theta(u)), run.rng("solver")))
    )
    u = u if error is None else _with_room_for_error(sample.problem, error, u)
    return sample, _settle(sample, _chart(sample, u, rows), u, run)


def _with_room_for_error(problem: Problem, share: float, u: Array) -> Array:
    """Raise the noise to cover what the solver misses; from below, the descent would only creep there."""
    geometry = Geometry(problem)
    if (geometry.roles == "noise").sum() != 1:
        return u
    kernel, X, residual, variance = problem.process.arguments(problem.prior.theta(u))
    mean, spread = problem.process.solver.condition(kernel, X, residual, variance).predict(X)
    shift = 0.5 * np.log(np.mean((residual - mean) ** 2 + share * spread) / variance.mean())
    return geometry.locate(geometry.psi(u) + shift * (geometry.roles == "noise"), u) if shift > 0 else u
