"""`above=`, `cov=`, `exclude=` and joint draws of y, against plain linear algebra and against draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgp as bg

k = bg.kernels
RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(0, 6, 40), "site": np.repeat(list("abcde"), 8)})
F = np.sin(X["x"].to_numpy()) + np.repeat(RNG.normal(size=5), 8) / 2
Y = F + 0.2 * RNG.normal(size=40)
NEW = pd.DataFrame({"x": [1.0, 1.5, 7.0, 7.0], "site": ["a", "b", "new", "new"]}, index=list("pqrs"))
CURVE, SITE = k.SE(1.2, 0.9), k.Group(0.5, columns="site")


def fitted(y=Y, **options):
    return bg.fit(bg.gp_model(X, y, kernel=CURVE + SITE, **options), "map", starts=1, seed=0)


def conditional(with_sites, level=0.0):
    both = pd.concat([X, NEW])
    curve = CURVE(both[["x"]]) + level
    whole = curve + 0.25 * (both["site"].to_numpy()[:, None] == both["site"].to_numpy())
    wanted = whole if with_sites else curve
    gains = np.linalg.solve(whole[:40, :40] + 0.04 * np.eye(40), wanted[:40, 40:])
    return Y @ gains, wanted[40:, 40:] - wanted[40:, :40] @ gains


@pytest.fixture(scope="module")
def known():
    return fitted(noise=0.2, mean=0.0)


@pytest.mark.parametrize("exclude", [None, "site"])
def test_normal_noise_gives_the_textbook_answers(known, exclude):
    mean, covariance = conditional(exclude is None)
    found = known.predict(NEW, above=[0, 1, 0, 1], cov=True, exclude=exclude)
    np.testing.assert_allclose(found["mean"], mean)
    np.testing.assert_allclose(found["cov"], covariance, atol=1e-10)
    assert list(found["row2"]) == list("pqrs")
    sd = np.sqrt(covariance.diagonal() + 0.04)
    np.testing.assert_allclose(found["p_above"], stats.norm.sf([0, 1, 0, 1], mean, sd))
    draws = known.sample_functions(NEW, noise=True, draws=40_000, seed=0, exclude=exclude)
    np.testing.assert_allclose(np.cov(draws.T), covariance + 0.04 * np.eye(4), rtol=0.03, atol=0.003)


def test_without_groups_the_band_has_the_error_of_an_estimated_mean():
    found = fitted(noise=0.2).predict(NEW[["x"]], noise=False, exclude="site", cov=True)
    np.testing.assert_allclose(found["cov"], conditional(False, level=1e4)[1], atol=2e-3)


@pytest.mark.parametrize("kind", ["log", "counts", "classes", "stack"])
def test_links_and_stacks_agree_with_draws(kind):
    y, options = {
        "counts": (np.random.default_rng(1).poisson(np.exp(F + 3)), {"likelihood": "poisson"}),
        "classes": (Y > 0, {"likelihood": "bernoulli"}),
    }.get(kind, (np.exp(Y), {"transform": "log"}))
    fit, threshold = fitted(y, **options), np.mean(y) + 0.1
    if kind == "stack":
        fit = bg.stack({"log": fit, "plain": fitted(y)}, weights={"log": 0.5, "plain": 0.5})
    for noise, exclude in ((True, "site"), (False, None)):
        found = fit.predict(NEW, noise, above=threshold, cov=True, exclude=exclude)
        draws = fit.sample_functions(NEW, noise, draws=100_000, seed=0, exclude=exclude).to_numpy()
        np.testing.assert_allclose(found["p_above"], (draws > threshold).mean(axis=0), atol=0.01)
    np.testing.assert_allclose(
        found["cov"] / np.outer(found["sd"], found["sd"]), np.corrcoef(draws.T), atol=0.02
    )


def test_refusals(known):
    with pytest.raises(ValueError, match="'x' is none"):
        known.predict(NEW, exclude="x")
    with pytest.raises(ValueError, match="above"):
        known.predict(NEW, above=np.nan)
    with pytest.raises(ValueError, match="term has no noise"):
        known.sample_functions(NEW, noise=True, term="mean")
    with pytest.raises(ValueError, match="10,000 rows"):
        known.predict(NEW.iloc[np.zeros(10_001, int)], cov=True)


def test_a_rating_is_counted_in_its_own_numbers_or_words():
    x = np.linspace(0, 1, 30)
    grades = np.clip(np.round(1 + 3 * x + np.cos(20 * x)), 1, 4).astype(int)

    def fitted(labels):
        y = pd.Categorical(np.array(labels)[grades - 1], labels, ordered=True)
        return bg.fit(bg.gp_model(x, y, likelihood="ordinal"), "map", starts=1, progressbar=False)

    digits, words = fitted(["1", "2", "3", "4"]), fitted(["poor", "fair", "good", "great"])
    found = digits.predict([0.5], above=2)
    assert found["mean"].item() == pytest.approx((found["probability"].values @ [1, 2, 3, 4]).item())
    assert found["p_above"].item() == pytest.approx(found["probability"].values[0, 2:].sum())
    assert words.predict([0.5], above="fair")["p_above"].item() == pytest.approx(
        found["p_above"].item(), abs=1e-4
    )
    with pytest.raises(ValueError, match="class in above"):
        words.predict([0.5], above=2)
