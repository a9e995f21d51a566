import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.model.hyperprior import join, split
from bayesgp.model.reading import read_model
from tests.helpers import base_data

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


@pytest.mark.parametrize(
    "lengthscale",
    [pm.LogNormal.dist, lambda: pm.LogNormal("ls", pm.Normal.dist())],
    ids=["value", "parameter"],
)
def test_a_random_variable_outside_the_model_is_refused(lengthscale):
    with pytest.raises(ValueError, match=r"(?i)random variable"):
        bg.fit(model_with(lengthscale), "map")
