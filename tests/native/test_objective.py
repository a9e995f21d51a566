"""The compiled objective against the general one, and against finite differences."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.methods.base import terms_of
from bayesgp.model.reading import read_model
from bayesgp.native.loops import linalg
from bayesgp.optimize.compiled import gp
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


def switched():
    """The condition is a negative number, which is true."""
    length = pm.LogNormal("ls")
    return k.SE(pm.math.switch(pm.Normal("a", -3), length, 5 * length))


positive, model_of = np.exp(y), partial(partial, bg.gp_model)
MODELS = {
    **{f"kernel {name}": model_of(X, y, kernel=name) for name in ("se", "matern12", "matern32", "matern52")},
    **{f"prior {name}": model_of(X, y, prior=name) for name in ("weak", "pc", "ridge", "sparse")},
    **{f"transform {name}": model_of(X, positive, transform=name) for name in ("log", "box-cox")},
    "transform logit": model_of(X, positive / (1 + positive), transform="logit"),
    "isotropic, linear mean": model_of(X, y, ard=False, mean="linear"),
    "slopes that are not normal": model_of(
        X, y, mean="linear", override={"slope": pm.Laplace.dist(0, 1, shape=3)}
    ),
    "fixed noise": model_of(X, y, noise=0.2),
    "a term per input": model_of(
        pd.DataFrame(X).assign(kind=list("abc") * 12 + ["a"]),
        y,
        kernel=k.SE() + k.Additive(k.Matern()),
        warp_inputs=True,
    ),
    "a line alone": model_of(X, y, kernel=k.Polynomial(degree=1)),
    "a line beside a curve": model_of(
        np.exp(X), y, kernel=k.Matern() + k.Polynomial(degree=1), warp_inputs="log"
    ),
    "pm.gp, with its jitter": adopted,
    "additive": lambda: own_model(additive),
    "a fixed term": lambda: own_model(lambda: k.RationalQuadratic(0.5, 0.3) + k.SE(pm.LogNormal("ls"))),
    "a switch": lambda: own_model(switched),
    "noise and mean by row": lambda: own_model(
        lambda: k.Matern(pm.LogNormal("ls")),
        lambda: pm.LogNormal("sigma", -1) * (1 + X[:, 0]),
        lambda: pm.Laplace("slope", 0, 1) * X[:, 1] ** 2,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_compiled_objective_is_the_general_one(name):
    whole = read_model(MODELS[name]())
    u = whole.prior.initial + 0.3 * np.random.default_rng(0).normal(size=len(whole.prior.initial))
    for problem in (whole, whole.refit_on(np.arange(36, 4, -1))):
        for settings in (("nle", True), ("nle", True, False), ("nlp_loo",), ("mse_loo", True)):
            if settings[0] == "mse_loo" and "squared-error" not in problem.process.gives:
                continue
            compiled, general = Objective(problem, *settings).compiled, General(problem, *settings)
            value, gradient = compiled(u)
            assert_allclose([value, compiled.value(u)], general.value(u), rtol=1e-10)
            assert_allclose(gradient, general(u).gradient, rtol=1e-7, atol=1e-9)
            assert_allclose(gradient, finite_difference(compiled.value, u), rtol=1e-5, atol=1e-6)
        expected = terms_of(problem.process, problem.process.condition(problem.prior.theta(u)))
        for ours, theirs in zip(gp.terms(compiled, u, len(problem.process.X)), expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-8)


def test_noise_free_twins_get_the_same_jitter_and_gradient():
    problem = read_model(bg.gp_model(np.tile(X[:10], (2, 1)), np.tile(y[:10], 2), noise=0))
    u, compiled = problem.prior.initial, Objective(problem).compiled
    general = General(problem)(u)
    assert gp.terms(compiled, u, 20)[1] == pytest.approx(general.posterior.jitter)
    assert general.posterior.jitter > 0
    assert_allclose(compiled(u)[1], general.gradient, rtol=1e-2)


def test_threads_can_share_it_and_a_copy_compiles_its_own():
    objective = Objective(read_model(bg.gp_model(X, y)), penalized=True)
    points = np.random.default_rng(0).normal(size=(400, objective.compiled.size))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(objective.compiled, points))
    np.testing.assert_equal(together, list(map(pickle.loads(pickle.dumps(objective)).compiled, points)))


def test_a_lapack_of_64_bit_integers_gives_the_same(monkeypatch):
    found = list(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*"))
    if not found:
        pytest.skip("needs the 64-bit OpenBLAS of NumPy's wheel")
    library, problem = ctypes.CDLL(str(found[0])), read_model(bg.gp_model(X, y))
    functions = [library[f"scipy_{name}_64_"] for names in linalg.NAMES.values() for name in names]
    monkeypatch.setattr(
        linalg, "ADDRESSES", np.array([ctypes.cast(f, ctypes.c_void_p).value for f in functions])
    )
    u = problem.prior.initial
    ours, theirs = Objective(problem, "nlp_loo").compiled(u), General(problem, "nlp_loo")(u)
    assert_allclose(np.hstack(ours), np.hstack(theirs[:2]), rtol=1e-8)


@pytest.mark.parametrize("bad", [np.nan, 1e4, -np.inf])
def test_an_impossible_point_is_infinite_and_leaves_nothing_behind(bad):
    problem = read_model(bg.gp_model(X, y))
    u, compiled = problem.prior.initial, Objective(problem, penalized=True).compiled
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
        lambda: own_model(lambda: k.Matern(1.0, nu=2.5 + pm.Normal("nu", 0, 0.1))),
        lambda: bg.gp_model(X, y, kernel=k.SE() * k.Matern()),
        lambda: bg.gp_model(X, y, kernel=k.SE() + Halved()),
        lambda: bg.gp_model(X, y, solver="sparse"),
        lambda: bg.gp_model(X, y, noise="varying"),
        lambda: bg.gp_model(X, y, likelihood="student-t"),
        lambda: bg.gp_model(X, np.exp(y), transform="box-cox", noise="varying"),
        lambda: own_model(lambda: k.SE(pm.Gamma("ls", pm.Exponential("shape", 1), 1))),
    ],
)
def test_what_it_does_not_know_is_declined(model):
    assert Objective(read_model(model()), penalized=True).compiled is None
