"""``gp_model(missing="impute")``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import bayesgp as bg
from bayesgp.cli import main
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective

QUIET = {"cores": 1, "progressbar": False}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(560, 3)), columns=["a", "b", "idle"]).assign(g=rng.choice(["u", "v"], 560))
F = np.sin(6 * X["a"]) + X["b"] + (X["g"] == "u")
y = F + 0.2 * rng.normal(size=560)
GAPS = X.mask(rng.uniform(size=X.shape) < 0.2)
TRAIN, TEST = slice(60), slice(60, None)


@pytest.fixture(scope="module")
def fit():
    return bg.fit(bg.gp_model(GAPS[TRAIN], y[TRAIN], missing="impute"), "map", **QUIET)


@pytest.mark.slow
def test_it_predicts_better_than_dropping_rows_and_its_intervals_hold():
    found = []
    for rows in np.split(np.arange(360), 6):
        kept, dropped = (
            bg.fit(bg.gp_model(GAPS.iloc[rows], y[rows], **options), "map", **QUIET)
            for options in ({"missing": "impute"}, {"dropna": True})
        )
        scores = (
            kept.score(X[360:], y[360:]),
            dropped.score(X[360:], y[360:]),
            kept.score(GAPS[360:], y[360:]),
        )
        found.append(pd.DataFrame(scores))
    whole, dropped, lacking = (row for _, row in (sum(found) / 6).iterrows())
    assert whole["mse"] < dropped["mse"] and whole["nlpd"] < dropped["nlpd"]
    assert 0.8 < whole["coverage"] < 0.96 and 0.8 < lacking["coverage"] < 0.96


def test_a_prediction_is_the_mixture_over_what_the_cell_could_be(fit):
    row = pd.DataFrame({"a": [0.3], "b": 0.5, "idle": 0.5, "g": "u"})
    whole = fit.predict(row)["sd"].item()
    for name in ("a", "g", "idle"):
        every = fit.predict(row.loc[[0] * 500].assign(**{name: X[name][TEST].to_numpy()}))
        sd = np.sqrt(every["mean"].var() + (every["sd"] ** 2).mean()).item()
        found = fit.predict(row.assign(**{name: None}))
        assert found["sd"].item() == pytest.approx(sd, rel=0.15)
        assert (sd > 2 * whole) == (name != "idle")
        assert found["mean"].item() == pytest.approx(every["mean"].mean().item(), abs=0.5 * sd)


def test_a_row_is_predicted_alike_beside_any_others(fit):
    together = fit.predict(GAPS[60:70]).to_dataframe()
    assert_allclose(together, pd.concat(fit.predict(GAPS.loc[[i]]).to_dataframe() for i in range(60, 70)))
    whole = GAPS[60:70].dropna()
    assert_allclose(together.loc[whole.index], fit.predict(whole).to_dataframe())


def test_the_evidence_adds_a_variance_for_each_lacking_input(fit):
    process, theta, found = fit.process, fit.theta[0, 0], fit.posterior.squeeze()
    variance = found["noise"].item() ** 2 + GAPS[TRAIN].isna().to_numpy() @ found["gap_noise"].values ** 2
    K = process.unpack(theta).kernel.block(process.X, process.X)[0] + np.diag(variance)
    expected = multivariate_normal(np.full(60, y[TRAIN].mean()), K).logpdf(y[TRAIN])
    assert process.condition(theta).value("nle") == pytest.approx(-expected)


def test_a_fold_imputes_as_if_the_other_rows_did_not_exist(fit):
    fold = fit.posed.refit_on(np.arange(40)).process
    alone = read_model(bg.gp_model(GAPS[:40], y[:40], missing="impute")).process
    assert_allclose(fold.X, alone.X)
    assert not np.allclose(fold.data.X, fit.process.data.X[:40])
    assert_allclose(
        fit.process.like(fold, fit.theta[0, 0]).data.X[40:],
        alone.data.imputer.fill(fit.process.data.as_given[40:]),
    )


@pytest.mark.parametrize(
    ("target", "options", "criterion"),
    [
        (y, {}, "nlp_loo"),
        (y, {"solver": bg.solvers.Sparse(8)}, "nle"),
        (np.round(np.exp(y)), {"likelihood": "poisson"}, "nle"),
        (np.round(np.exp(y)), {"likelihood": "poisson"}, "nlp_loo"),
        (np.digitize(y, [0.5, 1.5]), {"likelihood": "categorical"}, "nle"),
    ],
)
def test_gradients_are_those_of_differences(target, options, criterion):
    problem = read_model(bg.gp_model(GAPS[:25], target[:25], missing="impute", **options))
    u, process = problem.prior.initial, problem.process
    problem = problem.with_solver(process.solver.prepare(*process.arguments(problem.prior.theta(u)), rng))
    objective, step = Objective(problem, criterion), 1e-3 * np.cos(np.arange(len(u)))
    difference = (objective(u + step)[0] - objective(u - step)[0]) / 2
    assert objective(u)[1] @ step == pytest.approx(difference, rel=0.01)


def test_the_filters_forecasts_count_the_gaps_as_the_exact_solvers_do():
    table = pd.DataFrame({"t": np.arange(60.0), "b": GAPS["b"][TRAIN]})
    target = np.sin(table["t"] / 5) + 3 * X["b"][TRAIN] + (y - F)[TRAIN] / 2
    kernel = bg.kernels.Matern(columns="t") + bg.kernels.Polynomial(degree=1, columns="b")
    found = []
    for solver in ("exact", "state-space"):
        fit = bg.fit(
            bg.gp_model(table, target, kernel=kernel, missing="impute", solver=solver),
            "map",
            seed=0,
            starts=1,
        )
        found.append(bg.loo(fit, forecast=3, along="t", folds=1, **QUIET).elpd)
    assert found[1] == pytest.approx(found[0], abs=0.01)


def test_a_loaded_fit_imputes_as_the_saved_one(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    assert_allclose(
        bg.load(tmp_path / "fit.nc").predict(GAPS[60:80]).to_dataframe(),
        fit.predict(GAPS[60:80]).to_dataframe(),
    )


def test_update_weighs_new_rows_by_their_gaps(fit, tmp_path):
    (updated := fit.update(GAPS[60:80], y[60:80])).save(tmp_path / "fit.nc")
    expected = GAPS[:80].isna().to_numpy() @ fit.posterior["gap_noise"].values.ravel() ** 2
    assert_allclose(updated.process.setting(updated.theta[0, 0]).nugget, expected)
    assert_allclose(
        bg.load(tmp_path / "fit.nc").predict(GAPS[80:90])["sd"], updated.predict(GAPS[80:90])["sd"]
    )
    with pytest.raises(ValueError, match="No training row lacked"):
        bg.fit(bg.gp_model(X[:20], y[:20], missing="impute"), "map").update(GAPS[60:80], y[60:80])


def test_importance_counts_the_whole_spread_of_an_input():
    a, b = rng.normal(size=(2, 200))
    table = pd.DataFrame({"a": np.where(np.arange(200) < 100, np.nan, a), "b": b})
    fit = bg.fit(bg.gp_model(table, a + b + 0.1 * rng.normal(size=200), missing="impute"), "map", starts=1)
    share = bg.importance(fit).iloc[:, 0]
    assert share["a"] == pytest.approx(a[100:].var() / (a[100:].var() + b.var()), abs=0.07)


def test_only_what_cannot_be_imputed_is_dropped():
    table = GAPS[:20].assign(day=pd.date_range("2024-01-01", periods=20).where(np.arange(20) != 3), same=1.0)
    table.loc[0, "same"] = np.nan
    with pytest.warns(UserWarning, match="constant column"):
        model = bg.gp_model(table, y[:20].mask(y.index[:20] == 5), missing="impute", dropna=True)
    assert list(read_model(model).process.data.labels) == [i for i in range(20) if i not in (3, 5)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: bg.gp_model(GAPS, y), "dropna=True .* or missing='impute'"),
        (lambda fit: bg.gp_model(GAPS, y, missing="mean"), "impute"),
        (lambda fit: bg.gp_model(GAPS.assign(b=np.nan), y, missing="impute"), "'b' is empty"),
        (lambda fit: bg.gp_model(GAPS.assign(b=np.inf), y, missing="impute"), "Only NaN is imputed"),
        (lambda fit: bg.gp_model(GAPS, y.mask(y > 2), missing="impute"), "y is missing.*incomplete rows.$"),
        (
            lambda fit: bg.gp_model(GAPS, y, missing="impute", kernel=bg.kernels.Group(columns="g")),
            "'g' is missing.*incomplete rows.$",
        ),
        (lambda fit: fit.sample_functions(GAPS[:9]), "only for each row alone"),
        (lambda fit: fit.predict(GAPS[:9], cov=True), "only for each row alone"),
    ],
)
def test_mistakes_are_named(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)


@pytest.mark.slow
def test_classes_are_less_certain_without_an_input_that_tells_them():
    model = bg.gp_model(
        GAPS[["b", "idle"]][TRAIN],
        np.digitize(X["b"][TRAIN], [0.3, 0.7]),
        missing="impute",
        likelihood="categorical",
    )
    found = bg.fit(model, "map", **QUIET).predict(
        pd.DataFrame({"b": [0.05, np.nan], "idle": 0.5}), noise=False
    )
    assert found["probability"][0, 0] > 0.8 and found["probability"][1].max() < 0.55
    assert (found["upper"] - found["lower"])[1].min() > 0.6


@pytest.mark.slow
def test_the_shell_fits_and_predicts_rows_with_gaps(tmp_path):
    data, model, out = (str(tmp_path / name) for name in ("data.csv", "model.nc", "out.csv"))
    GAPS[TRAIN].assign(y=y[TRAIN]).to_csv(data, index=False)
    main(
        ["fit", data, "--missing", "impute", "--kernel", "se", "--folds", "2", "--cores", "1", "--out", model]
    )
    main(["predict", model, data, "--out", out])
    assert_allclose(pd.read_csv(out)["sd"], bg.load(model).predict(GAPS[TRAIN])["sd"])
