"""Optimizing in the solver's `Stages`: a search on a sample of rows, then one descent on all."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesgp._checks import check_count
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.data.training import Scales
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Optimum, Region, curvature, require_finite
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.refine import refine, refine_jointly
from bayesgp.optimize.search import search
from bayesgp.solvers import Exact
from bayesgp.solvers.base import Solver
from bayesgp.solvers.sparse.selection import input_scales

DEFAULT_STARTS = 4
#: The size of the sample: a whole search on its exact GP takes a few seconds.
PILOT_ROWS = 500
# A sample of neighbors lies around this many rows. In more inputs than this, it is no denser than any other.
_NEIGHBORHOODS, _FEW_INPUTS = 4, 4
# The larger sample that follows has this many clusters, of about as many rows as a row has neighbors.
_CLUSTERS = 32


def optimize(
    objective: Objective, starts: int | None, run: Run, rows: Index | None = None
) -> tuple[Problem, list[Optimum]]:
    """Return the problem, with its solver prepared, and the optima, best first.

    The pilot fit and the solver's preparation see only `rows`, if they are given.
    """
    starts = DEFAULT_STARTS if starts is None else starts
    check_count("starts", starts)
    problem = objective.problem
    solver, u = problem.process.solver, problem.prior.initial
    stages = solver.stages(*problem.process.X.shape)
    if stages.direct:
        return problem, search(objective, starts, run)
    seen = problem if rows is None else problem.select(rows)

    def prepared(u: Array) -> Objective:
        return objective.on(problem.with_solver(_prepare(solver, seen, u, run)))

    def finish(objective: Objective, region: Region, u: Array) -> tuple[Problem, Optimum]:
        if stages.own_steps and objective.problem.process.solver.free.size:
            task = partial(refine_jointly, objective, region, steps=stages.own_steps)
            moved, u = run.labelled("basis").map(task, [u], 0.0)[0]
            objective = objective.on(moved)
        return objective.problem, _refine(objective, region, u, run.labelled("all rows"))

    if not len(u) and not stages.own_steps:
        fixed = prepared(u)
        optimum = Optimum(u, fixed.value(u), u[None], evaluations=1)
        require_finite(fixed.problem, optimum)
        return fixed.problem, [optimum]

    evidence = Objective(seen, penalized=objective.penalized, jacobian=objective.jacobian)
    pilot = partial(_own_pilot, stages.sample) if stages.sample else _pilot
    sample, piloted = pilot(evidence, starts, run)
    u, count = piloted, len(problem.process.X)
    if smaller := solver.stages(*seen.process.X.shape).smaller:
        # An approximation's optimum and curvature differ from the exact GP's. A smaller copy of it has them.
        part = seen.select(_some_rows(seen, u, smaller[0], run))
        sample = evidence.on(part.with_solver(_prepare(smaller[1], part, u, run)))
        u = _with_noise_raised(sample.problem, u) if stages.low_rank else u
        with blas_threads(sample.problem.seconds):
            rough = _refine(sample, _preconditioned(sample, u, smaller[0]), u, run.labelled("pilot"), 500)
        u = _revived(sample.problem, rough.u)
    region = _preconditioned(sample, u, count)
    if stages.low_rank and not stages.own_steps:
        # The smaller basis has drawn the lengthscales out, and the final one is chosen for them.
        u = _revived(problem, _refine(prepared(u), region, u, run.labelled("basis"), 3).u)
    ends = [finish(prepared(u), region, u)]
    if stages.restart:
        other = prepared(piloted)
        u = search(other, starts, run)[0].u
        ends.append(finish(other, _preconditioned(evidence.on(other.problem), u, count), u))
    problem, optimum = min(ends, key=lambda end: end[1].value)
    require_finite(problem, optimum)
    return problem, [optimum]


def _some_rows(problem: Problem, u: Array, size: int, run: Run) -> Index:
    """Draw rows at random or, for a solver that works on neighbors, mostly in dense clusters."""
    X, order = problem.process.X, run.rng("pilot rows").permutation(len(problem.process.X))
    if not problem.process.solver.local:
        return order[:size]
    Z = X / input_scales(problem.process.unpack(problem.prior.theta(u)).kernel, X)
    return np.union1d(order[: size // 3], _neighbors(Z, order[-_CLUSTERS:], size - size // 3))


def _prepare(solver: Solver, problem: Problem, u: Array, run: Run) -> Solver:
    return solver.prepare(*problem.process.arguments(problem.prior.theta(u)), run.rng("solver"))


def _refine(objective: Objective, region: Region, u: Array, run: Run, rough: int = 0) -> Optimum:
    return run.map(partial(refine, objective, region, rough=rough), [u], 0.0)[0]


def _preconditioned(sample: Objective, u: Array, rows: int) -> Region:
    """Return the region in which an objective on this many rows has unit curvature, judged by a sample."""
    T, bounds, _ = Region.around(u, Geometry(sample.problem), sample.penalized)
    if T.size:
        with blas_threads(sample.problem.seconds):
            _, curvatures, axes = curvature(sample, u, T)
        # What a sample cannot see, all rows may: a flat direction gets a moderate step, not an endless one.
        T = T @ axes / np.sqrt(rows / len(sample.problem.process.X) * np.maximum(np.abs(curvatures), 1.0))
    return Region(T, bounds, preconditioned=True)


def _revived(problem: Problem, u: Array) -> Array:
    """Undo a sample's switching off of weak inputs or the noise: no gradient leads back from there."""
    geometry = Geometry(problem)
    scaled = geometry.scaled(u)
    target = np.where(geometry.roles == Role.LENGTHSCALE, np.minimum(scaled, 2.5), scaled)
    target = np.where(geometry.roles == Role.NOISE, np.maximum(scaled, np.log(0.01)), target)
    return u if np.array_equal(scaled, target) else geometry.locate(target, u)


def _with_noise_raised(problem: Problem, u: Array) -> Array:
    """Raise the noise to cover what a basis misses; from below, the descent would only creep there."""
    geometry = Geometry(problem)
    noise = geometry.roles == Role.NOISE
    if noise.sum() != 1 or not problem.process.likelihood.conjugate:
        return u
    kernel, X, residual, variance = problem.process.arguments(problem.prior.theta(u))
    mean, spread = problem.process.solver.condition(kernel, X, residual, variance).predict(X)
    shift = 0.5 * np.log(np.mean((residual - mean) ** 2 + spread) / variance.mean())
    return geometry.locate(geometry.scaled(u) + shift * noise, u) if shift > 0 else u


def _own_pilot(
    choose: Callable[..., Index], evidence: Objective, starts: int, run: Run
) -> tuple[Objective, Array]:
    """Return the evidence on the solver's sample, and that optimum of it which suits all rows best."""
    problem, process = evidence.problem, evidence.problem.process
    kernel = process.unpack(problem.prior.theta(problem.prior.initial)).kernel
    sample = evidence.on(problem.select(choose(kernel, process.X, run.rng("pilot rows"))))
    with blas_threads(sample.problem.seconds):
        optima = search(sample, starts, run.labelled("pilot"), problem)
    ends = [_revived(problem, each.u) for each in {round(o.value, 1): o for o in reversed(optima)}.values()]
    return sample, min(ends, key=evidence.value) if len(ends) > 1 else ends[0]


def _pilot(evidence: Objective, starts: int, run: Run) -> tuple[Objective, Array]:
    """Return the exact evidence on a sample of rows, and hyperparameters that suit it."""
    problem = evidence.problem
    X, encoder = problem.process.X, problem.process.data.encoder
    order = run.rng("pilot rows").permutation(len(X))

    def on(rows: Index, scales: Scales = problem.scales) -> Objective:
        return evidence.on(replace(problem.select(rows).with_solver(Exact()), scales=scales))

    def best(sample: Objective) -> Array:
        with blas_threads(sample.problem.seconds):
            return _revived(problem, search(sample, starts, run.labelled("pilot"), problem)[0].u)

    scattered = on(order[:PILOT_ROWS])
    u = best(scattered)
    # Categories, groups and flags hold no fine detail, and add no direction to look for neighbors in.
    graded = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0) & ~encoder.coded
    if len(X) <= 3 * PILOT_ROWS or not 0 < graded.sum() <= _FEW_INPUTS:
        return scattered, u
    # Scattered rows take fine detail for noise. Neighbors see it, from starts on their own scale.
    Z = (X / Geometry(problem).column_scales)[:, graded]
    near = _neighbors(Z, order[:_NEIGHBORHOODS], PILOT_ROWS)
    spread = np.where(np.bincount(encoder.owner, graded), np.sqrt(Z[near].var(axis=1).mean()) or 1.0, 1.0)
    fine = best(on(np.unique(near), problem.scales._replace(x_scale=problem.scales.x_scale * spread)))
    # Other rows, of both kinds, decide between the two.
    mixed, judge = (
        on(np.union1d(order[-n:], _neighbors(Z, order[-_NEIGHBORHOODS:], n)))
        for n in (PILOT_ROWS // 2, 3 * PILOT_ROWS // 2)
    )
    return (mixed, fine) if judge.value(fine) < judge.value(u) else (scattered, u)


def _neighbors(Z: Array, centers: Index, size: int) -> Index:
    """Return the rows nearest to each of the given ones, `size` in all."""
    distances = [((Z - Z[i]) ** 2).sum(axis=1) for i in centers]
    return np.argsort(distances, axis=1, kind="stable")[:, : size // len(centers)]
