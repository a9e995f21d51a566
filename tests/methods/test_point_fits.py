import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import bayesgp as bg
from bayesgp.methods.table import METHODS
from tests.helpers import base_data, three_parameter_model

pytestmark = pytest.mark.filterwarnings("ignore:The optimum lies on the bound")
X, y = base_data()
CRITERION = {"ml": "nle", "loo-nlp": "nlp_loo", "loo-mse": "mse_loo"}


def criteria_at(ls, eta, sigma):
    return bg.criteria(X[:, 0], y, kernel=bg.kernels.SE(ls, eta), noise=sigma)


def values(fit):
    return fit.summary()["value"][["ls", "eta", "sigma"]].to_numpy()


@pytest.mark.parametrize("method", CRITERION)
def test_no_derivative_free_search_does_better(method):
    fit = bg.fit(three_parameter_model(X[:, 0], y), method)
    name = CRITERION[method]
    other = minimize(lambda v: criteria_at(*np.exp(v))[name], np.log([0.3, 1, 0.3]), method="Nelder-Mead")
    assert fit.criteria[name] <= other.fun + 1e-4
    assert fit.criteria == pytest.approx(criteria_at(*values(fit)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_ml_is_as_good_as_scikit_learn(seed):
    X, y = base_data(seed=seed)
    kernel = sk.ConstantKernel() * sk.RBF(np.ones(3)) + sk.WhiteKernel()
    theirs = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=0).fit(X, y - y.mean())
    ours = bg.fit(bg.gp_model(X, y, kernel="se"), "ml").criteria["nle"]
    assert ours <= -theirs.log_marginal_likelihood_value_ + 1e-3


@pytest.mark.parametrize("jacobian", [True, False])
def test_map_is_the_mode_with_or_without_the_jacobian(jacobian):
    def objective(v):
        log_prior = -0.5 * (((v - [-1, 0, -1]) / 0.7) ** 2).sum() - (not jacobian) * v.sum()
        return criteria_at(*np.exp(v))["nle"] - log_prior

    expected = np.exp(minimize(objective, [-1, 0, -1]).x)
    assert_allclose(
        values(bg.fit(three_parameter_model(X[:, 0], y), "map", jacobian=jacobian)), expected, rtol=1e-3
    )


def test_loo_mse_sets_the_scale_by_the_predictive_density():
    ls, eta, sigma = values(bg.fit(three_parameter_model(X[:, 0], y), "loo-mse"))
    scores = [criteria_at(ls, c * eta, c * sigma)["nlp_loo"] for c in (0.999, 1, 1.001)]
    assert np.argmin(scores) == 1


@pytest.mark.parametrize("criterion", ["nlp_loo", "mse_loo"])
def test_mixed_moves_only_the_lengthscale_within_its_interval(criterion):
    model = three_parameter_model(X[:, 0], y)
    (ls, *rest), mixed = values(bg.fit(model, "ml")), bg.fit(model, "mixed", criterion=criterion)
    grid = [criteria_at(ls * factor**0.5, *rest)[criterion] for factor in np.geomspace(0.5, 2, 101)]
    assert_allclose(values(mixed)[1:], rest)
    assert mixed.criteria[criterion] == pytest.approx(min(grid), rel=1e-4)


@pytest.mark.parametrize("method", CRITERION)
@pytest.mark.parametrize("seed", range(4))
def test_ard_is_never_worse_than_isotropic(method, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 8)) * rng.lognormal(size=8)
    y = np.sin(X.sum(axis=1) / 3) + 0.5 * rng.normal(size=30)
    ard, iso = (bg.fit(bg.gp_model(X, y, ard=ard), method, starts=1 + seed).criteria for ard in (True, False))
    assert ard[CRITERION[method]] <= iso[CRITERION[method]] + 1e-6


@pytest.mark.parametrize("method", ["loo-nlp", "loo-mse"])
def test_regularizing_pulls_the_lengthscales_together(method):
    model = bg.gp_model(X, y, prior=bg.priors.Shrinkage(300))
    free, held = (
        bg.fit(model, method, regularize=r).summary()["value"][:3] / X.std(axis=0) for r in (False, True)
    )
    assert np.ptp(np.log(held)) < 0.1 < 1 < np.ptp(np.log(free))


def test_ml_reaches_the_same_optimum_by_any_route_and_hides_what_it_cannot_know():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        root = pm.Deterministic("ls", pm.math.exp(pm.Normal("a", 0, scale) + pm.Normal("b") ** 3))
        variance = pm.Uniform("variance", 0, 10)
        kernel = bg.kernels.SE(root, variance**0.5)
        bg.Marginal("y", X[:, 0], y, kernel=kernel, noise=pm.Gamma("precision", 1, 1) ** -0.5)
    fit = bg.fit(model, "ml")
    assert fit.criteria == pytest.approx(bg.fit(three_parameter_model(X[:, 0], y), "ml").criteria, abs=1e-3)
    assert "scale" not in fit.summary().index


def test_optima_lists_every_start_best_first():
    optima = bg.fit(bg.gp_model(X, y), "loo-nlp", starts=9, seed=0).optima
    assert optima["starts"].sum() == 9
    assert optima["excess"].is_monotonic_increasing and optima["excess"][0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mle"}, "Did you mean 'ml'"),
        ({"method": "ml", "draws": 10}, "option 'draws'"),
        ({"starts": 0}, "starts"),
        ({"seed": -1}, "seed"),
        ({"target_accept": 1.5}, "between 0 and 1"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bg.fit(bg.gp_model(X, y), **arguments)


@pytest.mark.parametrize(("method", "option", "few"), [("map", "starts", 1), ("nuts", "draws", 250)])
def test_a_slow_fit_is_not_told_to_do_what_it_does(method, option, few):
    assert f"{option}={few}" in METHODS[method].quicker({})
    assert f"{option}={few}" in METHODS[method].quicker({option: few + 1})
    assert option not in METHODS[method].quicker({option: few})
