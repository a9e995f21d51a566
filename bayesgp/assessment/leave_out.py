"""`loo` and `loo_predict`: each training row, judged by a fit that has not seen it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from bayesgp._checks import check_fraction
from bayesgp._parallel.notice import Notice
from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.assessment.schemes import LeaveOut
from bayesgp.assessment.series.forecast import forecast_scheme
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.fits.inference_data import by_row
from bayesgp.fits.predictor import SUMMARIES, by_class, row_coordinate, summarize
from bayesgp.likelihoods.categorical import indicators
from bayesgp.methods.importance import good_k


def loo(
    fit: Fitted,
    groups: Any = None,
    *,
    folds: int | None = None,
    refit: bool = False,
    forecast: int | None = None,
    along: Hashable | None = None,
    progressbar: bool = True,
    cores: int | None = None,
) -> ELPDData:
    """Estimate the expected log predictive density of new data by leaving rows out.

    A held-out row informs neither the function nor the hyperparameters. Draws are reweighted by
    Pareto-smoothed importance sampling (PSIS). A point fit is cross-fitted: the whole procedure is repeated
    from cold starts without each fold, and the fold's rows are then scored given all other rows. A
    variable that only the fold's rows inform, such as a group's own offset, is integrated over its prior if
    it is normal and enters the mean linearly; otherwise a point fit is refused. A stack's weights
    are chosen again without each fold, unless they were your own.

    Parameters
    ----------
    fit : Fit or Stack
    groups : array_like of shape (rows,), optional
        A label for each row. Rows with one label are left out together and scored jointly.
    folds : int, optional
        For a point fit. Default: one per row (or group) up to 150 rows, else 10. For `auto`: 10.
    refit : bool, default False
        For draws: fit again without each row whose Pareto k is too high.
    forecast : int, optional
        Score forecasts instead: from origins in the later half of the times, the rows of the next `forecast`
        distinct times are predicted from earlier rows only. The whole fit is repeated before `folds` of the
        origins, 5 by default, whatever its method.
    along : column label, optional
        The time, for `forecast`. Default: the only column of dates, or else the only one of numbers.
    progressbar, cores
        As for `fit`.

    Returns
    -------
    arviz ELPDData
        ``elpd_i`` holds the pointwise values. ``p`` is the optimism: how much higher the plug-in value is,
        whose hyperparameters have seen every row. With `forecast`, a row's value is the average over its
        forecasts, ``se`` allows for their overlap, ``p`` is NaN, and ``horizons`` is a table by horizon of
        ``rmse``, the ``coverage`` of 90% intervals and ``elpd`` per row.
    """
    require_fitted(fit)
    run = Run.checked(fit.seed, cores, "loo" if progressbar else None, Notice("loo"))
    if rolling := forecast_scheme(fit, forecast, along, folds, groups=groups is not None, refit=refit):
        return rolling.report(fit, run)
    scheme = LeaveOut(fit, groups, folds, refit)
    result = scheme.score(fit, run)

    def labelled(values: Array, name: str) -> xr.DataArray:
        if groups is None:
            return by_row(name, values.copy(), fit.process.data)[name]
        labels = np.asarray(scheme.labels)
        return xr.DataArray(values.copy(), dims="group", coords={"group": labels}, name=name)

    pareto: dict[str, Any] = {"good_k": None, "pareto_k": None}
    if result.pareto_k is not None:
        # As in ArviZ's own refits, a row that no longer rests on importance sampling has k = 0.
        k = np.where(np.isnan(result.pareto_k), 0.0, result.pareto_k)
        pareto = {"good_k": good_k(result.draws), "pareto_k": labelled(k, "pareto_k")}
    return ELPDDataLOO(
        elpd=float(result.elpd.sum()),
        se=scheme.standard_error(result.elpd),
        p=float((result.plugin - result.elpd).sum()),
        n_samples=result.draws,
        n_data_points=len(result.elpd),
        scale="log",
        warning=bool(result.unreliable.any()),
        elpd_i=labelled(result.elpd, "elpd_i"),
        **pareto,
    )


def loo_predict(
    fit: Fitted,
    groups: Any = None,
    *,
    prob: float = 0.9,
    folds: int | None = None,
    refit: bool = False,
    progressbar: bool = True,
    cores: int | None = None,
) -> xr.Dataset:
    """Predict each training row as if it were new. It shares its work with `loo` and `compare`.

    Parameters
    ----------
    fit : Fit or Stack
    groups : array_like of shape (rows,), optional
        A label for each row. A row is then predicted from the other groups only.
    prob : float, default 0.9
        The probability between ``lower`` and ``upper``, with equal tails.
    folds, refit, progressbar, cores
        As for `loo`.

    Returns
    -------
    xarray.Dataset
        Along ``row``: ``mean``, ``median``, ``sd``, ``lower`` and ``upper`` as from `Fit.predict`;
        ``residual``, which is y − mean, with classes as 0 and 1; and ``pit``, the probability of y or less,
        which is uniform if the predictions are calibrated. For whole numbers it is drawn, by the fit's seed,
        within y's own step. A censored row has no residual, and its ``pit`` is drawn beyond the bound's.
        Ordinal and categorical fits add ``probability``, as in `Fit.predict`.
    """
    require_fitted(fit)
    check_fraction("prob", prob)
    run = Run.checked(fit.seed, cores, "loo_predict" if progressbar else None, Notice("loo_predict"))
    result, data = LeaveOut(fit, groups, folds, refit).score(fit, run), fit.process.data
    assert result.predictive is not None
    values = dict(zip(SUMMARIES, summarize(result.predictive, prob), strict=True))
    seen = indicators(data.y, len(data.classes)) if result.predictive.nominal else data.values
    values |= {"residual": seen - values["mean"], "pit": result.predictive.pit(data.y, run.rng("pit"))}
    if fit.process.likelihood.multiclass:
        values["probability"] = result.predictive.probabilities(len(data.classes))
    variables = {n: by_class(v, data.classes) if v.ndim > 1 else ("row", v) for n, v in values.items()}
    return xr.Dataset(variables, coords={"row": row_coordinate(data.labels)}, attrs={"prob": prob})
