import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp.plots.reliability import band_reach
from tests.helpers import base_data, quick_fit

QUIET = {"progressbar": False, "cores": 1}


def drawn(X, y, **options):
    """Return a fit, its curve, and the label of the x axis."""
    fit = bg.fit(bg.gp_model(X, y, **options), "laplace", draws=100, seed=0, **QUIET)
    ax = bg.plots.calibration(fit, **QUIET)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    return fit, ax.lines[1].get_data(), ax.get_xlabel()


@pytest.mark.filterwarnings("ignore::UserWarning")
class TestCalibration:
    def test_narrow_intervals_leave_the_band(self):
        X, y = base_data(80)
        # A fixed lengthscale cannot shrink to make up for too little noise.
        kernel = bg.kernels.SE(lengthscale=0.4)
        honest, narrow = (drawn(X[:, :2], y, noise=noise, kernel=kernel)[1] for noise in (None, 0.05))
        reach = stats.kstwo.ppf(0.9, 80)
        assert np.abs(np.subtract(*honest)).max() < reach < np.abs(np.subtract(*narrow)).max()

    def test_the_band_allows_for_a_learned_noise(self):
        X, y = base_data(80)
        learned, known = (quick_fit(bg.gp_model(X, y, noise=noise), starts=1) for noise in (None, 0.2))
        z = stats.zscore(np.random.default_rng(1).normal(size=(80, 4000)), ddof=1)
        held = stats.kstest(z, stats.norm.cdf).statistic < band_reach(learned.process, 0.9)
        # Three standard errors of the two simulations.
        assert held.mean() == pytest.approx(0.9, abs=0.025)
        assert band_reach(known.process, 0.9) == stats.kstwo.ppf(0.9, 80)

    @pytest.mark.slow
    def test_small_counts_are_randomized(self):
        rng = np.random.default_rng(0)
        x = rng.uniform(size=80)
        _, (pit, _), _ = drawn(x, rng.poisson(0.2 + x), likelihood="poisson")
        assert stats.kstest(pit[1:-1], "uniform").pvalue > 0.05

    @pytest.mark.slow
    def test_classes_are_binned_by_their_left_out_probability(self):
        X, y = base_data(64)
        later = y + np.random.default_rng(1).normal(0, 0.5, 64) > 0.5
        fit, curve, label = drawn(X, np.where(later, r"$\yes{$", "#no"), likelihood="bernoulli")
        own = np.exp(bg.loo(fit, **QUIET).elpd_i.values)
        chance = np.where(later, own, 1 - own)
        bins = np.argsort(chance).reshape(4, 16)
        np.testing.assert_allclose(curve, [chance[bins].mean(axis=1), later[bins].mean(axis=1)], atol=1e-6)
        assert "yes" in label
