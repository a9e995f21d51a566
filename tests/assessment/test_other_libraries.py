"""PyMC's and ArviZ's own functions are right on a fit's trace, or refuse it."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from tests.helpers import base_data, quick_fit
from tests.quadrature import fitted

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
X, y = base_data(20)
QUIET = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


@pytest.mark.parametrize(("prior", "method"), [("shrinkage", "ml"), ("sparse", "map"), ("pc", "laplace")])
def test_pymc_uses_the_fitted_hyperparameters(prior, method):
    model = bg.gp_model(X, y, kernel="se", prior=prior)
    fit = quick_fit(model, method, **({"draws": 100} if method == "laplace" else {}))
    with model:
        again = pm.sample_posterior_predictive(fit.idata, sample_vars=["noise", "lengthscale"], **QUIET)
        found = pm.compute_log_likelihood(fit.idata, extend_inferencedata=False, **QUIET)["y"]
    for name in ("noise", "lengthscale"):
        assert_allclose(again.posterior_predictive[name], fit.idata.posterior[name])
    at = fit.idata.posterior.dataset.isel(chain=0, draw=-1)
    K = bg.kernels.SE(at["lengthscale"].values, float(at["amplitude"]))(X)
    expected = stats.multivariate_normal(np.full(20, y.mean()), K + float(at["noise"]) ** 2 * np.eye(20))
    assert float(found[0, -1]) == pytest.approx(expected.logpdf(y))
    assert "_raw" not in f"{fit} {list(fit.optima)}"


def test_a_loaded_fit_keeps_its_free_variables(tmp_path):
    fit = quick_fit(bg.gp_model(X, y), "laplace", draws=100)
    raw = fit.idata.posterior["noise_raw"].values
    # As in a file from a release that left them out.
    del fit.idata["posterior"]["noise_raw"]
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    assert_allclose(loaded.idata.posterior["noise_raw"], raw)
    assert loaded.summary().equals(fit.summary())


@pytest.mark.parametrize("name", ["plot_ppc_dist", "plot_ppc_pit", "plot_ppc_interval", "metrics"])
def test_in_sample_checks_find_no_replicates_to_misread(name):
    with pytest.raises((KeyError, AttributeError), match="posterior_predictive"):
        getattr(az, name)(fitted("laplace").idata.isel(draw=slice(50)))
    plt.close("all")


def test_power_scaling_agrees_with_pymc():
    fit = fitted("laplace")
    idata, ours = fit.idata.copy(), bg.sensitivity(fit)
    pm.compute_log_likelihood(idata, model=fit.model, **QUIET)
    pm.stats.compute_log_prior(idata, model=fit.model, **QUIET)
    assert_allclose(
        idata["log_prior"].dataset.to_dataarray().sum("variable"), ours["log_prior"].hyperparameters
    )
    assert az.psense_summary(idata).equals(az.psense_summary(ours))


def test_add_loo_leaves_no_replicates_either():
    fit = fitted("laplace")
    idata = bg.add_loo(fit.idata.isel(draw=slice(50)).copy(), fit.model, progressbar=False)
    with pytest.raises(AttributeError, match="posterior_predictive"):
        az.metrics(idata)
