"""`loo`: leave-one-out estimates that account for the fitting of the hyperparameters."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO
from scipy.special import logsumexp

from bayesgp._checks import check_count
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._text import counted, listing
from bayesgp._types import Array, Index
from bayesgp.assessment.held_out import Refit, score_units
from bayesgp.data.tables import as_column
from bayesgp.methods.importance import good_k, smooth
from bayesgp.results.fit import Fit, record_of
from bayesgp.results.inference_data import by_row
from bayesgp.results.predictive import Predictive
from bayesgp.results.record import Record

ONE_FOLD_PER_ROW = 150
DEFAULT_FOLDS = 10


class Assessment(NamedTuple):
    """Pointwise results, one per row or group."""

    elpd: Array
    plugin: Array
    how: str
    #: For draws: NaN where a refit has replaced the importance-sampling estimate.
    pareto_k: Array | None = None
    #: For a cross-fit by rows.
    predictive: Predictive | None = None


def loo(
    fit: Fit,
    groups: Any = None,
    *,
    folds: int | None = None,
    refit: bool = False,
    progressbar: bool = True,
    cores: int | None = None,
) -> ELPDData:
    """Estimate the expected log predictive density of new data by leaving rows out.

    A held-out row informs neither the function nor the hyperparameters. Draws are reweighted by
    Pareto-smoothed importance sampling (PSIS). A point fit is cross-fitted: the whole procedure is repeated
    from cold starts without each fold, and the fold's rows are then scored given all other rows. A
    variable that only the fold's rows inform, such as a group's own offset, is integrated over its prior if
    it is normal and enters the mean linearly; otherwise a point fit is refused.

    Parameters
    ----------
    fit : Fit
    groups : array_like of shape (rows,), optional
        A label for each row. Rows with one label are left out together and scored jointly.
    folds : int, optional
        For a point fit. Default: one per row (or group) up to 150 rows, else 10.
    refit : bool, default False
        For draws: fit again without each row whose Pareto k is too high.
    progressbar, cores
        As for `fit`.

    Returns
    -------
    arviz ELPDData
        ``elpd_i`` holds the pointwise values. ``p`` is the optimism: how much higher the plug-in value is,
        whose hyperparameters have seen every row.
    """
    record = record_of(fit)
    units, labels = find_units(record, groups)
    result = assess(
        record, units, folds, refit, Run.checked(record.seed, cores, "loo" if progressbar else None)
    )
    warn_pareto(record, result, labels, "")
    draws = int(np.prod(record.estimate.u.shape[:2]))

    def labelled(values: Array, name: str) -> xr.DataArray:
        if groups is None:
            return by_row(name, values.copy(), record.process.data)[name]
        return xr.DataArray(values.copy(), dims="group", coords={"group": np.asarray(labels)}, name=name)

    pareto: dict[str, Any] = {"good_k": None, "pareto_k": None}
    if result.pareto_k is not None:
        # As in ArviZ's own refits, a row that no longer rests on importance sampling has k = 0.
        k = np.where(np.isnan(result.pareto_k), 0.0, result.pareto_k)
        pareto = {"good_k": good_k(draws), "pareto_k": labelled(k, "pareto_k")}
    return ELPDDataLOO(
        elpd=float(result.elpd.sum()),
        se=standard_error(result.elpd),
        p=float((result.plugin - result.elpd).sum()),
        n_samples=draws,
        n_data_points=len(units),
        scale="log",
        warning=bool(unreliable(record, result).any()),
        elpd_i=labelled(result.elpd, "elpd_i"),
        **pareto,
    )


def standard_error(pointwise: Array) -> float:
    """Return the standard error of a sum, as ArviZ does."""
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1))) if len(pointwise) > 1 else np.nan


def find_units(record: Record, groups: Any) -> tuple[list[Index], pd.Index]:
    """Return the rows of each unit that is left out, and the units' labels."""
    rows = record.process.data.labels
    if groups is None:
        return list(np.arange(len(rows))[:, None]), rows
    # Rows without labels of their own can only be paired by position.
    table = (
        None if rows.equals(pd.RangeIndex(len(rows))) and not _is_shuffled(groups, rows) else rows.to_series()
    )
    codes, labels = pd.factorize(as_column(groups, "groups", table, rows))
    if (codes < 0).any():
        raise ValueError(f"groups is missing in rows {listing(rows[codes < 0])}. Give every row a group.")
    if len(rows) - np.bincount(codes).max() < 2:
        raise ValueError("Leaving out the largest group leaves fewer than 2 rows to fit. Use more groups.")
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1]), pd.Index(labels)


def _is_shuffled(groups: Any, rows: pd.Index) -> bool:
    return isinstance(groups, pd.Series) and groups.index.sort_values().equals(rows)


def assess(record: Record, units: list[Index], folds: int | None, refit: bool, run: Run) -> Assessment:
    """Do the work of `loo`, or recall it."""
    solver = record.process.solver
    if "loo" not in record.process.gives:
        raise ValueError(
            f"The solver ({solver.describe()}) has no leave-one-out terms. Score on held-out rows with "
            "bg.compare(fits, validation=(X, y)), or fit with solver='sparse'."
        )
    if folds is not None:
        check_count("folds", folds, least=2)
    rows = len(record.process.data.y)
    folds = min(folds or (rows if rows <= ONE_FOLD_PER_ROW else DEFAULT_FOLDS), len(units))
    grouping = None if len(units) == rows else tuple(tuple(unit.tolist()) for unit in units)
    key = (grouping, folds if record.is_point else refit)
    if key not in record.cache:
        if record.is_point:
            record.cache[key] = _cross_fit(record, units, folds, run)
        elif refit:
            record.cache[key] = _refit_unreliable(record, units, assess(record, units, None, False, run), run)
        else:
            record.cache[key] = _importance_sample(record, units)
    return record.cache[key]


def _refitter(record: Record) -> Refit:
    return Refit(record.posed, record.method, record.options, record.seed)


def _cross_fit(record: Record, units: list[Index], folds: int, run: Run) -> Assessment:
    # The same folds for every fit, so that the differences between fits are paired.
    parts = np.array_split(np.random.default_rng(0).permutation(len(units)), folds)
    evaluations = 1.5 * sum(optimum.evaluations for optimum in record.estimate.optima)
    seconds = evaluations * record.process.seconds
    results = run.map(_refitter(record), [[units[i] for i in part] for part in parts], seconds)
    order = np.argsort(np.concatenate(parts))
    densities, pieces = zip(*results, strict=True)
    predictive = Predictive.joined(pieces).at(order) if len(units) == len(record.process.data.y) else None
    plugin = _log_likelihood(record, units)[0, 0]
    return Assessment(
        np.concatenate(densities)[order], plugin, f"cross-fit, {folds} folds", predictive=predictive
    )


def _log_likelihood(record: Record, units: list[Index]) -> Array:
    """Return log p(unit | other rows, θ) by chain, draw and unit."""
    if len(units) == len(record.process.data.y):
        return record.terms.log_density
    with blas_threads(record.process.seconds):
        return np.array(
            [[score_units(record.process, t, units).log_density for t in chain] for chain in record.theta]
        )


def loo_weights(record: Record, log_likelihood: Array) -> tuple[Array, Array]:
    """Return PSIS log weights, by unit and draw, and Pareto k."""
    chains, draws, units = log_likelihood.shape
    efficiency = 1.0
    if chains > 1:
        ess = array_stats.ess(np.moveaxis(record.estimate.u, -1, 0), method="mean")
        efficiency = float(np.nan_to_num(ess.mean(), nan=chains)) / (chains * draws)
    return smooth(-log_likelihood.reshape(-1, units).T, efficiency)


def left_out(record: Record, run: Run) -> Predictive:
    """Predict each row with hyperparameters that have not seen it: by PSIS, or by cross-fitting."""
    crossed = assess(record, find_units(record, None)[0], None, False, run).predictive
    return (
        record.left_out(np.exp(loo_weights(record, record.terms.log_density)[0]).T)
        if crossed is None
        else crossed
    )


def _importance_sample(record: Record, units: list[Index]) -> Assessment:
    log_likelihood = _log_likelihood(record, units)
    log_weights, pareto_k = loo_weights(record, log_likelihood)
    flat = log_likelihood.reshape(-1, len(units)).T
    plugin = logsumexp(flat, axis=1) - np.log(flat.shape[1])
    return Assessment(logsumexp(flat + log_weights, axis=1), plugin, "PSIS", pareto_k)


def unreliable(record: Record, result: Assessment) -> np.ndarray:
    """Mark the units whose Pareto k is too high."""
    if result.pareto_k is None:
        return np.zeros(len(result.elpd), dtype=bool)
    return result.pareto_k > good_k(int(np.prod(record.estimate.u.shape[:2])))


def _refit_unreliable(record: Record, units: list[Index], result: Assessment, run: Run) -> Assessment:
    bad = unreliable(record, result)
    if not bad.any() or result.pareto_k is None:
        return result
    seconds = 8 * np.prod(record.estimate.u.shape[:2]) * record.process.seconds
    refits = run.map(_refitter(record), [[units[i]] for i in np.flatnonzero(bad)], seconds)
    elpd = result.elpd.copy()
    elpd[bad] = [scores.log_density[0] for scores in refits]
    how = f"PSIS, {counted(int(bad.sum()), 'refit')}"
    return Assessment(elpd, result.plugin, how, np.where(bad, np.nan, result.pareto_k))


def warn_pareto(record: Record, result: Assessment, labels: pd.Index, prefix: str) -> None:
    """Warn about the units for which importance sampling failed."""
    if (bad := unreliable(record, result)).any():
        warnings.warn(
            f"{prefix}Pareto k is too high for {bad.sum()} of {len(bad)} ({listing(labels[bad])}), so elpd "
            "is probably too optimistic. Fit with more draws, or pass refit=True to fit again without each "
            "of them.",
            stacklevel=3,
        )
