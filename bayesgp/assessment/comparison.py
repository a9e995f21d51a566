"""`compare`: one fair table of fits."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._parallel.notice import Notice
from bayesgp._parallel.run import Run
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.assessment.cross_validation import Assessment
from bayesgp.assessment.schemes import LeaveOut, Scheme, Validation
from bayesgp.assessment.series.forecast import forecast_scheme
from bayesgp.assessment.table import Comparison
from bayesgp.assessment.verdict import Entry, judge
from bayesgp.assessment.weights import stacking_weights
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.data.training import Training
from bayesgp.fits.fit import Fit
from bayesgp.likelihoods.categorical import error_of


def compare(
    fits: Mapping[str, Fitted],
    groups: Any = None,
    *,
    folds: int | None = None,
    refit: bool = False,
    validation: tuple[Any, ...] | None = None,
    censored: Any = None,
    forecast: int | None = None,
    along: Hashable | None = None,
    baselines: bool = False,
    progressbar: bool = True,
    cores: int | None = None,
) -> Comparison:
    """Rank fits of the same data by how well they predict rows that they have not seen.

    Parameters
    ----------
    fits : mapping from name to Fit or Stack
        They may differ in kernel, likelihood, transform, prior, method, solver and inputs, but not in y.
    groups, folds, refit, forecast, along, progressbar, cores
        As for `loo`.
    validation : tuple, optional
        ``(X, y)``, or ``(X, y, noise)`` for models with a noise per row: held-out rows to score on, instead
        of leaving training rows out. It needs no refits and suits every solver. `groups` then labels these
        rows, and each group is scored jointly.
    censored : array_like or False, optional
        Which y of `validation` are bounds, as for `gp_model`. Fits with censored rows need it.
    baselines : bool, default False
        Whether to add the rows "mean", which uses no input, and "linear", a ridge regression on every input
        that any fit has. It is logistic for classes and trials, negative binomial for counts, and
        otherwise of the fits' own kind, such as proportional odds or Tobit. Both take a fit's transform
        of y if that suits them better. With `forecast`, also "last value".

    Returns
    -------
    pandas.DataFrame
        By name, highest ``elpd`` first. It shows itself as a few of its columns and a verdict in words.

        - ``elpd``, ``se``: the expected log predictive density, summed over rows, and its standard error.
        - ``elpd_diff``, ``dse``: the difference from the best (zero or negative), and its error as an
          estimate of the gap on new rows, which allows for both fits' optimism.
        - ``recommended``: true for the one fit to use. Of close fits, it is the one that over-fits least.
        - ``p_worse``: the probability that a fit predicts new rows worse than the recommended one, whose own
          is 0. Up to 0.975 they tie.
        - ``weight``: the stacking weight; see `stack`. NaN for a baseline, which takes no part.
        - ``estimator``: how elpd was estimated.
        - ``elpd_plugin``: leave-one-out with hyperparameters that have seen every row.
        - ``optimism``: ``elpd_plugin − elpd``. NaN, like ``elpd_plugin``, with `validation`.
        - ``nle``, ``nlp_loo``, ``mse_loo``: `Fit.criteria`.
        - ``rmse``, ``r2``: the root mean squared error of the same fair predictions, in y's units, and the
          share of the scored rows' variance that they explain. For classes, the squared error is the Brier
          score. NaN if any y is censored.
        - ``coverage``, with `forecast` only: of the 90% intervals. ``pd.DataFrame(table.attrs["horizons"])``
          then has every fit's scores by horizon.
    """
    fits = check_fits(fits)
    if not isinstance(baselines, bool | np.bool_):
        raise TypeError(f"baselines must be True or False, not {baselines!r}.")
    run = Run.checked(0, cores, "compare" if progressbar else None, Notice("compare"))
    first = next(iter(fits.values()))
    scheme: Scheme
    others = {"groups": groups is not None, "refit": refit, "validation": validation is not None}
    if censored is not None and validation is None:
        raise ValueError("censored= marks the rows of validation=. The fits know their own, so omit it.")
    if rolling := forecast_scheme(first, forecast, along, folds, **others):
        scheme = rolling
    elif validation is None:
        scheme = LeaveOut(first, groups, folds, refit)
    elif folds is not None or refit:
        raise ValueError("folds and refit apply to leaving training rows out. Omit them, or validation.")
    else:
        scheme = Validation(first, groups, validation, censored)
    if baselines and (taken := [name for name in scheme.rivals if name in fits]):
        raise ValueError(
            f"baselines=True adds the rows {listing(scheme.rivals)}. Rename your {listing(taken)}."
        )
    results = {}
    for name, fitted in fits.items():
        results[name] = scheme.score(fitted, run.labelled(str(name)), f"For {name!r}, ")
    if baselines:
        results |= scheme.baselines(list(fits.values()))
    table = _tabulate(fits, results, scheme).sort_values("elpd", ascending=False, kind="stable")
    return Comparison(table := scheme.annotate(table, results)).__finalize__(table)


def _tabulate(fits: dict[str, Fitted], results: dict[str, Assessment], scheme: Scheme) -> pd.DataFrame:
    pointwise = np.array([result.elpd for result in results.values()])
    elpd, plugin = pointwise.sum(axis=1), np.array([result.plugin.sum() for result in results.values()])
    gaps, weights = pointwise - pointwise[elpd.argmax()], np.full(len(results), np.nan)
    weights[: len(fits)] = stacking_weights(pointwise[: len(fits)])
    mse, variance = _squared_errors(scheme.y, results, {f.process.likelihood.nominal for f in fits.values()})
    criteria = [s.criteria if isinstance(s := fits.get(name), Fit) else {} for name in results]
    entries = [_entry(fits.get(name), result) for name, result in results.items()]
    columns = {
        "elpd": elpd,
        "se": [scheme.standard_error(row) for row in pointwise],
        "elpd_diff": gaps.sum(axis=1),
        **judge(entries, len(fits), len(scheme.y), scheme.standard_error),
        "weight": weights,
        "estimator": [_describe(result) for result in results.values()],
        "elpd_plugin": plugin,
        "optimism": plugin - elpd,
        **{name: [each.get(name, np.nan) for each in criteria] for name in ("nle", "nlp_loo", "mse_loo")},
        "rmse": np.sqrt(mse),
        "r2": 1 - mse / (variance or np.nan),
    }
    return pd.DataFrame(columns, index=list(results))


def _entry(fitted: Fitted | None, result: Assessment) -> Entry:
    how = (
        (fitted.process.likelihood.describe(), not fitted.is_point)
        if isinstance(fitted, Fit)
        else (None, False)
    )
    return Entry(result.elpd, float(np.sum(result.plugin - result.elpd)), *how)


def _squared_errors(y: Array, results: dict[str, Assessment], nominal: set[bool]) -> tuple[Array, float]:
    """Return each result's mean squared error, and that of the best constant."""
    if len(nominal) > 1:
        # An error in y's numbers and one in probabilities do not go in one column.
        return np.full(len(results), np.nan), np.nan
    mse = np.array([np.mean(error_of(y, r.expected, r.expected.ndim > 1) ** 2) for r in results.values()])
    return mse, (1 - np.sum((np.bincount(y.astype(int)) / len(y)) ** 2)) / 2 if any(nominal) else y.var()


def check_fits(fits: Mapping[str, Fitted]) -> dict[str, Fitted]:
    """Return named fits or stacks of one data set, and refuse anything else."""
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError("Give the fits as a dict by name, such as {'ml': ml_fit, 'nuts': nuts_fit}.")
    checked = {name: require_fitted(fit) for name, fit in fits.items()}
    (first, reference), *others = ((name, fit.process) for name, fit in checked.items())
    for name, process in others:
        if not np.array_equal(process.data.y, reference.data.y):
            raise ValueError(
                f"{first!r} and {name!r} were fitted to different data, so their elpds cannot be compared. "
                + _difference(reference.data, process.data)
            )
        if not np.array_equal(process.data.bounds, reference.data.bounds):
            raise ValueError(
                f"{first!r} and {name!r} differ in which rows are censored, and a bound's probability cannot "
                "be compared or mixed with a value's density. Give every model the same censored=."
            )
        if process.likelihood.measure != reference.likelihood.measure:
            raise ValueError(
                f"{first!r} gives {reference.likelihood.measure} and {name!r} gives "
                f"{process.likelihood.measure}, which cannot be compared or mixed. Keep to one kind of "
                "likelihood, or compare the mse of Fit.score."
            )
    return checked


def _difference(one: Training, other: Training) -> str:
    """Say how two targets differ, and what would make them agree."""
    if len(one.y) != len(other.y):
        return (
            f"They have {len(one.y):,} and {len(other.y):,} rows. Fit both to the same rows; dropna=True "
            "drops different ones for different inputs."
        )
    if np.array_equal(np.sort(one.y), np.sort(other.y)):
        return "Their rows are in different orders. Fit both to the rows in one order."
    if np.array_equal(np.argsort(one.y, kind="stable"), np.argsort(other.y, kind="stable")):
        return "Their y is in different units. Fit both to the same y; for a logarithm, use transform='log'."
    return f"Their y differs in rows {listing(one.labels[one.y != other.y])}. Fit both to the same rows."


def _describe(result: Assessment) -> str:
    bad = int(result.unreliable.sum())
    return f"{result.how}, {bad} high k" if bad else result.how
