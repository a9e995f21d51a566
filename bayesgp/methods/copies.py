"""Rows that are copies of others.

Under Gaussian noise each copy multiplies the evidence by 1/noise, so that a few outvote any number of noisy
rows. They count once in choosing the hyperparameters.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.data.training import spacing
from bayesgp.methods.base import Estimate
from bayesgp.model.numeric.problem import Problem

# Where more of the points than this are repeated, that is the design, and its agreement is evidence.
_DESIGNED = 0.9


def _snapped(values: Array) -> Array:
    """Round to far below the values' spacing, since a copy may have been stored with fewer digits."""
    return np.rint(values / (1e-3 * spacing(values, 0.75)))


def _kinds(table: Array) -> tuple[Index, Index]:
    """Return the first row of each kind, and each row's kind."""
    rows = np.ascontiguousarray(table + 0.0).view(f"V{8 * table.shape[1]}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def copied_rows(problem: Problem) -> tuple[Index, bool]:
    """Return the later copies that would pass for a lack of noise, and whether nearly all rows have one."""
    process, none = problem.process, (np.empty(0, dtype=int), False)
    y = _snapped(process.data.y)
    if all(process.slots[i].role != "noise" for i in process.learned) or len(np.unique(y)) == len(y):
        return none
    first, point = _kinds(np.apply_along_axis(_snapped, 0, process.data.X))
    repeated = np.bincount(point) > 1
    agreed = repeated & (np.bincount(point, y != y[first][point]) == 0)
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
