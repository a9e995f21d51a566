"""How the structures of an average get their weights.

A weight is the likelihood of a structure's errors, raised to a small power, since each was tuned on the rows
that it scores. Errors are in y's own units: the log density would favor a transform that fits the small
values and ruins the large.
"""

from typing import NamedTuple

import numpy as np

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.averaging.rolling import forecasts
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
# What a row counts for. This gave the least test error on the benchmark's tables.
_TEMPER = 0.08
# The later half of a series holds about five independent forecasts, however many rows it has.
_FORECASTS = 5.0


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
        # A series counts as the table whose errors would get that power.
        rows = round(power / _TEMPER)
    else:
        # The likelihood of Laplace errors for an order of 1, and of normal ones for 2.
        order = 1 if weighing == "mae_loo" else 2
        loss = np.mean(np.abs(left_out.error(y)) ** order)
        power = _TEMPER * rows / order
    log_weight = -power * np.log(max(loss, np.finfo(float).tiny))
    if positive:
        # The probability that every row came out above zero, as it did. No tuning flatters that.
        log_weight += rows * np.mean(np.log1p(-left_out.cdf(0 * y).clip(max=1 - 1e-12)))
    return Score(float(loss), float(log_weight))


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
