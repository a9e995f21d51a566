import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp.assessment.units import standard_error
from bayesgp.assessment.verdict import Entry, gap_error, judge, p_worse

ROWS = 64
QUIET = {"cores": 1, "progressbar": False}


def scores(gap, seed=0):
    """Scores whose sum is `gap`, with a standard error of 2."""
    return stats.zscore(np.random.default_rng(seed).normal(size=ROWS), ddof=1) / 4 + gap / ROWS


def chosen(*entries):
    return judge(entries, len(entries), ROWS, standard_error)["recommended"].argmax()


def test_without_optimism_it_is_a_paired_test():
    first, second = Entry(scores(0)), Entry(scores(4, 1))
    paired = stats.ttest_rel(second.elpd, first.elpd).statistic
    assert p_worse(first, second, ROWS, standard_error) == pytest.approx(stats.norm.cdf(paired))


@pytest.mark.parametrize("seed", range(20))
def test_one_of_two_fits_is_worse(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        Entry(scores(rng.normal(0, 9), [seed, i]), rng.normal(6, 6), "normal", bool(rng.integers(2)))
        for i in range(2)
    )
    assert p_worse(a, b, ROWS, standard_error) + p_worse(b, a, ROWS, standard_error) == pytest.approx(1)
    assert gap_error(a, b) >= standard_error(a.elpd - b.elpd)


def test_of_close_fits_the_one_that_overfits_least_is_recommended():
    tuned, calm = Entry(scores(3), 12.0, "normal"), Entry(np.zeros(ROWS), 4.0, "normal")
    sampled = Entry(scores(-1, 1), 6.0, "normal", True)
    assert (chosen(tuned, calm), chosen(tuned, calm, sampled)) == (1, 2)
    assert chosen(tuned._replace(elpd=scores(40)), calm, sampled) == 0
    assert chosen(tuned._replace(likelihood="log"), calm, sampled) == 0


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (70, 2))
    y = np.exp(np.sin(1.5 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=70))
    fits = {
        "<b>log</b>": bg.fit(bg.gp_model(X[:40], y[:40], transform="log"), "map", seed=0),
        "plain": bg.fit(bg.gp_model(X[:40], y[:40]), "laplace", seed=0, **QUIET),
    }
    return fits, (X[40:], y[40:])


@pytest.mark.filterwarnings("ignore:.*Pareto k")
@pytest.mark.parametrize("scheme", ["rows", "groups", "validation", "forecast"])
def test_a_needed_transform_beats_integration_under_every_scheme(skewed, scheme):
    fits, held_out = skewed
    given = {
        "rows": {"folds": 5},
        "groups": {"groups": np.arange(40) // 4, "folds": 5},
        "validation": {"validation": held_out},
        "forecast": {"forecast": 2, "along": "x0", "folds": 1},
    }[scheme]
    table = bg.compare(fits, **given, **QUIET)
    assert table["recommended"].to_dict() == {"<b>log</b>": True, "plain": False}
    z = -table["elpd_diff"]["plain"] / table["dse"]["plain"]
    assert table["p_worse"].tolist() == pytest.approx([0, stats.norm.cdf(z)])


def test_the_table_shows_a_verdict_and_stays_a_frame(skewed):
    fits, held_out = skewed
    table = bg.compare(fits, validation=held_out, baselines=True, **QUIET)
    assert isinstance(table, pd.DataFrame)
    assert table.verdict.startswith("Use '<b>log</b>'.")
    assert "Clearly worse" in repr(table)
    assert "nlp_loo" not in repr(table)
    assert "<b>log" not in table._repr_html_()
    assert "nlp_loo" in repr(table[["nlp_loo"]])
    assert not table.loc[["mean", "linear"], "recommended"].any()
    labels = bg.plots.comparison(table).get_legend_handles_labels()[1]
    assert {"recommended", "clearly worse"} <= set(labels)


def test_over_fitting_does_not_shield_a_fit_that_is_far_behind():
    assert (
        p_worse(
            Entry(scores(-100), 100.0, "normal"), Entry(scores(0, 1), 3.0, "normal"), ROWS, standard_error
        )
        > 0.975
    )


def test_fits_may_be_named_by_tuples():
    x = np.linspace(0, 6, 12)
    fits = {
        (method, 1): bg.fit(bg.gp_model(x, np.sin(x) + np.cos(9 * x) / 5), method, **QUIET)
        for method in ("ml", "map")
    }
    table = bg.compare(fits, folds=2, **QUIET)
    assert f"Use {table['recommended'].idxmax()!r}." in repr(table)
