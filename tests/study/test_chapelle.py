import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import bayesgp as bg


@pytest.fixture(scope="module")
def results():
    return bg.study.step_function(replications=2, cores=1, progressbar=False)


@pytest.mark.parametrize("target", ["step", "control"])
def test_curves_and_ratios_equal_scikit_learns(results, target):
    one = results.sel(target=target, replication=1)
    nle, error = [], []
    for theta in (one["theta"] * one["factor"]).values:
        kernel = one["a"].item() * RBF(np.sqrt(0.5 / theta))
        gp = GaussianProcessRegressor(kernel, alpha=one["noise_variance"].item(), optimizer=None)
        gp.fit(one["x"].values[:, None], one["y"].values)
        nle.append(-gp.log_marginal_likelihood_value_)
        error.append(np.mean((gp.predict(one["grid"].values[:, None]) - one["truth"].values) ** 2))
    np.testing.assert_allclose(one["nle"], nle, rtol=1e-7)
    assert one["chosen"].sel(criterion="nle") == 1
    picks = [int(one[name].values.argmin()) for name in one["criterion"].values]
    np.testing.assert_allclose(one["ratio"], np.array(error)[picks] / min(error), rtol=1e-6)


@pytest.mark.parametrize("criterion", ["nlp_loo", "mse_loo"])
def test_the_mixed_method_makes_the_same_choice(results, criterion):
    one = results.sel(target="step", replication=0, criterion=criterion)
    model = bg.gp_model(one["x"].values, one["y"].values, kernel="se", mean=0.0)
    lengthscale = bg.fit(model, "mixed", criterion=criterion, cores=1).idata.posterior["lengthscale"].item()
    assert 0.5 / lengthscale**2 == pytest.approx((one["theta"] * one["chosen"]).item(), rel=2 ** (1 / 20) - 1)
