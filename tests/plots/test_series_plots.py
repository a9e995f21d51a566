import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

T = np.arange(30.0)
X = pd.DataFrame(
    {"$day": pd.date_range("2020-01-01", periods=30, tz="Europe/Paris"), "site": list("ab") * 15}
)
Y = 5 + 0.3 * T + np.sin(T) + 0.1 * np.random.default_rng(0).normal(size=30)
KERNEL = k.SE(20.0, 3.0, columns=0) + k.Periodic(1.0, 1.0, period=2 * np.pi, columns=0)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("mean", ["constant", "linear"])
def test_the_panels_of_terms_add_up_to_y(width, mean):
    fit = quick_fit(bg.gp_model(X.iloc[:, :width], Y, kernel=KERNEL, noise=0.1, mean=mean), starts=1)
    panels = bg.plots.terms(fit)
    first = ["mean + se"] if mean == "constant" else ["mean", "se"]
    assert [panel.get_title("left").partition("(")[0] for panel in panels] == [
        *first,
        "periodic",
        "remainder of y",
    ]
    days = panels[-1].lines[-1].get_xydata()[:, 0]
    curves = [np.vstack([line.get_xydata() for line in panel.lines]) for panel in panels[:-1]]
    total = sum(np.interp(days, *xy[xy[:, 0].argsort()].T) for xy in curves)
    np.testing.assert_allclose(total + panels[-1].lines[-1].get_ydata(), Y, atol=1e-6)
    panels[0].figure.canvas.draw()
    with pytest.raises(ValueError, match=f"{len(panels)} panels"):
        bg.plots.terms(fit, ax=panels[0])


def test_forecasts_by_horizon():
    fit = quick_fit(bg.gp_model(X, Y, kernel=KERNEL, noise=0.1))
    result, table = bg.loo(fit, forecast=3, cores=1), bg.compare({"_$": fit}, forecast=3, baselines=True)
    for drawn in (result, table):
        error, coverage = bg.plots.forecast(drawn)
        np.testing.assert_allclose(error.lines[0].get_ydata(), result.horizons["rmse"])
        np.testing.assert_allclose(coverage.lines[1].get_ydata(), result.horizons["coverage"])
    assert len(error.get_legend().get_texts()) == 4
    error.figure.canvas.draw()
    with pytest.raises(TypeError, match="forecast=h"):
        bg.plots.forecast(fit)


def test_a_term_is_drawn_without_the_doubt_about_its_level():
    fit = quick_fit(bg.gp_model(X.iloc[:, :1], Y, kernel=KERNEL, noise=0.1), starts=1)
    panels = bg.plots.terms(fit)
    draws = fit.sample_functions(X, term="periodic", draws=4000, seed=0).values
    ends = np.quantile(draws[:, 0] - draws.mean(axis=1), [0.05, 0.95])
    x, band = panels[1].collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose([band[x == x.min()].min(), band[x == x.min()].max()], ends, atol=0.01)
    assert np.ptp(ends) < draws[:, 0].std()


def test_grouped_terms_run_along_the_number_with_a_curve_for_each_level():
    rows = pd.DataFrame({"id": np.repeat([7, 3, 5], 10), "t": T % 10})
    kernel = k.SE(3.0, 1.0) + k.Group(2.0, columns="id")
    shared, own, rest = bg.plots.terms(quick_fit(bg.gp_model(rows, Y, kernel=kernel), starts=1))
    assert (rest.get_xlabel(), len(shared.lines), len(own.lines)) == ("t", 1, 3)
    assert {text.get_text() for text in own.get_legend().get_texts()} == {"3", "5", "7"}


def test_each_term_is_split_by_its_own_levels_only():
    rows = pd.DataFrame({"id": np.repeat(range(15), 2), "arm": np.repeat(["a", "b", "c"], 10), "t": T % 2})
    kernel = k.Group(1.0, columns="arm") * k.SE(3.0, 1.0) + k.Group(2.0, columns="id")
    fit = quick_fit(bg.gp_model(rows, Y, kernel=kernel, noise=0.1))
    arms, subjects, _ = bg.plots.terms(fit)
    assert fit.terms == ["mean", "group(arm)*se(t)", "group(id)"]
    assert [text.get_text() for text in arms.get_legend().get_texts()] == ["a", "b", "c"]
    assert (
        len({str(line.get_color()) for line in subjects.lines})
        == len(subjects.get_legend().get_texts())
        == 15
    )


def test_the_effects_of_many_subjects_are_ranked_and_keep_their_names():
    rows = pd.DataFrame({"id": np.arange(30) % 25, "t": T})
    fit = quick_fit(bg.gp_model(rows, Y, kernel=k.SE(3.0, 1.0) + k.Group(2.0, columns="id"), noise=0.1))
    (panel,), means = bg.plots.effects(fit, "id"), bg.effects(fit, "id")["mean"].to_series()
    heights = panel.lines[0].get_ydata()
    np.testing.assert_allclose(heights, np.sort(means))
    names = [label.get_text().split()[0] for label in panel.get_xticklabels()]
    np.testing.assert_allclose(heights[panel.get_xticks().astype(int)], means.rename(str)[names])
    assert len(names) == 16
    assert len(bg.plots.effects(fit, "t", by="id")[0].get_legend().get_texts()) == 10


def test_a_stack_of_two_scales_shows_the_heavier():
    fits = {
        str(t): quick_fit(bg.gp_model(X, Y, kernel=KERNEL, noise=0.1, transform=t), starts=1)
        for t in (None, "log")
    }
    mixed, alone = bg.plots.terms(bg.stack(fits, {"None": 0.3, "log": 0.7})), bg.plots.terms(fits["log"])
    assert mixed[0].get_title("right") == "terms on the transformed scale; fits with 70% of the weight"
    for one, other in zip(mixed, alone, strict=True):
        np.testing.assert_allclose(one.lines[-1].get_ydata(), other.lines[-1].get_ydata())
