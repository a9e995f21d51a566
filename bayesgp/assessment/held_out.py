"""Scoring rows by hyperparameters that were fitted without them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesgp._parallel.run import Report, Run, blas_threads
from bayesgp._types import Array, Index
from bayesgp.assessment.private_variables import private_effects
from bayesgp.latent.base import Posterior
from bayesgp.methods.table import estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.results.predictive import Part, Predictive
from bayesgp.solvers.base import log_conditional


class Scores(NamedTuple):
    """Predictions of rows, or groups of rows, given all the others."""

    #: One per unit: a row or a group.
    log_density: Array
    #: Only when the units are rows and there is one draw.
    predictive: Predictive | None = None


def score_units(process: Process, theta: Array, units: list[Index], effects: Array | None = None) -> Scores:
    """Score each unit at one θ, with ``effects @ effects.T`` added to the covariance of the units' rows."""
    posterior, rows = process.condition(theta), np.concatenate(units)
    if effects is None and len(rows) > len(units):
        return Scores(posterior.leave_groups_out(units))
    mean, variance, _ = (np.array(part[rows]) for part in posterior.cavities())
    if effects is not None:
        residual, covariance = predict_rows(posterior, rows)
        precision = np.linalg.inv(covariance + effects @ effects.T)
        weights = precision @ residual
        if len(rows) > len(units):
            places = np.split(np.arange(len(rows)), np.cumsum([len(unit) for unit in units])[:-1])
            offsets = posterior.offsets()
            joint = (log_conditional(precision[np.ix_(at, at)], weights[at]) for at in places)
            return Scores(np.fromiter(joint, float) + [offsets[unit].sum() for unit in units])
        before = [part[rows] for part in posterior.function.leave_one_out()]
        mean, variance = (
            mean + before[0] - weights / precision.diagonal(),
            variance - before[1] + 1 / precision.diagonal(),
        )
    placed = process.setting(theta).placed.map(lambda value: value[rows] if np.ndim(value) else value)
    predictive = Predictive([Part.of(1.0, mean[None], variance[None], [placed])])
    return Scores(placed.log_predictive(process.data.y[rows], mean, variance), predictive)


def predict_rows(posterior: Posterior, rows: Index) -> tuple[Array, Array]:
    """Return the residuals of some rows' sites, and their covariance, given the other rows only."""
    covariance = np.linalg.inv(posterior.function.precision_blocks([rows])[0])
    return covariance @ posterior.function.weights[rows], covariance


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
                return score_units(process, theta, units, effects if effects.size else None)
            scores = [score_units(process, reduced.prior.theta(u), units) for u in (first, *others)]
        mean = logsumexp([score.log_density for score in scores], axis=0) - np.log(len(scores))
        return Scores(mean)
