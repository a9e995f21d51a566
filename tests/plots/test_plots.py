import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.helpers import base_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAME = r"$\broken{$"


def table(rows, seed):
    X, y = base_data(rows, seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(400 * X[:, 1]), unit="D")
    return pd.DataFrame({NAME: X[:, 0], "day": days, "kind": np.where(X[:, 2] > 0.5, "a", "b")}), y


X, y = table(40, 0)


@pytest.fixture(scope="module")
def fits():
    return {method: bg.fit(bg.gp_model(X, y), method, seed=0, cores=1) for method in ("ml", "laplace")}


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def test_comparison(fits, ax):
    result = bg.compare({NAME: fits["ml"], "laplace": fits["laplace"]}, folds=4)
    assert bg.plots.comparison(result, ax=ax) is ax
    assert_allclose(ax.lines[-1].get_xdata(), result["elpd_plugin"])


@pytest.mark.parametrize("name", ["elpd", "lengthscale", "nle"])
def test_path(ax, name):
    result = bg.regularization_path(bg.gp_model(X, y), strengths=[0.3, 3], folds=2, starts=1)
    assert_allclose(
        bg.plots.path(result, name, ax=ax).lines[0].get_xydata()[:, 1],
        result[name].values.reshape(2, -1)[:, 0],
    )


def test_optimization_ends_at_the_fit(fits, ax):
    held_out = table(50, 1)
    bg.plots.optimization(fits["ml"], *held_out, ax=ax)
    ends = [a.lines[0].get_ydata()[-1] for a in ax.figure.axes]
    assert_allclose(ends, [fits["ml"].criteria["nle"], fits["ml"].score(*held_out)["mse"]], rtol=1e-4)


def test_profile_has_its_minimum_at_the_fit(fits, ax):
    name = f"lengthscale[{NAME}]"
    x, nle = bg.plots.profile(fits["ml"], name, ax=ax).lines[0].get_data()
    assert x[nle.argmin()] == pytest.approx(fits["ml"].summary()["value"][name])


def test_surface_marks_the_fit(fits, ax):
    marker = bg.plots.surface(fits["ml"], "amplitude", "noise", ax=ax).lines[0].get_xydata()[0]
    assert_allclose(marker, fits["ml"].summary()["value"][["amplitude", "noise"]])


def test_prior_posterior_marks_point_estimates(fits, ax):
    bg.plots.prior_posterior(fits, "noise", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["prior", "ml", "laplace"]
    assert ax.lines[0].get_xdata()[0] == fits["ml"].summary()["value"]["noise"]


def test_relevance_puts_the_irrelevant_input_last(fits, ax):
    assert [label.get_text() for label in bg.plots.relevance(fits["laplace"], ax=ax).get_yticklabels()][
        1:
    ] == ["day", "kind"]


@pytest.mark.parametrize("along", [NAME, "day", "kind"])
def test_prediction_is_a_slice(fits, ax, along):
    row = X.iloc[[X[along].argmin()]]
    mean = bg.plots.prediction(fits["ml"], along, at=row.iloc[0].drop(along), ax=ax).lines[0].get_ydata()
    assert mean[0] == pytest.approx(float(fits["ml"].predict(row)["mean"][0]))


def test_unknown_names_are_refused(fits):
    with pytest.raises(ValueError, match="Did you mean 'noise'"):
        bg.plots.profile(fits["ml"], "nois")
