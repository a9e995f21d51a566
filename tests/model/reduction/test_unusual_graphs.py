"""Models that look like simpler ones on their training rows, or whose priors are wide for their data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.gp import cov
from scipy import stats

import bayesgp as bg
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
X, SITE, NOISE = np.linspace(1, 10, 30), np.arange(30) % 5, rng.normal(size=30)


def latent(x):
    return pm.gp.Latent(cov_func=cov.Matern52(1, 2.0)).prior("f", X=x[:, None])


@pytest.mark.parametrize("smooth", [False, True])
def test_a_wide_prior_leaves_a_slope_its_posterior(smooth):
    income = np.random.default_rng(1).uniform(2e4, 9e4, 30)
    y = 2e-5 * income + SITE / 3 + NOISE
    with pm.Model() as model:
        rest = latent(pm.Data("x", X)) if smooth else pm.Normal("u", shape=5)[pm.Data("site", SITE)]
        line = pm.Normal("a", 0, 100) + pm.Normal("b", 0, 10) * pm.Data("income", income)
        pm.Normal("y", line + rest, 1.0, observed=y)
    fit = quick_fit(model, "map")
    K = bg.kernels.Matern(2.0, 1.0)(X[:, None]) if smooth else np.equal.outer(SITE, SITE)
    A, P = np.c_[np.ones(30), income], np.linalg.inv(K + np.eye(30))
    S = np.linalg.inv(A.T @ P @ A + np.diag([1e-4, 1e-2]))
    ends = stats.norm.interval(0.9, (S @ A.T @ P @ y)[1], S[1, 1] ** 0.5)
    assert_allclose(fit.summary().loc["b", ["5%", "95%"]].astype(float), ends, atol=0.03 * S[1, 1] ** 0.5)
    step = bg.contrast(fit, {"income": 5e4}, {"income": 4e4})[["lower", "upper"]] / 1e4
    assert_allclose(step, ends, atol=0.01 * S[1, 1] ** 0.5)


def test_a_y_that_is_censored_only_below_is_predicted_so():
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * pm.Data("x", X)
        y = np.maximum(0.3 * X - 1 + NOISE / 2, 0)
        pm.Censored("y", pm.Normal.dist(eta, pm.HalfNormal("sd")), lower=0, upper=None, observed=y)
    found = quick_fit(model, "map").predict({"x": [0.0]})
    assert 0 < found["mean"].item() < 0.1
    assert found["lower"].item() == pytest.approx(0, abs=1e-6)


def test_a_cap_far_from_zero_is_part_of_the_link():
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 1) + pm.Normal("b", 4, 1) * pm.Data("x", X)
        pm.Normal("y", pt.minimum(eta, 20.0), 0.3, observed=np.minimum(4 * X, 20) + 0.3 * NOISE)
    assert_allclose(quick_fit(model, "map").predict({"x": [2.0, 30.0]})["mean"], [8, 20], atol=0.3)


def test_an_exposure_of_ones_is_an_input():
    with pm.Model() as model:
        rate = pm.Data("area", np.ones(30)) * pt.exp(pm.Normal("a") + pm.Normal("b") * pm.Data("x", X))
        pm.Poisson("y", rate, observed=SITE)
    fit = quick_fit(model, "map")
    one, ten = fit.predict({"x": [2.0, 2.0], "area": [1, 10]})["mean"].values
    assert ten == pytest.approx(10 * one)
    with pytest.raises(ValueError, match="new values of 'area'"):
        fit.predict({"x": [2.0]})


def test_one_value_for_all_rows_cannot_be_changed_by_a_column():
    with pm.Model() as model:
        pm.Binomial("y", pm.Data("n", 20), logit_p=pm.Normal("b") * pm.Data("x", X), observed=SITE)
    with pytest.raises(ValueError, match="'n' is one value in the model"):
        quick_fit(model, "map").predict(pd.DataFrame({"x": [2.0], "n": [200]}))


def test_new_times_need_new_values_of_all_that_is_by_time():
    with pm.Model() as model:
        by_time = latent(pm.Data("t", X[:5])) + pm.Normal("b") * pm.Data("heat", NOISE[:5])
        pm.Normal("y", by_time[pm.Data("time", SITE)], 0.5, observed=NOISE)
    with pytest.raises(ValueError, match="new values of 'heat'"):
        quick_fit(model, "map").predict({"t": [10.0, 11.0], "time": [0, 1]})


def test_a_coefficient_may_change_beyond_the_rows():
    with pm.Model() as model:
        x = pm.Data("x", X)
        pm.Normal("y", latent(x) * pt.clip(11 - x, 0, 1), 0.3, observed=np.sin(X))
    found = quick_fit(model, "map").predict({"x": [11.0]}, noise=False)
    assert_allclose([found["mean"].item(), found["sd"].item()], 0, atol=1e-6)


def test_a_method_without_priors_says_that_it_ignores_a_second_observed_variable():
    with pm.Model() as model:
        sd = pm.HalfNormal("sd")
        pm.Normal("blanks", 0, sd, observed=NOISE[:5])
        pm.Normal("y", latent(pm.Data("x", X)), sd, observed=NOISE)
    with pytest.warns(UserWarning, match="'blanks' count as prior, which 'ml' ignores"):
        bg.fit(model, "ml", seed=0, starts=1, cores=1, progressbar=False)


def test_an_effect_along_whole_numbers_has_no_steps_and_an_index_no_values_between():
    with pm.Model() as model:
        offset = pm.Normal("u", shape=15)[pm.Data("site", np.arange(30) % 15)]
        pm.Normal("y", offset + pm.Normal("b") * pm.Data("day", np.arange(30)), 1.0, observed=X)
    fit = quick_fit(model, "map")
    slope = fit.idata.posterior["b"].item()
    assert_allclose(bg.effects(fit, "day", grid=[2.5, 7], slope=True)["mean"], slope)
    assert_allclose(bg.effects(fit, "site")["site"], np.arange(15))


def test_a_stack_matches_its_members_data_by_name():
    def fitted(order):
        with pm.Model() as model:
            line = sum(pm.Normal(f"b_{n}", 0, 3) * pm.Data(n, {"x": X, "z": NOISE}[n]) for n in order)
            pm.Normal("y", line, 0.1, observed=2 * X)
        return quick_fit(model, "map")

    both = bg.stack({"xz": fitted("xz"), "zx": fitted("zx")}, {"xz": 0.5, "zx": 0.5})
    assert bg.contrast(both, {"x": 1}, {"x": 0})["mean"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("pick", "first"), [(lambda u, g: u[g, 0], 0), (lambda u, g: u[0, g], 0), (lambda u, g: u[g - 1, 0], 1)]
)
def test_an_index_has_its_range_however_it_is_written(pick, first):
    with pm.Model() as model:
        offset = pick(pm.Normal("u", shape=(5, 5)), pm.Data("site", SITE + first))
        pm.Normal("y", offset + pm.Normal("b") * pm.Data("x", X), 1.0, observed=NOISE)
    with pytest.raises(ValueError, match=f"'site' must lie between {first} and {first + 4}"):
        quick_fit(model, "map").predict({"site": [first - 1], "x": [1.0]})


def test_a_table_follows_an_index_as_a_dictionary_does():
    with pm.Model() as model:
        pm.Normal("y", latent(pm.Data("t", X[:5]))[pm.Data("time", SITE)], 0.5, observed=SITE)
    fit, new = quick_fit(model, "map"), {"t": [1.0, 2.0], "time": [1, 0]}
    assert_allclose(fit.predict(pd.DataFrame(new))["mean"], fit.predict({"t": [2.0, 1.0]})["mean"])


def test_baselines_that_would_lack_the_trials_or_bounds_are_refused():
    def trials(f):
        pm.Binomial("y", pm.Data("n", SITE + 4), logit_p=f, observed=SITE)

    def bounds(f):
        pm.Censored("y", pm.Normal.dist(f, 1), lower=0, upper=None, observed=np.maximum(NOISE, 0))

    for observe in (trials, bounds):
        with pm.Model() as model:
            observe(pm.Normal("b") * pm.Data("x", X))
        with pytest.raises(ValueError, match="no baseline for a y that is"):
            bg.compare({"own": quick_fit(model, "map")}, folds=2, baselines=True, cores=1)
