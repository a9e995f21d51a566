import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import ARD, base_data, finite_difference, quick_fit

X, y = base_data(25)
NEW = base_data(6, seed=1)[0]


def hierarchical(likelihood):
    """One model, with every kind of parameter, around either likelihood."""
    with pm.Model() as model:
        center, spread = pm.Normal("center"), pm.HalfNormal("spread")
        ls = pm.LogNormal("ls", center, spread, shape=3)
        eta, sigma = pm.Uniform("eta", 0.1, 4), pm.InverseGamma("sigma", 3, 1)
        share, beta = pm.Beta("share", 2, 3), pm.MvNormal("beta", np.zeros(3), np.eye(3) + 0.5)
        pm.Potential("soft", -(eta**2) / 8)
        likelihood(ls, eta * share, sigma * pm.math.exp(beta[0] * X[:, 0] / 4), center + X @ beta)
    return model


def ours(ls, eta, noise, mean):
    bg.Marginal("y", X, y, kernel=k.SE(ls, eta), noise=noise, mean=mean)


def dense(ls, eta, noise, mean):
    cov = eta**2 * pm.gp.cov.ExpQuad(3, ls=ls)(X) + noise**2 * np.eye(25)
    pm.MvNormal("y", mean, cov, observed=y)


@pytest.mark.slow
@pytest.mark.parametrize("jacobian", [True, False])
def test_density_and_gradient_equal_those_of_plain_pymc(jacobian):
    reference, model = hierarchical(dense), hierarchical(ours)
    u = np.random.default_rng(0).normal(size=11) / 2
    point = dict(zip([v.name for v in reference.value_vars], [*u[:2], u[2:5], *u[5:8], u[8:]], strict=True))

    def evaluate(model):
        outputs = [model.logp(jacobian=jacobian), model.dlogp(jacobian=jacobian)]
        return np.hstack(model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point))

    expected = evaluate(reference)
    found = Objective(read_model(model), penalized=True, jacobian=jacobian)(u)
    assert_allclose(-np.r_[found.value, found.gradient], expected, rtol=1e-7)
    assert_allclose(evaluate(model), expected, rtol=1e-7)


@pytest.mark.parametrize("criterion", ["nle", "nlp_loo", "mse_loo"])
def test_gradient_on_a_subset_of_rows(criterion):
    objective = Objective(
        read_model(hierarchical(ours)).select(np.arange(3, 25, 2)), criterion, penalized=True
    )
    u = np.random.default_rng(1).normal(size=11) / 2
    assert_allclose(objective(u).gradient, finite_difference(objective.value, u), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("form", ["expression", "function", "pm.gp.mean"])
def test_a_linear_mean_extends_to_new_rows(form):
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b", shape=3)
        means = {
            "expression": a + X @ b,
            "function": lambda X: a + X @ b,
            "pm.gp.mean": pm.gp.mean.Linear(b, a),
        }
        bg.Marginal("y", X, y, kernel=k.SE(ARD), noise=0.3, mean=means[form])
    fit = bg.fit(model, "ml")
    # With the covariance fixed, this is generalized least squares, penalized by the unit normal priors.
    P, design = np.linalg.inv(k.SE(ARD)(X) + 0.09 * np.eye(25)), np.c_[np.ones(25), X]
    coefficients = np.linalg.solve(design.T @ P @ design + np.eye(4), design.T @ P @ y)
    expected = np.c_[np.ones(6), NEW] @ coefficients + k.SE(ARD)(NEW, X) @ P @ (y - design @ coefficients)
    assert_allclose(fit.predict(NEW)["mean"], expected, atol=1e-8)


def test_a_nonlinear_mean_per_row_is_not_guessed_at_new_rows():
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=k.SE(ARD), noise=0.3, mean=pm.Normal("a") * np.sin(6 * X[:, 0]))
    with pytest.raises(ValueError, match="mean=lambda X"):
        bg.fit(model, "map").predict(NEW)


def test_set_data_reaches_the_fit():
    with pm.Model() as model:
        inputs, target = pm.Data("X", X), pm.Data("target", y)
        bg.Marginal("y", inputs, target, kernel=k.SE(ARD), noise=0.3)
        pm.set_data({"X": X[::-1], "target": 2 * y})
    assert bg.fit(model, "ml").criteria == pytest.approx(
        bg.criteria(X[::-1], 2 * y, kernel=k.SE(ARD), noise=0.3)
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning:pytensor")
def test_plain_pymc_samples_draws_and_graphs_the_model():
    with pm.Model() as model:
        eta = pm.LogNormal("eta", 0, 0.5)
        bg.Marginal("y", X, y, kernel=k.SE(ARD / 3, eta), noise=0.3, mean=1.0)
        draws = pm.sample(400, tune=200, chains=2, cores=1, random_seed=0, progressbar=False).posterior["eta"]
        prior = pm.sample_prior_predictive(2000, random_seed=0).prior_predictive["y"].values[0]
    grid = np.geomspace(0.1, 6, 400)
    nle = [bg.criteria(X, y - 1, kernel=k.SE(ARD / 3, a), noise=0.3)["nle"] for a in grid]
    weights = stats.norm(0, 0.5).pdf(np.log(grid)) * np.exp(-np.array(nle))
    assert float(draws.mean()) == pytest.approx(
        np.average(grid, weights=weights), abs=4 * float(draws.std()) / 200**0.5
    )
    assert_allclose(np.cov(prior.T), np.exp(0.5) * k.SE(ARD / 3)(X) + 0.09 * np.eye(25), atol=0.35)
    assert "eta -> y" in pm.model_to_graphviz(model).source


def test_columns_by_name_and_one_lengthscale_for_a_category():
    table = pd.DataFrame({"a": X[:, 0], "kind": list("pqrpq") * 5, "b": X[:, 1]})
    found = bg.criteria(table, y, kernel=k.SE([2.0, 0.5], columns=["kind", "b"]), noise=0.3)
    by_hand = np.c_[pd.get_dummies(table["kind"]), X[:, 1]]
    assert found == pytest.approx(bg.criteria(by_hand, y, kernel=k.SE([2, 2, 2, 0.5]), noise=0.3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {"kernel": k.SE(pm.HalfNormal("ls", shape=2))}, r"one per column \(3\)"),
        (lambda: {"kernel": "se"}, "bg.kernels"),
        (lambda: {"noise": -1.0}, "negative"),
        (lambda: {"noise": np.ones(4)}, "lengths must match"),
        (lambda: {"noise": pm.HalfNormal("s", shape=4)}, "one per row"),
        (lambda: {"mean": np.nan}, "finite"),
        (lambda: {"solver": "quick"}, "Unknown solver"),
    ],
)
def test_bad_arguments_are_refused_when_the_model_is_written(arguments, message):
    with pm.Model(), pytest.raises((ValueError, TypeError), match=message):
        bg.Marginal("y", X, y, **{"kernel": k.SE(), "noise": 0.1} | arguments())


@pytest.mark.parametrize("fixed", [1.0, 1e7])
def test_a_product_learns_its_first_free_amplitude(fixed):
    kernels = k.SE(0.5, fixed) * k.Matern(2.0), k.Matern(2.0) * k.SE(0.5, 1.0)
    found, expected = (
        quick_fit(bg.gp_model(X, 100 * y, kernel=kernel)).idata.posterior for kernel in kernels
    )
    assert fixed * found["matern_amplitude"].item() == pytest.approx(
        expected["matern_amplitude"].item(), 1e-2
    )


@pytest.mark.parametrize(
    ("kernel", "override", "learned"),
    [
        (k.SE() * k.Matern(), {}, "se"),
        (k.SE() * k.Matern(), {"se_amplitude": 2}, "matern"),
        (k.SE() * (k.Matern() + k.Periodic()), {}, "se periodic"),
        (k.SE() * (k.Matern() + k.Periodic(amplitude=1)), {}, "se matern"),
        (k.SE(amplitude=1) * (k.Matern() + k.Periodic()), {}, "matern periodic"),
        ((k.SE(amplitude=1) + k.Matern()) * k.Periodic(), {}, "matern periodic"),
    ],
)
def test_a_product_learns_every_amplitude_that_the_data_can_tell(kernel, override, learned):
    names = bg.gp_model(X, y, kernel=kernel, override=override).named_vars
    assert {name.split("_")[0] for name in names if name.endswith("amplitude")} == set(learned.split())


def test_a_saved_product_that_learned_fewer_amplitudes_opens(tmp_path):
    arguments = {"kernel": k.SE(amplitude=2) * k.Matern()}
    fit = quick_fit(bg.gp_model(X, y, override={"matern_amplitude": 1}, **arguments), starts=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc", bg.gp_model(X, y, **arguments))
    assert_allclose(loaded.predict(NEW)["mean"], fit.predict(NEW)["mean"])


def test_pymc_draws_at_other_rows_are_not_taken_for_predictions():
    with pm.Model():
        rv = bg.Marginal("y", pm.Data("X", X), y, kernel=k.SE(ARD), noise=0.3)
        pm.set_data({"X": X + 1})
    with pytest.warns(UserWarning, match=r"\.predict"):
        pm.draw(rv, mode="FAST_COMPILE")


def test_simulation_keeps_the_noise_of_a_kernel_in_fortran_order():
    class Fortran(k.SE):
        def _block(self, A, B):
            K, pullback = super()._block(A, B)
            return np.asfortranarray(K), pullback

    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=Fortran(ARD / 9), noise=2.0)
    root = read_model(model).process.simulate(np.empty(0), np.eye(25))
    assert_allclose(root.T @ root, k.SE(ARD / 9)(X) + 4 * np.eye(25), atol=1e-12)
