"""Optimizing in stages when one evaluation is dear: starts on a sample of rows, then one descent on all."""

from bayesgp._checks import check_count
from bayesgp.inference.geometry import Geometry
from bayesgp.inference.objective import Objective
from bayesgp.inference.running import Run
from bayesgp.inference.search import DEFAULT_STARTS, Optimum, chart_for, descend, search
from bayesgp.model.problem import Problem
from bayesgp.solvers.exact import Exact

PILOT_ROWS = 1000


def optimize(objective: Objective, starts: int | None, run: Run) -> tuple[Problem, list[Optimum]]:
    """Return the problem, with its solver prepared, and the optima, best first."""
    starts = DEFAULT_STARTS if starts is None else starts
    check_count("starts", starts)
    problem = objective.problem
    process = problem.process
    if isinstance(process.solver, Exact):
        return problem, search(objective, starts, run)
    rows = run.rng(2).permutation(len(process.data.y))[:PILOT_ROWS]
    pilot = search(objective.on(problem.select(rows).with_solver(Exact())), starts, run.labelled("pilot"))[0]
    problem = problem.with_solver(
        process.solver.prepare(*process.arguments(problem.prior.theta(pilot.u)), run.rng(3))
    )
    chart = chart_for(Geometry(problem), objective.penalized)
    return problem, run.map(
        lambda u, report: descend(objective.on(problem), chart, u, report), [pilot.u], 0.0
    )
