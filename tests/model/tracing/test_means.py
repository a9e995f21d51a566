"""The mean at new rows is the one that was written, or is refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import base_data, quick_fit

X, y = base_data(12)
#: As many rows as X, so that numbers kept from the training rows would fit.
NEW = -3 * base_data(12, seed=1)[0]
#: A little beyond the training rows.
NEAR = np.array([X.max(axis=0) + 0.05, X.mean(axis=0)])
GROUP = np.arange(12) % 3
#: So small that a prediction is the mean alone.
FLAT = {"kernel": k.SE(amplitude=1e-7), "noise": 0.3}

MEANS = {
    "abs": lambda m, X, b: b[0] * m.abs(X[:, 0]),
    "clipped": lambda m, X, b: m.maximum(X @ b, -0.1) + m.exp(b[1] * X[:, 2]),
    "ones": lambda m, X, b: b[0] * m.ones(12) + (X * b).sum(axis=1),
    "transposed": lambda m, X, b: b @ X.T,
    "combination": lambda m, X, b: b[0] * (2 * m.ones(12) * X[:, 0] - X[:, 1] + 5),
}


def fitted(mean, X=X, symbolic=False, size=3):
    with pm.Model() as model:
        inputs = pm.Data("X", X) if symbolic else X
        bg.Marginal("y", inputs, y, mean=mean(inputs, pm.Normal("b", 0.2, shape=size)), **FLAT)
    fit = quick_fit(model, starts=1)
    return fit, fit.idata.posterior["b"].values[0, 0]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", MEANS)
def test_an_expression_is_evaluated_from_its_graph(name, symbolic):
    fit, b = fitted(lambda X, b: MEANS[name](pt, X, b), symbolic=symbolic)
    assert_allclose(fit.predict(NEW)["mean"], MEANS[name](np, NEW, b), atol=1e-8)


@pytest.mark.parametrize("form", ["numpy", "data", "function"])
def test_centering_stays_that_of_the_training_rows(form):
    def mean(X, b):
        return (X - X.mean(axis=0)) / X.std(axis=0) @ b

    fit, b = fitted((lambda _, b: lambda X: mean(X, b)) if form == "function" else mean, X, form == "data")
    new = NEAR if form == "numpy" else NEW[:2]
    assert_allclose(fit.predict(new)["mean"], (new - X.mean(axis=0)) / X.std(axis=0) @ b, atol=1e-8)


def test_a_functions_extremes_stay_those_of_the_training_rows():
    with pm.Model() as model:
        b = pm.HalfNormal("b")
        functions = {
            "mean": lambda X: b * (X[:, 0] - X[:, 0].min()),
            "noise": lambda X: b * X[:, 1] / X[:, 1].max(),
        }
        bg.Marginal("y", X, y, kernel=FLAT["kernel"], **functions)
    fit = quick_fit(model, starts=1)
    b, predicted = fit.idata.posterior["b"].item(), fit.predict(-NEW)
    assert_allclose(predicted["mean"], b * (-NEW[:, 0] - X[:, 0].min()), atol=1e-8)
    assert_allclose(predicted["sd"], b * -NEW[:, 1] / X[:, 1].max(), atol=1e-6)


def test_a_pm_gp_mean_that_reads_other_rows_keeps_those_of_training():
    class Centered(pm.gp.mean.Mean):
        def __call__(self, X):
            return b * (X[:, 0] - X[:, 0].mean())

    with pm.Model() as model:
        b = pm.Normal("b")
        gp = pm.gp.Marginal(mean_func=Centered(), cov_func=pm.gp.cov.ExpQuad(3, 1.0))
        gp.marginal_likelihood("y", X, y, sigma=0.3)
    fit = quick_fit(model, gp=gp, starts=1)
    expected = fit.idata.posterior["b"].item() * (NEW[:, 0] - X[:, 0].mean())
    assert_allclose(fit.predict(NEW, term="mean")["mean"], expected)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("width", [12, 30])
def test_a_linear_mean_with_as_many_inputs_as_rows_or_more(width, symbolic):
    wide, new = np.split(np.random.default_rng(0).normal(size=(15, width)), [12])
    fit, b = fitted(lambda X, b: 1 + X @ b, wide, symbolic, width)
    assert_allclose(fit.predict(new)["mean"], 1 + new @ b, atol=1e-8)


@pytest.mark.parametrize(
    "mean",
    [
        lambda X, b: b[GROUP],
        lambda X, b: pt.switch(y > -99, b[0], b[1]),
        lambda X, b: b[0] * pt.arange(12),
        lambda X, b: b[0] * pt.cumsum(X[:, 0]),
        lambda X, b: b[0] * pm.Data("other", y**2),
        lambda X, b: X @ b + pm.Normal("z", shape=12),
    ],
)
def test_what_x_does_not_determine_is_refused(mean):
    with pytest.raises(ValueError, match="mean=lambda X"):
        fitted(mean, symbolic=True)[0].predict(NEW)


def test_names_in_a_function_and_an_effect_per_category():
    table = pd.DataFrame({"site": np.array(list("pqr"))[GROUP], "x": X[:, 0]})
    new = pd.DataFrame({"x": [4.0, 5.0], "site": ["r", "p"]})
    for mean in (
        lambda _, b: lambda X: X["site"] @ b + b[0] * X["x"],
        lambda _, b: lambda X: X[["site=p", "site=q", "site=r"]] @ b + b[0] * X[:, 3],
        lambda X, b: b[GROUP] + b[0] * X["x"].to_numpy(),
    ):
        fit, b = fitted(mean, table)
        assert_allclose(fit.predict(new)["mean"], b[[2, 0]] + b[0] * new["x"], atol=1e-8)
    with pytest.raises(ValueError, match="Unknown column 'z'"):
        fitted(lambda _, b: lambda X: X["z"], table)


def test_an_intervention_reaches_a_mean_function():
    model = fitted(lambda _, b: lambda X: X**2 @ b)[0].model
    assert_allclose(quick_fit(pm.do(model, {"b": np.ones(3)})).predict(NEW)["mean"], (NEW**2).sum(axis=1))


def test_numbers_per_row_are_extended_only_if_linear():
    assert_allclose(
        fitted(lambda X, b: b[0] * 0 + X @ [1, 2, 3])[0].predict(NEAR[1:])["mean"], NEAR[1:] @ [1, 2, 3]
    )
    with pm.Model() as model:
        bg.Marginal("y", X, y, mean=X @ [1, 2, 3], **FLAT)
    assert_allclose(quick_fit(model).predict(NEAR[1:])["mean"], NEAR[1:] @ [1, 2, 3])
    with pm.Model() as model:
        bg.Marginal("y", X, y, mean=X[:, 0] ** 2, **FLAT)
    with pytest.raises(ValueError, match="mean=lambda X"):
        quick_fit(model).predict(NEW)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize(
    ("compute", "beyond"),
    [
        (np.abs, -0.1),
        (lambda x: np.maximum(x, 0), -0.1),
        (lambda x: abs(x - 1), 1.1),
        (lambda x: x.clip(0, 1), 2),
    ],
)
def test_an_array_from_numpy_is_not_extended_past_a_possible_kink(compute, beyond, learned):
    x = np.linspace(0.02, 0.98, 12)
    with pm.Model() as model:
        bg.Marginal("y", x, y, mean=(pm.Normal("b", 2, 1e-9) if learned else 2) * compute(x), **FLAT)
    fit = quick_fit(model, starts=1)
    assert_allclose(fit.predict([0.5, 0.99])["mean"], 2 * compute(np.array([0.5, 0.99])), atol=1e-7)
    with pytest.raises(ValueError, match=r"pm\.math in place of NumPy"):
        fit.predict([beyond])


def test_a_function_written_in_numpy_is_told_to_use_pm_math():
    with pytest.raises(TypeError, match=r"pm\.math in place of NumPy"):
        fitted(lambda _, b: lambda X: b[0] * X.to_numpy()[:, 0])
