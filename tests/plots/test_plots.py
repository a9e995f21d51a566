from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp._parallel.run import Run
from bayesgp.methods.validation import held_out_objective
from tests.helpers import base_data, quick_fit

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


@pytest.mark.parametrize("criterion", ["nlpd", "mse"])
def test_optimization_draws_the_error_on_the_validation_rows(ax, criterion):
    X, y = base_data(40)
    fit = quick_fit(bg.gp_model(X, y, kernel="se"), "validation", criterion=criterion, fraction=0.3)
    drawn = bg.plots.optimization(fit, *base_data(20, 1), ax=ax).lines[0].get_ydata()
    held = np.isin(np.arange(40), held_out_objective(fit.posed, Run(0), 0.3).held)
    at = {name: values.values[0, 0] for name, values in fit.idata.posterior.items()}
    K = bg.kernels.SE(at["lengthscale"], at["amplitude"])(X) + at["noise"] ** 2 * np.eye(40)
    gain = np.linalg.solve(K[~held][:, ~held], K[~held][:, held]).T
    error = (y - y.mean())[held] - gain @ (y - y.mean())[~held]
    sd = np.sqrt(np.diag(K[held][:, held] - gain @ K[~held][:, held]))
    expected = np.mean(error**2) if criterion == "mse" else -stats.norm(0, sd).logpdf(error).mean()
    assert drawn[-1] == pytest.approx(expected, rel=1e-4)
    assert ax.get_ylabel() == f"validation rows: {criterion.upper()}"


def test_optimization_draws_the_training_error(ax):
    X, y = base_data(120)
    fit = quick_fit(bg.gp_model(X, y, solver=bg.solvers.Sparse(6)), "train-mse", starts=1)
    drawn = bg.plots.optimization(fit, X, y, ax=ax).lines[0].get_ydata()
    assert_allclose(drawn, ax.figure.axes[1].lines[0].get_ydata(), rtol=1e-6)


def own_linear_mean(X, y):
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.LogNormal("ls", -1, 1), columns=0)
        bg.Marginal("y", X, y, kernel=kernel, noise=0.2, mean=pm.Normal("slope", 0, 50) * X[:, 1])
    return model


@pytest.mark.parametrize("make", [partial(bg.gp_model, mean="linear"), own_linear_mean])
def test_relevance_sees_a_linear_mean(ax, make):
    X, y = base_data()
    bg.plots.relevance(quick_fit(make(X, y + 30 * X[:, 1])), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["x1", "x0"]
    assert not ax.get_title()


def test_a_point_fit_shows_the_uncertainty_of_its_slopes(ax):
    X, y = base_data()
    fit = quick_fit(bg.gp_model(X, y + 3 * X[:, 1], mean="linear"))
    grid, density = bg.plots.prior_posterior(fit, "slope[x1]", ax=ax).lines[0].get_data()
    drawn = np.interp([0.05, 0.95], np.cumsum(density) / density.sum(), grid)
    assert_allclose(drawn, fit.summary().loc["slope[x1]", ["5%", "95%"]], atol=0.05)
    intervals = bg.plots.relevance(fit, ax=ax.twinx()).collections[0].get_segments()
    assert all(low < high for (low, _), (high, _) in intervals)


def test_relevance_does_not_rank_a_nearly_isotropic_fit(ax):
    bg.plots.relevance(quick_fit(bg.gp_model(*base_data(), prior=bg.priors.Shrinkage(30))), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1", "x2"]
    assert ax.get_title().startswith("No ranking")


@pytest.mark.parametrize("columns", [[2019, 7, 3], [2, 0, 1]])
def test_whole_numbers_work_as_column_labels(ax, columns):
    X, y = base_data()
    fit = quick_fit(bg.gp_model(pd.DataFrame(X, columns=columns), y))
    name, value = f"lengthscale[{columns[0]}]", fit.idata.posterior["lengthscale"].values[0, 0, 0]
    assert bg.plots.prior_posterior(fit, name, ax=ax).lines[-1].get_xdata()[0] == value
    assert bg.plots.profile(fit, name, ax=ax).lines[-1].get_xdata()[0] == value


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
