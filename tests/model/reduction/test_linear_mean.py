"""Normal variables that enter the mean linearly are integrated out."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, finite_difference, quick_fit

X, y = base_data(20)
NEW = 2 * base_data(4, seed=1)[0]
KERNEL, NOISE = k.SE(0.3, 0.8), 0.25
COVARIANCE = np.array([[1.0, 0.5, 0.0], [0.5, 2.0, 0.3], [0.0, 0.3, 0.5]])


def own(mean, **more):
    with pm.Model() as model:
        bg.Marginal("y", X, y, mean=mean(), **{"kernel": KERNEL, "noise": NOISE} | more)
    return model


def trial(seed=3, rows=80):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(50, 10, rows), "treated": rng.integers(0, 2, rows)})
    return table, 0.1 * table["age"] + 2 * table["treated"] + rng.normal(size=rows)


#: Each has the slopes' prior mean and covariance.
SLOPES = {
    "independent": (lambda: pm.Normal("b", 0.5, [1, 2, 3]), 0.5, np.diag([1.0, 4, 9])),
    "correlated": (lambda: pm.MvNormal("b", np.ones(3), COVARIANCE), 1.0, COVARIANCE),
    "centered": (lambda: pm.Normal("b", pm.Normal("m", 1, 2), 0.5, shape=3), 1.0, 4 + np.eye(3) / 4),
    "scaled": (lambda: pm.Deterministic("b", 3 * pm.Normal("z", shape=3) - 1), -1.0, 9 * np.eye(3)),
}


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("name", SLOPES)
def test_evidence_predictions_and_slopes_are_those_of_the_joint_normal(name, as_function):
    slopes, level, prior = SLOPES[name]
    fit = quick_fit(own(lambda: (lambda b: (lambda X: X @ b) if as_function else X @ b)(slopes())), "ml")
    level, joint = np.full(3, level), KERNEL(X) + X @ prior @ X.T + NOISE**2 * np.eye(20)
    assert_allclose(fit.criteria["nle"], -stats.multivariate_normal(X @ level, joint).logpdf(y))

    def given_y(cross, mean, variance):
        gains = np.linalg.solve(joint, cross)
        return mean + (y - X @ level) @ gains, np.sqrt(variance - (cross * gains).sum(axis=0))

    line, line_variance = X @ prior @ NEW.T, np.diag(NEW @ prior @ NEW.T)
    expected = given_y(KERNEL(X, NEW) + line, NEW @ level, 0.64 + line_variance)
    assert_allclose(fit.predict(NEW, noise=False)[["mean", "sd"]].to_dataarray(), expected)
    expected = given_y(line, NEW @ level, line_variance)
    assert_allclose(fit.predict(NEW, term="mean")[["mean", "sd"]].to_dataarray(), expected)
    mean, sd = given_y(X @ prior, level, prior.diagonal())
    assert_allclose(fit.idata.posterior["b"][0, 0], mean)
    table = fit.summary().filter(like="b[", axis=0)[["5%", "value", "95%"]]
    assert_allclose((table.T - mean) / sd, np.tile([[-1.645], [0], [1.645]], 3), atol=0.08)


@pytest.mark.parametrize(
    ("mean", "integrated"),
    [
        (lambda: pm.Normal("a") + X @ pm.Normal("b", shape=3), ["a", "b"]),
        (lambda: pm.Normal("a") * (X @ pm.Normal("b", shape=3)), ["b"]),
        (lambda: pm.Normal("a") * pt.exp(pm.Normal("rate") * X[:, 0]), ["a"]),
        (lambda: X @ pm.Normal("b", 0, pt.exp(pm.Normal("log_sd")), shape=3), ["b"]),
        (lambda: pm.Normal("a") + X @ pm.Laplace("b", 0, 1, shape=3), ["a"]),
        (lambda: X @ pm.Laplace("b", pm.Normal("a"), 1, shape=3), []),
        (lambda: pt.clip(pm.Normal("a"), -5, 5), []),
        (lambda: pt.abs(pm.Normal("a", 3)), []),
        (lambda: pm.Potential("p", -((a := pm.Normal("a")) ** 4)) * 0 + a, []),
    ],
)
def test_only_what_is_normal_and_linear_is_integrated_out(mean, integrated):
    found = read_model(own(mean)).integrated
    assert list(found.names if found else []) == integrated


def test_a_learned_spread_of_the_slopes_has_the_right_gradient():
    model = own(lambda: X @ pm.Normal("b", pm.Uniform("m", -1, 1), pm.HalfNormal("tau"), shape=3))
    for criterion in ("nle", "nlp_loo"):
        objective, u = Objective(read_model(model), criterion, penalized=True), np.array([0.3, -0.4])
        assert_allclose(objective(u).gradient, finite_difference(objective.value, u), rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "options"),
    [("ml", {}), ("map", {}), ("loo-nlp", {}), ("laplace", {}), ("nuts", {"draws": 300, "chains": 2})],
)
def test_a_treatment_effect_has_the_interval_of_least_squares(method, options):
    table, outcome = trial()
    design = np.c_[np.ones(80), table]
    fitted, squares = np.linalg.lstsq(design, outcome)[:2]
    error = np.sqrt(squares[0] / 77 * np.linalg.inv(design.T @ design)[2, 2])
    model = bg.gp_model(table, outcome, mean="linear", kernel=k.Matern(columns="age"))
    slope = quick_fit(model, method, **options).summary().loc["slope[treated]"]
    assert_allclose((slope[["5%", "95%"]] - fitted[2]) / error, [-1.66, 1.66], atol=0.35)


def test_a_refit_measures_the_slopes_prior_on_its_own_rows():
    table, outcome = trial()
    part = read_model(bg.gp_model(table, outcome, mean="linear")).refit_on(np.arange(30))
    alone = read_model(bg.gp_model(table[:30], outcome[:30], mean="linear"))
    u = alone.prior.initial
    assert_allclose(Objective(part).value(u), Objective(alone).value(u))


def test_slopes_and_their_intervals_are_saved(tmp_path):
    fit = quick_fit(bg.gp_model(*trial(rows=30), mean="linear"))
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert loaded.integrated == fit.integrated == ["intercept_raw", "slope_raw"]
