"""What each likelihood is for, against known answers, and what it refuses."""

import json
import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesgp as bg
from bayesgp.assessment.checks.dispersion import dispersion_findings
from bayesgp.likelihoods import Binomial, NegativeBinomial, Poisson, StudentT
from tests.helpers import base_data, quick_fit

QUIET = {"progressbar": False, "cores": 1}
RNG = np.random.default_rng


def codes(fit):
    return {finding.code: finding for finding in bg.diagnose(fit, **QUIET)}


@pytest.mark.slow
def test_the_poisson_gp_reproduces_posteriordb(data_dir, monkeypatch):
    # All draws predict, or the Monte Carlo error of a few would be most of the tolerance.
    monkeypatch.setattr("bayesgp.fits.fit.PREDICTIVE_DRAWS", (2000, 2000))
    data = json.loads((data_dir / "posteriordb/gp_pois_regr.json").read_text())
    reference = json.loads((data_dir / "posteriordb/gp_pois_regr-gp_pois_regr_summary.json").read_text())
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2))
        bg.Marginal("k", data["x"], data["k"], kernel=kernel, likelihood="poisson")
    fit = quick_fit(model, "nuts", draws=500)
    summary, theirs = az.summary(fit.idata, round_to="none"), reference["parameters"]
    for name in ("rho", "alpha"):
        ours = summary.loc[name]
        assert abs(ours["mean"] - theirs[name]["mean"]) < 4 * np.hypot(
            ours["mcse_mean"], theirs[name]["mcse_mean"]
        )
        assert abs(ours["sd"] - theirs[name]["sd"]) < 4 * np.sqrt(2) * ours["mcse_sd"]
    f = np.log(fit.sample_functions(data["x"], draws=20_000, seed=0).values)
    mean, sd = (np.array([theirs[f"f[{i + 1}]"][key] for i in range(11)]) for key in ("mean", "sd"))
    assert_allclose((f.mean(axis=0) - mean) / sd, 0, atol=0.06)
    assert_allclose(f.std(axis=0), sd, rtol=0.04)


@pytest.mark.slow
def test_a_classifier_has_the_posterior_of_pm_gp_latent():
    x, y = np.array([0.0, 0.3, 0.9, 1.4, 1.6, 2.4, 2.6, 3.0]), np.array([0, 0, 1, 0, 1, 1, 1, 1])
    with pm.Model() as ours:
        bg.Marginal(
            "y", x, y, kernel=bg.kernels.SE(1.0, pm.LogNormal("eta", 0.3, 0.5)), likelihood="bernoulli"
        )
    with pm.Model():
        covariance = pm.LogNormal("eta", 0.3, 0.5) ** 2 * pm.gp.cov.ExpQuad(1, 1.0)
        f = pm.gp.Latent(cov_func=covariance).prior("f", x[:, None])
        # Prior draws, weighed by their likelihood, are its posterior with no sampler to go wrong.
        eta, f = pm.draw([pm.modelcontext(None)["eta"], f], 20_000, random_seed=0, mode="FAST_COMPILE")
    weights, fit = special.softmax(special.log_ndtr((2 * y - 1) * f).sum(axis=1)), quick_fit(ours, "laplace")
    chance, predicted = special.ndtr(f), fit.predict(x, noise=False)
    assert_allclose(predicted["mean"], weights @ chance, atol=0.02)
    assert_allclose(predicted["sd"], np.sqrt(weights @ (chance - weights @ chance) ** 2), atol=0.02)
    assert np.log(fit.idata.posterior["eta"]).mean() == pytest.approx(weights @ np.log(eta), abs=0.06)


def test_a_log_transform_is_the_gp_of_log_y_with_its_jacobian():
    X, z = base_data()
    by_hand, ours = quick_fit(bg.gp_model(X, z)), quick_fit(bg.gp_model(X, np.exp(z), transform="log"))
    assert ours.criteria["nle"] == pytest.approx(by_hand.criteria["nle"] + z.sum(), abs=1e-5)
    assert bg.loo(ours, folds=2, **QUIET).elpd == pytest.approx(
        bg.loo(by_hand, folds=2, **QUIET).elpd - z.sum(), abs=1e-2
    )
    latent, found = by_hand.predict(X[:4]), ours.predict(X[:4])
    assert_allclose(found["upper"], np.exp(latent["upper"]), rtol=1e-3)
    assert_allclose(found["mean"], np.exp(latent["mean"] + latent["sd"] ** 2 / 2), rtol=1e-3)


@pytest.mark.parametrize(("power", "unit"), [(0.0, 1.0), (0.5, 1e6), (1.0, 1e-6)])
def test_box_cox_learns_the_power_in_any_unit(power, unit):
    X, z = base_data(120, noise=0.1)
    y = special.inv_boxcox(z + 1.4 * power - 0.3, power)
    found = quick_fit(bg.gp_model(X, unit * y, transform="box-cox"), starts=1).summary().loc["power", "value"]
    assert found == pytest.approx(power, abs=0.2)


@pytest.mark.parametrize("solver", ["exact", bg.solvers.Sparse(25)])
def test_varying_noise_is_known_at_new_rows(solver):
    x = RNG(0).uniform(size=250)
    y = np.sin(6 * x) + 0.05 * np.exp(2.5 * x) * RNG(1).normal(size=250)
    fit, new = (
        quick_fit(bg.gp_model(x, y, noise="varying", solver=solver), starts=1),
        np.array([0.1, 0.5, 0.9, 50]),
    )
    noise = np.sqrt(fit.predict(new)["sd"] ** 2 - fit.predict(new, noise=False)["sd"] ** 2).values
    assert_allclose(noise[:3], 0.05 * np.exp(2.5 * new[:3]), rtol=0.3)
    assert noise[3] < 2 * noise[2]


def test_a_noise_that_grows_along_one_of_three_inputs_is_covered_at_both_ends():
    inside, ends = [], []
    for rng in map(RNG, range(8)):
        X = rng.uniform(size=(1150, 3))
        y = np.sin(6 * X[:, 0]) + X[:, 1] + 0.03 * 30 ** X[:, 0] * rng.normal(size=len(X))
        found = quick_fit(bg.gp_model(X[:150], y[:150], noise="varying"), starts=2).predict(X[150:])
        inside.extend(((found["lower"] < y[150:]) & (y[150:] < found["upper"])).values)
        ends.extend(np.digitize(X[150:, 0], [0.2, 0.8]))
    assert_allclose(pd.Series(inside).groupby(ends).mean(), 0.9, atol=0.05)


def tied(kind):
    X, rank = RNG(0).uniform(0, 6, (60, 2)), RNG(1).permutation(60)
    if kind == "levels":
        return np.repeat(np.arange(12.0), 5), np.repeat(np.arange(12.0), 5) + 0.5 * (rank < 6)
    if kind == "clipped":
        return X, (2 * np.sin(X[:, 0]) + 0.2 * RNG(2).normal(size=60)).clip(-0.5, 0.5)
    return X, np.where(rank < 45, 7.0, RNG(2).gamma(2, 500, 60))


@pytest.mark.parametrize("kind", ["one value", "clipped", "levels"])
def test_student_t_refuses_ties_that_leave_it_no_scale_and_names_a_nu_that_fits(kind):
    X, y = tied(kind)
    with pytest.raises(ValueError, match="y is tied") as refusal:
        bg.fit(bg.gp_model(X, y, likelihood="student-t"), "ml")
    nu = float(re.search(r"nu=(\d+)", str(refusal.value))[1])
    fit = quick_fit(bg.gp_model(X, y, likelihood="student-t", override={"nu": nu}), starts=1)
    assert fit.summary().loc["scale", "value"] > 0.01 * y.std()
    assert fit.score(X, y)["coverage"] > 0.8


def test_student_t_takes_ties_up_to_nu_in_nu_plus_one_and_any_with_a_fixed_scale():
    X, y = tied("one value")
    for likelihood in (StudentT(nu=3.1), StudentT(scale=1.0)):
        likelihood.check_learnable(X, y)
    StudentT().check_learnable(X, np.round(3 * X[:, 0]))
    with pytest.raises(ValueError, match="In 75% of the rows"):
        StudentT(nu=3).check_learnable(X, y)


def test_varying_noise_shrinks_to_a_constant():
    X, y = base_data(60)
    fit = quick_fit(bg.gp_model(X, y, noise="varying"))
    noise = np.sqrt(fit.predict(X)["sd"] ** 2 - fit.predict(X, noise=False)["sd"] ** 2).values
    assert noise.max() / noise.min() < 1.5


def test_a_noise_function_in_marginal_is_evaluated_at_new_rows():
    X = pd.DataFrame({"dose": RNG(0).uniform(size=40)})
    y = np.exp(2 * X["dose"] - 2) * RNG(1).normal(size=40)
    with pm.Model() as model:
        a, b, level = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2), pm.Normal("level")
        options = {"noise": lambda X: pm.math.exp(a + b * X["dose"]), "mean": lambda X: level * X["dose"]}
        bg.Marginal("y", X, y, kernel=bg.kernels.SE(1.0, 0.1), **options)
    fit, new = quick_fit(model), np.array([0.2, 3.0])
    a, b = fit.summary().loc[["a", "b"], "value"]
    assert_allclose(
        fit.predict(new)["sd"] ** 2 - fit.predict(new, noise=False)["sd"] ** 2, np.exp(2 * (a + b * new))
    )


def test_student_t_is_the_named_repair_for_outliers():
    x = np.linspace(0, 6, 50)
    y = np.sin(x) + 0.05 * RNG(0).normal(size=50) + 30.0 * np.isin(np.arange(50), [7, 31])
    assert "likelihood='student-t'" in codes(quick_fit(bg.gp_model(x, y)))["outliers"].remedy
    robust = quick_fit(bg.gp_model(x, y, likelihood="student-t"))
    assert np.abs(robust.predict(x)["mean"] - np.sin(x)).max() < 0.1


@pytest.mark.parametrize("alpha", [2.0, 1e6])
def test_over_dispersion_is_found_only_where_it_is(alpha):
    x = np.linspace(0, 6, 60)
    y = RNG(0).poisson(15 * np.exp(np.sin(x)) * RNG(1).gamma(alpha, 1 / alpha, 60))
    found = codes(quick_fit(bg.gp_model(x, y, likelihood="poisson"), "laplace", draws=100))
    assert ("over-dispersion" in found) == (alpha == 2)
    if alpha == 2:
        assert "likelihood='negative-binomial'" in found["over-dispersion"].remedy


def test_an_offset_per_row_is_the_named_repair_for_over_dispersed_successes():
    X, y = {"x": np.linspace(0, 6, 40), "row": np.arange(40)}, RNG(0).binomial(60, RNG(1).beta(2, 3, 40))
    plain = quick_fit(bg.gp_model(X["x"], y, likelihood=Binomial(60)))
    assert "Group(columns='row')" in next(dispersion_findings(plain)).remedy
    kernel = bg.kernels.Matern() + bg.kernels.Group(columns="row")
    fit = quick_fit(bg.gp_model(X, y, kernel=kernel, likelihood=Binomial(60)))
    assert not list(dispersion_findings(fit))
    assert fit.predict({"x": [3.0], "row": [40]})["sd"].item() == pytest.approx(60 * 0.2, rel=0.2)


def test_counts_in_the_billions_fit_as_their_logarithms_do():
    x = RNG(0).uniform(0, 6, 25)
    y = RNG(1).poisson(1e10 * np.exp(np.sin(x)))
    counts = quick_fit(bg.gp_model(x, y, likelihood="poisson"))
    logs = quick_fit(bg.gp_model(x, y, transform="log", noise=y**-0.5))
    assert counts.criteria["nle"] == pytest.approx(logs.criteria["nle"], abs=0.1)
    wide = RNG(2).gamma(5, y / 5).round()
    alphas = [
        quick_fit(bg.gp_model(x, v, likelihood="negative-binomial")).summary().loc["alpha", "value"]
        for v in (wide, (wide / 1e5).round())
    ]
    assert alphas[0] == pytest.approx(alphas[1], rel=0.01)


@pytest.mark.parametrize("holder", [pd.Series, pd.Categorical, pd.CategoricalIndex])
def test_ordered_classes_keep_their_order_in_any_holder(holder):
    x = np.linspace(-1, 1, 12)
    y = holder(pd.Categorical(np.where(x > 0, "high", "low"), ["low", "high"], ordered=True))
    assert quick_fit(bg.gp_model(x, y, likelihood="bernoulli"), starts=1).predict([0.8])["mean"] > 0.7


@pytest.mark.parametrize("columns", [["x", "years"], 1])
def test_a_kernel_cannot_ask_for_the_exposure(columns):
    X, kernel = {"x": [0.0, 1, 2], "years": [1, 2, 3]}, bg.kernels.SE(columns=columns)
    with pytest.raises(ValueError, match="Give the kernel a copy"):
        bg.gp_model(X, [0, 3, 1], kernel=kernel, likelihood=Poisson("years"))


@pytest.mark.parametrize("method", ["map", "ml"])
def test_separable_classes_fit(method):
    x = np.linspace(-1, 1, 30)
    chance = quick_fit(bg.gp_model(x, x > 0, likelihood="bernoulli"), method).predict([-0.5, 0.5])["mean"]
    assert chance[0] < 0.05 and chance[1] > 0.95


def test_the_mean_suits_rare_classes_and_small_rates():
    x, y = RNG(0).normal(size=150), np.arange(150) < 3
    assert 0.01 < quick_fit(bg.gp_model(x, y, likelihood="bernoulli")).predict(x)["mean"].mean() < 0.04
    X = pd.DataFrame({"x": x, "people": RNG(1).uniform(1e5, 1e7, 150)})
    deaths = RNG(2).poisson(3e-8 * X["people"])
    fit = quick_fit(bg.gp_model(X, deaths, likelihood=Poisson("people")), starts=1)
    assert fit.predict(X)["mean"].sum() == pytest.approx(deaths.sum(), rel=0.15)
    doubled = X.assign(people=2 * X["people"])[["people", "x"]]
    assert_allclose(fit.predict(doubled)["mean"], 2 * fit.predict(X)["mean"])
    assert list(fit.summary().index) == ["lengthscale[x]", "amplitude", "intercept"]


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([-1, 1]),
        pd.Categorical(["no", "yes"], ["yes", "maybe", "no"]),
        pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
    ],
)
def test_the_mean_is_the_probability_of_the_later_class(labels):
    x = np.linspace(-1, 1, 12)
    fit = quick_fit(bg.gp_model(x, pd.Series(labels[(x > 0).astype(int)]), likelihood="bernoulli"), starts=1)
    chance = fit.predict([0.8])["mean"].item()
    assert chance > 0.7
    assert fit.score([0.8], [labels[0]])["nlpd"] == pytest.approx(-np.log(1 - chance))
    with pytest.raises(ValueError, match="the label 'other', but the model's classes"):
        fit.score([0.8], ["other"])


def test_names_that_the_kernel_has_too_get_a_prefix():
    model = bg.gp_model(
        *base_data(12), kernel="matern", likelihood="student-t", override={"likelihood_nu": 5}
    )
    assert "nu" in model.named_vars and "likelihood_nu" not in model.named_vars


TABLE = pd.DataFrame({"x": np.arange(6.0), "n": [3, 4, 0, 5, 6, 7], "m": 3, "gap": [1, 1, np.nan, 1, 1, 1]})
COUNTS = np.array([0, 1, 0, 4, 2, 3])


@pytest.mark.parametrize(
    ("columns", "y", "options", "message"),
    [
        (
            "x",
            COUNTS - 1,
            {"likelihood": "poisson"},
            "whole number of at least 0, but it is -1, -1 in rows 0, 2",
        ),
        ("x", COUNTS / 4, {"likelihood": "negative-binomial"}, "it is 0.25, 0.5, 0.75 in rows 1, 4, 5"),
        ("x", ["a"] * 6, {"likelihood": "bernoulli"}, "only one class"),
        ("x", COUNTS, {"likelihood": "bernoulli"}, "two classes, but y has 5 values"),
        ("x", COUNTS, {"transform": "log"}, "'log' needs y above 0, but it is 0, 0 in rows 0, 2"),
        ("x", (COUNTS + 1) / 5, {"transform": "logit"}, "strictly between 0 and 1, but it is 1 in row 3"),
        ("x", COUNTS, {"likelihood": Poisson("n")}, "reads the column 'n', which X lacks"),
        ("x n", COUNTS, {"likelihood": Poisson("n")}, "exposure 'n' must be positive, but it is 0 in row 2"),
        ("x gap", COUNTS, {"likelihood": Poisson("gap")}, "'gap' is missing or infinite .* rows 2.*dropna"),
        (
            "x m",
            COUNTS,
            {"likelihood": Binomial("m")},
            "cannot exceed the number of trials, but it is 4 in row 3",
        ),
        ("x", COUNTS, {"likelihood": "binomial"}, "needs its trials"),
        ("x", COUNTS, {"likelihood": "poison"}, "Did you mean 'poisson'"),
        ("x", COUNTS, {"likelihood": "poisson", "noise": "varying"}, "noise= needs the Gaussian likelihood"),
        ("x", COUNTS + 1, {"likelihood": "student-t", "transform": "log"}, "transform= needs the Gaussian"),
    ],
)
def test_what_a_likelihood_cannot_take_is_refused(columns, y, options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(TABLE[columns.split()], y, **options)


def test_other_refusals():
    with pytest.raises(TypeError, match="must be the name of a column"):
        NegativeBinomial(exposure=np.ones(3))
    with pytest.raises(ValueError, match="nu must be a positive number"):
        StudentT(nu=0)
    model = bg.gp_model(TABLE[["x", "m"]], COUNTS, likelihood=Poisson("m"))
    for method in ("loo-mse", "validation", "train-mse"):
        with pytest.raises(ValueError, match=f"'{method}' needs normal residuals.*Poisson"):
            bg.fit(model, method)
    fit = quick_fit(model, starts=1)
    with pytest.raises(ValueError, match="X lacks the column 'm'"):
        fit.predict(TABLE[["x"]])
    with pytest.raises(ValueError, match="exposure 'm' must be positive"):
        fit.predict(TABLE.assign(m=-1))
    with pytest.raises(ValueError, match="noise must be True or False"):
        fit.predict(TABLE, noise=0.3)
    with pytest.raises(
        ValueError, match="'counts' gives probabilities of whole numbers and 'normal' gives densities"
    ):
        bg.compare({"counts": fit, "normal": quick_fit(bg.gp_model(TABLE[["x"]], COUNTS), starts=1)})


def test_marginal_says_which_parameters_it_has_fixed():
    with pm.Model():
        with pytest.raises(TypeError, match="needs noise="):
            bg.Marginal("y", TABLE["x"], COUNTS, kernel=bg.kernels.SE())
        with pytest.warns(UserWarning, match="nu is fixed at 4 and scale is fixed at 1"):
            bg.Marginal("y", TABLE["x"], COUNTS, kernel=bg.kernels.SE(), likelihood="student-t")


def test_a_saved_fit_refuses_a_model_with_another_likelihood(tmp_path):
    X, y = base_data(12)
    quick_fit(bg.gp_model(X, y, likelihood=StudentT(nu=4)), starts=1).save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="differs from the one that was fitted in its likelihood"):
        bg.load(tmp_path / "fit.nc", bg.gp_model(X, y, likelihood=StudentT(nu=9)))
