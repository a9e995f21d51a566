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
# Enough for an error of 0.001 at p = 0.05. With no more arrangements than this, SciPy tries them all.
_PERMUTATIONS = 49_999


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
        return float(_friedman(*self.ranks.to_numpy().T)) if self._testable else np.nan

    @property
    def statistic(self) -> float:
        """Iman and Davenport's F; infinite if all data sets agree on the order."""
        sets, strategies = self.ranks.shape
        rest = sets * (strategies - 1) - self.chi2
        return np.inf if rest < 1e-9 else (sets - 1) * self.chi2 / rest

    @cached_property
    def pvalue(self) -> float:
        """The p-value for the hypothesis that all strategies are equally good.

        It is the sign test's for two strategies, and a permutation test's with few data sets or with ties.
        Otherwise it is that of `statistic`.
        """
        if not self._testable:
            return np.nan
        (sets, strategies), ranks = self.ranks.shape, self.ranks.to_numpy()
        if strategies == 2:
            wins = (ranks == 1).sum(axis=0)
            return float(stats.binomtest(wins[0], wins.sum()).pvalue) if wins.any() else 1.0
        if self._approximable:
            approximate = stats.f.sf(self.statistic, strategies - 1, (strategies - 1) * (sets - 1))
            # F gives 0 when all data sets agree. No outcome is rarer than agreement by chance.
            return float(max(approximate, math.exp(-(sets - 1) * math.lgamma(strategies + 1))))
        options = {"n_resamples": _PERMUTATIONS, "batch": 1000, "alternative": "greater", "rng": 0}
        return float(stats.permutation_test(ranks.T, _friedman, permutation_type="samples", **options).pvalue)

    @cached_property
    def critical_difference(self) -> float:
        """Nemenyi's: the least difference between two average ranks that is significant at `alpha`."""
        if not self._testable:
            return np.nan
        sets, strategies = self.ranks.shape
        unit = math.sqrt(strategies * (strategies + 1) / (12 * sets))
        return float(stats.studentized_range.isf(self.alpha, strategies, np.inf) * unit)

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """Nemenyi's p-value for each pair of strategies; the sign test's if there are only two."""
        names = self.average.index
        if not self._testable or len(names) == 2:
            return pd.DataFrame(np.where(np.eye(len(names)), 1.0, self.pvalue), names, names)
        # Its import takes seconds, which printing a ranking should not pay.
        from scikit_posthocs import posthoc_nemenyi_friedman

        return pd.DataFrame(posthoc_nemenyi_friedman(self.ranks[names].to_numpy()).to_numpy(), names, names)

    def worse_than(self, strategy: str) -> list[str]:
        """Name the strategies significantly worse than this one; none unless `pvalue` is below `alpha`."""
        average = self.average
        check_choice("strategy", strategy, list(average.index))
        least = self.critical_difference if len(average) > 2 else 0
        return list(average.index[(average - average[strategy] > least) & (self.pvalue < self.alpha)])

    @property
    def _testable(self) -> bool:
        return min(self.ranks.shape) > 1

    @property
    def _approximable(self) -> bool:
        """Whether the F distribution holds, which takes many data sets and no ties."""
        sets, strategies = self.ranks.shape
        return sets >= 10 and sets * (strategies - 1) >= 60 and self.ranks.nunique(axis=1).min() == strategies

    def _verdict(self) -> str:
        if not self._testable:
            return "A test needs at least two data sets and two strategies."
        best = self.average.index[0]
        how = "by permutation:"
        if self._approximable:
            how = f"with Iman and Davenport's correction: F = {self.statistic:.2f},"
        test = (
            f"Friedman test {how} p = {self.pvalue:.2g}. "
            f"Critical difference at {self.alpha:g}: {self.critical_difference:.2f}."
        )
        if len(self.average) == 2:
            test = f"Exact sign test: p = {self.pvalue:.2g}."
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

    This follows Mohammed & Cawley's test for over-fitting in model selection. The strategy with the best
    average rank by `criterion` is flagged if it leads some rival significantly, and nothing is left of that
    lead by `metric`. So a study that is too small to show a difference flags nothing.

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
        level = tested.average.index[tested.average <= tested.average[name]]
        if rivals := [rival for rival in chosen.worse_than(name) if rival in level]:
            table.loc[name, "flagged"] = True
            table.loc[name, "reason"] = (
                f"{name} is significantly better than {', '.join(rivals)} by {METRICS[criterion]}, yet ranks "
                f"no better by {METRICS[metric]}."
            )
    return table


def _friedman(*ranks: np.ndarray, axis: int = -1) -> np.ndarray:
    """Compute the statistic from each strategy's ranks, with the data sets along `axis`."""
    centered = np.moveaxis(np.stack(ranks), axis, -1) - (len(ranks) + 1) / 2
    spread = (centered**2).sum(axis=(0, -1))
    return (len(ranks) - 1) * (centered.sum(axis=-1) ** 2).sum(axis=0) / np.where(spread, spread, 1)


def _wins(ranking: Ranking) -> pd.Series:
    return (ranking.ranks.eq(ranking.ranks.min(axis=1), axis=0) & ranking.means.notna()).sum()
