"""How the structures of an average get their weights."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesgp._types import Array
from bayesgp.averaging.rolling import forecast_error, forecast_weights
from bayesgp.methods.base import Estimate

# Each loss has been tuned on the rows that it scores, so a row counts for this share of what it would in a
# likelihood.
_TEMPER = 0.08


class Weighing(NamedTuple):
    """A loss of a point fit, on its own rows, and the weights that follow from several such losses."""

    loss: Callable[[Estimate], float]
    #: Takes the losses and the number of rows.
    weights: Callable[[Array, int], Array]


def _mean_error(power: int, fitted: Estimate) -> float:
    """Return the mean of a power of the leave-one-out errors' sizes, in y's own units.

    Weights from the log density would favor a transform that fits the small values and ruins the large.
    """
    process, theta = fitted.problem.process, fitted.problem.prior.theta(fitted.u[0, 0])
    if not process.likelihood.discrete:
        # A row's exact twin would leak through leave-one-out, and reward the structure that interpolates.
        distinct = np.unique(np.column_stack([process.data.X, process.data.y]), axis=0, return_index=True)[1]
        process = process.select(np.sort(distinct))
    mean, variance, _ = process.condition(theta).cavities()
    errors = process.data.y - process.setting(theta).placed.moments(mean, variance)[0]
    return float(np.mean(np.abs(errors) ** power))


def _tempered(power: int, losses: Array, rows: int) -> Array:
    """Weigh by a small power of the errors' likelihood: Laplace for a power of 1, and normal for 2."""
    return softmax(-_TEMPER * rows / power * np.log(np.maximum(losses, np.finfo(float).tiny)))


#: By the name that the loss has in `Stack.table` and in saved files.
WEIGHINGS = {
    "mae_loo": Weighing(partial(_mean_error, 1), partial(_tempered, 1)),
    "mse_loo": Weighing(partial(_mean_error, 2), partial(_tempered, 2)),
    "mse_forecast": Weighing(forecast_error, forecast_weights),
}
