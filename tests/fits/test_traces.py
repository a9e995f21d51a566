import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm

import bayesgp as bg
from tests.helpers import base_data

X, Y = base_data(15)


@pytest.fixture
def sampled():
    with pm.Model(coords={"site": list("abcdefghijklmno")}) as model:
        ls, sigma, level = pm.Gamma("ls", 4, 8), pm.HalfNormal("sigma"), pm.Logistic("level")
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(level), cov_func=pm.gp.cov.ExpQuad(3, ls))
        gp.marginal_likelihood("obs", X, Y, sigma=sigma, dims="site")
    rng = np.random.default_rng(0)
    draws = {
        name: c * rng.lognormal(0, 0.05, (2, 100))
        for name, c in (("ls", 0.5), ("sigma", 0.3), ("level", 0.4))
    }
    groups = {
        "posterior": draws,
        "observed_data": {"obs": Y},
        "posterior_predictive": {"obs": np.zeros((2, 100, 15))},
    }
    idata = az.from_dict(groups, dims={"obs": ["site"]}, coords={"site": list(model.coords["site"])})
    idata["log_likelihood"] = az.from_dict({"log_likelihood": {"obs": np.ones((2, 100))}})["log_likelihood"]
    return model, idata


def test_the_terms_are_those_of_leaving_a_row_out(sampled):
    model, idata = sampled
    with model:
        assert bg.add_loo(idata, seed=0, progressbar=False) is idata
    ls, sigma, level = (idata.posterior[name].values[1, 7] for name in ("ls", "sigma", "level"))
    K = np.exp(-0.5 * cdist(X, X, "sqeuclidean") / ls**2) + (sigma**2 + 1e-6) * np.eye(15)
    gain = np.linalg.solve(K[1:, 1:], K[1:, 0])
    center, sd = level + gain @ (Y[1:] - level), np.sqrt(K[0, 0] - gain @ K[1:, 0])
    assert idata.log_likelihood["obs"].sel(site="a").values[1, 7] == pytest.approx(
        norm.logpdf(Y[0], center, sd)
    )
    replicates = idata.loo_predictive["obs"].sel(site="a").values
    assert replicates.mean() == pytest.approx(center, abs=0.3 * sd)
    assert replicates.std() == pytest.approx(sd, rel=0.2)
    assert az.loo(idata).n_data_points == 15
    assert az.loo_pit(idata.assign(posterior_predictive=idata.loo_predictive))["obs"].shape == (15,)
    assert "posterior_predictive" not in idata.children


def test_what_pymc_had_stored_is_kept_even_after_a_second_call(sampled):
    model, idata = sampled
    for _ in range(2):
        bg.add_loo(idata, model, progressbar=False)
    assert (idata["joint_log_likelihood"]["obs"] == 1).all()
    assert (idata["joint_posterior_predictive"]["obs"] == 0).all()


def test_a_trace_of_another_model_is_refused(sampled):
    model, idata = sampled
    with pytest.raises(ValueError, match="no draws of 'lengthscale_raw'"):
        bg.add_loo(idata, bg.gp_model(X, Y))
    idata["observed_data"]["obs"] = idata["observed_data"]["obs"] + 1
    with pytest.raises(ValueError, match="other values of 'obs'"):
        bg.add_loo(idata, model)
