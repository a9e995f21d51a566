"""Leave-out estimates that account for the fitting of hyperparameters and weights."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bayesgp._parallel.run import Run
from bayesgp._text import counted
from bayesgp._types import Array, Index
from bayesgp.assessment.held_out import Scores, score_draws, score_without
from bayesgp.assessment.units import DEFAULT_FOLDS, find_units, owners, split
from bayesgp.assessment.weights import stacking_weights
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.fits.fit import Fit
from bayesgp.fits.inference_data import cavity_part
from bayesgp.fits.predictive import Predictive
from bayesgp.methods.importance import good_k, smooth
from bayesgp.methods.procedure import Procedure, Refit

ONE_FOLD_PER_ROW = 150


class Assessment(NamedTuple):
    """How well some rows were predicted."""

    #: By unit.
    elpd: Array
    #: The same with hyperparameters that have seen the unit; NaN if there is no such thing.
    plugin: Array
    how: str
    #: The predictive mean, by row.
    expected: Array
    #: For training rows.
    predictive: Predictive | None = None
    #: For draws, by unit: NaN where a refit has replaced the importance-sampling estimate.
    pareto_k: Array | None = None
    draws: int = 1
    #: For forecasts: the error and coverage by horizon.
    horizons: pd.DataFrame | None = None

    @classmethod
    def of(cls, elpd: Array, plugin: Array, how: str, predictive: Predictive) -> "Assessment":
        """Take the mean from a distribution."""
        return cls(elpd, plugin, how, predictive.moments()[0], predictive)

    @property
    def unreliable(self) -> np.ndarray:
        """Mark the units whose Pareto k is too high."""
        if self.pareto_k is None:
            return np.zeros(len(self.elpd), dtype=bool)
        return self.pareto_k > good_k(self.draws)


def assess(subject: Fitted, units: list[Index], folds: int | None, refit: bool, run: Run) -> Assessment:
    """Do the work of `loo`, or recall it."""
    for process in subject.ensemble.members:
        if "loo" not in process.gives:
            raise ValueError(
                f"The solver ({process.solver.describe()}) has no leave-one-out terms. Score on held-out "
                "rows with bg.compare(fits, validation=(X, y)), or fit with solver='sparse'."
            )
    rows = len(subject.process.data.y)
    if isinstance(subject, Stack):
        if subject.procedure is None:
            return _mix(subject, units, folds, refit, run)
        procedure, folds = subject.procedure, min(folds or DEFAULT_FOLDS, len(units))
    elif subject.is_point:
        procedure = refitter(subject)
        folds = min(folds or (rows if rows <= ONE_FOLD_PER_ROW else DEFAULT_FOLDS), len(units))
    else:
        return _reweigh(subject, units, refit, run)
    if (key := (_grouping(units), folds)) not in subject.cache:
        parts = split(units, folds)
        found = _repeat(procedure, units, parts, run)
        elpd, predictive = gather(found, units, parts)
        subject.cache[key] = Assessment.of(
            elpd, _plugin(subject, units), f"cross-fit, {folds} folds", predictive
        )
    return subject.cache[key]


def _grouping(units: list[Index]) -> tuple[tuple[int, ...], ...] | None:
    return None if max(map(len, units)) == 1 else tuple(tuple(unit.tolist()) for unit in units)


def refitter(fit: Fit) -> Refit:
    """Return the procedure that made a fit."""
    descents = 1.5 * sum(optimum.evaluations for optimum in fit.estimate.optima)
    evaluations = descents if fit.is_point else 8 * np.prod(fit.estimate.u.shape[:2])
    seconds = float(evaluations * fit.process.seconds)
    return Refit(fit.posed, fit.method, fit.options, fit.seed, seconds)


def _repeat(procedure: Procedure, units: list[Index], parts: Sequence[Index], run: Run) -> list[Scores]:
    held, count = [[units[i] for i in part] for part in parts], sum(map(len, units))
    return run.map(partial(score_without, procedure, count), held, procedure.seconds)


def gather(found: Sequence[Scores], units: list[Index], parts: Sequence[Index]) -> Scores:
    """Put the scores of folds back in the order of the units, and their predictions in that of the rows."""
    order, (densities, pieces) = np.concatenate(parts), zip(*found, strict=True)
    rows = np.concatenate([units[i] for i in order])
    return Scores(
        np.concatenate(densities)[np.argsort(order)], Predictive.joined(pieces).at(np.argsort(rows))
    )


def _plugin(subject: Fitted, units: list[Index]) -> Array:
    if isinstance(subject, Stack):
        each = [_plugin(subject.fits[name], units) for name in subject.used.index]
        return logsumexp(each, axis=0, b=subject.used.to_numpy()[:, None])
    if _grouping(units) is None:
        by_draw = np.concatenate(subject.draw_terms.log_density)
    else:
        by_draw = score_draws(subject.process, np.concatenate(subject.theta), units)[0]
    return logsumexp(by_draw, axis=0, b=1 / len(by_draw))


def _mix(stack: Stack, units: list[Index], folds: int | None, refit: bool, run: Run) -> Assessment:
    """Mix the members' fair predictions. Weights from `compare` are chosen again without each fold."""
    names = list(stack.fits if stack.compared else stack.used.index)
    results = [assess(stack.fits[name], units, folds, refit, run.labelled(str(name))) for name in names]
    pointwise, final = np.array([result.elpd for result in results]), stack.weights[names].to_numpy()[:, None]
    weights = np.tile(final, len(units))
    for part in split(units, folds or DEFAULT_FOLDS) if stack.compared else ():
        weights[:, part] = stacking_weights(np.delete(pointwise, part, axis=1))[:, None]
    mixed = Assessment.of(
        logsumexp(pointwise, axis=0, b=weights),
        logsumexp([result.plugin for result in results], axis=0, b=final),
        f"stack, {'cross-fitted' if stack.compared else 'given'} weights",
        Predictive.mixed([r.predictive for r in results if r.predictive], weights[:, owners(units)]),
    )
    sampled = [result for result in results if result.pareto_k is not None]
    if not sampled:
        return mixed
    pareto_k = np.fmax.reduce(np.array([result.pareto_k for result in sampled]))
    return mixed._replace(pareto_k=pareto_k, draws=min(result.draws for result in sampled))


def _reweigh(fit: Fit, units: list[Index], refit: bool, run: Run) -> Assessment:
    if (key := (_grouping(units), refit)) not in fit.cache:
        fit.cache[key] = (
            _refit_unreliable(fit, units, _reweigh(fit, units, False, run), run)
            if refit
            else _importance_sample(fit, units)
        )
    return fit.cache[key]


def loo_weights(fit: Fit, log_likelihood: Array) -> tuple[Array, Array]:
    """Return PSIS log weights, by unit and draw, and Pareto k."""
    chains, draws, units = log_likelihood.shape
    efficiency = 1.0
    if chains > 1:
        ess = array_stats.ess(np.moveaxis(fit.estimate.u, -1, 0), method="mean")
        efficiency = float(np.nan_to_num(ess.mean(), nan=chains)) / (chains * draws)
    return smooth(-log_likelihood.reshape(-1, units).T, efficiency)


def left_out(fit: Fit, run: Run) -> Predictive:
    """Predict each row with hyperparameters that have not seen it: by cross-fitting, or by all draws."""
    crossed = assess(fit, find_units(fit.process.data.labels, None)[0], None, False, run).predictive
    if fit.is_point and crossed is not None:
        return crossed
    return fit.left_out(np.exp(loo_weights(fit, fit.draw_terms.log_density)[0]).T)


def _importance_sample(fit: Fit, units: list[Index]) -> Assessment:
    if _grouping(units) is None:
        by_draw = np.concatenate(fit.draw_terms.log_density)
        part = cavity_part(fit.process, fit.theta, fit.draw_terms)
    else:
        by_draw, part = score_draws(fit.process, np.concatenate(fit.theta), units)
        part = part.at(np.argsort(np.concatenate(units)))
    log_weights, pareto_k = loo_weights(fit, by_draw.reshape(*fit.theta.shape[:2], -1))
    predictive = Predictive([part._replace(weights=np.exp(log_weights)[owners(units)].T).thinned()])
    elpd, plugin = logsumexp(by_draw.T + log_weights, axis=1), logsumexp(by_draw, axis=0, b=1 / len(by_draw))
    return Assessment.of(elpd, plugin, "PSIS", predictive)._replace(pareto_k=pareto_k, draws=len(by_draw))


def _refit_unreliable(fit: Fit, units: list[Index], result: Assessment, run: Run) -> Assessment:
    bad = result.unreliable
    if not bad.any() or result.pareto_k is None or result.predictive is None:
        return result
    parts, kept = list(np.flatnonzero(bad)[:, None]), np.flatnonzero(~bad)
    found = _repeat(refitter(fit), units, parts, run)
    rest = Scores(result.elpd[kept], result.predictive.at([row for i in kept for row in units[i]]))
    elpd, predictive = gather([*found, rest], units, [*parts, kept])
    mended = Assessment.of(elpd, result.plugin, f"PSIS, {counted(len(parts), 'refit')}", predictive)
    return mended._replace(pareto_k=np.where(bad, np.nan, result.pareto_k), draws=result.draws)
