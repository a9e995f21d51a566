"""Where the truth is linear, each likelihood gives the estimates and errors of its usual regression."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayesgp as bg
from tests.helpers import quick_fit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
ROWS = 300
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.uniform(0, 10, ROWS)})
Z, F = sm.add_constant(X), (1 + 0.6 * X["a"] - 0.1 * X["b"]).to_numpy()
AMOUNTS, KEPT = rng.gamma(4, np.exp(F) / 4), rng.uniform(size=ROWS) < 0.7
GAMMA = sm.families.Gamma(sm.families.links.Log())


def fitted(y, theirs, **options):
    """Fit slopes alone, and hold them to a regression's: to a third of its error, and that to a tenth."""
    fit = quick_fit(bg.gp_model(X, y, linear=["a", "b"], **options), starts=1)
    ours, slopes, errors = (
        fit.coefficients().loc[["a", "b"]],
        theirs.params[["a", "b"]],
        theirs.bse[["a", "b"]],
    )
    if options.get("likelihood") in ("hurdle", "zero-inflated"):
        # `coefficients` counts the zeros too, so the slopes of the other part are read from the summary.
        step = np.subtract(*(fit.predict(X.assign(a=X["a"] + d))["mean"].values for d in (0.01, -0.01)))
        assert ours.loc["a", "mean"] == pytest.approx(step.mean() / 0.02, abs=ours.loc["a", "sd"] / 3)
        rows = fit.summary().loc[["slope[a]", "slope[b]"]].set_axis(["a", "b"])
        ours = pd.DataFrame({"mean": rows["value"], "sd": (rows["95%"] - rows["5%"]) / 3.29})
    assert_allclose((ours["mean"] - slopes) / errors, 0, atol=1 / 3)
    assert_allclose(ours["sd"], errors, rtol=0.1)
    return fit


def test_gamma():
    theirs = sm.GLM(AMOUNTS, Z, GAMMA).fit()
    fit = fitted(AMOUNTS, theirs, likelihood="gamma")
    assert fit.posterior["shape"].item() == pytest.approx(1 / theirs.scale, rel=0.1)
    assert_allclose(fit.predict(X)["mean"], theirs.predict(), rtol=0.02)


def test_hurdle():
    theirs = sm.GLM(AMOUNTS[KEPT], Z[KEPT], GAMMA).fit()
    fit = fitted(AMOUNTS * KEPT, theirs, likelihood="hurdle")
    found = fit.predict(X, above=0)
    assert_allclose(found["mean"] / found["p_above"], theirs.predict(Z), rtol=0.02)
    assert found["p_above"].mean() == pytest.approx(KEPT.mean(), abs=0.01)


def test_beta():
    y = stats.beta(12 * expit(F), 12 * expit(-F)).rvs(random_state=1)
    theirs = BetaModel(y, Z).fit(disp=0)
    fit = fitted(y, theirs, likelihood="beta")
    assert fit.posterior["precision"].item() == pytest.approx(np.exp(theirs.params["precision"]), rel=0.03)
    assert_allclose(fit.predict(X)["mean"], theirs.predict(), atol=0.003)


def test_zero_inflated():
    y = stats.poisson(5 * AMOUNTS).rvs(random_state=1) * KEPT
    theirs = sm.ZeroInflatedNegativeBinomialP(y, Z, Z).fit(
        [-1, 0, 0, 2.5, 0.6, -0.1, 0.25], "bfgs", 2000, disp=0
    )
    fit = fitted(y, theirs, likelihood="zero-inflated")
    assert fit.posterior["alpha"].item() == pytest.approx(1 / theirs.params["alpha"], rel=0.1)
    assert np.abs(fit.predict(X)["mean"] / theirs.predict() - 1).mean() < 0.05


def test_ordinal():
    y = np.digitize(2 * F + stats.logistic.rvs(size=ROWS, random_state=1), [-0.5, 1, 1.8])
    theirs = OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0)
    assert_allclose(
        fitted(y, theirs, likelihood="ordinal").predict(X)["probability"], theirs.predict(), atol=0.02
    )


def test_survival_times_under_a_log():
    time, end = np.exp(F + stats.norm(0, 0.7).rvs(ROWS, random_state=1)), stats.expon(0, 4).rvs(ROWS, 2)
    y, alive = np.minimum(time, end), time > end

    class Lognormal(GenericLikelihoodModel):
        def loglikeobs(self, params):
            law = stats.lognorm(np.exp(params[3]), scale=np.exp(self.exog @ params[:3]))
            return np.where(alive, law.logsf(y), law.logpdf(y))

    theirs = Lognormal(y, Z, extra_params_names=["log noise"]).fit(np.zeros(4), method="bfgs", disp=0)
    theirs = pd.DataFrame({"params": theirs.params, "bse": theirs.bse}, [*Z, "log noise"])
    fit = fitted(y, theirs, transform="log", censored=alive)
    assert fit.posterior["noise"].item() == pytest.approx(np.exp(theirs.params["log noise"]), rel=0.02)
    assert_allclose(fit.predict(X)["median"], np.exp(Z @ theirs.params[:3]), rtol=0.02)


def test_categorical():
    utility = np.c_[F, -0.5 * X["a"], 0.1 * X["b"]]
    y = np.argmax(utility + stats.norm.rvs(size=(ROWS, 3), random_state=1), axis=1)
    model = bg.gp_model(X, y, likelihood="categorical", kernel=bg.kernels.Polynomial(degree=1))
    ours = quick_fit(model, starts=1).predict(X)["probability"]
    # A logit and a probit differ by this much in the middle.
    assert np.abs(ours - sm.MNLogit(y, Z).fit(disp=0).predict()).mean() < 0.015
