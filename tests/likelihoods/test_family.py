"""A new distribution needs only its log density, log-concave or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp._slots import Role, Slot
from bayesgp.likelihoods import StudentT
from bayesgp.likelihoods.base import Sites
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import IDENTITY, LOG
from bayesgp.model.reading import read_model
from tests.helpers import base_data, quick_fit
from tests.likelihoods.test_contract import on_grid


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Family):
    shape: Any = None

    name, g, _SLOTS = "gamma", LOG, (Slot("shape", Role.SHAPE, None),)

    def log_density(self, y, f):
        return stats.gamma.logpdf(y, self.shape, scale=np.exp(f) / self.shape)

    def probability(self, y, f):
        return stats.gamma.cdf(y, self.shape, scale=np.exp(f) / self.shape)

    def variance(self, expected):
        return expected**2 / self.shape

    def draw(self, f, rng):
        return rng.gamma(self.shape, np.exp(f) / self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Heavy(Gamma):
    """Student-t noise with 3 degrees of freedom, whose scale is `shape`."""

    name, g = "heavy", IDENTITY

    def log_density(self, y, f):
        return stats.t.logpdf(y, 3, f, self.shape)

    def sites(self, y):
        return Sites(y, self.shape**2)


@dataclass(frozen=True, eq=False, repr=False)
class Inflated(Gamma):
    """Poisson counts, of which three in ten are replaced by zero."""

    name, discrete = "inflated", True

    def log_density(self, y, f):
        return np.logaddexp(
            np.log(0.7) + stats.poisson.logpmf(y, np.exp(f)), np.where(y, -np.inf, np.log(0.3))
        )

    def variance(self, expected):
        return expected


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [(Gamma(3.0), 2.5), (Gamma(0.5), 0.01), (Heavy(0.02), 4.0), (Heavy(2.0), 0.5), (Inflated(1.0), 0.0)],
)
def test_any_log_density_is_integrated_even_with_two_peaks(likelihood, y):
    mean, variance = (grid.ravel() for grid in np.meshgrid([-1.0, 3.0], [1e-3, 0.6, 25.0]))
    expected = [on_grid(likelihood.log_density, y, *f, reach=25) for f in zip(mean, variance, strict=True)]
    assert_allclose(likelihood.log_predictive(np.full(6, y), mean, variance), expected, atol=1e-4)


def test_quadrature_gives_the_derivatives_that_student_t_has_as_a_mixture():
    given = np.array([0.1, 2.0, -6.0]), np.zeros(3), np.array([0.05, 0.5, 2.0])
    found, expected = (each.tilted(*given, whole=True) for each in (Heavy(0.2), StudentT(3.0, 0.2)))
    assert_allclose(found.slopes, expected.slopes, rtol=2e-3, atol=1e-4)
    assert_allclose(found.by_slot[0], expected.by_slot[1], rtol=2e-3, atol=1e-4)


def test_ep_with_outliers_settles_on_that_quadrature_as_on_the_mixture():
    X, y = base_data(30)
    y = y + 4.0 * np.isin(np.arange(30), [3, 17])
    processes = (
        read_model(bg.gp_model(X, y, likelihood=each, mean=0.5, kernel=bg.kernels.SE(0.4))).process
        for each in (Heavy(0.15), StudentT(3.0, 0.15))
    )
    found, expected = (process.condition(np.array([0.9])) for process in processes)
    assert found.value("nle") == pytest.approx(expected.value("nle"), abs=1e-4)
    assert_allclose(found.cavities(), expected.cavities(), atol=1e-3)


def test_a_gamma_likelihood_of_four_methods_fits_and_predicts_as_scipy_does():
    X, y = base_data(40)[0], np.random.default_rng(0).gamma(8.0, size=40)
    constant = {"kernel": bg.kernels.SE(1.0, 1e-3), "mean": np.log(y.mean())}
    fit = quick_fit(bg.gp_model(X, y, likelihood=Gamma(), **constant), "ml", starts=1)
    law = stats.gamma(*stats.gamma.fit(y, floc=0))
    expected = [law.mean(), law.std(), *law.interval(0.9), law.median()]
    assert_allclose(fit.predict(X[:1]).to_dataarray()[:, 0], expected, rtol=1e-3)
    with pytest.raises(ValueError, match="gamma likelihood needs y above 0"):
        bg.gp_model(X, y - 8, likelihood=Gamma())
