"""Exact evaluations at many points, on all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from bayesgp._findings import Advice, Option
from bayesgp._parallel.run import Report, Run
from bayesgp._types import Array
from bayesgp.methods.base import DrawTerms, terms_of
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.compiled import gp
from bayesgp.optimize.objective import Objective

#: The cost of a value and of the terms, as shares of a gradient's.
VALUE_COST, TERMS_COST = 0.4, 0.7
# Not by the number of cores, because an evaluation may go on from the last one in its chunk.
_CHUNKS, _LEAST_CHUNK = 16, 8
# The most draws times rows. Their terms take 5 GB, and three times that while they are gathered and scored.
_MOST_TERMS = 2e8


def check_room(problem: Problem, draws: int) -> None:
    """Refuse more draws than memory has room for the terms of."""
    if draws * (rows := len(problem.process.X)) > _MOST_TERMS:
        text = "{:,} draws of {:,} rows would need {:,.0f} GB of memory. Ask for {:,} in all, or use {}."
        sizes = draws, rows, 72e-9 * draws * rows, int(_MOST_TERMS // rows)
        raise ValueError(Advice(text, *sizes, Option(method="map")))


def values_at(objective: Objective, points: Array, run: Run) -> Array:
    """Return the objective at each row."""
    return _each(_values, objective, points, run, VALUE_COST)[0]


def gradients_at(objective: Objective, points: Array, run: Run) -> list[Array]:
    """Return the objective and its gradient at each row."""
    return _each(_gradients, objective, points, run, 1.0)


def terms_at(objective: Objective, points: Array, run: Run) -> DrawTerms:
    """Return the terms at points along the last axis.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the GP cannot be evaluated at one of them.
    """
    return DrawTerms(*_each(_terms, objective, points, run, TERMS_COST))


def _values(objective: Objective, points: Array) -> Iterator[tuple[float]]:
    return zip(map(objective.warm().value, points))


def _gradients(objective: Objective, points: Array) -> Iterator[tuple[Any, ...]]:
    return (found[:2] for found in map(objective.warm(), points))


def _terms(objective: Objective, points: Array) -> Iterator[tuple[Any, ...]]:
    process, compiled, near = objective.problem.process, objective.compiled, None
    for u in points:
        if compiled and np.isfinite((terms := gp.terms(compiled, u, len(process.X)))[0]):
            yield terms
            continue
        theta = objective.problem.prior.theta(u)
        try:
            near = process.condition(theta, near)
        except np.linalg.LinAlgError:
            # The last point's sites may have been a worse start than none.
            near = process.condition(theta)
        yield terms_of(process, near)


type _Evaluate = Callable[[Objective, Array], Iterator[tuple[Any, ...]]]


def _each(evaluate: _Evaluate, objective: Objective, points: Array, run: Run, cost: float) -> list[Array]:
    """Evaluate each distinct point once, neighbors in a row, and gather the parts of the results."""
    unique, inverse = np.unique(points.reshape(-1, points.shape[-1]), axis=0, return_inverse=True)
    order = KDTree(unique, leafsize=2).indices
    chunks = np.array_split(unique[order], np.clip(len(unique) // _LEAST_CHUNK, 1, _CHUNKS))
    seconds, task = len(chunks[0]) * cost * objective.seconds, partial(_chunk, evaluate, objective)
    found = run.map(task, chunks, seconds, threads=objective.compiled is not None)
    places = np.argsort(order)[inverse.reshape(points.shape[:-1])]
    return [np.concatenate(part)[places] for part in zip(*found, strict=True)]


def _chunk(evaluate: _Evaluate, objective: Objective, points: Array, report: Report) -> list[Array]:
    found = []
    for result in evaluate(objective, points):
        found.append(result)
        report(len(found) / len(points))
    return [np.array(part) for part in zip(*found, strict=True)]
