"""Findings about the rows and their leave-one-out predictions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import stats

from bayesgp._findings import Advice, Finding, Option
from bayesgp._parallel.run import Run
from bayesgp._text import counted, listing
from bayesgp._types import Array
from bayesgp.assessment.checks import FALSE_ALARMS
from bayesgp.assessment.checks.dispersion import dispersion_findings
from bayesgp.assessment.checks.outliers import outlier_findings
from bayesgp.assessment.checks.remedies import for_narrow_spread, for_spread, for_tails, has_density
from bayesgp.assessment.checks.spikes import spike_findings, zero_findings
from bayesgp.assessment.cross_validation import Assessment, assess
from bayesgp.assessment.private_variables import PrivateVariableError
from bayesgp.assessment.units import find_units
from bayesgp.averaging.findings import heaviest
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.data.training import is_remote
from bayesgp.fits.fit import Fit
from bayesgp.fits.predictive import Predictive
from bayesgp.methods.copies import first_copy
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.exact import Exact

#: As much as a normal prediction loses when its errors are 28% larger.
_OVERFIT_NATS_PER_ROW = 0.25
#: Optimism is about a nat for each hyperparameter, so with this many rows for each, no refit is needed.
_ROWS_PER_PARAMETER = 50
#: With many rows any model fails a test; smaller departures than these are not worth a finding.
_COVERAGE_GAP, _SPREAD_RATIO = 0.05, 2.0
#: As many rows as are factorized in a fraction of a second.
_EXACT_ROWS = 2000


def row_findings(fitted: Fitted, run: Run, folds: int | None = None) -> Iterator[Finding]:
    """Check for twins, optimism, outliers and miscalibration. A stack's heaviest member does any refits."""
    fit = heaviest(fitted)
    yield from _duplicates(fit.process)
    yield from (spikes := list(spike_findings(fit.process)))
    if not _has_loo(fitted):
        fitted = fit = fit if _has_loo(fit) else _solved_exactly(fit)
    process, y, likelihood = fit.process, fit.process.data.y, fit.process.likelihood
    fair = plugin = fitted.left_out()
    if isinstance(fitted, Stack) and not fit.is_point:
        # Sampling again for each fold would take too long for a check.
        fitted = replace(fitted, procedure=None)
    integrated = fit.estimate.problem.integrated
    parameters = fit.estimate.u.size + (integrated.size if integrated else 0)
    if not fit.is_point or len(y) < _ROWS_PER_PARAMETER * parameters:
        # Where a fit cannot be cross-fitted, the other checks still apply.
        with suppress(PrivateVariableError):
            result = assess(fitted, find_units(process.data.labels, None)[0], folds, False, run)
            fair = result.predictive or plugin
            yield from _optimism(fit, result, fitted is not fit)
    if likelihood.discrete:
        yield from dispersion_findings(fit)
        yield from (spikes := list(zero_findings(process, fair)))
    # A spike fails the tests below too, whose remedies would help only if it is a remote value.
    if spikes and not is_remote(y).any():
        return
    # Plug-in values here: an over-fitted model's fair residuals would make outliers of ordinary rows.
    mean, sd = plugin.moments()
    normal = fitted is fit and likelihood.conjugate and likelihood.linear
    z = (y - mean) / sd if normal else _normal_scores(plugin, y)
    yield from outlier_findings(fit, z)
    yield from _calibration(process, fair.pit(y, run.rng("randomized levels")))
    if not likelihood.discrete:
        if not has_density(process).all():
            # The z of a bound or a zero is the least that it could be, which would pass for less noise.
            z = stats.norm.ppf(plugin.pit(y, run.rng("randomized levels")).clip(1e-15, 1 - 1e-15))
        yield from _varying_noise(process, z, mean)


def _has_loo(fitted: Fitted) -> bool:
    return all("loo" in member.gives for member in fitted.ensemble.members)


def _solved_exactly(fit: Fit) -> Fit:
    """Return the same GP with leave-one-out terms, on as many random rows as that allows."""
    rows = np.sort(np.random.default_rng(0).permutation(len(fit.process.X))[:_EXACT_ROWS])
    problem = fit.estimate.problem.with_solver(Exact()).select(rows)
    return replace(fit, solver=Exact(), estimate=replace(fit.estimate, problem=problem, terms=None), cache={})


def subset_caveat(fit: Fit) -> str:
    """Say so if `row_findings` reads only some of the rows."""
    if _has_loo(fit) or (rows := len(fit.process.X)) <= _EXACT_ROWS:
        return ""
    return (
        f"This solver has no leave-one-out terms, so residuals were checked on {_EXACT_ROWS:,} random rows "
        f"of {rows:,}. To check them all, fit with solver='sparse'."
    )


def _normal_scores(predictive: Predictive, y: Array) -> Array:
    """Return the z that is as far out as y; for a whole number, as the near end of its step of the CDF."""
    below, upto = predictive.levels(y)
    return stats.norm.ppf(np.clip(np.clip(0.5, below, upto), 1e-15, 1 - 1e-15))


def _duplicates(process: Process) -> Iterator[Finding]:
    twin = first_copy(process.data)
    # Equal classes, counts or zeros at equal inputs are ordinary.
    if len(rows := process.data.labels[(np.bincount(twin)[twin] > 1) & has_density(process)]):
        yield Finding(
            "duplicate-rows",
            f"{counted(len(rows), 'row')} have an exact twin in X and y ({listing(rows)}). A row's twin "
            "stays in when it is left out, so it leaks through leave-one-out, which is then too optimistic.",
            Advice(
                "Drop the copies, or leave twins out together with groups= in loo and compare.",
                shell="Drop the copies.",
            ),
            tuple(rows),
        )


def _optimism(fit: Fit, result: Assessment, stacked: bool) -> Iterator[Finding]:
    optimism = (result.plugin - result.elpd).mean()
    if fit.is_point and optimism > _OVERFIT_NATS_PER_ROW:
        nuts = Option(method="nuts")
        yield Finding(
            "overfitted",
            f"The hyperparameters are over-fitted: rows that they have not seen score {optimism:.2f} nats a "
            "row worse than the training criteria suggest.",
            Advice("Fit the members by 'nuts', as auto(X, y, 'nuts') does.", nuts, shell="Use {}.")
            if stacked
            else Advice("Use {}, a stronger prior, or {}, and choose with compare.", nuts, Option(ard=False)),
        )
    if len(rows := fit.process.data.labels[result.unreliable]):
        yield Finding(
            "pareto-k",
            f"Pareto k is too high for {counted(len(rows), 'row')} ({listing(rows)}), on which the posterior "
            "leans heavily, so elpd is probably too optimistic.",
            Advice("Pass refit=True to loo or compare.", shell="Pass --refit."),
            tuple(rows),
        )


def _calibration(process: Process, pit: Array) -> Iterator[Finding]:
    for prob in (0.9, 0.5):
        inside = np.abs(pit - 0.5) <= prob / 2
        unlikely = stats.binomtest(int(inside.sum()), len(pit), prob).pvalue < FALSE_ALARMS / 2
        if unlikely and abs(inside.mean() - prob) > _COVERAGE_GAP:
            yield Finding(
                "miscalibrated",
                f"The {prob:.0%} leave-one-out intervals hold {inside.mean():.0%} of the rows, so they are "
                f"too {'narrow' if inside.mean() < prob else 'wide'}.",
                Advice(
                    "{}If the hyperparameters are over-fitted, use {}, and check any noise that you have "
                    "fixed. Otherwise {}.",
                    Advice("Look at plots.calibration(fit). ", shell=""),
                    Option(method="nuts"),
                    for_tails(process) if inside.mean() < prob else for_narrow_spread(process),
                ),
            )
            return


def _varying_noise(process: Process, z: Array, predicted: Array) -> Iterator[Finding]:
    """Compare the residuals' size between the fifths of each input, and of the prediction."""
    encoder, size = process.data.encoder, np.abs(z)
    columns = np.column_stack([encoder.indicators(process.data.X), predicted])
    names = [*(encoder.names[j] for j in encoder.owner), None]
    ratios: dict[str | None, float] = {}
    for name, column in zip(names, columns.T, strict=True):
        bins = np.searchsorted(np.quantile(column, [0.2, 0.4, 0.6, 0.8]), column)
        parts = [part for part in (size[bins == k] for k in range(5)) if len(part) >= 5]
        if len(parts) > 1 and np.ptp(size) > 0 and stats.kruskal(*parts).pvalue < FALSE_ALARMS / len(names):
            spreads = [part.mean() for part in parts]
            if (ratio := max(spreads) / max(min(spreads), 1e-12)) > ratios.get(name, _SPREAD_RATIO):
                ratios[name] = ratio
    if ratios:
        inputs = tuple(name for name in ratios if name is not None)
        yield Finding(
            "varying-noise",
            f"The noise varies with {listing(inputs) if inputs else 'the predicted value'}: standardized "
            f"residuals are {max(ratios.values()):.0f} times as large in one part of the range as in "
            "another.",
            for_spread(process),
            inputs,
        )
