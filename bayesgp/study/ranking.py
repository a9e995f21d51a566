"""Comparing strategies across data sets by their ranks (Demšar, 2006)."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesgp._checks import check_choice, check_fraction
from bayesgp._text import counted, listing

#: The measures for which lower is better.
METRICS = {
    "mse": "test MSE",
    "nlpd": "test NLPD",
    "nle": "negative log evidence",
    "nlp_loo": "LOO negative log predictive density",
    "mse_loo": "LOO MSE",
    "seconds": "time",
}


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Strategies ranked within each data set, and the tests on those ranks. `rank` makes one.

    The tests need two data sets and two strategies; with fewer, their results are NaN.

    Attributes
    ----------
    metric : str
    alpha : float
    means : pandas.DataFrame
        The metric's mean over replications, by data set and strategy. NaN where a fit failed.
    ranks : pandas.DataFrame
        1 is best. Ties share their average rank.
    failures : pandas.DataFrame
        The number of failed fits.
    replications : pandas.Series
        How many replications each data set's means rest on.
    """

    metric: str
    alpha: float
    means: pd.DataFrame
    ranks: pd.DataFrame
    failures: pd.DataFrame
    replications: pd.Series

    @property
    def average(self) -> pd.Series:
        """Each strategy's average rank, best first."""
        return self.ranks.mean().sort_values(kind="stable").rename("average rank")

    @property
    def chi2(self) -> float:
        """Friedman's statistic, corrected for ties as SciPy's is (which refuses two strategies)."""
        if min(self.ranks.shape) < 2:
            return np.nan
        strategies = self.ranks.shape[1]
        centered = self.ranks.to_numpy() - (strategies + 1) / 2
        spread = (centered**2).sum()
        return float((strategies - 1) * (centered.sum(axis=0) ** 2).sum() / spread) if spread else 0.0

    @property
    def statistic(self) -> float:
        """Iman and Davenport's F; infinite if all data sets agree on the order."""
        sets, strategies = self.ranks.shape
        rest = sets * (strategies - 1) - self.chi2
        return np.inf if rest < 1e-9 else (sets - 1) * self.chi2 / rest

    @property
    def pvalue(self) -> float:
        """The p-value of `statistic`, for the hypothesis that all strategies are equally good."""
        if np.isnan(self.statistic):
            return np.nan
        sets, strategies = self.ranks.shape
        approximate = stats.f.sf(self.statistic, strategies - 1, (strategies - 1) * (sets - 1))
        # F gives 0 when even two data sets agree. No outcome is rarer than agreement by chance.
        return float(max(approximate, math.exp(-(sets - 1) * math.lgamma(strategies + 1))))

    @cached_property
    def critical_difference(self) -> float:
        """Nemenyi's: the least difference between two average ranks that is significant at `alpha`."""
        return float(stats.studentized_range.isf(self.alpha, self.ranks.shape[1], np.inf) * self._unit)

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """Nemenyi's p-value for each pair of strategies."""
        average = self.average
        gaps = np.abs(np.subtract.outer(average.to_numpy(), average.to_numpy()))
        values = stats.studentized_range.sf(gaps / self._unit, len(average), np.inf)
        return pd.DataFrame(values, average.index, average.index)

    def worse_than(self, strategy: str) -> list[str]:
        """Name the strategies significantly worse than this one; none unless the Friedman test rejects."""
        average = self.average
        check_choice("strategy", strategy, list(average.index))
        worse = (average - average[strategy] > self.critical_difference) & (self.pvalue < self.alpha)
        return list(average.index[worse])

    @property
    def _unit(self) -> float:
        sets, strategies = self.ranks.shape
        return math.sqrt(strategies * (strategies + 1) / (12 * sets)) if min(sets, strategies) > 1 else np.nan

    def _verdict(self) -> str:
        if np.isnan(self.pvalue):
            return "A test needs at least two data sets and two strategies."
        best = self.average.index[0]
        test = (
            f"Friedman test with Iman and Davenport's correction: F = {self.statistic:.2f}, "
            f"p = {self.pvalue:.2g}. Critical difference at {self.alpha:g}: {self.critical_difference:.2f}."
        )
        if not self.pvalue < self.alpha:
            return f"{test} The data sets do not show that the strategies differ."
        return f"{test} Significantly worse than {best}: {', '.join(self.worse_than(best)) or 'none'}."

    def __repr__(self) -> str:
        table = self.average.to_frame().assign(**{"best on": _wins(self), "failed fits": self.failures.sum()})
        title = f"Ranks by {METRICS[self.metric]} on {counted(len(self.ranks), 'data set')}"
        body = table.to_string(float_format="{:.2f}".format, index_names=False)
        return "\n".join([title, body, self._verdict().replace(". ", ".\n", 2)])


def rank(results: xr.Dataset, metric: str = "mse", *, alpha: float = 0.05) -> Ranking:
    """Rank the strategies on each data set by their mean over replications, and test the average ranks.

    The data set is the unit of the test: replications share rows, so they only steady each mean. A strategy
    with a failed fit on a data set ranks there below all that have fewer. In an unfinished study, only the
    replications that every strategy has run count.

    Parameters
    ----------
    results : xarray.Dataset
        From `run` or `load`, or a selection from one.
    metric : {"mse", "nlpd", "nle", "nlp_loo", "mse_loo", "seconds"}, default "mse"
    alpha : float, default 0.05
        The level of the tests.

    Returns
    -------
    Ranking
    """
    check_choice("metric", metric, METRICS)
    check_fraction("alpha", alpha)
    if not isinstance(results, xr.Dataset) or not {"status", metric} <= set(results.data_vars):
        raise TypeError("results must be the Dataset that bg.study.run or bg.study.load returned.")
    dims = ("dataset", "strategy", "replication")
    results = (
        results[["status", metric]].expand_dims([d for d in dims if d not in results.dims]).transpose(*dims)
    )
    paired = (results["status"] != "not run").all("strategy")
    begun = paired.any("replication")
    if not begun.any():
        raise ValueError("No replication has been run for every strategy. Let the study go on.")
    if not begun.all():
        left_out = listing(results["dataset"].values[~begun])
        warnings.warn(f"Not ranking on {left_out}: no replication is complete there.", stacklevel=2)
    results, paired = results.isel(dataset=begun), paired.isel(dataset=begun)

    failed = (results["status"] == "failed") & paired
    lacking = (paired & ~failed & ~np.isfinite(results[metric])).any(["dataset", "replication"])
    if lacking.any():
        raise ValueError(
            f"The strategy {listing(results['strategy'].values[lacking])} has no finite {metric}. "
            "Rank by another metric, or select the other strategies."
        )
    failures, replications = failed.sum("replication").to_pandas(), paired.sum("replication").to_pandas()
    means = results[metric].where(paired, 0.0).sum("replication").to_pandas().div(replications, axis=0)
    means = means.mask(failures > 0)
    order = means.rank(axis=1).fillna(means.shape[1] + failures)
    return Ranking(metric, alpha, means, order.rank(axis=1), failures, replications)


def overfitting(
    results: xr.Dataset, criterion: str = "nle", metric: str = "mse", *, alpha: float = 0.05
) -> pd.DataFrame:
    """Flag a strategy that wins on the selection criterion but not on test error.

    This is Mohammed & Cawley's test for over-fitting in model selection. The strategy with the best average
    rank by `criterion` is flagged if another has a better one by `metric`, or if it is significantly better
    than some rival by `criterion` and not by `metric`.

    Parameters
    ----------
    results : xarray.Dataset
        From `run` or `load`.
    criterion : {"nle", "nlp_loo", "mse_loo"}, default "nle"
    metric : {"mse", "nlpd"}, default "mse"
    alpha : float, default 0.05

    Returns
    -------
    pandas.DataFrame
        By strategy, best by `criterion` first: its average ranks ``criterion_rank`` and ``error_rank``, the
        numbers of data sets on which it is best, ``criterion_wins`` and ``error_wins``, ``flagged``, and the
        ``reason`` for a flag.
    """
    check_choice("criterion", criterion, ("nle", "nlp_loo", "mse_loo"))
    check_choice("metric", metric, ("mse", "nlpd"))
    chosen, tested = rank(results, criterion, alpha=alpha), rank(results, metric, alpha=alpha)
    table = chosen.average.to_frame("criterion_rank").assign(
        error_rank=tested.average,
        criterion_wins=_wins(chosen),
        error_wins=_wins(tested),
        flagged=False,
        reason="",
    )
    for name in table.index[table["criterion_rank"] == table["criterion_rank"].min()]:
        ahead = tested.average.index[tested.average < tested.average[name]]
        unconfirmed = [rival for rival in chosen.worse_than(name) if rival not in tested.worse_than(name)]
        by = f"by {METRICS[metric]}"
        reasons = {
            f"it ranks behind {', '.join(ahead)} {by}": len(ahead),
            f"its significant lead over {', '.join(unconfirmed)} is not significant {by}": len(unconfirmed),
        }
        if found := [reason for reason, holds in reasons.items() if holds]:
            table.loc[name, "flagged"] = True
            table.loc[name, "reason"] = (
                f"{name} ranks first by {METRICS[criterion]}, but {', and '.join(found)}."
            )
    return table


def _wins(ranking: Ranking) -> pd.Series:
    return (ranking.ranks.eq(ranking.ranks.min(axis=1), axis=0) & ranking.means.notna()).sum()
