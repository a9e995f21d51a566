"""Several outputs, through ``gp_model`` and `kernels.Coregion`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.cli import main
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective

QUIET = {"cores": 1, "progressbar": False}
KERNEL = k.Coregion(columns="output") * k.Matern()
# The second output is seen on half of the range only.
X = pd.DataFrame({"x": np.r_[np.linspace(0, 6, 30), np.linspace(0, 3, 15)], "output": [1] * 30 + [2] * 15})
NEW = pd.DataFrame({"x": np.linspace(3, 6, 20), "output": 2})
SECOND = (X["output"] == 2).to_numpy()
y = np.sin(2 * X["x"].to_numpy()) + 0.03 * np.random.default_rng(0).normal(size=45)
MIRRORED = np.where(SECOND, -y, y)


def fitted(y, method="map", kernel=KERNEL, **options):
    return bg.fit(bg.gp_model(X, y, kernel=kernel, **options), method, **QUIET)


@pytest.fixture(scope="module")
def fit():
    return fitted(MIRRORED)


def test_mirrored_and_parallel_outputs_inform_each_other(fit):
    for sign, each in ((-1, fit), (1, fitted(y))):
        assert each.score(NEW, sign * np.sin(2 * NEW["x"]))["mse"] < 0.005
        assert sign * each.posterior["coregion_correlation"].item() > 0.95


def test_unrelated_outputs_do_not():
    fit = fitted(np.where(SECOND, np.cos(5 * X["x"]) + y - np.sin(2 * X["x"]), y))
    assert fit.score(NEW, np.cos(5 * NEW["x"]))["coverage"] >= 0.85


def test_each_output_has_units_of_its_own(fit):
    other = fitted(np.where(SECOND, 1e7 + 1e4 * MIRRORED, MIRRORED))
    ours, theirs = fit.predict(NEW), other.predict(NEW)
    assert_allclose((theirs["mean"] - 1e7) / 1e4, ours["mean"], atol=1e-3)
    assert_allclose(theirs["sd"] / 1e4, ours["sd"], rtol=1e-2)
    assert_allclose(
        other.posterior["noise"].squeeze() / [1, 1e4], fit.posterior["noise"].squeeze(), rtol=1e-2
    )


def test_the_evidence_is_that_of_the_reported_numbers(fit):
    found, codes = {n: v.values for n, v in fit.posterior.squeeze().items()}, SECOND.astype(int)
    scale, same = (found["coregion_amplitude"] * found["coregion_scale"])[codes], codes[:, None] == codes
    K = np.outer(scale, scale) * np.where(same, 1, found["coregion_correlation"])
    K *= k.Matern(found["matern_lengthscale"].item())(X["x"])
    own = pd.Series(MIRRORED).groupby(codes)
    K += np.diag(found["noise"][codes] ** 2) + same * (1.5 * own.transform("std", ddof=0).to_numpy()) ** 2
    expected = multivariate_normal(own.transform("mean"), K).logpdf(MIRRORED)
    assert fit.process.condition(fit.theta[0, 0]).value("nle") == pytest.approx(-expected)


def test_a_fold_takes_its_scales_from_its_own_rows(fit):
    rows = np.arange(0, 45, 2)
    fold, alone = (
        fit.posed.refit_on(rows),
        read_model(bg.gp_model(X.iloc[rows], MIRRORED[rows], kernel=KERNEL)),
    )
    u = fold.prior.initial + 0.3
    assert Objective(fold)(u)[0] == pytest.approx(Objective(alone)(u)[0])


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (np.exp(y), {"transform": "log", "censored": y > 0.9}),
        (np.round(5 * np.exp(y)), {"likelihood": "poisson"}),
        (y, {"kernel": k.Matern() * k.Coregion(columns="output", rank=1) + KERNEL, "mean": "linear"}),
    ],
)
def test_gradients_are_those_of_differences(target, options):
    problem = read_model(bg.gp_model(X.assign(output=X.index % 3), target, **{"kernel": KERNEL} | options))
    objective, u = Objective(problem), problem.prior.initial + 0.2
    step = 1e-3 * np.cos(np.arange(len(u)))
    assert objective(u)[1] @ step == pytest.approx(
        (objective(u + step)[0] - objective(u - step)[0]) / 2, rel=0.01
    )


def test_one_shared_factor_is_found_among_four_outputs():
    x, signs = np.random.default_rng(1).uniform(0, 6, 60), np.array([1, -1, -2, 3])
    table, noise = (
        pd.DataFrame({"x": x, "output": list("abcd") * 15}),
        np.random.default_rng(2).normal(size=60),
    )
    kernel = k.Coregion(columns="output", rank=1) * k.SE()
    fit = bg.fit(bg.gp_model(table, np.tile(signs, 15) * np.sin(2 * x) + 0.1 * noise, kernel=kernel), "map")
    expected = np.sign(np.outer(signs, signs))[np.triu_indices(4, 1)]
    assert_allclose(fit.posterior["coregion_correlation"].squeeze(), expected, atol=0.1)


def test_a_loaded_fit_is_the_saved_one(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(NEW).to_dataframe(), fit.predict(NEW).to_dataframe())


@pytest.mark.parametrize(
    ("table", "target", "options", "message"),
    [
        (X.assign(output=X.index), y, {}, "up to 30 levels"),
        (X.assign(output=1), y, {}, "two or more levels"),
        (X.assign(output=X["output"].mask(X.index == 4)), y, {"missing": "impute"}, "'output' is missing"),
        (X, y * (1 + 99 * SECOND), {"likelihood": "student-t"}, "would share the scatter"),
        (X, y * (1 + 99 * SECOND), {"mean": "linear"}, "would share each slope"),
    ],
)
@pytest.mark.filterwarnings("ignore:Ignoring 1 constant")
def test_mistakes_are_named(table, target, options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(table, target, kernel=KERNEL, **options)


@pytest.mark.slow
def test_the_shell_fits_outputs(tmp_path):
    data, model = str(tmp_path / "data.csv"), str(tmp_path / "model.nc")
    X.assign(y=MIRRORED).to_csv(data, index=False)
    main(["fit", data, "--outputs", "output", "--folds", "2", "--cores", "1", "--out", model])
    assert bg.load(model).score(NEW, -np.sin(2 * NEW["x"]))["mse"] < 0.005


def test_an_update_adds_the_row_s_predictive_density_to_the_evidence(fit):
    longer = fit
    for row, value in ((NEW[5:6], [-0.9]), (X[3:4].assign(x=0.7), [1.0])):
        before, longer = longer, longer.update(row, value)
        assert longer.criteria["nle"] - before.criteria["nle"] == pytest.approx(
            before.score(row, value)["nlpd"]
        )


def test_outputs_can_share_a_slope():
    table = X.assign(treated=np.arange(45) % 2)
    model = bg.gp_model(table, y + table["treated"], kernel=KERNEL, linear=["treated"])
    assert bg.fit(model, "map", **QUIET).coefficients().loc["treated", "mean"] == pytest.approx(1, abs=0.05)
