"""Scoring rows by hyperparameters that were fitted without them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesgp._parallel.run import Report, blas_threads
from bayesgp._types import Array, Index
from bayesgp.assessment.private_variables import private_effects
from bayesgp.fits.ensemble import corrected_cavities
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.latent.base import Cavities, Posterior
from bayesgp.latent.multinomial import Multinomial
from bayesgp.methods.procedure import Member, Procedure
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.base import log_conditional


class Scores(NamedTuple):
    """Predictions of some units, each given all other rows."""

    #: By unit.
    log_density: Array
    #: By row, with the units end to end.
    predictive: Predictive


def score_without(procedure: Procedure, count: int, units: list[Index], report: Report) -> Scores:
    """Repeat a procedure without some units of its `count` rows, then score each given all other rows."""
    return score_members(procedure(np.setdiff1d(np.arange(count), np.concatenate(units))), units)


def score_members(members: Sequence[Member], units: list[Index]) -> Scores:
    """Score each unit given all other rows, by a mixture that was fitted without them."""
    members = [member for member in members if member.weight > 0]
    densities, parts = zip(*(_score_member(member, units) for member in members), strict=True)
    return Scores(logsumexp(densities, axis=0, b=[[m.weight] for m in members]), Predictive(parts))


def _score_member(member: Member, units: list[Index]) -> tuple[Array, Part]:
    fitted, u = member.fitted, np.concatenate(member.fitted.u)
    process, prior = fitted.on(member.whole), fitted.problem.prior
    held = np.concatenate(units)
    effects = private_effects(process, prior, u[0], held, fitted.uses_prior) if len(u) == 1 else None
    by_draw, part = score_draws(process, np.array([prior.theta(point) for point in u]), units, effects)
    return logsumexp(by_draw, axis=0, b=1 / len(u)), part.thinned().weighed(member.weight)


def score_draws(
    process: Process, theta: Array, units: list[Index], effects: Array | None = None
) -> tuple[Array, Part]:
    """Return log densities by θ and unit, and the rows' predictions with equal weights for each θ.

    ``effects @ effects.T`` is added to the covariance of the units' rows.
    """
    rows, found, posterior = np.concatenate(units), [], None
    grouped = len(rows) > len(units)
    plain = not grouped and effects is None
    with blas_threads(process.seconds):
        for point in theta:
            posterior = process.condition(point, posterior)
            placed = process.setting(point).placed.map(lambda value: value[rows] if np.ndim(value) else value)
            if plain:
                mean, variance, density = (each[rows] for each in posterior.cavities())
            elif isinstance(posterior, Multinomial):
                mean, variance, density = posterior.without(units)
            else:
                mean, variance, density = _leave_units_out(posterior.definite, units, effects)
            if not plain and not grouped:
                density = placed.log_predictive(process.data.y[rows], mean, variance)
            found.append((density, mean, variance, placed))
        densities, means, variances, likelihoods = zip(*found, strict=True)
        part = Part.of(1 / len(theta), np.array(means), np.array(variances), likelihoods)
        return np.array(densities), corrected_cavities(part, process, theta, rows) if plain else part


def left_out_mean(process: Process, theta: Array) -> Array:
    """Return each row's mean of y given the other rows, at one θ."""
    return Predictive([score_draws(process, theta[None], list(np.c_[: len(process.X)]))[1]]).moments()[0]


def _leave_units_out(posterior: Posterior, units: list[Index], effects: Array | None) -> Cavities:
    """Return f at each row without its unit, and the units' joint log densities."""
    rows, function = np.concatenate(units), posterior.function
    places = np.split(np.arange(len(rows)), np.cumsum([len(unit) for unit in units])[:-1])
    if effects is None:
        blocks, weights = function.precision_blocks(units), function.weights[rows]
        density = posterior.leave_groups_out(units)
    else:
        residual, covariance = predict_rows(posterior, rows)
        precision, offsets = np.linalg.inv(covariance + effects @ effects.T), posterior.offsets()[rows]
        blocks, weights = [precision[np.ix_(at, at)] for at in places], precision @ residual
        pairs = zip(blocks, places, strict=True)
        density = np.array([log_conditional(block, weights[at]) + offsets[at].sum() for block, at in pairs])
    # f moves as the prediction of its site does, from leaving out the row to leaving out its unit.
    (mean, variance, _), alone = posterior.cavities(), 1 / function.precision_diagonal()
    mean, variance = (mean + function.weights * alone)[rows], (variance - alone)[rows]
    for block, at in zip(blocks, places, strict=True):
        covariance = np.linalg.inv(block)
        mean[at] -= covariance @ weights[at]
        variance[at] += covariance.diagonal()
    return Cavities(mean, variance, density)


def predict_rows(posterior: Posterior, rows: Index) -> tuple[Array, Array]:
    """Return the residuals of some rows' sites, and their covariance, given the other rows only."""
    covariance = np.linalg.inv(posterior.function.precision_blocks([rows])[0])
    return covariance @ posterior.function.weights[rows], covariance
