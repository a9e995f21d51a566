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
from bayesgp.assessment.units import DEFAULT_FOLDS, owners, split
from bayesgp.assessment.weights import stacking_weights
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.fits.fit import Fit
from bayesgp.fits.inference_data import cavity_part
from bayesgp.fits.predictive import Predictive
from bayesgp.methods.importance import good_k, smooth
from bayesgp.methods.procedure import Procedure, Refit

#: Up to this many rows, a refit is quick and a single row can still sway the hyperparameters.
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


def assess(fitted: Fitted, units: list[Index], folds: int | None, refit: bool, run: Run) -> Assessment:
    """Do the work of `loo`, or recall it."""
    for process in fitted.ensemble.members:
        if "loo" not in process.gives:
            raise ValueError(
                f"The solver ({process.solver.describe()}) has no leave-one-out terms. Score on held-out "
                "rows with bg.compare(fits, validation=(X, y)), or fit with solver='sparse'."
            )
    rows = len(fitted.process.data.y)
    procedure: Procedure
    if isinstance(fitted, Stack):
        if fitted.procedure is None:
            return _mix(fitted, units, folds, refit, run)
        procedure, folds = fitted.procedure, min(folds or DEFAULT_FOLDS, len(units))
    elif fitted.is_point:
        procedure = refitter(fitted)
        folds = min(folds or (rows if rows <= ONE_FOLD_PER_ROW else DEFAULT_FOLDS), len(units))
    else:
        return _reweigh(fitted, units, refit, run)
    if (key := (_grouping(units), folds)) not in fitted.cache:
        parts = split(units, folds)
        found = _repeat(procedure, units, parts, run)
        elpd, predictive = gather(found, units, parts)
        plugin = _plugin(fitted, units)
        fitted.cache[key] = Assessment.of(elpd, plugin, f"cross-fit, {folds} folds", predictive)
    return fitted.cache[key]


def _grouping(units: list[Index]) -> tuple[tuple[int, ...], ...] | None:
    return None if max(map(len, units)) == 1 else tuple(tuple(unit.tolist()) for unit in units)


def refitter(fit: Fit) -> Refit:
    """Return the procedure that made a fit."""
    descents = 1.5 * sum(optimum.evaluations for optimum in fit.estimate.optima)
    evaluations = descents if fit.is_point else 8 * np.prod(fit.estimate.u.shape[:2])
    seconds = float(evaluations * fit.process.seconds)
    return Refit(fit.posed, fit.method, fit.options, fit.seed, seconds, fit.searched)


def _repeat(procedure: Procedure, units: list[Index], parts: Sequence[Index], run: Run) -> list[Scores]:
    held, count = [[units[i] for i in part] for part in parts], sum(map(len, units))
    return run.map(partial(score_without, procedure, count), held, procedure.seconds)


def gather(found: Sequence[Scores], units: list[Index], parts: Sequence[Index]) -> Scores:
    """Put the scores of folds back in the order of the units, and their predictions in that of the rows."""
    order, (densities, pieces) = np.concatenate(parts), zip(*found, strict=True)
    rows = np.concatenate([units[i] for i in order])
    predictive = Predictive.joined(pieces).at(np.argsort(rows))
    return Scores(np.concatenate(densities)[np.argsort(order)], predictive)


def _plugin(fitted: Fitted, units: list[Index]) -> Array:
    if isinstance(fitted, Stack):
        each = [_plugin(fitted.fits[name], units) for name in fitted.used.index]
        return logsumexp(each, axis=0, b=fitted.used.to_numpy()[:, None])
    if _grouping(units) is None:
        by_draw = np.concatenate(fitted.draw_terms.log_density)
    else:
        by_draw = score_draws(fitted.process, np.concatenate(fitted.theta), units)[0]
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
    plain, mended = (_grouping(units), "PSIS"), (_grouping(units), "PSIS and refits")
    if plain not in fit.cache:
        fit.cache[plain] = _importance_sample(fit, units)
    if refit and mended not in fit.cache:
        fit.cache[mended] = _refit_unreliable(fit, units, fit.cache[plain], run)
    return fit.cache[mended if refit else plain]


def _importance_sample(fit: Fit, units: list[Index]) -> Assessment:
    if _grouping(units) is None:
        by_draw = np.concatenate(fit.draw_terms.log_density)
        part = cavity_part(fit.process, fit.theta, fit.draw_terms)
    else:
        by_draw, part = score_draws(fit.process, np.concatenate(fit.theta), units)
        part = part.at(np.argsort(np.concatenate(units)))
    efficiency = 1.0
    if (chains := len(fit.theta)) > 1:
        ess = array_stats.ess(np.moveaxis(fit.estimate.u, -1, 0), method="mean")
        efficiency = float(np.nan_to_num(ess.mean(), nan=chains)) / len(by_draw)
    log_weights, pareto_k = smooth(-by_draw.T, efficiency)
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
