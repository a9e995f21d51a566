"""Covariances of pm.gp that are more than a positive sum of functions of two rows."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.gp import cov
from scipy.stats import multivariate_normal

import bayesgp as bg
from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, finite_difference, quick_fit
from tests.model.reduction.test_marginal_gps import NEW, at, positive, pymc_evidence


class Nugget(cov.WhiteNoise):
    def diag(self, X):
        return 3 * super().diag(X)


class Growing(cov.WhiteNoise):
    def diag(self, X):
        return self.sigma**2 * (1 + X[:, 0])


def smooth():
    return cov.ExpQuad(3, positive("ls"))


def negative():
    return pm.Normal("c", -0.05, 0.002)


def warped(warp):
    return cov.WarpedInput(3, smooth(), warp, args=positive("w"))


def written(covariance, y=None, rows=25):
    X, Y = base_data(rows)
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=covariance())
        gp.marginal_likelihood("obs", X, Y if y is None else y, sigma=0.5)
    return model, gp


COVARIANCES = {
    "negative factor": lambda: cov.ExpQuad(3, 0.5) + negative() * cov.ExpQuad(3, 0.6),
    "negative number": lambda: smooth() + 1.0 + -0.01 * cov.Linear(3, 0.0),
    "negative constant": lambda: smooth() + cov.Constant(0.1) + cov.Constant(negative()),
    "two negative factors": lambda: (negative() * smooth()) * (-20.0 * cov.Matern52(3, 2.0)),
    "noise subclass": lambda: smooth() + Nugget(positive("s", mu=-1)),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_every_term_counts_with_its_sign(name):
    model, gp = written(COVARIANCES[name])
    for source in (None, gp):
        fitted = quick_fit(model, starts=1, gp=source)
        assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-6)
        objective, u = Objective(fitted.posed, "nlp_loo"), fitted.posed.prior.initial
        assert objective(u)[1] == pytest.approx(finite_difference(objective.value, u), rel=1e-4, abs=1e-6)
    center, covariance = at(fitted, gp._predict_at(NEW, pred_noise=True))
    predicted = fitted.predict(NEW)
    assert predicted["mean"].values == pytest.approx(center, abs=1e-5)
    assert predicted["sd"].values ** 2 == pytest.approx(covariance.diagonal(), abs=1e-5)


@pytest.mark.parametrize(
    "noise",
    [
        lambda: Growing(positive("s", mu=-1)),
        lambda: cov.ExpQuad(3, 0.5) * Nugget(0.3),
        lambda: negative() * cov.ExpQuad(3, 1.0) * cov.WhiteNoise(1.0),
    ],
)
def test_white_noise_may_vary_by_row(noise):
    model, gp = written(lambda: smooth() + noise())
    fitted = quick_fit(model, starts=1, gp=gp)
    assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-6)


def test_a_warp_on_many_rows():
    model, gp = written(lambda: warped(lambda x, w: pt.tanh(w * x)), rows=200)
    for source in (None, gp):
        fitted = quick_fit(model, starts=1, gp=source)
        assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-6)
    many = base_data(300, seed=1)[0]
    center, _ = at(fitted, gp._predict_at(many))
    assert fitted.predict(many)["mean"].values == pytest.approx(center, abs=1e-5)


def test_a_warp_that_looks_at_other_rows_keeps_those_of_training():
    model, gp = written(lambda: warped(lambda x, w: w * x / x.max()))
    fitted = quick_fit(model, starts=1, gp=gp)
    assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-6)
    fixed = quick_fit(written(lambda: warped(lambda x, w: w * x / base_data(25)[0].max()))[0], starts=1)
    assert fitted.predict(NEW)["mean"].values == pytest.approx(fixed.predict(NEW)["mean"].values, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mask", [lambda y: y, np.ma.masked_invalid])
def test_a_missing_target_is_named(mask):
    y = base_data(25)[1]
    y[3] = np.nan
    model, gp = written(smooth, mask(y))
    for source in (None, gp):
        with pytest.raises(ValueError, match="'obs' has missing values"):
            quick_fit(model, gp=source)


@pytest.mark.parametrize(
    "covariance", [smooth, lambda: warped(lambda x, w: pt.tanh(w * x)) + cov.Linear(3, 0.5)]
)
def test_marginal_takes_a_pymc_covariance(covariance):
    with pm.Model() as ours:
        bg.Marginal("obs", *base_data(25), kernel=covariance(), noise=0.5)
    a, b = (
        quick_fit(model, starts=1).predict(NEW).to_dataarray() for model in (ours, written(covariance)[0])
    )
    assert a.values == pytest.approx(b.values, abs=1e-3)


def test_gp_model_takes_a_pymc_covariance():
    X, y = base_data(25)
    theirs = pm.HalfNormal.dist(2) ** 2 * cov.Matern32(3, pm.LogNormal.dist(shape=3))
    ours = bg.kernels.Matern(pm.LogNormal.dist(shape=3), pm.HalfNormal.dist(2), nu=1.5)
    a, b = (quick_fit(bg.gp_model(X, y, kernel=kernel), starts=1) for kernel in (theirs, ours))
    assert a.criteria == pytest.approx(b.criteria, rel=1e-4)
    line = quick_fit(bg.gp_model(X, y, kernel=cov.Linear(3, 0.2), noise=0.3, mean=0.0))
    expected = multivariate_normal.logpdf(y, cov=(X - 0.2) @ (X - 0.2).T + 0.09 * np.eye(25))
    assert -line.criteria["nle"] == pytest.approx(expected)


def test_given_basis_points_are_used_in_the_units_of_x():
    x, y = np.linspace(100, 106, 30), np.sin(np.linspace(0, 6, 30))
    points, kernel = np.array([101.0, 102.5, 105.0]), bg.kernels.SE(1.5, 1.0)
    solver = bg.solvers.Sparse(points=points, approximation="dtc")
    fitted = quick_fit(bg.gp_model(x, y, kernel=kernel, solver=solver, mean=0.0))
    through = kernel(x, points) @ np.linalg.solve(kernel(points), kernel(points, x))
    noise = fitted.summary().loc["noise", "value"]
    expected = through @ np.linalg.solve(through + noise**2 * np.eye(30), y)
    assert fitted.predict(x)["mean"].values == pytest.approx(expected, abs=1e-4)
