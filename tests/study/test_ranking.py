import itertools
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp.study import overfitting, published, rank
from tests.study.cases import made_up


@pytest.mark.parametrize("seed", range(6))
def test_tests_agree_with_other_libraries(seed):
    rng = np.random.default_rng(seed)
    sets, count = rng.integers(5, 14), rng.integers(3, 8)
    values = (rng.normal(size=(sets, count)) + 0.4 * np.arange(count)).round(seed % 2 * 6)
    ranking = rank(made_up(values))
    assert ranking.chi2 == pytest.approx(stats.friedmanchisquare(*values.T).statistic)
    # Iman and Davenport's F is that of a two-way analysis of variance on the ranks.
    ranks = stats.rankdata(values, axis=1)
    F = (
        sets
        * ranks.mean(axis=0).var(ddof=1)
        / (((ranks - ranks.mean(axis=0)) ** 2).sum() / ((sets - 1) * (count - 1)))
    )
    assert ranking.statistic == pytest.approx(F)
    gaps = np.abs(np.subtract.outer(ranks.mean(axis=0), ranks.mean(axis=0)))
    expected = stats.studentized_range.sf(gaps / np.sqrt(count * (count + 1) / (12 * sets)), count, np.inf)
    np.testing.assert_allclose(ranking.pairwise.sort_index().sort_index(axis=1), expected, atol=1e-8)


def exact_pvalue(values):
    """Convolves each data set's arrangements into the distribution of the rank sums."""
    ranks = stats.rankdata(values, axis=1)
    counts = Counter({(0,) * ranks.shape[1]: 1})
    for row in ranks.tolist():
        before, counts = counts, Counter()
        for (sums, count), order in itertools.product(before.items(), itertools.permutations(row)):
            counts[tuple(sorted(map(sum, zip(sums, order, strict=True))))] += count
    observed = (ranks.sum(axis=0) ** 2).sum()
    return sum(n for sums, n in counts.items() if sum(s**2 for s in sums) >= observed) / counts.total()


@pytest.mark.parametrize(
    ("sets", "count", "digits", "error"),
    [(8, 2, 6, 0), (30, 2, 0, 0), (4, 3, 6, 0), (5, 3, 0, 0), (3, 4, 0, 0), (12, 3, 6, 4), (32, 3, 0, 4)],
)
def test_two_strategies_few_sets_and_ties_get_the_exact_probability(sets, count, digits, error):
    values = (np.random.default_rng(sets).normal(size=(sets, count)) + 0.3 * np.arange(count)).round(digits)
    exact = exact_pvalue(values)
    tolerance = 1e-12 + error * np.sqrt(exact * (1 - exact) / 50_000)
    assert rank(made_up(values)).pvalue == pytest.approx(exact, abs=tolerance)


def test_many_sets_without_ties_get_the_f_test():
    ranking = rank(made_up(np.random.default_rng(0).normal(size=(11, 7))))
    assert ranking.pvalue == pytest.approx(stats.f.sf(ranking.statistic, 6, 60))


@pytest.mark.parametrize(
    ("wins", "losses", "ties", "p"), [(7, 1, 0, 18 / 256), (6, 0, 20, 1 / 32), (0, 0, 3, 1)]
)
def test_the_sign_test_alone_judges_two_strategies(wins, losses, ties, p):
    ranking = rank(made_up([[1, 2]] * wins + [[2, 1]] * losses + [[1, 1]] * ties))
    assert [ranking.pvalue, ranking.pairwise.loc["A", "B"]] == pytest.approx([p, p])
    assert ranking.worse_than("A") == ["B"] * (p < 0.05)
    assert "sign test" in repr(ranking)


@pytest.mark.parametrize(
    ("count", "alpha", "q"), [(2, 0.05, 1.960), (4, 0.05, 2.569), (7, 0.05, 2.949), (4, 0.1, 2.291)]
)
def test_critical_difference_follows_the_tabulated_values(count, alpha, q):
    ranking = rank(made_up(np.random.default_rng(0).normal(size=(14, count))), alpha=alpha)
    assert ranking.critical_difference == pytest.approx(q * np.sqrt(count * (count + 1) / 84), rel=5e-4)


def test_agreement_among_few_sets_gets_its_exact_probability():
    orders = list(itertools.permutations(range(3)))
    share = np.mean([first == second for first in orders for second in orders])
    assert rank(made_up([[1, 2, 3], [1, 2, 3]])).pvalue == pytest.approx(share)


def test_degenerate_studies():
    assert rank(made_up(np.ones((4, 3)))).pvalue == 1
    for values in ([[1, 2, 3]], [[1], [2]]):
        ranking = rank(made_up(values))
        assert np.isnan([ranking.pvalue, ranking.critical_difference]).all()
        assert "at least two" in repr(ranking)
    assert rank(made_up([[1, 2], [2, 1]]).sel(dataset="d1")).average.to_dict() == {"B": 1, "A": 2}


def test_failures_rank_below_every_success():
    nan = np.nan
    ranking = rank(made_up([[[0, nan], [9, 9], [nan, nan], [5, 5]]] * 2))
    assert ranking.average.to_dict() == {"D": 1, "B": 2, "A": 3, "C": 4}
    assert ranking.failures.sum().tolist() == [2, 0, 4, 0]


def test_an_unfinished_study_is_ranked_on_paired_replications_only():
    results = made_up([[[1, 100], [2, np.nan]], [[1, 1], [np.nan, np.nan]]])
    results["status"] = results["status"].where(results["status"] == "ok", "not run")
    with pytest.warns(UserWarning, match="Not ranking on 'd1'"):
        ranking = rank(results)
    assert ranking.means.values.tolist() == [[1, 2]]


def test_a_metric_that_a_strategy_lacks_is_refused():
    with pytest.raises(ValueError, match="'B' has no finite nle"):
        rank(made_up([[1, 2]] * 2, nle=[[1, np.nan]] * 2), "nle")


@pytest.mark.parametrize(
    ("mse", "reason"),
    [
        ([[1, 2, 3]] * 12, ""),
        ([[3, 1, 2]] * 12, "significantly better than B, C"),
        ([[2, 1, 3]] * 12, "significantly better than B by"),
        ([[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 4, "significantly better than B, C"),
        ([[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 3 + [[1, 2, 3]] * 3, ""),
    ],
)
def test_overfitting_flags_a_win_that_the_test_rows_do_not_confirm(mse, reason):
    table = overfitting(made_up(mse, nle=[[1, 2, 3]] * 12))
    assert table["flagged"].tolist() == [bool(reason), False, False]
    assert reason in table.loc["A", "reason"]


@pytest.mark.slow
def test_overfitting_needs_a_significant_lead():
    assert not overfitting(made_up([[2, 1]] * 2, nle=[[1, 2]] * 2))["flagged"].any()
    rng = np.random.default_rng(0)
    by_chance = [overfitting(made_up(*rng.uniform(size=(2, 8, 2))))["flagged"].any() for _ in range(20)]
    assert np.mean(by_chance) <= 0.05


def test_claims_are_judged_from_the_results():
    names = list(bg.study.seven_kernels())
    nle = [[2, 1, 3, 4, 5, 6, 7]] * 12
    level = [[*np.roll(np.arange(6), shift), 9] for shift in range(12)]
    assert published.claims(made_up(level, nle, names))["agrees"].tolist() == ["yes"] * 3
    assert published.claims(made_up(nle, level, names))["agrees"].tolist() == ["no", "yes", "no"]


def test_the_diagram_joins_those_within_the_critical_difference_and_keeps_names_as_text():
    ranking = rank(made_up([[1, 2, 3]] * 10, names=["$\\x$", "<b>", "{a}"]), alpha=0.01)
    ax = bg.plots.critical_difference(ranking)
    ax.figure.canvas.draw()
    bars = [tuple(line.get_xdata()) for line in ax.lines if line.get_linewidth() == 4]
    assert 1 < ranking.critical_difference < 2
    assert sorted(bars) == [(1, 2), (2, 3)]
    assert ax.texts[0].get_text() == r"\$\x\$ (1.00) "
    plt.close(ax.figure)
