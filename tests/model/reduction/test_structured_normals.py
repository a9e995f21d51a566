"""Random walks and zero-sum effects, against their covariances written out."""

import numpy as np
import pymc as pm
import pytest
from scipy.stats import multivariate_normal

import bayesgp as bg

rng = np.random.default_rng(0)
TIME, SITE = np.tile(np.arange(8), 3), np.repeat(np.arange(3), 8)
Y = np.sin(TIME / 2) + 0.7 * SITE + rng.normal(0, 0.2, 24)


def prior(time, site, step, spread, own_walks):
    walk = (2**2 + step**2 * np.minimum.outer(time, time)) * ((site[:, None] == site) | (not own_walks))
    drift = 0.5**2 * np.outer(time, time)
    return 1 + 0.1 * time, walk + drift + spread**2 * ((site[:, None] == site) - 1 / 3)


@pytest.mark.slow
@pytest.mark.parametrize("own_walks", [False, True])
def test_they_are_integrated_out(own_walks):
    with pm.Model() as model:
        time, site = pm.Data("time", TIME), pm.Data("site", SITE)
        drift, step = pm.Normal("drift", 0.1, 0.5), pm.HalfNormal("step")
        shape = (3, 10) if own_walks else 10
        walk = pm.GaussianRandomWalk("walk", drift, step, init_dist=pm.Normal.dist(1, 2), shape=shape)
        offset = pm.ZeroSumNormal("offset", pm.HalfNormal("spread"), shape=3)
        level = walk[site, time] if own_walks else walk[time]
        pm.Normal("y", level + offset[site], pm.HalfNormal("noise"), observed=Y)
    fit = bg.fit(model, "map", seed=0, progressbar=False)
    assert set(fit.integrated) == {"drift", "walk", "offset"}

    found = fit.idata.posterior.to_dataset().squeeze()
    step, spread, noise = (float(found[name]) for name in ("step", "spread", "noise"))
    mean, K = prior(np.r_[TIME, 9], np.r_[SITE, 1], step, spread, own_walks)
    C = K[:-1, :-1] + noise**2 * np.eye(24)
    assert fit.criteria["nle"] == pytest.approx(-multivariate_normal(mean[:-1], C).logpdf(Y))
    weights = np.linalg.solve(C, Y - mean[:-1])
    forecast = fit.predict({"time": [9], "site": [1]}, noise=False)
    assert forecast["mean"].item() == pytest.approx(mean[-1] + K[-1, :-1] @ weights)
    assert forecast["sd"].item() ** 2 == pytest.approx(
        K[-1, -1] - K[-1, :-1] @ np.linalg.solve(C, K[-1, :-1])
    )
    expected = spread**2 * ((np.arange(3)[:, None] == SITE) - 1 / 3) @ weights
    np.testing.assert_allclose(found["offset"], expected, atol=1e-8)
