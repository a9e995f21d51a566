"""Every likelihood against SciPy's distributions, a dense grid over f, and its own draws."""

import numpy as np
import pytest
from scipy import special, stats

from bayesgp.likelihoods import Poisson, StudentT
from tests.likelihoods.cases import APPROXIMATED, CASES

MEAN, VARIANCE = np.array([0.4, -0.6, 1.0]), np.array([0.05, 0.8, 0.3])


def on_grid(log_density, y, mean, variance, reach=40):
    f = mean + np.sqrt(variance) * np.linspace(-reach, reach, 200_001)
    with np.errstate(all="ignore"):
        terms = log_density(y, f) + stats.norm.logpdf(f, mean, np.sqrt(variance))
    return special.logsumexp(terms[np.isfinite(terms)]) + np.log(f[1] - f[0])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("variance", [1e-6, 0.3, 30.0])
def test_log_predictive_matches_a_dense_grid(name, variance):
    likelihood, log_density, y = CASES[name]
    y, mean = np.array(y, dtype=float), np.array([3.0, -0.6, -2.0])
    expected = [on_grid(log_density, *pair, variance) for pair in zip(y, mean, strict=True)]
    np.testing.assert_allclose(likelihood.log_predictive(y, mean, np.full(3, variance)), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("likelihood", "log_density", "y", "mean", "variance"),
    [
        (Poisson(), CASES["poisson"].log_density, 5000.0, 0.0, 4.0),
        (Poisson(), CASES["poisson"].log_density, 0.0, 12.0, 2.0),
        (Poisson(), CASES["poisson"].log_density, 300.0, 0.0, 0.04),
        (StudentT(2.1, 0.01), lambda y, f: stats.t.logpdf(y, 2.1, f, 0.01), 4.0, 0.0, 1.0),
        (StudentT(8.0, 0.1), lambda y, f: stats.t.logpdf(y, 8, f, 0.1), 300.0, 0.0, 0.01),
        (StudentT(1.0, 0.3), lambda y, f: stats.t.logpdf(y, 1, f, 0.3), 2.0, 0.0, 0.2),
        (StudentT(1e9, 0.3), lambda y, f: stats.norm.logpdf(y, f, 0.3), 1.0, 0.0, 0.2),
    ],
)
def test_a_row_in_conflict_with_its_cavity(likelihood, log_density, y, mean, variance):
    found = likelihood.log_predictive(*(np.array([value]) for value in (y, mean, variance)))
    assert found[0] == pytest.approx(on_grid(log_density, y, mean, variance), abs=1e-4)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("noise", [True, False])
def test_moments_cdf_and_brackets_agree_with_draws(name, noise):
    likelihood, rng, count = CASES[name].likelihood, np.random.default_rng(0), 200_000
    likelihood = likelihood if noise else likelihood.noiseless()
    draws = likelihood.draw(MEAN + np.sqrt(VARIANCE) * rng.normal(size=(count, 3)), rng)
    mean, variance = likelihood.moments(MEAN, VARIANCE)
    assert (np.abs(mean - draws.mean(axis=0)) < 4 * draws.std(axis=0) / np.sqrt(count)).all()
    squares = (draws - mean) ** 2
    assert (np.abs(variance - squares.mean(axis=0)) < 4 * squares.std(axis=0) / np.sqrt(count)).all()
    for level in (0.05, 0.5, 0.95):
        y = np.quantile(draws, level, axis=0, method="nearest")
        np.testing.assert_allclose(likelihood.cdf(y, MEAN, VARIANCE), (draws <= y).mean(axis=0), atol=0.0045)
        low, high = likelihood.bracket(level, MEAN, VARIANCE)
        assert ((draws < low).mean(axis=0) < level + 0.0045).all()
        assert ((draws <= high).mean(axis=0) > level - 0.0045).all()


@pytest.mark.parametrize("name", APPROXIMATED)
def test_tilted_slopes_match_finite_differences(name):
    likelihood, y, step = CASES[name].likelihood, np.array(CASES[name].y, dtype=float), 1e-3

    def table(likelihood, mean):
        tilted = likelihood.tilted(y, mean, VARIANCE, whole=True)
        return np.array([tilted.log_mass, *tilted.slopes])

    moved = (table(likelihood, MEAN + step) - table(likelihood, MEAN - step)) / (2 * step)
    np.testing.assert_allclose(table(likelihood, MEAN)[1:], moved[:-1], rtol=1e-3, atol=1e-4)
    values = np.array([slot.value for slot in likelihood.slots()])
    for shift, found in zip(
        step * np.eye(len(values)), likelihood.tilted(y, MEAN, VARIANCE, whole=True).by_slot, strict=True
    ):
        ahead, behind = (table(likelihood.bind(values + sign * shift), MEAN) for sign in (1, -1))
        np.testing.assert_allclose(found, ((ahead - behind) / (2 * step))[:3], rtol=1e-3, atol=1e-4)
