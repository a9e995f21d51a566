"""`compare`: one fair table of fits."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare as arviz_compare
from arviz_stats.utils import ELPDDataLOO

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.assessment.cross_validation import (
    Assessment,
    assess,
    find_units,
    standard_error,
    unreliable,
    warn_pareto,
)
from bayesgp.results.fit import Fit, record_of
from bayesgp.results.record import Record


def compare(
    fits: Mapping[str, Fit],
    groups: Any = None,
    *,
    folds: int | None = None,
    refit: bool = False,
    validation: tuple[Any, ...] | None = None,
    progressbar: bool = True,
    cores: int | None = None,
) -> pd.DataFrame:
    """Rank fits of the same data by how well they predict rows that they have not seen.

    Parameters
    ----------
    fits : mapping from name to Fit
        They may differ in kernel, likelihood, transform, prior, method, solver and inputs, but not in y.
    groups, folds, refit, progressbar, cores
        As for `loo`.
    validation : tuple, optional
        ``(X, y)``, or ``(X, y, noise)`` for models with a noise per row: held-out rows to score on, instead
        of leaving training rows out. It needs no refits and suits every solver.

    Returns
    -------
    pandas.DataFrame
        By name, best first.

        - ``elpd``, ``se``: the expected log predictive density, summed over rows, and its standard error.
        - ``elpd_diff``, ``dse``: the difference from the best (zero or negative) and its standard error.
        - ``weight``: the stacking weight; see `stack`.
        - ``estimator``: how elpd was estimated.
        - ``elpd_plugin``: leave-one-out with hyperparameters that have seen every row.
        - ``optimism``: ``elpd_plugin − elpd``. NaN, like ``elpd_plugin``, with `validation`.
        - ``nle``, ``nlp_loo``, ``mse_loo``: `Fit.criteria`.
    """
    records = check_fits(fits)
    run = Run.checked(0, cores, "compare" if progressbar else None)
    results = {}
    for name, record in records.items():
        if validation is None:
            units, labels = find_units(record, groups)
            results[name] = assess(record, units, folds, refit, run.labelled(str(name)))
            warn_pareto(record, results[name], labels, f"For {name!r}, ")
        else:
            results[name] = _validate(record, validation, groups is not None or folds is not None or refit)
    pointwise = np.array([result.elpd for result in results.values()])
    elpd, plugin = pointwise.sum(axis=1), np.array([result.plugin.sum() for result in results.values()])
    gaps = pointwise - pointwise[elpd.argmax()]
    columns = {
        "elpd": elpd,
        "se": [standard_error(row) for row in pointwise],
        "elpd_diff": gaps.sum(axis=1),
        "dse": [standard_error(row) for row in gaps],
        "weight": _stacking_weights(pointwise),
        "estimator": [_describe(records[name], result) for name, result in results.items()],
        "elpd_plugin": plugin,
        "optimism": plugin - elpd,
    }
    table = pd.DataFrame(columns, index=list(fits)).join(
        pd.DataFrame([f.criteria for f in fits.values()], list(fits))
    )
    return table.sort_values("elpd", ascending=False, kind="stable")


def check_fits(fits: Mapping[str, Fit]) -> dict[str, Record]:
    """Return the records of named fits of one data set, and refuse anything else."""
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError("Give the fits as a dict by name, such as {'ml': ml_fit, 'nuts': nuts_fit}.")
    records = {name: record_of(fit) for name, fit in fits.items()}
    (first, reference), *others = ((name, record.process) for name, record in records.items())
    for name, process in others:
        if not np.array_equal(process.data.y, reference.data.y):
            raise ValueError(
                f"{first!r} and {name!r} were fitted to different data, so their elpds cannot be compared. "
                "Fit both to the same y, in the same units and row order; for a logarithm, use "
                "transform='log'."
            )
        if process.likelihood.discrete != reference.likelihood.discrete:
            discrete, dense = (name, first) if process.likelihood.discrete else (first, name)
            raise ValueError(
                f"{discrete!r} gives probabilities of whole numbers and {dense!r} gives densities, which "
                "cannot be compared or mixed. Keep to one kind of likelihood, or compare the mse of "
                "Fit.score."
            )
    return records


def _validate(record: Record, validation: tuple[Any, ...], conflict: bool) -> Assessment:
    if conflict:
        raise ValueError(
            "groups, folds and refit apply to leaving training rows out. Omit them, or validation."
        )
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be the pair (X, y) of held-out rows.")
    log_density = record.ensemble.held_out(*validation)[1]
    return Assessment(log_density, np.full(len(log_density), np.nan), "validation")


def _describe(record: Record, result: Assessment) -> str:
    bad = int(unreliable(record, result).sum())
    return f"{result.how}, {bad} high k" if bad else result.how


def _stacking_weights(pointwise: Array) -> Array:
    if len(pointwise) == 1:
        return np.ones(1)
    # A constant per row leaves the weights as they are, and keeps ArviZ's exponentials in range.
    shifted = np.maximum(pointwise - pointwise.max(axis=0), -100.0)
    common: dict[str, Any] = {
        "se": 0,
        "p": 0,
        "n_samples": 1,
        "scale": "log",
        "warning": False,
        "good_k": 0.7,
    }
    inputs = {
        str(i): ELPDDataLOO(
            elpd=row.sum(), n_data_points=len(row), elpd_i=xr.DataArray(row, dims="row"), **common
        )
        for i, row in enumerate(shifted)
    }
    # Its warnings are about columns that are not used here.
    with warnings.catch_warnings(action="ignore"):
        table = arviz_compare(inputs, method="stacking", round_to="none")
    weights = table["weight"][list(inputs)].to_numpy(dtype=float).clip(min=0.0)
    return weights / weights.sum()
