"""`Fit.update` equals conditioning on all rows, and what follows it knows which rows the search saw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.uniform(0, 5, 30), "b": RNG.uniform(-1, 1, 30)})
Y = np.sin(X["a"].to_numpy()) + X["b"].to_numpy() + 0.2 * RNG.normal(size=30)
NEW = pd.DataFrame({"a": [0.5, 2.0, 6.0], "b": [0.1, -0.4, 0.9]})
QUIET = {"progressbar": False, "cores": 1}


def same_predictions(one, other, new=NEW, noise=True, **tolerance):
    assert_allclose(*(fit.predict(new, noise).to_dataarray() for fit in (one, other)), **tolerance)


def reloaded(fit, folder, **options):
    fit.save(folder / "fit.nc")
    return bg.load(folder / "fit.nc", **options)


@pytest.fixture(scope="module")
def first():
    return quick_fit(bg.gp_model(X[:20], Y[:20], kernel="se"), starts=1)


def test_a_point_fit_is_conditioned_on_all_rows(first):
    before, updated, values = first.predict(NEW), first.update(X[20:], Y[20:]), first.summary()["value"]
    kernel = k.SE(values[["lengthscale[a]", "lengthscale[b]"]].to_numpy(), values["amplitude"])
    A, B = X.to_numpy(), NEW.to_numpy()
    gains = np.linalg.solve(kernel(A) + values["noise"] ** 2 * np.eye(30), kernel(A, B))
    found = updated.predict(NEW, noise=False, cov=True)
    assert_allclose(found["mean"], Y[:20].mean() + (Y - Y[:20].mean()) @ gains)
    assert_allclose(found["cov"], kernel(B) - kernel(B, A) @ gains, atol=1e-9)
    assert first.predict(NEW).identical(before)
    assert "Updated with 10 rows" in repr(updated)


@pytest.mark.slow
def test_rows_can_come_one_at_a_time_and_through_a_file(first, tmp_path):
    fit = first
    for row in range(20, 24):
        fit = fit.update(X.to_numpy()[[row]], Y[row])
        fit = reloaded(fit, tmp_path) if row == 21 else fit
    same_predictions(reloaded(fit, tmp_path), first.update(X[20:24], Y[20:24]))
    assert list(fit.idata["observed_data"]["row"]) == list(range(24))
    assert fit.searched == 20


def test_loo_scores_the_hyperparameters_of_the_first_rows(first):
    found = bg.loo(
        first.update(X[20:], Y[20:]),
        groups=np.r_[0, [1] * 28, 2] + (X.index > 9) * (X.index < 29) * 2,
        **QUIET,
    )
    late = first.update(X[20:29], Y[20:29]).score(X[29:], Y[29:])
    early = quick_fit(bg.gp_model(X[1:20], Y[1:20], kernel="se"), starts=1).update(X[20:], Y[20:])
    expected = [-early.score(X[:1], Y[:1])["nlpd"], -late["nlpd"]]
    assert_allclose(found.elpd_i.sel(group=[0, 2]), expected, atol=1e-3)


def test_the_model_of_an_update_has_all_rows(first, tmp_path):
    updated = first.update(X[20:], Y[20:])
    again = quick_fit(updated.model, starts=1)
    assert (len(again.process.X), again.searched) == (30, None)
    same_predictions(again, quick_fit(bg.gp_model(X, Y, kernel="se"), starts=1), atol=0.03)
    same_predictions(reloaded(again, tmp_path), again)
    assert len(quick_fit(first.model, starts=1).process.X) == 20


def written(rows, y=Y):
    with pm.Model() as model:
        noise = pm.LogNormal("noise", -1, 1)
        bg.Marginal("y", X[:rows], y[:rows], kernel=k.SE([1.5, 3.0], 1.5), noise=noise)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(("jump", "resampled"), [(0.0, True), (8.0, False)])
def test_draws_become_the_posterior_of_all_rows(jump, resampled, tmp_path):
    y = Y + jump * (X.index == 25)
    fit = quick_fit(model := written(20), "nuts", chains=2, starts=1)
    updated = fit.update(X[20:], y[20:])
    noise, kernel = np.geomspace(0.05, 5, 400), k.SE([1.5, 3.0], 1.5)
    nle = np.array([bg.criteria(X, y, kernel=kernel, noise=each)["nle"] for each in noise[::4]])
    weights = np.exp(nle.min() - nle - (np.log(noise[::4]) + 1) ** 2 / 2)
    mean = np.average(np.log(noise[::4]), weights=weights)
    sd = np.sqrt(np.average((np.log(noise[::4]) - mean) ** 2, weights=weights))
    draws = np.log(updated.idata["posterior"]["noise"].values)
    assert_allclose([draws.mean(), draws.std()], [mean, sd], atol=0.2 * sd)
    assert np.isin(updated.theta, fit.theta).all() == resampled
    assert bg.loo(reloaded(updated, tmp_path, model=model), **QUIET).elpd_i.size == 30


def test_new_groups_get_levels_of_their_own(tmp_path):
    table = X.assign(id=np.repeat(list("mnopab"), 5))
    options = {"kernel": k.SE([1.5, 3.0], 1.5) + k.Group(0.5, columns="id"), "noise": 0.2, "mean": 0.0}
    updated = quick_fit(bg.gp_model(table[:18], Y[:18], **options)).update(table[18:], Y[18:])
    whole, updated = quick_fit(bg.gp_model(table, Y, **options)), reloaded(updated, tmp_path)
    same_predictions(updated, whole, NEW.assign(id=["p", "b", "z"]))
    assert_allclose(*(bg.effects(fit, "id")["mean"].sortby("id") for fit in (updated, whole)))


def test_slopes_learn_from_the_new_rows():
    fit = quick_fit(bg.gp_model(X[:20], Y[:20], kernel=k.SE(1.5, 1.0), noise=0.2, linear=["b"]))
    a, B = X[["a"]].to_numpy(), np.c_[np.ones(30), X["b"]]
    precision = B.T @ np.linalg.solve(k.SE(1.5, 1.0)(a) + 0.04 * np.eye(30), np.c_[B, Y])
    found = fit.update(X[20:], Y[20:]).coefficients().loc["b"]
    sd = np.sqrt(np.linalg.inv(precision[:, :2])[1, 1])
    expected = [np.linalg.solve(precision[:, :2], precision[:, 2])[1], sd]
    assert_allclose(found[["mean", "sd"]], expected, atol=0.05 * sd)


def test_a_known_noise_per_row_is_asked_for(tmp_path):
    noise, options = np.linspace(0.1, 0.5, 30), {"kernel": k.SE([1.5, 3.0], 1.5), "mean": 0.0}
    fit = quick_fit(bg.gp_model(X[:20], Y[:20], noise=noise[:20], **options))
    with pytest.raises(ValueError, match="Pass noise="):
        fit.update(X[20:], Y[20:])
    updated = reloaded(fit.update(X[20:], Y[20:], noise=noise[20:]), tmp_path)
    same_predictions(updated, quick_fit(bg.gp_model(X, Y, noise=noise, **options)), noise=False)


def test_a_first_bound_may_come_with_the_new_rows(tmp_path):
    bound, options = X.index > 26, {"kernel": k.SE([1.5, 3.0], 1.5), "noise": 0.2, "mean": 0.0}
    updated = quick_fit(bg.gp_model(X[:20], Y[:20], **options)).update(X[20:], Y[20:], censored=bound[20:])
    whole = quick_fit(bg.gp_model(X, Y, censored=bound, **options))
    same_predictions(reloaded(updated, tmp_path), whole, atol=1e-4)


@pytest.mark.slow
def test_auto_keeps_its_weights_and_is_scored_as_it_is(tmp_path):
    best = bg.auto(X[:20], Y[:20], seed=0, **QUIET)
    updated = reloaded(best.update(X[20:], Y[20:]), tmp_path)
    means = [w * best.fits[name].update(X[20:], Y[20:]).predict(NEW)["mean"] for name, w in best.used.items()]
    assert_allclose(updated.predict(NEW)["mean"], sum(means))
    found = bg.loo(updated, groups=np.r_[np.arange(29) % 2, 2], **QUIET).elpd_i.sel(group=2)
    assert_allclose(found, -best.update(X[20:29], Y[20:29]).score(X[29:], Y[29:])["nlpd"], atol=1e-3)


def test_models_of_ones_own(tmp_path):
    def marginal(rows):
        with pm.Model() as model:
            gp = pm.gp.Marginal(mean_func=pm.gp.mean.Linear([0.1, 1.0]), cov_func=pm.gp.cov.ExpQuad(2, 1.5))
            gp.marginal_likelihood("y", X.to_numpy()[:rows], Y[:rows], sigma=0.2)
        return model

    def sloped(rows):
        with pm.Model() as model:
            slope = pm.Normal("slope")
            bg.Marginal(
                "y", X[:rows], Y[:rows], kernel=k.SE(1.5, 1.0), noise=0.2, mean=lambda X: slope * X["b"]
            )
        return model

    updated = quick_fit(marginal(20)).update(X.to_numpy()[20:], Y[20:])
    same_predictions(reloaded(updated, tmp_path, model=marginal(20)), quick_fit(marginal(30)), NEW.to_numpy())
    with pm.Model() as latent:
        f = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(2, 1.5)).prior("f", X.to_numpy())
        pm.Normal("y", f, 0.2, observed=Y)
    for model in (latent, sloped(20)):
        with pytest.raises(ValueError, match="Build the model on all rows"):
            quick_fit(model).update(NEW.to_numpy(), Y[:3])


def test_rows_that_cannot_be_added_are_refused(first):
    for rows, y, options, message in [
        (X[20:], Y[21:], {}, "lengths must match"),
        (X[20:].assign(a=np.nan), Y[20:], {}, "'a'"),
        (X[20:], Y[20:] * np.nan, {}, "y"),
        (X[20:], Y[20:], {"noise": 0.1}, "leave out noise="),
    ]:
        with pytest.raises(ValueError, match=message):
            first.update(rows, y, **options)
    table = X.assign(site=pd.Categorical(["x", "y"] * 14 + ["z"] * 2))
    with pytest.raises(ValueError, match="No training row had 'z'"):
        quick_fit(bg.gp_model(table[:20], Y[:20]), starts=1).update(table[20:], Y[20:])
