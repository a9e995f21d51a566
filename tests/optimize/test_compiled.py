"""The compiled objective against the general one, and against finite differences."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.methods.base import terms_of
from bayesgp.model.numeric.process import Process
from bayesgp.model.reading import read_model
from bayesgp.optimize.compiled.fused import Fused
from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, finite_difference

X, y = base_data(37)


class General(Objective):
    """A subclass is never compiled."""


def own_model(kernel, noise=lambda: pm.HalfNormal("sigma"), mean=lambda: 0.3):
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=kernel(), noise=noise(), mean=mean())
    return model


def additive():
    lengthscales, amplitude = pm.Gamma("ls", 2, 1, shape=3), pm.Exponential("eta", 1)
    kernel = k.SE(pm.InverseGamma("joint", 3, 2, shape=2), 0.7, columns=[2, 0])
    for j, nu in enumerate((0.5, 1.5, 2.5)):
        kernel += k.Matern(lengthscales[j], amplitude, nu=nu, columns=j)
    return kernel


def adopted():
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(3, pm.LogNormal("ls")))
        gp.marginal_likelihood("y", X, y, sigma=pm.HalfNormal("sigma"), jitter=0.01)
    return model


MODELS = {
    "default": lambda: bg.gp_model(X, y),
    "isotropic, linear mean": lambda: bg.gp_model(X, y, kernel="se", ard=False, mean="linear"),
    "log": lambda: bg.gp_model(X, np.exp(y), transform="log"),
    "box-cox": lambda: bg.gp_model(X, np.exp(y), transform="box-cox"),
    "a term per input": lambda: bg.gp_model(
        pd.DataFrame(X).assign(kind=list("abc") * 12 + ["a"]),
        y,
        kernel=k.SE() + k.Additive(k.Matern()),
        warp_inputs=True,
    ),
    "pm.gp, with its jitter": adopted,
    "additive": lambda: own_model(additive),
    "noise and mean by row": lambda: own_model(
        lambda: k.Matern(pm.LogNormal("ls")),
        lambda: pm.LogNormal("sigma", -1) * (1 + X[:, 0]),
        lambda: pm.Normal("slope") * X[:, 1] ** 2,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_compiled_objective_is_the_general_one(name):
    whole = read_model(MODELS[name]())
    u = whole.prior.initial + 0.3 * np.random.default_rng(0).normal(size=len(whole.prior.initial))
    for problem in (whole, whole.refit_on(np.arange(36, 4, -1))):
        for settings in (("nle", True), ("nle", True, False), ("nlp_loo",), ("mse_loo", True)):
            if name == "box-cox" and settings[0] == "mse_loo":
                continue
            compiled, general = Objective(problem, *settings).compile(), General(problem, *settings)
            value, gradient = pickle.loads(pickle.dumps(compiled))(u)
            assert_allclose([value, compiled.value(u)], general.value(u), rtol=1e-10)
            assert_allclose(gradient, general(u).gradient, rtol=1e-7, atol=1e-9)
            assert_allclose(gradient, finite_difference(compiled.value, u), rtol=1e-5, atol=1e-6)
        expected = terms_of(problem.process, problem.process.condition(problem.prior.theta(u)))
        for ours, theirs in zip(compiled.terms(u), expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-8)


def test_noise_free_twins_get_the_same_jitter_and_gradient():
    problem = read_model(bg.gp_model(np.tile(X[:10], (2, 1)), np.tile(y[:10], 2), noise=0))
    u, compiled = problem.prior.initial, Fused(problem)
    general = General(problem)(u)
    assert compiled.terms(u)[1] == pytest.approx(general.posterior.jitter)
    assert general.posterior.jitter > 0
    assert_allclose(compiled(u)[1], general.gradient, rtol=1e-2)


@pytest.mark.parametrize("bad", [np.nan, 1e4, -np.inf])
def test_an_impossible_point_is_infinite_and_leaves_nothing_behind(bad):
    problem = read_model(bg.gp_model(X, y))
    u, compiled = problem.prior.initial, Objective(problem, penalized=True).compile()
    before = compiled(u)
    assert compiled(np.full(len(u), bad))[0] == np.inf
    np.testing.assert_equal(compiled(u), before)


class Halved(k.SE):
    def _profile(self, squared, width):
        return super()._profile(squared / 2, width)


@pytest.mark.parametrize(
    "model",
    [
        lambda: bg.gp_model(X, y, kernel="rq"),
        lambda: bg.gp_model(X, y, kernel=k.Matern(nu=0.8)),
        lambda: bg.gp_model(X, y, kernel=k.SE() * k.Matern()),
        lambda: bg.gp_model(X, y, kernel=k.SE() + Halved()),
        lambda: bg.gp_model(X, y, solver="sparse"),
        lambda: bg.gp_model(X, y, noise="varying"),
        lambda: bg.gp_model(X, y, likelihood="student-t"),
        lambda: bg.gp_model(X, np.exp(y), transform="box-cox", noise="varying"),
    ],
)
def test_what_it_does_not_know_is_declined(model):
    assert Objective(read_model(model())).compile() is None


def test_a_process_that_computes_something_else_is_declined():
    class Squared(Process):
        def setting(self, theta):
            return super().setting(theta)._replace(X=self.X**2)

    problem = read_model(bg.gp_model(X, y))
    parts = {name: getattr(problem.process, name) for name in Process.__dataclass_fields__}
    assert Objective(replace(problem, process=Squared(**parts))).compile() is None
