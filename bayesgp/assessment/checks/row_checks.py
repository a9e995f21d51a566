"""Findings about the rows and their leave-one-out predictions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import stats

from bayesgp._findings import Finding
from bayesgp._parallel.run import Run
from bayesgp._text import counted, listing
from bayesgp._types import Array
from bayesgp.assessment.checks.dispersion import dispersion_findings
from bayesgp.assessment.checks.outliers import outlier_findings
from bayesgp.assessment.checks.remedies import for_spread, for_tails
from bayesgp.assessment.cross_validation import Assessment, assess, left_out
from bayesgp.assessment.private_variables import PrivateVariableError
from bayesgp.assessment.units import find_units
from bayesgp.averaging.findings import heaviest
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.fits.fit import Fit
from bayesgp.fits.predictive import Predictive
from bayesgp.likelihoods.gaussian import Gaussian

# The chance that each test cries wolf on clean data.
_LEVEL = 0.002
_OVERFIT_NATS_PER_ROW = 0.25
# With more rows than this for each hyperparameter, their optimism is far below that; refits are spared.
_ROWS_PER_PARAMETER = 50
# With many rows any model fails a test; smaller departures than these are not worth a finding.
_COVERAGE_GAP, _SPREAD_RATIO = 0.05, 2.0


def row_findings(subject: Fitted, run: Run, folds: int | None = None) -> Iterator[Finding]:
    """Check for twins, optimism, outliers and miscalibration. A stack's heaviest member does any refits."""
    fit = heaviest(subject)
    # Equal classes or counts at equal inputs are ordinary.
    if not fit.process.likelihood.discrete:
        yield from _duplicates(fit)
    if any("loo" not in process.gives for process in subject.ensemble.members):
        return
    y, labels, likelihood = fit.process.data.y, fit.process.data.labels, fit.process.likelihood
    fair = plugin = subject.left_out()
    if isinstance(subject, Stack) and not fit.is_point:
        # Sampling again for each fold would take too long for a check.
        subject = replace(subject, procedure=None)
    if not fit.is_point or len(labels) < _ROWS_PER_PARAMETER * fit.estimate.u.size:
        # Where a fit cannot be cross-fitted, the other checks still apply.
        with suppress(PrivateVariableError):
            result = assess(subject, find_units(labels, None)[0], folds, False, run)
            sampled = subject is fit and not fit.is_point
            fair = left_out(fit, run) if sampled else result.predictive or plugin
            yield from _optimism(fit, result, subject is not fit)
    # Plug-in values here: an over-fitted model's fair residuals would make outliers of ordinary rows.
    (mean, sd), rng = plugin.moments(), run.rng("randomized levels")
    z = (y - mean) / sd if subject is fit and isinstance(likelihood, Gaussian) else _normal_scores(plugin, y)
    yield from outlier_findings(fit, z, _LEVEL)
    yield from _calibration(fit, fair.pit(y, rng))
    if likelihood.discrete:
        yield from dispersion_findings(fit)
    else:
        yield from _varying_noise(fit, z, mean)


def _normal_scores(predictive: Predictive, y: Array) -> Array:
    """Return the z that is as far out as y; for a whole number, as the near end of its step of the CDF."""
    below, upto = predictive.levels(y)
    return stats.norm.ppf(np.clip(np.clip(0.5, below, upto), 1e-15, 1 - 1e-15))


def _duplicates(fit: Fit) -> Iterator[Finding]:
    data = fit.process.data
    _, twin, counts = np.unique(
        np.column_stack([data.X, data.y]), axis=0, return_inverse=True, return_counts=True
    )
    if len(rows := data.labels[counts[twin] > 1]):
        yield Finding(
            "duplicate-rows",
            f"{counted(len(rows), 'row')} have an exact twin in X and y ({listing(rows)}). A row's twin "
            "stays in when it is left out, so it leaks through leave-one-out, which is then too optimistic.",
            "Drop the copies, or leave twins out together with groups= in loo and compare.",
            tuple(rows),
        )


def _optimism(fit: Fit, result: Assessment, stacked: bool) -> Iterator[Finding]:
    labels, optimism = fit.process.data.labels, (result.plugin - result.elpd).mean()
    if fit.is_point and optimism > _OVERFIT_NATS_PER_ROW:
        yield Finding(
            "overfitted",
            f"The hyperparameters are over-fitted: rows that they have not seen score {optimism:.2f} nats a "
            "row worse than the training criteria suggest.",
            "Fit the members by 'nuts', as auto(X, y, 'nuts') does, and choose with compare."
            if stacked
            else "Use fit(model, 'nuts'), a stronger prior, or gp_model(..., ard=False), and choose with "
            "compare.",
        )
    if len(rows := labels[result.unreliable]):
        yield Finding(
            "pareto-k",
            f"Pareto k is too high for {counted(len(rows), 'row')} ({listing(rows)}), on which the posterior "
            "leans heavily, so elpd is probably too optimistic.",
            "Pass refit=True to loo or compare.",
            tuple(rows),
        )


def _calibration(fit: Fit, pit: Array) -> Iterator[Finding]:
    for prob in (0.9, 0.5):
        inside = np.abs(pit - 0.5) <= prob / 2
        unlikely = stats.binomtest(int(inside.sum()), len(pit), prob).pvalue < _LEVEL / 2
        if unlikely and abs(inside.mean() - prob) > _COVERAGE_GAP:
            yield Finding(
                "miscalibrated",
                f"The {prob:.0%} leave-one-out intervals hold {inside.mean():.0%} of the rows, so they are "
                f"too {'narrow' if inside.mean() < prob else 'wide'}.",
                "Look at plots.calibration(fit). If the hyperparameters are over-fitted, use "
                "fit(model, 'nuts'), and check any noise that you have fixed. Otherwise "
                f"{for_tails(fit.process)}.",
            )
            return


def _varying_noise(fit: Fit, z: Array, predicted: Array) -> Iterator[Finding]:
    data = fit.process.data
    columns = np.column_stack([data.encoder.indicators(data.X), predicted])
    names = [*(data.encoder.names[j] for j in data.encoder.owner), None]
    size = np.abs(z)
    found: dict[str | None, float] = {}
    for name, column in zip(names, columns.T, strict=True):
        bins = np.searchsorted(np.quantile(column, [0.2, 0.4, 0.6, 0.8]), column)
        parts = [part for part in (size[bins == k] for k in range(5)) if len(part) >= 5]
        if len(parts) > 1 and np.ptp(size) > 0 and stats.kruskal(*parts).pvalue < _LEVEL / len(names):
            spreads = [part.mean() for part in parts]
            found[name] = max(found.get(name, 0.0), max(spreads) / max(min(spreads), 1e-12))
    found = {name: ratio for name, ratio in found.items() if ratio > _SPREAD_RATIO}
    if found:
        inputs = tuple(name for name in found if name is not None)
        yield Finding(
            "varying-noise",
            f"The noise varies with {listing(inputs) if inputs else 'the predicted value'}: standardized "
            f"residuals are {max(found.values()):.0f} times as large in one part of the range as in another.",
            f"{for_spread(fit.process)}.",
            inputs,
        )
