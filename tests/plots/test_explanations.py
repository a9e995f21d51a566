import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.explain.cases import Y, fitted
from tests.helpers import base_data, quick_fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labelled(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label))


def test_effects_come_in_order_on_one_axis_over_partial_residuals():
    fit, X = fitted("gaussian")
    panels = bg.plots.effects(fit)
    assert [ax.get_xlabel().split()[0] for ax in panels] == list(bg.importance(fit).index)
    assert len({ax.get_ylim() for ax in panels}) == 1
    doses, partial = labelled(panels[0], "partial").get_data()
    expected = bg.effects(fit, "dose", grid=X["dose"])["mean"].values + Y - fit.predict(X)["mean"].values
    np.testing.assert_allclose(partial[np.argsort(doses)], expected[np.argsort(X["dose"])], atol=0.01)


def test_the_curve_is_dotted_past_the_data():
    (ax,) = bg.plots.effects(fitted("poisson")[0], "dose", grid=np.linspace(0, 20, 21))
    x, solid = labelled(ax, "expected").get_data()
    assert np.isnan(solid[x > 11]).all() and np.isfinite(solid[x == 6]).all()


def test_by_gives_a_curve_for_each_level_in_the_users_axes():
    ax = plt.subplots()[1]
    bg.plots.effects(fitted("gaussian")[0], "day", by="site", slope=True, ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "site = north",
        "site = south",
        "site = west",
    ]
    with pytest.raises(ValueError, match="one ax for each"):
        bg.plots.effects(fitted("gaussian")[0], ["day", "dose"], ax=ax)


def test_correlated_inputs_are_marked_and_names_stay_text():
    X, y = base_data()
    table = pd.DataFrame({r"$\bad{$": X[:, 0], "twin": 2 * X[:, 0], "_free": X[:, 1]})
    with pm.Model() as model:
        bg.Marginal("y", table, y, kernel=k.SE(0.5, 1.0), noise=0.2)
    fit = quick_fit(model)
    ax = bg.plots.importance(bg.importance(fit))
    assert sum(label.get_text().endswith("*") for label in ax.get_yticklabels()) == 2
    for each in (ax, bg.plots.effects(fit, by=table.columns[0])[0]):
        each.figure.canvas.draw()


@pytest.mark.parametrize("case", ["gaussian", "classes"])
def test_overview_shows_the_fair_predictions(case):
    fit = fitted(case)[0]
    panels = bg.plots.overview(fit, progressbar=False, cores=1)
    if case == "classes":
        assert sum(bar.get_height() for bar in panels[0].patches) == len(Y)
    else:
        shown = np.concatenate([line.get_ydata() for line in panels[1].lines[:2]])
        fair = bg.loo_predict(fit, progressbar=False, cores=1)["residual"]
        np.testing.assert_allclose(np.sort(shown), np.sort(fair))
    assert panels[3].get_yticklabels()[0].get_text() == "dose"


def test_a_band_between_far_rows_does_not_set_the_scale_and_ticks_stay_apart():
    X, y = base_data()
    table = pd.DataFrame({"income": np.append(5e4 * X[1:, 0], 6e5), "flag": X[:, 1] > 0.5})
    with pm.Model() as model:
        bg.Marginal("y", table, y, kernel=k.SE([5e4, 50.0], 30.0), noise=0.3)
    fit = quick_fit(model)
    income, flag = bg.plots.effects(fit, ["income", "flag"])
    assert np.ptp(income.get_ylim()) < 3 * np.ptp(y) and list(flag.get_xticks()) == [0, 1]
    income.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in income.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert np.ptp(bg.plots.effects(fit, "income", grid=30)[0].get_ylim()) > 90


def test_each_class_gets_its_curve():
    x = np.linspace(0, 3, 24)
    fit = quick_fit(
        bg.gp_model(
            x,
            np.array(["a", "b", "c"])[(x + np.cos(9 * x) / 2).clip(0, 2).astype(int)],
            likelihood="categorical",
        ),
        starts=1,
    )
    (panel,) = bg.plots.effects(fit, 0, grid=[0.0, 3.0])
    drawn = [line.get_ydata() for line in panel.lines if line.get_label().startswith("class = ")]
    np.testing.assert_allclose(np.transpose(drawn), bg.effects(fit, 0, grid=[0.0, 3.0])["mean"])
