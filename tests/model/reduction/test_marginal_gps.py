import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.gp import cov, mean
from pytensor.compile import Mode
from scipy.stats import multivariate_normal

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, finite_difference
from tests.helpers import quick_fit as fit

X, Y = base_data(25)
X[:, 2] = np.arange(25) % 2
NEW = base_data(6, seed=1)[0].round(1)
PYTHON = Mode(linker="py", optimizer=None)


def positive(name, shape=(), mu=0.0):
    return pm.LogNormal(name, mu, 0.4, shape=shape)


class Doubled(cov.ExpQuad):
    """A user's subclass, which must not be taken for its parent."""

    def full_from_distance(self, dist, squared=False):
        return 2 * super().full_from_distance(dist, squared)

    def diag(self, X):
        return 2 * super().diag(X)


#: Arguments of pm.gp.Marginal, and sigma; and whether all of it has an equal among our kernels.
MODELS = {
    "ard": (lambda: {"cov_func": positive("eta") ** 2 * cov.ExpQuad(3, positive("ls", 3))}, True),
    "sum": (
        lambda: {
            "cov_func": 2.0 * cov.Matern52(3, ls_inv=positive("a", 2), active_dims=[1, 0])
            + cov.Exponential(3, positive("b"), active_dims=[1]) * positive("v")
            + cov.Matern12(3, 0.7)
            + 0.3,
            "mean_func": mean.Constant(pm.Logistic("c")),
        },
        True,
    ),
    "nested": (
        lambda: {
            "cov_func": positive("eta") ** 2
            * (cov.RatQuad(3, positive("alpha"), positive("a")) + cov.Matern32(3, [1.0, 2.0, 3.0]))
            * cov.Periodic(3, positive("period"), positive("b"), active_dims=[0]),
            "mean_func": mean.Linear(pm.Logistic("slope", shape=3), pm.Logistic("c")) + mean.Constant(0.5),
        },
        True,
    ),
    "correlated-noise": (
        lambda: {
            "cov_func": cov.ExpQuad(3, positive("a")),
            "sigma": positive("v", mu=-2) * cov.Matern32(3, 0.25) + cov.WhiteNoise(positive("s", mu=-2)),
        },
        True,
    ),
    "polynomial": (
        lambda: {"cov_func": positive("v") * cov.Polynomial(3, pm.Normal("c"), 2, 1.0) + cov.Linear(3, 0.0)},
        False,
    ),
    "subclass": (lambda: {"cov_func": Doubled(3, positive("a", 3)) ** 1.5}, False),
    "warped": (
        lambda: {
            "cov_func": cov.WarpedInput(
                3, cov.ExpQuad(3, positive("a")), lambda x, w: pt.tanh(w * x), args=positive("w")
            )
        },
        False,
    ),
    "coregion": (
        lambda: {
            "cov_func": cov.Matern52(3, positive("a"), active_dims=[0, 1])
            * cov.Coregion(3, W=pm.Normal("W", 0.5, 1, shape=(2, 2)), kappa=positive("k", 2), active_dims=[2])
        },
        False,
    ),
}


def written(name, inputs=X):
    with pm.Model() as model:
        arguments = MODELS[name][0]()
        sigma = arguments.pop("sigma") if "sigma" in arguments else positive("sigma", mu=-1.5)
        gp = pm.gp.Marginal(**arguments)
        gp.marginal_likelihood("obs", inputs() if callable(inputs) else inputs, Y, sigma=sigma)
    return model, gp


def at(fitted, outputs):
    """Evaluate PyMC's own graphs at a point fit."""
    posterior = fitted.idata.posterior
    free = [rv for rv in fitted.model.free_RVs if rv.name in posterior]
    function = pm.compile(free, list(outputs), mode=PYTHON, on_unused_input="ignore")
    return function(*(posterior[rv.name].values[0, 0] for rv in free))


def pymc_evidence(fitted):
    rv = fitted.model.observed_RVs[0]
    return multivariate_normal.logpdf(fitted.idata.observed_data[rv.name], *at(fitted, rv.owner.inputs[2:]))


@pytest.mark.parametrize("name", MODELS)
def test_evidence_gradient_and_predictions_equal_pymcs(name):
    model, gp = written(name)
    before = list(model.named_vars)
    for source in (None, gp):
        fitted = fit(model, starts=1, gp=source)
        # pm.gp adds 1e-12 under a Matérn's square root, which moves the roughest by 1e-6.
        assert -fitted.criteria["nle"] == pytest.approx(
            pymc_evidence(fitted), abs=1e-3 if name == "sum" else 1e-7
        )
        problem = cloudpickle.loads(cloudpickle.dumps(fitted.posed))
        assert all(slot.role != "other" for slot in problem.process.slots) == MODELS[name][1]
        objective, u = Objective(problem, "nlp_loo"), problem.prior.initial + 0.1
        assert objective(u)[1] == pytest.approx(finite_difference(objective.value, u), rel=1e-5, abs=1e-6)
    for noise in (False, True):
        center, variance = at(fitted, gp._predict_at(NEW, diag=True, pred_noise=noise))
        predicted = fitted.predict(NEW, noise=noise)
        assert predicted["mean"].values == pytest.approx(center, abs=1e-5)
        assert predicted["sd"].values ** 2 == pytest.approx(variance, abs=1e-5)
    assert list(model.named_vars) == before


@pytest.mark.parametrize("method", ["ml", "loo-mse", "mixed"])
def test_a_fit_is_the_same_as_with_our_marginal(method):
    with pm.Model() as ours:
        kernel = bg.kernels.SE(amplitude=positive("eta"), lengthscale=positive("ls", 3))
        bg.Marginal("obs", X, Y, kernel=kernel, noise=positive("sigma", mu=-1.5))
    with pm.Model() as theirs:
        gp = pm.gp.Marginal(**MODELS["ard"][0]())
        gp.marginal_likelihood("obs", pm.Data("X", X), Y, sigma=positive("sigma", mu=-1.5), jitter=0.0)
    assert fit(theirs, method).criteria == pytest.approx(fit(ours, method).criteria, rel=1e-3)


@pytest.mark.parametrize("name", ["nested", "warped"])
def test_cross_fitting_and_predicting_need_no_gp_object(name):
    model, gp = written(name)
    fits = {"alone": fit(model, starts=1), "with": fit(model, starts=1, gp=gp)}
    table = bg.compare(fits, folds=3, progressbar=False, cores=1)
    assert table.loc["alone", "elpd"] == pytest.approx(table.loc["with", "elpd"], abs=0.01)
    alone, helped = (each.predict(NEW)["mean"].values for each in fits.values())
    assert alone == pytest.approx(helped, abs=1e-3)


@pytest.mark.parametrize(
    "covariance",
    [
        lambda: cov.ExpQuad(3, positive("a")) + cov.WhiteNoise(positive("s")),
        lambda: cov.ExpQuad(3, positive("a")) * (cov.Linear(3, 0.0) + cov.WhiteNoise(positive("s"))),
        lambda: cov.ExpQuad(3, positive("a")) + cov.WhiteNoise(positive("s") * (1 + X[:, 0])),
    ],
)
def test_white_noise_counts_wherever_it_stands(covariance):
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=covariance())
        gp.marginal_likelihood("obs", X, Y, sigma=0.125)
    for source in (None, gp):
        fitted = fit(model, starts=1, gp=source)
        assert -fitted.criteria["nle"] == pytest.approx(pymc_evidence(fitted), abs=1e-7)


def test_mauna_loa_written_both_ways(data_dir):
    table = pd.read_csv(data_dir / "series" / "mauna_loa_co2.csv").iloc[-300::2]
    t, y = table[["decimal_year"]].to_numpy() - 2010, table["co2"].to_numpy() - 400

    def priors():
        medians = {
            "trend": 60,
            "long": 50,
            "season": 3,
            "decay": 80,
            "smooth": 0.7,
            "wobble": 0.4,
            "short": 1,
        }
        return [positive(name, mu=np.log(value)) for name, value in (medians | {"sigma": 0.2}).items()]

    with pm.Model() as theirs:
        trend, long, season, decay, smooth, wobble, short, sigma = priors()
        gp = pm.gp.Marginal(cov_func=trend**2 * cov.ExpQuad(1, long))
        gp += pm.gp.Marginal(cov_func=season**2 * cov.Matern52(1, decay) * cov.Periodic(1, 1.0, smooth))
        gp += pm.gp.Marginal(cov_func=wobble**2 * cov.Matern32(1, short))
        gp.marginal_likelihood("co2", t, y, sigma=sigma, jitter=0.0)
        gp.conditional("future", t[-3:] + 1)
    with pm.Model() as ours:
        trend, long, season, decay, smooth, wobble, short, sigma = priors()
        k = bg.kernels
        seasonal = k.Matern(decay, season) * k.Periodic(2 * smooth, period=1.0)
        kernel = k.SE(long, trend) + seasonal + k.Matern(short, wobble, nu=1.5)
        bg.Marginal("co2", t, y, kernel=kernel, noise=sigma)
    a, b, future = fit(theirs, gp=gp), fit(ours), t[-12:] + 2
    assert a.criteria == pytest.approx(b.criteria, rel=1e-4)
    assert fit(theirs).criteria == pytest.approx(b.criteria, rel=1e-4)
    assert a.predict(future).to_dataarray().values == pytest.approx(
        b.predict(future).to_dataarray().values, abs=1e-3
    )
    assert -a.criteria["nle"] == pytest.approx(pymc_evidence(a), abs=1e-5)


def test_only_the_models_own_gp_object_is_taken():
    model, gp = written("ard")
    for other in (written("ard")[1], pm.gp.Marginal(cov_func=gp.cov_func)):
        with pytest.raises(ValueError, match="did not make 'obs'"):
            read_model(model, other)
    with pytest.raises(ValueError, match="Leave it out"):
        read_model(bg.gp_model(X, Y), gp)
