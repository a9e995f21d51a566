"""Latent Gaussian models, as PyMC's users write them, against the joint normal that they imply."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.gp import cov
from scipy import stats

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import finite_difference, quick_fit

QUIET = {"cores": 1, "progressbar": False}
rng = np.random.default_rng(0)
GRID, NEW_GRID = np.linspace(0, 5, 8)[:, None], np.array([[0.3], [2.2], [6.0]])
TIME, SITE, DOSE = np.arange(24) % 8, np.arange(24) // 6, rng.normal(size=24)
X = GRID[TIME] + rng.uniform(0, 0.3, (24, 1))
Y = np.sin(X[:, 0]) + 0.3 * SITE + 0.3 * rng.normal(size=24)
NEW = {
    "X": NEW_GRID,
    "site": np.array([3, 0, 1]),
    "dose": np.array([0.5, -2, 1]),
    "time": np.array([2, 0, 1]),
}
KERNEL = bg.kernels.Matern(1.2, 0.8)


def covariance():
    return 0.64 * cov.Matern52(1, 1.2)


def by_hand():
    K = cov.Matern52(1, 1.2)(pm.Data("X", X)) + 1e-6 * pt.eye(24)
    return 0.4 * pt.linalg.cholesky(K) @ pm.Normal("v", 0, 2, shape=24)


def latent(x=X, **options):
    return pm.gp.Latent(cov_func=covariance()).prior("f", pm.Data("X", x), **options)


def offsets(centered):
    level = pm.Normal("level", 0, 2)
    each = pm.Normal("a", level, 0.5, shape=4) if centered else level + 0.5 * pm.Normal("a", shape=4)
    return each[pm.Data("site", SITE)] + pm.Normal("b") * pm.Data("dose", DOSE)


def smooth(a, b):
    return KERNEL(a["X"], b["X"])


def mixed(a, b):
    return 4 + 0.25 * (a["site"][:, None] == b["site"]) + np.outer(a["dose"], b["dose"])


#: The predictor, the names of its data, and its covariance between two sets of them.
STYLES = {
    "rotated": (latent, "X", smooth),
    "centered": (lambda: latent(reparameterize=False), "X", smooth),
    "by hand": (by_hand, "X", smooth),
    "scaled outside": (lambda: -3 * latent(dims="row"), "X", lambda a, b: 9 * smooth(a, b)),
    "indexed": (lambda: latent(GRID)[pm.Data("time", TIME)], "X time", lambda a, b: KERNEL(a["at"], b["at"])),
    "varying slope": (
        lambda: pm.Data("dose", DOSE) * latent(),
        "X dose",
        lambda a, b: np.outer(a["dose"], b["dose"]) * smooth(a, b),
    ),
    "mixed, centered": (lambda: offsets(True), "site dose", mixed),
    "mixed and smooth": (
        lambda: offsets(False) + latent(),
        "X site dose",
        lambda a, b: mixed(a, b) + smooth(a, b),
    ),
}


def normal(eta, y=Y):
    pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)


def written(predictor, observe=normal):
    with pm.Model(coords={"row": range(24)}) as model:
        observe(pm.Deterministic("eta", predictor(), dims="row"))
    return model


@pytest.mark.parametrize("style", STYLES)
def test_evidence_predictions_and_latent_values_are_those_of_the_joint_normal(style):
    predictor, names, between = STYLES[style]
    fit = quick_fit(written(predictor), starts=1)
    old, new = {"X": X, "site": SITE, "dose": DOSE, "at": GRID[TIME]}, NEW | {"at": NEW_GRID[NEW["time"]]}
    K, cross = between(old, old), between(old, new)
    joint = K + fit.summary().loc["sigma", "value"] ** 2 * np.eye(24)
    assert -fit.criteria["nle"] == pytest.approx(stats.multivariate_normal.logpdf(Y, cov=joint), abs=1e-3)
    gains = np.linalg.solve(joint, cross)
    found = fit.predict({name: NEW[name] for name in names.split()}, noise=False)
    assert_allclose(found["mean"], Y @ gains, atol=1e-4)
    assert_allclose(found["sd"] ** 2, np.diag(between(new, new) - cross.T @ gains), atol=1e-4)
    eta = fit.idata.posterior["eta"]
    assert eta.dims == ("chain", "draw", "row")
    assert_allclose(eta[0, 0], K @ np.linalg.solve(joint, Y), atol=1e-4)
    table, sd = fit.summary().filter(like="eta[", axis=0), np.sqrt(np.diag(K - K @ np.linalg.solve(joint, K)))
    assert_allclose((table["95%"] - table["5%"]) / sd, 3.29, rtol=0.08)


def hsgp(x=X):
    gp = pm.gp.HSGP(
        m=[12], c=3.0, cov_func=pm.HalfNormal("amplitude") ** 2 * cov.ExpQuad(1, pm.Gamma("ls", 4, 3))
    )
    return gp.prior("f", pm.Data("X", x) if x is X else x)


@pytest.mark.parametrize("heavy", [False, True])
def test_the_space_of_the_weights_gives_what_that_of_the_rows_does(heavy):
    def observe(eta):
        pm.StudentT("y", 4, mu=eta, sigma=pm.HalfNormal("sigma"), observed=Y + 3 * (np.arange(24) == 5))

    problem = read_model(written(hsgp, observe if heavy else normal))
    assert "12 weights" in problem.process.solver.describe()
    for criterion in ("nle", "nlp_loo"):
        weights, rows = (Objective(p, criterion) for p in (problem, problem.with_solver(bg.solvers.Exact())))
        u = problem.prior.initial - 0.4
        assert weights.value(u) == pytest.approx(rows.value(u), abs=1e-5)
        assert_allclose(weights(u).gradient, finite_difference(rows.value, u, 1e-3), rtol=2e-3, atol=2e-3)


def test_ml_on_a_mixed_model_is_reml():
    from statsmodels.regression.mixed_linear_model import MixedLM

    def predictor():
        fixed = np.c_[np.ones(24), DOSE] @ pm.Normal("beta", 0, 100, shape=2)
        return fixed + pm.Normal("a", 0, pm.HalfNormal("tau"), shape=4)[SITE]

    fit = quick_fit(written(predictor, lambda eta: normal(eta, Y + SITE)), "ml")
    theirs = MixedLM(Y + SITE, np.c_[np.ones(24), DOSE], SITE).fit(method="powell", xtol=1e-8, ftol=1e-10)
    expected = [np.sqrt(theirs.cov_re.item()), np.sqrt(theirs.scale), *theirs.fe_params]
    assert_allclose(fit.summary().loc[["tau", "sigma", "beta[0]", "beta[1]"], "value"], expected, atol=0.01)


def test_loo_is_that_of_refits_and_a_saved_fit_is_the_same(tmp_path):
    def model(rows):
        with pm.Model() as found:
            f = pm.gp.Latent(cov_func=cov.Matern52(1, pm.Gamma("ls", 4, 3))).prior("f", X[rows])
            pm.Poisson("y", pm.math.exp(pm.Normal("level") + f), observed=counts[rows])
        return found

    counts, rest = np.round(np.exp(1 + Y)), np.arange(24) != 7
    fit = quick_fit(model(slice(None)), starts=1)
    left_out = bg.loo(fit, np.sign(np.arange(24) - 7), **QUIET).elpd_i.sel(group=0)
    assert left_out == pytest.approx(
        -quick_fit(model(rest), starts=1).score(X[[7]], counts[[7]])["nlpd"], abs=5e-3
    )
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc", model(slice(None)))
    assert_allclose(loaded.predict(NEW_GRID).to_dataarray(), fit.predict(NEW_GRID).to_dataarray())
    assert "Integrated out by expectation propagation: f_rotated_, level" in repr(loaded)


def test_draws_go_to_pymc_and_add_loo_recovers_their_terms():
    model = written(latent)
    fit = quick_fit(model, "laplace", draws=200)
    trace = az.from_dict({"posterior": {name: draws.values for name, draws in fit.idata.posterior.items()}})
    assert_allclose(bg.add_loo(trace, model, **QUIET).log_likelihood["y"], fit.idata.log_likelihood["y"])
    options = {"random_seed": 0, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    draws = pm.sample_posterior_predictive(fit.idata, model, **options).posterior_predictive["y"].values[0]
    expected = fit.predict(X)
    assert_allclose((draws.mean(axis=0) - expected["mean"]) / expected["sd"], 0, atol=0.3)


def test_a_second_observed_variable_joins_the_prior():
    def observe(as_potential):
        def both(eta):
            pm.Normal("y", eta, sigma := pm.HalfNormal("sigma"), observed=Y)
            if as_potential:
                pm.Potential("blanks", pm.logp(pm.Normal.dist(0, sigma), 0.1 * DOSE))
            else:
                pm.Normal("blanks", 0, sigma, observed=0.1 * DOSE)

        return both

    a, b = (quick_fit(written(latent, observe(flag)), starts=1) for flag in (False, True))
    assert a.criteria == pytest.approx(b.criteria, rel=1e-5)


def test_a_student_t_process_is_a_gp_with_a_random_scale():
    fit = quick_fit(written(lambda: 0 + pm.gp.TP(scale_func=covariance(), nu=5).prior("f", X)), starts=1)
    precision, sigma = fit.table.loc[["f_precision", "sigma"], "value"]
    gains = np.linalg.solve(KERNEL(X) + precision * sigma**2 * np.eye(24), KERNEL(X, NEW_GRID))
    assert_allclose(fit.predict(NEW_GRID)["mean"], Y @ gains, atol=1e-4)


def test_a_gp_of_the_log_noise_is_interpolated():
    def observe(eta):
        log_sd = pm.gp.Latent(cov_func=cov.ExpQuad(1, 3.0)).prior("log_sd", X)
        pm.Normal("y", eta, pm.math.exp(log_sd - 1), observed=Y)

    fit = quick_fit(written(latent, observe), starts=1)
    assert fit.integrated == ["f_rotated_"]
    noise = fit.predict(X + 1e-3)["sd"] ** 2 - fit.predict(X + 1e-3, noise=False)["sd"] ** 2
    assert_allclose(np.log(noise) / 2 + 1, fit.idata.posterior["log_sd"][0, 0], atol=0.01)


def test_new_inputs_are_never_filled_in_from_training():
    fit = quick_fit(written(STYLES["mixed and smooth"][0]), starts=1)
    whole = {name: NEW[name] for name in ("X", "site", "dose")}
    table = pd.DataFrame(whole | {"X": NEW_GRID[:, 0]})
    assert_allclose(fit.predict(table)["mean"], fit.predict(whole)["mean"])
    for given, cause in (
        (NEW_GRID, "needs new values of"),
        ({"X": NEW_GRID, "site": NEW["site"]}, "needs new values of 'dose'"),
        (whole | {"dose": [1.0]}, "one length"),
        (whole | {"does": [1.0]}, "'does' is no input"),
        (whole | {"site": [0.5, 1, 2]}, "whole numbers"),
        (whole | {"site": [4, 1, 2]}, "'site' must lie between 0 and 3"),
        (whole | {"site": [-1, 1, 2]}, "'site' must lie between 0 and 3"),
    ):
        with pytest.raises(ValueError, match=cause):
            fit.predict(given)


@pytest.mark.parametrize(
    ("predictor", "cause"),
    [
        (lambda: hsgp(X.copy()), "centered its X"),
        (lambda: latent() + pm.Normal("b") * DOSE, "several plain arrays"),
        (lambda: pt.cumsum(pm.Normal("steps", 0, 0.3, shape=24)), "cannot predict new rows"),
    ],
)
def test_a_model_that_hides_its_rows_is_fitted_but_does_not_predict(predictor, cause):
    fit = quick_fit(written(predictor), starts=1)
    assert np.corrcoef(fit.idata.posterior["eta"][0, 0], Y)[0, 1] > 0.7
    for use in (lambda: fit.predict(NEW_GRID), lambda: bg.importance(fit)):
        with pytest.raises(ValueError, match=cause):
            use()


@pytest.mark.parametrize(
    ("observe", "cause"),
    [
        (lambda eta: normal(eta - eta.mean() ** 2), "rows of 'y' cannot each"),
        (lambda eta: normal(pm.math.softmax(eta, 0)), "rows of 'y' cannot each"),
        (lambda eta: [pm.Normal(name, eta, observed=Y) for name in "yz"], "observed='y'"),
        (lambda eta: normal(pm.Gamma("m", 2, 2)), "'y' depends on no Normal"),
    ],
)
def test_what_cannot_be_reduced_is_refused_by_name(observe, cause):
    with pytest.raises(ValueError, match=cause):
        quick_fit(written(latent, observe))
