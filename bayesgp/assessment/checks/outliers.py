"""Rows that the others cannot predict, even where several hide each other."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayesgp._findings import Advice, Finding
from bayesgp._parallel.run import Run
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.assessment.checks import FALSE_ALARMS
from bayesgp.assessment.checks.remedies import for_tails
from bayesgp.assessment.held_out import predict_rows
from bayesgp.assessment.private_variables import PrivateVariableError, private_effects
from bayesgp.data.training import is_remote
from bayesgp.fits.fit import Fit
from bayesgp.methods.table import estimate

#: Each round uncovers outliers of the next smaller size.
_ROUNDS = 3
#: A refit takes some hundred evaluations and a dense block of the suspects. Past these it would take minutes.
_AFFORDABLE_SECONDS, _MOST_SUSPECTS = 0.1, 500


def outlier_findings(fit: Fit, z: Array) -> Iterator[Finding]:
    """Report outliers, given the standardized leave-one-out residuals.

    Outliers inflate the fitted noise, so suspects are picked on a robust scale. Each is then judged by a fit
    that has seen none of them, which also clears a good row beside a bad one.
    """
    data, tail = fit.process.data, FALSE_ALARMS / 2 / len(z)
    likelihood, limit = fit.process.likelihood, stats.norm.isf(tail)
    # Heavy tails and counts have no normal noise for outliers to inflate.
    if likelihood.conjugate and fit.process.seconds > _AFFORDABLE_SECONDS:
        z = _robust(z)
    elif likelihood.conjugate:
        # Codes for missing values can predict each other, and so have no residual.
        suspect = is_remote(likelihood.signal(data.y))
        for turn in range(_ROUNDS):
            # Remote values go first: they distort every other residual.
            if turn or not suspect.any():
                new = ~suspect & (np.maximum(np.abs(z), np.abs(_robust(z))) > limit)
                if not new.any() or (suspect | new).sum() > min(len(z) / 2 - 1, _MOST_SUSPECTS):
                    break
                suspect |= new
            try:
                z = _without(fit, suspect)
            except PrivateVariableError:
                break
            # The noise is now estimated from other rows, which makes z a Student's t.
            limit = stats.t.isf(tail, (~suspect).sum())
    far = np.flatnonzero(np.abs(z) > limit)
    if len(far):
        rows = data.labels[far[np.argsort(-np.abs(z[far]))]]
        yield Finding(
            "outliers",
            f"The other rows cannot predict {'row' if len(rows) == 1 else 'rows'} {listing(rows)}: the "
            f"residual is up to {np.abs(z).max():,.1f} standard deviations.",
            Advice("Check those values. If they are right, {}.", for_tails(fit.process)),
            tuple(rows),
        )


def _robust(z: Array) -> Array:
    """Standardize by the median and its absolute deviation."""
    spread = stats.median_abs_deviation(z, scale="normal")
    return (z - np.median(z)) / spread if spread > 0 else z


def _without(fit: Fit, suspect: np.ndarray) -> Array:
    """Fit again without the suspects, and return every row's standardized residual given the kept rows."""
    held, kept = np.flatnonzero(suspect), np.flatnonzero(~suspect)
    # With the prior: an over-fitted model would make outliers of ordinary rows.
    refit = estimate(fit.posed.refit_on(kept), "map", {}, Run(fit.seed))
    process, prior, u = refit.on(fit.process), refit.problem.prior, refit.u[0, 0]
    residual, covariance = predict_rows(process.condition(prior.theta(u)), held)
    effects, z = private_effects(process, prior, u, held, uses_prior=True), np.empty(len(suspect))
    z[held] = residual / np.sqrt(covariance.diagonal() + (0 if effects is None else (effects**2).sum(axis=1)))
    residual, variance = refit.problem.process.condition(prior.theta(u)).function.leave_one_out()
    z[kept] = residual / np.sqrt(variance)
    return z
