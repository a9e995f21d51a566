import cloudpickle
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.conditional.op import ifelse
from scipy import sparse, stats

import bayesgp as bg
from bayesgp.model.numeric.hyperprior import join, split
from bayesgp.model.reading import read_model
from tests.helpers import base_data, finite_difference, quick_fit

X, y = base_data(20)

#: Ways to write three lengthscales.
PRIORS = {
    "dims": lambda: pm.InverseGamma("ls", 5, 5, dims="input"),
    "truncated": lambda: pm.Truncated("ls", pm.Gamma.dist(2, 1), lower=0.1, upper=5, shape=3),
    "simplex": lambda: 0.3 * pm.Dirichlet("share", np.ones(3), dims="input") ** -0.5,
    "zero-sum": lambda: pt.exp(pm.Normal("center") + pm.ZeroSumNormal("offset", dims="input")),
    "mixture": lambda: pt.exp(pm.NormalMixture("log_ls", [0.5, 0.5], mu=[-1, 2], sigma=0.5, shape=3)),
    "correlated": lambda: pt.exp(
        pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.HalfNormal.dist(1))[0] @ pm.Normal("z", shape=3)
    ),
    "random walk": lambda: pt.exp(pm.GaussianRandomWalk("log_ls", init_dist=pm.Normal.dist(), shape=3)),
    "indexed": lambda: pm.LogNormal("ls", shape=2)[pm.Data("group", np.array([0, 1, 1]))],
    "improper": lambda: pm.math.stack([pm.HalfFlat("first"), pm.Weibull("second", 2, 1), 5.0]),
}


def model_with(lengthscale):
    with pm.Model(coords={"input": list("abc")}) as model:
        bg.Marginal("y", X, y, kernel=bg.kernels.SE(lengthscale()), noise=0.2)
    return model


@pytest.mark.parametrize("name", PRIORS)
def test_any_continuous_prior_has_pymcs_density_and_can_be_fitted(name):
    model = model_with(PRIORS[name])
    prior = read_model(model).prior
    u = prior.initial + 0.1 * np.cos(np.arange(len(prior.initial)))
    logp = model.logp(model.free_RVs)
    outputs = [logp, *pt.grad(logp, model.value_vars)]
    reference = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE", point_fn=False)
    expected = reference(*map(np.asarray, split(u, prior.structure.u_layout)))
    assert_allclose(np.hstack(prior.log_density(u)), join(expected), rtol=1e-7, atol=1e-10)
    assert bg.fit(model, "map", seed=0, starts=2).score(*base_data(200, seed=1))["mse"] < 0.2


@pytest.mark.parametrize("kernel", ["se", bg.kernels.Matern() + bg.kernels.Polynomial(degree=1)])
def test_priors_that_share_compiled_terms_each_have_pymcs_density(kernel):
    for unit in (1, 50):
        model = bg.gp_model(X * unit, np.exp(y), kernel=kernel, transform="box-cox")
        prior = read_model(model).prior
        u = prior.initial + 0.3 * np.cos(np.arange(len(prior.initial)))
        outputs = [logp := model.logp(model.free_RVs), *pt.grad(logp, model.value_vars)]
        reference = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE", point_fn=False)
        expected = reference(*map(np.asarray, split(u, prior.structure.u_layout)))
        assert_allclose(np.hstack(prior.log_density(u)), join(expected), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    "lengthscale",
    [pm.LogNormal.dist, lambda: pm.LogNormal("ls", pm.Normal.dist())],
    ids=["value", "parameter"],
)
def test_a_random_variable_outside_the_model_is_refused(lengthscale):
    with pytest.raises(ValueError, match=r"(?i)random variable"):
        bg.fit(model_with(lengthscale), "map")


CHAIN, STAR = np.array([[[0, 1, 0], [1, 0, 1], [0, 1, 0]], [[0, 1, 1], [1, 0, 0], [1, 0, 0]]], dtype=float)


def labelled():
    return pmd.math.exp(pmd.Normal("center") + pmd.Normal("offset", 0, 0.5, dims="input")).values


def branched():
    z = pm.Normal("z", shape=3)
    return pt.exp(pm.Normal("log_ls", ifelse(z[0] > 0, z, 2 * z), 1))


def spatial(W):
    return lambda: pt.exp(pm.CAR("log_ls", np.zeros(3), sparse.csr_matrix(W), alpha=0.8, tau=1.0))


def spatial_density(W):
    return stats.multivariate_normal(cov=np.linalg.inv(np.diag(W.sum(1)) - 0.8 * W)).logpdf


def enclosing(center):
    def lengthscale():
        data = pm.Data("center", center)
        return pt.exp(pm.CustomDist("log_ls", logp=lambda x: pm.logp(pm.Normal.dist(data), x), shape=3))

    return lengthscale


#: Lengthscales, and the log density of u up to a constant. Those of one structure follow each other, so
#: that the second meets the first in the cache.
UNUSUAL = {
    "pymc.dims": (labelled, lambda u: stats.norm.logpdf(u, 0, [1, 0.5, 0.5, 0.5]).sum()),
    "ifelse": (branched, lambda u: -0.5 * (u[:3] ** 2 + (u[3:] - u[:3] * (1 if u[0] > 0 else 2)) ** 2).sum()),
    "sparse chain": (spatial(CHAIN), spatial_density(CHAIN)),
    "sparse star": (spatial(STAR), spatial_density(STAR)),
    "closure": (enclosing(-1.0), lambda u: stats.norm.logpdf(u, -1).sum()),
    "other closure": (enclosing(0.5), lambda u: stats.norm.logpdf(u, 0.5).sum()),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_a_prior_that_is_no_plain_tensor_expression(name):
    lengthscale, expected = UNUSUAL[name]
    model = model_with(lengthscale)
    prior = cloudpickle.loads(cloudpickle.dumps(read_model(model).prior))
    u = np.cos(np.arange(len(prior.initial)))
    (high, gradient), (low, _) = prior.log_density(u), prior.log_density(-u / 2)
    assert high - low == pytest.approx(expected(u) - expected(-u / 2))
    assert_allclose(gradient, finite_difference(expected, u), atol=1e-6)
    assert quick_fit(model, starts=1).score(*base_data(200, seed=1))["mse"] < 0.2


def test_a_labelled_prior_is_reported_by_its_labels():
    with pm.Model(coords={"input": list("abc")}) as model:
        ls = pmd.LogNormal("ls", dims="input")
        bg.Marginal("y", X, y, kernel=bg.kernels.SE(ls.values), noise=pmd.HalfNormal("sigma").values)
    with pm.Model() as plain:
        bg.Marginal(
            "y", X, y, kernel=bg.kernels.SE(pm.LogNormal("ls", shape=3)), noise=pm.HalfNormal("sigma")
        )
    fitted = quick_fit(model, starts=1)
    expected = quick_fit(plain, starts=1).idata.posterior["ls"].values
    assert_allclose(fitted.idata.posterior["ls"].sel(input=["a", "b", "c"]), expected, rtol=1e-3)
    drawn = bg.replicate(fitted, "prior", draws=200, seed=0, progressbar=False).prior["ls"]
    assert np.log(drawn).std() == pytest.approx(1, abs=0.1)
