"""Covariances of pm.gp that are more than a positive sum of functions of two rows."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.gp import cov

from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, finite_difference, quick_fit
from tests.model.adoption.test_adoption import NEW, at, positive, pymc_evidence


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


def test_a_warp_that_looks_at_other_rows_is_fitted_but_not_extended():
    model, gp = written(lambda: warped(lambda x, w: w * x / x.max()))
    fitted = quick_fit(model, starts=1, gp=gp)
    assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-6)
    with pytest.raises(ValueError, match="other rows"):
        fitted.predict(NEW)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mask", [lambda y: y, np.ma.masked_invalid])
def test_a_missing_target_is_named(mask):
    y = base_data(25)[1]
    y[3] = np.nan
    model, gp = written(smooth, mask(y))
    for source in (None, gp):
        with pytest.raises(ValueError, match="'obs' has missing values"):
            quick_fit(model, gp=source)
