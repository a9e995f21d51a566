import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.helpers import LOG_CENTERS, base_data, quick_fit
from tests.quadrature import GRID, exact, fitted, x, y


def replicates(method, kind, draws=6000):
    tree = bg.replicate(fitted(method), kind, draws=draws, seed=0)
    return tree["prior_predictive" if kind == "prior" else "posterior_predictive"]["y"].values[0]


@pytest.mark.parametrize("kind", ["new-function", "same-function"])
def test_joint_replicates_have_the_textbook_moments(kind):
    values = fitted("map").summary()["value"]
    K, noise = bg.kernels.SE(values["ls"], values["eta"])(x), values["sigma"] ** 2 * np.eye(16)
    gain = K @ np.linalg.inv(K + noise) * (kind == "same-function")
    covariance, draws = K - gain @ K + noise, replicates("map", kind)
    assert_allclose(draws.mean(axis=0), gain @ y, atol=0.06 * covariance.max() ** 0.5)
    assert_allclose(np.cov(draws.T), covariance, atol=0.08 * covariance.max())


def test_prior_replicates_ignore_the_data():
    variance = np.exp(2 * LOG_CENTERS["eta"] + 0.98) + np.exp(2 * LOG_CENTERS["sigma"] + 0.98)
    assert replicates("ml", "prior", 4000).var() == pytest.approx(variance, rel=0.2)


@pytest.mark.parametrize("options", [{}, {"likelihood": "poisson", "mean": "linear", "solver": "sparse"}])
def test_prior_replicates_need_no_fit(options):
    model = bg.gp_model(x, np.round(np.exp(y)), **options)
    before = bg.replicate(model, "prior", draws=20, seed=0)
    assert before.equals(bg.replicate(quick_fit(model, starts=1), "prior", draws=20, seed=0))
    with pytest.raises(TypeError, match=r"pass bg.fit\(model\)"):
        bg.replicate(model, "loo")


def test_loo_replicates_need_no_weights():
    assert_allclose((replicates("nuts", "loo") < y).mean(axis=0), exact().pit, atol=0.035)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("method", ["map", "nuts"])
def test_arviz_gets_fair_answers_from_loo_replicates(method):
    fit = fitted(method)
    tree, fair = bg.replicate(fit, "loo", draws=4000, seed=0, cores=1), bg.loo_predict(fit, cores=1)
    assert_allclose(az.loo_pit(tree)["y"], fair["pit"], atol=0.03)
    assert az.loo(tree).elpd == pytest.approx(bg.loo(fit, cores=1).elpd, abs=1e-3)
    rmse = float(np.sqrt(np.mean(fair["residual"] ** 2)))
    assert float(az.loo_metrics(tree, round_to="none").mean) == pytest.approx(rmse, rel=0.02)
    for plot in (az.plot_loo_pit, az.plot_loo_interval):
        assert plot(tree).viz["figure"].item().axes[0].has_data()
    plt.close("all")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("method", ["map", "nuts"])
@pytest.mark.parametrize("kind", ["prior", "new-function", "same-function", "loo"])
def test_arviz_plots_every_kind(method, kind):
    tree = bg.replicate(fitted(method), kind, draws=60, seed=0)
    group = "prior_predictive" if kind == "prior" else "posterior_predictive"
    for collection in (
        az.plot_ppc_dist(tree, group=group, num_samples=3),
        az.plot_ppc_tstat(tree, group=group),
    ):
        assert collection.viz["figure"].item().axes[0].has_data()
    plt.close("all")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_power_scaling_uses_the_joint_likelihood():
    tree, weights = bg.sensitivity(fitted("nuts")), exact().weights
    log_prior = -0.5 * (((GRID - list(LOG_CENTERS.values())) / 0.7) ** 2).sum(axis=1)
    log_sigma = np.log(tree.posterior["sigma"].values.ravel())
    # The derivative of a posterior mean with respect to the power is a covariance.
    for group, on_grid in (
        # The grid is in logs, and the model declares log-normal variables.
        ("log_prior", log_prior - GRID.sum(axis=1)),
        ("log_likelihood", np.log(weights + 1e-300) - log_prior),
    ):
        found = np.cov(log_sigma, tree[group].dataset.to_dataarray().values.ravel())[0, 1]
        assert found == pytest.approx(np.cov(GRID[:, 2], on_grid, aweights=weights, ddof=0)[0, 1], abs=0.03)
    assert list(az.psense_summary(tree).index) == ["ls", "eta", "sigma"]


def test_the_path_runs_from_isotropic_to_free_ard():
    X, y = base_data()
    path = bg.regularization_path(bg.gp_model(X, y), strengths=[1000, 1, 0.01], folds=4, cores=1)
    spread = np.ptp(np.log(path["lengthscale"].values / X.std(axis=0)), axis=1)
    isotropic = bg.fit(bg.gp_model(X, y, ard=False), "map")
    assert spread[0] < 0.01 and spread[1] < spread[2]
    assert path["nle"][0] == pytest.approx(isotropic.criteria["nle"], abs=0.01)
    assert path["elpd"][1] == pytest.approx(bg.loo(bg.fit(bg.gp_model(X, y), "map"), folds=4).elpd)
    with pytest.raises(ValueError, match="ignores the prior"):
        bg.regularization_path(bg.gp_model(X, y), "ml")
