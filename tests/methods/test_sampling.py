import json
import threading

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesgp as bg
from bayesgp._parallel import run as running
from bayesgp.methods.nuts.coordinates import Coordinates
from bayesgp.native.routine import from_python
from tests import quadrature
from tests.helpers import LOG_CENTERS, base_data, finite_difference

pytestmark = pytest.mark.filterwarnings("ignore:The (effective sample|chains disagree)")


@pytest.mark.parametrize("surrogate", [False, True])
def test_nuts_reproduces_posteriordb(data_dir, surrogate):
    table = pd.read_csv(data_dir / "posteriordb/gp_pois_regr.csv")
    reference = json.loads((data_dir / "posteriordb/gp_pois_regr-gp_regr_summary.json").read_text())[
        "parameters"
    ]
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2))
        # The reference model's sigma is a variance.
        bg.Marginal("y", table["x"], table["y"], kernel=kernel, noise=pm.HalfNormal("sigma", 1) ** 0.5)
    fit = bg.fit(model, seed=0, cores=1, surrogate=surrogate)
    assert ("Route: a surrogate" in repr(fit)) == surrogate
    summary = az.summary(fit.idata, round_to="none")
    for name, theirs in reference.items():
        ours = summary.loc[name]
        assert abs(ours["mean"] - theirs["mean"]) < 4 * np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
        assert abs(ours["sd"] - theirs["sd"]) < 4 * np.sqrt(2) * ours["mcse_sd"]


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_draws_agree_with_quadrature(method):
    fit, exact = quadrature.fitted(method), quadrature.exact()
    draws = np.log([fit.idata.posterior[name].values.ravel() for name in LOG_CENTERS])
    mean = exact.weights @ quadrature.GRID
    sd = np.sqrt(exact.weights @ (quadrature.GRID - mean) ** 2)
    assert_allclose((draws.mean(axis=1) - mean) / sd, 0, atol=4 / np.sqrt(800))
    assert_allclose(draws.std(axis=1), sd, rtol=0.1)
    assert not bg.diagnose(fit)


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_predictions_are_those_of_the_mixture(method):
    fit, exact = quadrature.fitted(method), quadrature.exact()
    predicted, mixture = fit.predict(exact.new, prob=0.8), stats.norm(exact.mean, exact.sd)
    mean = exact.weights @ exact.mean
    assert_allclose(predicted["mean"], mean, atol=0.05)
    assert_allclose(
        predicted["sd"], np.sqrt(exact.weights @ (exact.sd**2 + (exact.mean - mean) ** 2)), rtol=0.07
    )
    assert_allclose(exact.weights @ mixture.cdf(predicted["lower"].values), 0.1, atol=0.02)
    y = mean + np.array([0.1, -0.3, 5.0]) * predicted["sd"].values / 2
    score = fit.score(exact.new, y)
    assert score["nlpd"] == pytest.approx(-np.log(exact.weights @ mixture.pdf(y)).mean(), abs=0.08)
    assert score["coverage"] == pytest.approx(2 / 3)


def test_function_draws_are_joint_and_match_the_prediction():
    fit, new = quadrature.fitted("nuts"), np.array([1.3, 1.301, 0.5])
    draws, predicted = (
        fit.sample_functions(new, draws=40_000, seed=0).values,
        fit.predict(new, noise=False, prob=0.5),
    )
    assert_allclose(
        np.quantile(draws, [0.25, 0.75], axis=0), predicted[["lower", "upper"]].to_dataarray(), atol=0.02
    )
    assert np.corrcoef(draws.T)[0, 1] > 0.999


def test_the_stored_terms_belong_to_their_draws():
    idata = quadrature.fitted("nuts").idata
    for chain, draw in [(0, 0), (3, 999), (1, 500)]:
        at = idata.posterior.dataset.isel(chain=chain, draw=draw)
        kernel = bg.kernels.SE(float(at["ls"]), float(at["eta"]))
        expected = bg.criteria(quadrature.x, quadrature.y, kernel=kernel, noise=float(at["sigma"]))
        assert -float(idata.log_likelihood["y"][chain, draw].sum()) == pytest.approx(expected["nlp_loo"])


def bimodal_model():
    """The sign of `a` is not identified, and the two modes are far apart."""
    X, y = base_data()
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 3) ** 2
        bg.Marginal("y", X, y + 9, kernel=bg.kernels.SE(pm.LogNormal("ls", -1, 0.3)), noise=0.3, mean=mean)
    return model


def test_laplace_warns_on_a_bimodal_posterior():
    with pytest.warns(UserWarning, match="Laplace approximation failed.*'nuts'"):
        fit = bg.fit(bimodal_model(), "laplace", seed=0)
    assert "laplace-failed" in [finding.code for finding in bg.diagnose(fit)]


@pytest.mark.parametrize("surrogate", [False, True])
def test_nuts_says_so_when_its_chains_find_different_modes(surrogate):
    with pytest.warns(UserWarning, match="chains disagree"):
        bg.fit(bimodal_model(), seed=0, draws=200, cores=1, surrogate=surrogate)


@pytest.mark.slow
@pytest.mark.parametrize("kernel, surrogate", [("se", False), ("se", True), ("rq", False)])
def test_the_seed_alone_decides_the_result(monkeypatch, kernel, surrogate):
    """Compiled chains run in threads, and others in processes."""
    model = bg.gp_model(*base_data(20), kernel=kernel)
    options = {"draws": 50, "chains": 2, "surrogate": surrogate}
    monkeypatch.setattr(running, "_WORTH_WORKERS_SECONDS", 0.0)
    first = bg.fit(model, cores=1, **options)
    again, other = (
        bg.fit(model, seed=first.seed, cores=2, **options),
        bg.fit(model, seed=1, cores=1, **options),
    )
    assert first.idata.equals(again.idata)
    assert not np.array_equal(first.idata.posterior["noise"], other.idata.posterior["noise"])
    assert_array_equal(first.predict(base_data(3)[0])["upper"], again.predict(base_data(3)[0])["upper"])


def test_the_summary_shows_the_table_and_the_diagnostics():
    fit = quadrature.fitted("nuts")
    theirs = az.summary(fit.idata, round_to="none")
    assert_allclose(fit.summary()[["ess_bulk", "r_hat"]], theirs[["ess_bulk", "r_hat"]])
    assert fit.summary()["median"]["ls"] == pytest.approx(float(fit.idata.posterior["ls"].median()))
    for text in (repr(fit), fit._repr_html_()):
        assert all(part in text for part in ("NUTS", "sigma", "max R-hat", "Solver: exact"))


def test_expanded_coordinates_have_the_right_value_and_gradient():
    rng = np.random.default_rng(0)
    coordinates = Coordinates(rng.normal(size=8), np.eye(8), ((1, 6),))
    weights, z = rng.normal(size=7), rng.normal(size=8) / 3
    routine = coordinates.around(from_python(lambda u: (weights @ u, weights), 7, []))
    u, log_weight = coordinates.expand(coordinates.center + z)
    assert_allclose(routine(z)[0], weights @ u - log_weight)
    assert_allclose(routine(z)[1], finite_difference(routine.value, z), rtol=1e-6)


def test_an_error_in_a_kernel_ends_the_sampling():
    class Failing(bg.kernels.SE):
        def _profile(self, squared, width):
            if threading.current_thread() is not threading.main_thread():
                raise ZeroDivisionError("in the sampler's thread")
            return super()._profile(squared, width)

    with pytest.raises(ZeroDivisionError, match="sampler's thread"):
        bg.fit(bg.gp_model(*base_data(12), kernel=Failing()), seed=0, cores=1, surrogate=False)


def test_with_many_inputs_and_no_information_nuts_returns_the_prior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 25))
    with pm.Model() as model:
        kernel = bg.kernels.SE(bg.priors.Shrinkage().lengthscale("ls", X), 1e-6)
        bg.Marginal("y", X, rng.normal(size=5), kernel=kernel, noise=1.0)
    logs = (
        bg.fit(model, seed=0, draws=800, chains=2, cores=1)
        .idata.posterior["ls_raw"]
        .values[:, ::8]
        .reshape(-1, 25)
    )
    assert stats.kstest(logs.mean(axis=1), stats.norm(np.log(25) / 2 + 0.8).cdf).pvalue > 0.001
    scale, degrees = 1.25 * 2.5 ** (-1 / 6), 3 * 2.5 ** (2 / 3)
    assert stats.kstest(logs.var(axis=1, ddof=1) / scale**2, stats.f(24, degrees).cdf).pvalue > 0.001


def test_draws_that_memory_cannot_hold_are_refused_at_once():
    times = np.arange(60_000.0)
    with pytest.raises(ValueError, match=r"4,000 draws of 60,000 rows would need 17 GB.*3,333 in all"):
        bg.fit(bg.gp_model(times, np.sin(times)))
