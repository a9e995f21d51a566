"""Scoring rows by hyperparameters that were fitted without them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesgp._types import Array, Index
from bayesgp.assessment.private_variables import private_effects
from bayesgp.inference.methods import estimate
from bayesgp.inference.running import Report, Run, blas_threads
from bayesgp.model.problem import Problem
from bayesgp.model.process import Process
from bayesgp.solvers.base import LOG_2PI, log_normal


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


def predict_rows(process: Process, theta: Array, rows: Index) -> tuple[Array, Array]:
    """Return the residuals of some rows, and their covariance, given the other rows only."""
    conditioned = process.condition(theta)
    covariance = np.linalg.inv(conditioned.precision_blocks([rows])[0])
    return covariance @ conditioned.weights[rows], covariance


def _score_with_effects(process: Process, theta: Array, units: list[Index], effects: Array) -> Scores:
    """Do as `score_units`, with ``effects @ effects.T`` added to the covariance of the units' rows."""
    residual, covariance = predict_rows(process, theta, np.concatenate(units))
    precision = np.linalg.inv(covariance + effects @ effects.T)
    weights = precision @ residual
    if len(weights) == len(units):
        variance = 1 / precision.diagonal()
        return Scores(log_normal(weights * variance, variance), weights * variance, variance)
    densities = []
    for at in np.split(np.arange(len(weights)), np.cumsum([len(rows) for rows in units])[:-1]):
        block = precision[np.ix_(at, at)]
        misfit = weights[at] @ np.linalg.solve(block, weights[at])
        densities.append((np.linalg.slogdet(block)[1] - misfit - len(at) * LOG_2PI) / 2)
    return Scores(np.array(densities), np.empty(0), np.empty(0))


@dataclass(frozen=True, eq=False)
class Refit:
    """A whole fitting procedure, to repeat from cold starts without some rows."""

    problem: Problem
    method: str
    options: dict[str, Any]
    seed: int

    def __call__(self, units: list[Index], report: Report) -> Scores:
        """Fit without the units, then score each given all other rows."""
        whole, held = self.problem.process, np.concatenate(units)
        reduced = self.problem.refit_on(np.setdiff1d(np.arange(len(whole.data.y)), held))
        fitted = estimate(reduced, self.method, self.options, Run(self.seed))
        process = whole.like(fitted.problem.process)
        with blas_threads(self.problem.seconds):
            first, *others = np.concatenate(fitted.u)
            if not others:
                theta = reduced.prior.theta(first)
                effects = private_effects(process, reduced.prior, first, held, fitted.uses_prior)
                if effects.size:
                    return _score_with_effects(process, theta, units, effects)
                return score_units(process, theta, units)
            scores = [score_units(process, reduced.prior.theta(u), units) for u in (first, *others)]
        mean = logsumexp([score.log_density for score in scores], axis=0) - np.log(len(scores))
        return Scores(mean, np.empty(0), np.empty(0))
