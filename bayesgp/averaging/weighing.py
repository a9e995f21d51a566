"""How the structures of an average get their weights.

A weight is the likelihood of a structure's errors, raised to a small power, since each was tuned on the rows
that it scores. Errors are in y's own units: the log density would favor a transform that fits the small
values and ruins the large.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.averaging.rolling import forecasts
from bayesgp.averaging.structures import slips
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.latent.corrections import corrected_moments
from bayesgp.methods.base import Estimate
from bayesgp.methods.copies import first_copy
from bayesgp.methods.procedure import Member
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import time_column, times_of
from bayesgp.series.schedule import Schedule

#: The losses, by their names in `Stack.table` and in saved files.
WEIGHINGS = ("mae_loo", "mse_loo", "mse_forecast")
# What a row counts for, and the sd of the log of the factor by which tuning flatters one structure's errors
# more than another's. These gave the least test error on the benchmark's design tables.
_TEMPER, _FLATTERY = 0.04, 0.29
# The later half of a series holds about five independent forecasts, however many rows it has.
_FORECASTS = 5.0
# The number of rows that a series counts as, in the chance that all are positive: that of a small table.
_SERIES_ROWS = 62


class Score(NamedTuple):
    """How well a point fit predicts its own rows."""

    loss: float
    #: Up to a constant that all structures share.
    log_weight: float


def score(fitted: Estimate, weighing: str, positive: bool) -> Score:
    """Score a fit. With `positive`, it also answers for the probability that it gives to a negative y."""
    process, theta = fitted.problem.process, fitted.problem.prior.theta(fitted.u[0, 0])
    rows = len(process.data.y)
    if not process.likelihood.discrete:
        # A row's copy would leak through leave-one-out, and reward the structure that interpolates.
        process = process.select(np.unique(first_copy(process.data)))
    y, left_out = process.data.y, _left_out(process, theta)
    if weighing == "mse_forecast":
        loss, power = np.mean(_forecast_errors(fitted) ** 2), _FORECASTS
        rows = _SERIES_ROWS
    else:
        # The likelihood of Laplace errors for an order of 1, and of normal ones for 2.
        order = 1 if weighing == "mae_loo" else 2
        errors = np.abs(left_out.error(y))
        # Student-t noise lets a slip go. Normal noise bends to it, and so must be able to predict it.
        if weighing == "mae_loo" and not process.likelihood.uncensored.conjugate:
            errors = errors[~slips(y)]
        loss = np.mean(errors**order)
        power = _TEMPER * rows / order
    log_weight = -power * np.log(max(loss, np.finfo(float).tiny))
    if positive:
        # The probability that every row came out above zero, as it did. No tuning flatters that.
        log_weight += rows * np.mean(np.log1p(-left_out.cdf(0 * y).clip(max=1 - 1e-12)))
    return Score(float(loss), float(log_weight))


def against_best(scores: Mapping[str, Score], weighing: str) -> dict[str, Score]:
    """Sort scores by weight, and take it from errors too far above the least for tuning to explain."""
    logs = np.log(np.maximum([each.loss for each in scores.values()], np.finfo(float).tiny))
    gaps = (logs - logs.min()) * {"mae_loo": 1.0, "mse_loo": 0.5, "mse_forecast": 0.0}[weighing]
    lowered = {
        name: each._replace(log_weight=each.log_weight - float(gap / _FLATTERY) ** 2 / 2)
        for (name, each), gap in zip(scores.items(), gaps, strict=True)
    }
    return dict(sorted(lowered.items(), key=lambda item: -item[1].log_weight))


def _left_out(process: Process, theta: Array) -> Predictive:
    setting, posterior = process.setting(theta), process.condition(theta)
    mean, variance, _ = posterior.cavities()
    corrected = corrected_moments(setting, posterior, setting.X, mean, variance, np.arange(len(mean)))
    return Predictive([Part.of(1.0, mean[None], variance[None], [setting.placed], *corrected)])


def _forecast_errors(fitted: Estimate) -> Array:
    """Forecast up to a tenth of the times ahead, from 20 origins. The fit's θ has seen those rows."""
    process = fitted.problem.process
    times, members = times_of(process.data, time_column(process.data, None)), [Member(1.0, process, fitted)]
    schedule = Schedule.of(times, max(round(0.1 * len(np.unique(times))), 1), 20)
    found = zip(schedule.origins, forecasts(members, schedule, schedule.origins, Run(0)), strict=True)
    return np.concatenate([process.data.y[schedule.ahead(at)] - each.moments()[0] for at, each in found])
