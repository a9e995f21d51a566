"""Scoring rows by hyperparameters that were fitted without them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesgp._types import Array, Index
from bayesgp.inference.methods import estimate
from bayesgp.inference.running import Report, Run, blas_threads
from bayesgp.model.problem import Problem
from bayesgp.model.process import Process
from bayesgp.solvers.base import log_normal


class Scores(NamedTuple):
    """Predictions of rows, or groups of rows, given all the others."""

    #: One per unit: a row or a group.
    log_density: Array
    #: One per row, when the units are rows and there is one draw; else empty.
    residual: Array
    variance: Array


def score_units(process: Process, theta: Array, units: list[Index]) -> Scores:
    """Score each unit in closed form at one θ."""
    conditioned = process.condition(theta)
    if any(len(rows) > 1 for rows in units):
        return Scores(conditioned.leave_groups_out(units), np.empty(0), np.empty(0))
    residual, variance = (part[np.concatenate(units)] for part in conditioned.leave_one_out())
    return Scores(log_normal(residual, variance), residual, variance)


@dataclass(frozen=True, eq=False)
class Refit:
    """A whole fitting procedure, to repeat from cold starts without some rows."""

    problem: Problem
    method: str
    options: dict[str, Any]
    seed: int

    def __call__(self, units: list[Index], report: Report) -> Scores:
        """Fit without the units, then score each given all other rows."""
        whole = self.problem.process
        reduced = self.problem.refit_on(np.setdiff1d(np.arange(len(whole.data.y)), np.concatenate(units)))
        fitted = estimate(reduced, self.method, self.options, Run(self.seed))
        process = whole.like(fitted.problem.process)
        with blas_threads(self.problem.seconds):
            scores = [score_units(process, reduced.prior.theta(u), units) for u in np.concatenate(fitted.u)]
        if len(scores) == 1:
            return scores[0]
        mean = logsumexp([score.log_density for score in scores], axis=0) - np.log(len(scores))
        return Scores(mean, np.empty(0), np.empty(0))
