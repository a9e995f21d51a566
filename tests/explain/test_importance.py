import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.explain.cases import CASES, fitted
from tests.helpers import base_data, quick_fit


def test_ishigami_has_its_known_shares():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (400, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=k.SE([2.5, 1.5, 3.0], 30.0), noise=0.01)
    table = bg.importance(quick_fit(model))
    assert list(table.index) == ["x0", "x1", "x2"]
    # The rows are a sample, so their spread is not quite the cube's.
    np.testing.assert_allclose(table["main"], [0.314, 0.442, 0.0], atol=0.04)
    np.testing.assert_allclose(table["total"], [0.558, 0.442, 0.244], atol=0.04)


@pytest.mark.parametrize("case", CASES)
def test_shares_are_those_of_the_predictions_on_a_full_grid(case):
    fit, X = fitted(case)
    full = X[["dose"]].merge(X[["site"]].drop_duplicates(), how="cross").merge(X[["day"]][:8], how="cross")
    full["size"] = X["size"].quantile(0.5, interpolation="nearest")
    f = fit.predict(full)["mean"].values.reshape(len(X), 3, 8)
    table = bg.importance(fit)
    for axis, name in enumerate(["dose", "site", "day"]):
        main = f.mean(axis=tuple({0, 1, 2} - {axis})).var() / f.var()
        assert table.loc[name, "main"] == pytest.approx(main, abs=0.015)
        assert table.loc[name, "total"] == pytest.approx(f.var(axis=axis).mean() / f.var(), abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["gaussian", "laplace", "poisson"])
def test_the_interval_is_that_of_whole_functions(case):
    fit, X = fitted(case)
    full = X[["dose"]].merge(X[["site"]].drop_duplicates(), how="cross").merge(X[["day"]][:8], how="cross")
    full["size"] = 1.0
    f = fit.sample_functions(full, draws=1000, seed=0).values.reshape(-1, len(X), 3, 8)
    table = bg.importance(fit)
    for axis, name in enumerate(["dose", "site", "day"], 1):
        ends = np.quantile(f.var(axis=axis).mean(axis=(1, 2)) / f.var(axis=(1, 2, 3)), [0.05, 0.95])
        found = table.loc[name, ["lower", "upper"]].to_numpy(float)
        np.testing.assert_allclose(found, ends, atol=0.25 * np.ptp(ends) + 0.01)


def test_an_input_that_acts_through_the_mean_comes_first():
    X, y = base_data()
    with pm.Model() as model:
        kernel = k.SE([0.3, 2.0], 1.0, columns=[0, 1])
        bg.Marginal("y", X, y + 30 * X[:, 2], kernel=kernel, noise=0.2, mean=lambda X: 30 * X[:, 2])
    assert bg.importance(quick_fit(model)).loc["x2", "main"] > 0.98


def test_inputs_that_determine_each_other_are_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 6)), columns=["a", "b", "c", "d", "free", "e"])
    X = X.assign(twin=X.a + 0.2 * rng.normal(size=100), sum=X.b + X.c, square=X.d**2)
    X["sign"] = pd.qcut(X.e, 5, labels=list("vwxyz"))
    with pm.Model() as model:
        bg.Marginal("y", X, X.a + X.b, kernel=k.SE(5.0, 2.0), noise=0.1)
    found = bg.importance(quick_fit(model))["correlated_with"]
    expected = {"a": "twin", "twin": "a", "sum": "b, c", "d": "square", "free": "", "sign": "e"}
    assert found[list(expected)].to_dict() == expected


def test_many_inputs_and_few_rows_are_not_correlated_by_chance():
    X = np.random.default_rng(0).normal(size=(40, 30))
    with pm.Model() as model:
        bg.Marginal("y", X, X[:, 0], kernel=k.SE(8.0, 2.0), noise=0.1)
    assert not bg.importance(quick_fit(model))["correlated_with"].any()


def test_a_sole_input_has_it_all_and_a_model_is_refused():
    X, y = base_data()
    model = bg.gp_model(X[:, 0], y)
    np.testing.assert_allclose(bg.importance(quick_fit(model)).iloc[0, :4].to_numpy(float), 1.0)
    with pytest.raises(TypeError, match="Expected a Fit"):
        bg.importance(model)


def test_an_input_that_only_helps_to_predict_another_is_not_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["mass", "year"])
    X["length"] = X.mass + 0.3 * X.year + 0.43 * rng.normal(size=600)
    with pm.Model() as model:
        bg.Marginal("y", X, X.mass, kernel=k.SE(5.0, 2.0), noise=0.1)
    found = bg.importance(quick_fit(model))["correlated_with"]
    assert found.to_dict() == {"mass": "length", "length": "mass", "year": ""}
