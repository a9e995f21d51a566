import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesgp as bg
from bayesgp.model.priors import _NAMED
from bayesgp.model.reading import read_model
from bayesgp.model.tracing import compiler
from bayesgp.model.tracing.prior_draws import draw_prior
from tests.helpers import base_data, quick_fit

X, y = base_data()
every_prior = pytest.mark.parametrize("prior", _NAMED)


@pytest.mark.parametrize(("prior", "copies"), [*((prior, 1) for prior in _NAMED), ("shrinkage", 10)])
def test_draws_follow_the_density(prior, copies):
    """Stein's identity: E[f(u) ∇log p(u)] = −E[∇f(u)] only if the draws come from p."""
    model = bg.gp_model(np.tile(X, copies), y, prior=prior)
    density = read_model(model).prior
    u = draw_prior(model, density, 4000, np.random.default_rng(0))
    score, f = np.array([density.log_density(point)[1] for point in u]), np.tanh(u - np.median(u, axis=0))
    for terms in (score, f * score + 1 - f**2):
        assert (np.abs(terms.mean(axis=0)) < 4 * stats.sem(terms)).all()


@pytest.mark.parametrize("prior", ["shrinkage", "ridge"])
def test_joint_priors_are_proper(prior):
    with pm.Model() as model:
        ls = _NAMED[prior]().lengthscale("ls", X[:, :2])
        bg.Marginal("y", X[:, :2], y, kernel=bg.kernels.SE(ls), noise=0.2)
    density, grid = read_model(model).prior, np.linspace(-14, 16, 151)
    heights = np.exp([[density.log_density(np.array([a, b]))[0] for a in grid] for b in grid])
    assert integrate.trapezoid(integrate.trapezoid(heights, grid), grid) == pytest.approx(1, abs=2e-3)


@every_prior
def test_a_prior_means_the_same_in_a_users_model(prior):
    prior = _NAMED[prior](2.0)
    with pm.Model() as model:
        kernel = bg.kernels.Matern(prior.lengthscale("ls", X), prior.amplitude("eta", y))
        bg.Marginal("y", X, y, kernel=kernel, noise=prior.noise("sigma", y), mean=y.mean())
    assert bg.fit(model, "map").criteria == pytest.approx(
        bg.fit(bg.gp_model(X, y, prior=prior), "map").criteria, abs=2e-3
    )
    assert repr(prior) == f"{type(prior).__name__}(strength=2.0)"


def test_ml_does_not_depend_on_the_prior():
    tables = [bg.fit(bg.gp_model(X[:, :2], y, prior=prior), "ml").summary() for prior in _NAMED]
    for table in tables[1:]:
        assert_allclose(table, tables[0], rtol=1e-6)


def test_override_is_in_the_users_units_and_can_be_reused():
    override = {"noise": pm.LogNormal.dist(np.log(70), 0.001), "lengthscale": pm.Gamma.dist(20, 40)}
    for _ in range(2):
        table = bg.fit(bg.gp_model(X, 100 * y, override=override), "map").summary()["value"]
        assert table["noise"] == pytest.approx(70, rel=1e-3)
        assert table["lengthscale[x2]"] < 0.8


def test_a_kernel_objects_set_parameters_stay_and_the_rest_are_learned():
    kernel = bg.kernels.SE(columns="x1") + bg.kernels.Periodic(period=np.pi / 3, columns=0) * bg.kernels.SE(
        50.0
    )
    fit = bg.fit(bg.gp_model(X, y, kernel=kernel), "map")
    names = {"se_lengthscale[x1]", "se_amplitude", "periodic_lengthscale", "periodic_amplitude", "noise"}
    assert set(fit.summary().index) == names
    assert fit.score(*base_data(200, seed=1))["mse"] < 0.07


@pytest.mark.parametrize("kernel", bg.kernels._NAMED)
def test_every_named_kernel_learns_something(kernel):
    new = base_data(200, seed=1)
    assert bg.fit(bg.gp_model(X, y, kernel=kernel), "map").score(*new)["mse"] < 0.75 * new[1].var()


def test_other_data_of_the_same_structure_needs_no_new_program(monkeypatch):
    bg.fit(bg.gp_model(X, y), "map")
    monkeypatch.setattr(compiler, "link", None)
    other = base_data(33, seed=5)
    fit = bg.fit(bg.gp_model(1000 * other[0], 50 * other[1]), "map")
    assert 5 < fit.summary()["value"]["noise"] < 20


def test_priors_that_differ_in_a_constant_are_not_confused():
    def noise(center):
        model = bg.gp_model(X, y, override={"noise": pm.LogNormal.dist(center, 0.001)})
        return np.log(bg.fit(model, "map").summary()["value"]["noise"])

    assert [noise(-1.0), noise(-2.0)] == pytest.approx([-1, -2], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "matern25"}, "Did you mean 'matern"),
        ({"prior": "flat"}, "Unknown prior"),
        ({"mean": "quadratic"}, "Unknown mean"),
        ({"override": {"lenghtscale": pm.Gamma.dist(2, 1)}}, "Did you mean 'lengthscale'"),
    ],
)
def test_unknown_names_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(X, y, **arguments)


def test_a_prior_may_depend_on_data_variables():
    def mode(center):
        with pm.Model() as model:
            lengthscale = pm.LogNormal("ls", pm.Data("center", center), 1e-3)
            bg.Marginal("y", X, y, kernel=bg.kernels.SE(lengthscale), noise=0.2)
        return bg.fit(model, "map").idata.posterior["ls"].item()

    assert [mode(-1.0), mode(0.5)] == pytest.approx(np.exp([-1.0, 0.5]), rel=1e-2)


def test_models_that_differ_in_a_dimensions_length_are_not_confused():
    for width in (2, 3):
        with pm.Model(coords={"input": range(width)}) as model:
            kernel = bg.kernels.SE(pm.LogNormal("ls", dims="input"))
            bg.Marginal("y", X[:, :width], y, kernel=kernel, noise=0.2)
        assert bg.fit(model, "map").idata.posterior["ls"].sizes["input"] == width


def test_a_users_own_model_reports_in_its_units_and_keeps_its_own_raw_names(tmp_path):
    X, y = base_data()
    prior = bg.priors.Sparse()
    with pm.Model() as model:
        kernel = bg.kernels.SE(prior.lengthscale("ls", X), prior.amplitude("eta", y))
        level = pm.Deterministic("level", 2 * pm.Normal("level_raw"))
        bg.Marginal("y", X, y, kernel=kernel, noise=prior.noise("sigma", y), mean=level)
    fit = quick_fit(model)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bg.load(tmp_path / "fit.nc", model=model)):
        assert [name for name in each.summary().index if "_raw" in name] == ["level_raw"]
        assert {rv.name for rv in model.free_RVs} <= set(each.idata.posterior)
