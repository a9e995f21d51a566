"""Models that pm.set_data, pm.do, a Potential or a transform make other than they first appear."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymc.distributions import transforms

import bayesgp as bg
from tests.helpers import base_data, quick_fit

X, y = base_data(15)
NEW = base_data(15, seed=1)[0]
SE = bg.kernels.SE


def prior_replicates(fitted, draws=400):
    return bg.replicate(fitted, "prior", draws=draws, seed=0, progressbar=False)


def test_prior_replicates_are_those_of_the_data_that_were_fitted():
    with pm.Model(coords={"input": list("abc")}) as model:
        center = pm.Data("center", np.zeros(3), dims="input")
        ls = pm.LogNormal("ls", center, 0.1, dims="input")
        bg.Marginal("y", pm.Data("X", X), y, kernel=SE(ls), noise=0.2)
        fitted = quick_fit(model, starts=1)
        pm.set_data({"X": NEW, "center": np.full(4, 5.0)}, coords={"input": list("wxyz")})
    replicates = prior_replicates(fitted)
    assert list(replicates.prior["input"].values) == list("abc")
    assert list(fitted.idata.posterior["input"].values) == list("abc")
    assert_allclose(np.log(replicates.prior["ls"]).mean("draw"), 0, atol=0.03)
    assert_array_equal(replicates.constant_data["X"], X)


def test_prior_replicates_of_a_gp_model_keep_its_scales():
    with bg.gp_model(X, y) as model:
        fitted = quick_fit(model, starts=1)
        before = prior_replicates(fitted, 5)
        pm.set_data({"y_scale": 50.0})
    assert prior_replicates(fitted, 5).equals(before)


@pytest.mark.parametrize("adopted", [False, True])
@pytest.mark.parametrize("change", [{"X": NEW}, {"X": NEW[:4]}, {"sigma": 0.5}])
def test_add_loo_refuses_data_set_after_sampling(change, adopted):
    with pm.Model():
        inputs, ls, sigma = pm.Data("X", X), pm.LogNormal("ls"), pm.Data("sigma", 0.2)
        if adopted:
            pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(3, ls)).marginal_likelihood("y", inputs, y, sigma=sigma)
        else:
            bg.Marginal("y", inputs, y, kernel=SE(ls), noise=sigma)
        sampled = {"X": X, "sigma": 0.2}
        idata = az.from_dict({"posterior": {"ls": np.ones((1, 3))}, "constant_data": sampled})
        pm.set_data(change)
        with pytest.raises(ValueError, match=f"other values of .?{next(iter(change))}"):
            bg.add_loo(idata, progressbar=False)
        pm.set_data(sampled)
        assert bg.add_loo(idata, progressbar=False).log_likelihood["y"].shape == (1, 3, 15)


def ordered(size, family=pm.Normal, transform=transforms.ordered):
    with pm.Model() as model:
        z = family("z", shape=size, default_transform=transform, initval=np.linspace(0.5, 1, size))
        bg.Marginal("y", X, y, kernel=SE(pm.math.exp(z[0]), pm.math.exp(z[1])), noise=0.2)
    return quick_fit(model, starts=1)


@pytest.mark.parametrize(
    ("family", "transform", "normal"),
    [
        (pm.Normal, transforms.ordered, np.asarray),
        (pm.LogNormal, transforms.Chain([transforms.log, transforms.ordered]), np.log),
    ],
)
def test_prior_replicates_of_an_ordered_variable_are_order_statistics(family, transform, normal):
    z = normal(prior_replicates(ordered(2, family, transform)).prior["z"].values[0])
    assert (z[:, 0] < z[:, 1]).all()
    assert_allclose(z.mean(axis=0), np.array([-1, 1]) / np.sqrt(np.pi), atol=0.13)


def test_a_transform_that_rules_out_nearly_everything_is_refused():
    with pytest.raises(ValueError, match="transform of 'z'"):
        prior_replicates(ordered(10))


def pinned(model):
    with model:
        pm.Potential("pin", -1e4 * (model["noise"] - 0.9) ** 2)
    return model


@pytest.mark.parametrize("change", [lambda model: pm.do(model, {"noise": 0.9}), pinned])
def test_a_change_to_a_gp_model_survives_saving(change, tmp_path):
    model = change(bg.gp_model(X, y))
    fitted = quick_fit(model, starts=1)
    fitted.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="model=model"):
        bg.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="differs"):
        bg.load(tmp_path / "fit.nc", model=bg.gp_model(X, y))
    loaded = bg.load(tmp_path / "fit.nc", model=model)
    variance = loaded.predict(NEW)["sd"] ** 2 - loaded.predict(NEW, noise=False)["sd"] ** 2
    assert_allclose(variance, 0.81, atol=0.01)


def test_a_path_keeps_a_potential_or_refuses_it():
    options = {"strengths": [1], "folds": 2, "seed": 0, "cores": 1, "progressbar": False}
    with pytest.raises(ValueError, match="Potential"):
        bg.regularization_path(pinned(bg.gp_model(X, y)), **options)
    path = bg.regularization_path(lambda s: pinned(bg.gp_model(X, y, prior=bg.priors.Weak(s))), **options)
    assert path["noise"].item() == pytest.approx(0.9, abs=0.01)
