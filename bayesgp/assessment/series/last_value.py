"""The forecast that nothing changes."""

import numpy as np
import pandas as pd
from scipy.special import logit

from bayesgp._types import Array
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.counts import Poisson
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import series_of
from bayesgp.series.schedule import Schedule


class LastValue:
    """Repeats the last y of each series, with the spread of earlier changes over as many times.

    Rows that agree in their categories are one series. Counts and successes repeat their rate.
    """

    def __init__(self, process: Process, schedule: Schedule) -> None:
        data, theirs, self._schedule = process.data, process.likelihood, schedule
        self._series = series_of(data)
        self._known, self._classifies = data.known, theirs.classifies
        self._likelihood: Likelihood = Gaussian(0.0)
        if theirs.discrete:
            self._likelihood = theirs if theirs.bounded else Poisson(theirs.column)
        sites = (Gaussian(0.0) if theirs.classifies else self._likelihood).given(data.known).sites(data.y)
        self._level, self._noise = sites.value, np.broadcast_to(sites.variance, len(data.y))
        self._size = np.ones(len(data.y)) if data.known is None else data.known
        self._last_level, self._last_rate = self._carried(self._level), self._carried(data.y / self._size)

    def _carried(self, values: Array) -> Array:
        """Return the latest value by tick and series. A series not yet begun has the others' average."""
        table = pd.Series(values).groupby([self._schedule.ticks, self._series]).mean().unstack().ffill()
        return np.where(table.isna(), table.mean(axis=1).to_numpy()[:, None], table)

    def forecast(self, origin: int) -> tuple[Predictive, Array]:
        """Return the distribution of the rows ahead of an origin, and the values that are repeated."""
        ticks, rows = self._schedule.ticks, self._schedule.ahead(origin)
        past = np.flatnonzero((ticks > 0) & (ticks < origin))
        changes = (
            self._level[past] - self._last_level[np.maximum(ticks[past] - 1 - step, 0), self._series[past]]
            for step in range(self._schedule.horizon)
        )
        square = np.array([np.mean(change**2) for change in changes])[ticks[rows] - origin]
        mean, known = self._last_level[origin - 1, self._series[rows]], self._size[rows]
        if self._classifies:
            flips = (square * len(past) + 0.5) / (len(past) + 1)
            mean, variance = logit(mean + flips * (1 - 2 * mean)), 0 * square
            likelihood: Likelihood = Bernoulli("logit")
        else:
            # The likelihood adds the new row's own noise.
            least = 1e-12 * (np.mean(self._level[past] ** 2) or 1.0)
            variance = np.maximum(square - self._noise[past].mean(), square / 2 + least)
            likelihood = self._likelihood.given(None if self._known is None else known)
        predictive = Predictive([Part.of(1.0, mean[None], variance[None], [likelihood])])
        return predictive, known * self._last_rate[origin - 1, self._series[rows]]
