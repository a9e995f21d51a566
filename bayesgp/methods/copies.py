"""Rows that are copies of others.

Under Gaussian noise each copy multiplies the evidence by 1/noise, so that a few outvote any number of noisy
rows. They count once in choosing the hyperparameters.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.data.training import Training, spacing
from bayesgp.methods.base import Estimate
from bayesgp.model.numeric.problem import Problem

# Where more of the points than this are repeated, that is the design, and its agreement is evidence.
_DESIGNED = 0.9


def first_copy(data: Training) -> Index:
    """Return, for each row, the position of the first that equals it in X and y. A bound equals none."""
    return np.where(data.bounds, np.arange(len(data.y)), _first_equal(np.c_[data.X, data.y, data.bounds]))


def _first_equal(table: Array) -> Index:
    # Equal to far below each column's spacing, since a copy may have been stored with fewer digits.
    steps = [1e-3 * spacing(column, 0.75) for column in table.T]
    _, first, kind = np.unique(np.rint(table / steps), axis=0, return_index=True, return_inverse=True)
    return first[kind]


def copied_rows(problem: Problem) -> tuple[Index, bool]:
    """Return the later copies that would pass for a lack of noise, and whether nearly all rows have one."""
    process, none = problem.process, (np.empty(0, dtype=int), False)
    if all(process.slots[i].role is not Role.NOISE for i in process.learned):
        return none
    first, point = np.unique(_first_equal(process.data.X), return_inverse=True)
    repeated = np.bincount(point) > 1
    agreed = repeated & (np.bincount(point, first_copy(process.data) != first[point]) == 0)
    # Replicates that mostly differ show the noise, and the equal ones among them are chance or rounding.
    if agreed.sum() <= repeated.sum() / 2:
        return none
    return np.setdiff1d(np.flatnonzero(agreed[point]), first), bool(agreed.mean() > _DESIGNED)


def counting_copies_once(method: Callable[[Problem], Estimate], problem: Problem) -> Estimate:
    """Run a method without the copies, and condition its result on all rows."""
    copies, designed = copied_rows(problem)
    if designed or not len(copies):
        return method(problem)
    found = method(problem.select(np.delete(np.arange(len(problem.process.X)), copies)))
    return replace(found, problem=problem.with_solver(found.problem.process.solver), terms=None)
