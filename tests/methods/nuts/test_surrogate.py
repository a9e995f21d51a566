import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import bayesgp as bg
from bayesgp._parallel.run import Run
from bayesgp.methods.nuts.chain import Chain
from bayesgp.methods.nuts.surrogate import correction
from bayesgp.methods.nuts.surrogate.learning import Learner
from bayesgp.methods.nuts.surrogate.posterior import Surrogate
from bayesgp.model.reading import read_model
from bayesgp.optimize.mode import find_mode
from tests import quadrature
from tests.helpers import LOG_CENTERS, base_data, finite_difference, quick_fit, three_parameter_model

USED = "Route: a surrogate"


def sample(model, **options):
    return quick_fit(model, "nuts", **{"surrogate": True} | options)


def assert_agrees_with_quadrature(fit):
    exact, summary = quadrature.exact(), fit.summary()
    draws = np.log([fit.idata.posterior[name].values.ravel() for name in LOG_CENTERS])
    mean = exact.weights @ quadrature.GRID
    sd = np.sqrt(exact.weights @ (quadrature.GRID - mean) ** 2)
    assert_allclose((draws.mean(axis=1) - mean) / sd, 0, atol=4 / np.sqrt(summary["ess_bulk"].min()))
    assert_allclose(draws.std(axis=1), sd, rtol=0.07)
    assert_allclose(bg.loo(fit).elpd, exact.elpd.sum(), atol=0.3)


def spoil(monkeypatch, power):
    """Hand over a surrogate of the wrong width, with a promise that it is good."""
    learn = Learner.learn

    def spoiled(self):
        good = learn(self)[0]
        return Surrogate(good.prior, good.interpolant, power), 1.0

    monkeypatch.setattr(Learner, "learn", spoiled)


def test_its_draws_agree_with_quadrature_and_keep_their_groups():
    fit, direct = sample(three_parameter_model(quadrature.x, quadrature.y)), quadrature.fitted("nuts")
    assert USED in repr(fit) and "Route: direct" in repr(direct)
    assert_agrees_with_quadrature(fit)
    for name, group in direct.idata.children.items():
        assert fit.idata[name].sizes == group.sizes and set(fit.idata[name]) == set(group)
    at = fit.idata.posterior.dataset.isel(chain=2, draw=700)
    kernel = bg.kernels.SE(float(at["ls"]), float(at["eta"]))
    expected = bg.criteria(quadrature.x, quadrature.y, kernel=kernel, noise=float(at["sigma"]))
    assert -float(fit.idata.log_likelihood["y"][2, 700].sum()) == pytest.approx(expected["nlp_loo"])


def test_weights_correct_a_poor_surrogate_and_the_ess_counts_their_loss(monkeypatch):
    spoil(monkeypatch, 0.4)
    fit = sample(three_parameter_model(quadrature.x, quadrature.y), chains=24, draws=250)
    assert USED in repr(fit)
    assert_agrees_with_quadrature(fit)
    assert fit.summary()["ess_bulk"].max() < 0.7 * 24 * 250
    # Each chain's real error is as large as its own ESS says.
    errors = [
        (chain.mean() - truth) / az.mcse(chain[None])
        for name, truth in zip(LOG_CENTERS, quadrature.exact().weights @ quadrature.GRID, strict=True)
        for chain in np.log(fit.idata.posterior[name].values)
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.25)


def test_every_statistic_follows_its_draw_through_resampling(monkeypatch):
    def marked(self, *rest):
        drawn = run(self, *rest)
        return drawn | {"diverging": drawn["u"][..., 0] > np.quantile(drawn["u"][..., 0], 0.7)}

    run = Chain.run
    monkeypatch.setattr(Chain, "run", marked)
    spoil(monkeypatch, 0.5)
    estimate = sample(three_parameter_model(quadrature.x, quadrature.y), chains=2, draws=100).estimate
    first, diverging = estimate.u[..., 0], estimate.sample_stats["diverging"]
    assert estimate.diagnostics["surrogate_efficiency"] < 0.9
    assert first[diverging].min() > first[~diverging].max()


def test_a_surrogate_that_fails_its_check_gives_way_to_direct_nuts(monkeypatch):
    spoil(monkeypatch, 8.0)
    model = three_parameter_model(quadrature.x, quadrature.y)
    fit = sample(model, draws=300)
    assert "the surrogate failed its check" in repr(fit)
    assert fit.idata.equals(sample(model, draws=300, surrogate=False).idata)


def test_a_draw_that_cannot_be_evaluated_is_not_given_zero_weight(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(correction, "terms_at", fail)
    fit = sample(three_parameter_model(quadrature.x, quadrature.y), draws=20)
    assert "the surrogate failed its check" in repr(fit)


def test_two_modes_get_their_shares():
    """A wiggle is either signal, at a short lengthscale, or noise."""
    x = np.linspace(0, 1, 24)
    y = np.sin(3 * x) + 0.3 * np.sin(28 * x) + 0.13 * np.random.default_rng(0).normal(size=24)
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.LogNormal("ls", -1.5, 1), 0.6)
        bg.Marginal("y", x, y, kernel=kernel, noise=pm.LogNormal("sigma", -2, 1))
    logs, noises = np.linspace(-5, 2.5, 151), np.linspace(-5, 0, 51)
    K = 0.36 * np.exp(-0.5 * ((x[:, None] - x) / np.exp(logs)[:, None, None]) ** 2)
    values, vectors = np.linalg.eigh(K)
    values = values + np.exp(2 * noises)[:, None, None]
    log_density = -0.5 * ((y @ vectors) ** 2 / values + np.log(values)).sum(axis=2)
    log_density += stats.norm(-1.5).logpdf(logs) + stats.norm(-2).logpdf(noises)[:, None]
    marginal = softmax(log_density).sum(axis=0)
    valley = np.argmin(np.where((logs > -2.5) & (logs < -1), marginal, 1))
    assert marginal[valley] < min(marginal[:valley].max(), marginal[valley:].max()) / 4

    fit = sample(model, draws=5000)
    short = (np.log(fit.idata.posterior["ls"].values) < logs[valley]).astype(float)
    assert USED in repr(fit)
    assert short.mean() == pytest.approx(marginal[:valley].sum(), abs=4 * az.mcse(short))
    assert az.mcse(short) < 0.025


@pytest.mark.slow
def test_it_serves_another_likelihood():
    X, y = base_data(25)
    model = bg.gp_model(X[:, :1], y > 0.5, likelihood="bernoulli")
    fit, reference = sample(model, draws=150), quick_fit(model, "laplace", draws=200)
    assert USED in repr(fit)
    ours, theirs = (np.log(f.idata.posterior["lengthscale"].values) for f in (fit, reference))
    assert ours.mean() == pytest.approx(theirs.mean(), abs=4 * theirs.std() * np.sqrt(2 / 200))


def test_the_interpolant_follows_the_evidence_and_has_its_own_gradient():
    mode = find_mode(read_model(bg.gp_model(*base_data(60))), None, Run(0))
    surrogate, _ = Learner(mode, Run(0)).learn()
    u = mode.optima[0].u + np.random.default_rng(0).normal(size=(40, 5)) @ mode.root.T
    exact = [-mode.objective.value(point) - surrogate.prior.log_density(point)[0] for point in u]
    assert np.median(np.abs(surrogate.log_evidence(u) - exact)) < 0.2
    for function in (surrogate, surrogate.compiled):
        expected = finite_difference(lambda point: surrogate(point)[0], u[0])
        assert_allclose(function(u[0])[1], expected, rtol=1e-4, atol=1e-5)


def test_auto_takes_it_for_many_rows_and_the_route_is_saved(tmp_path):
    sample(bg.gp_model(*base_data(220)), surrogate="auto", draws=300).save(tmp_path / "fit.nc")
    assert USED in repr(bg.load(tmp_path / "fit.nc"))


@pytest.mark.parametrize("bad", ["yes", 1, None])
def test_a_bad_choice_is_refused(bad):
    with pytest.raises(ValueError, match="surrogate must be 'auto', True or False"):
        sample(bg.gp_model(*base_data()), surrogate=bad)
