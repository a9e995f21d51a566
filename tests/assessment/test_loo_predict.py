import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from tests.helpers import quick_fit, three_parameter_model
from tests.quadrature import exact, fitted, x, y

pytestmark = pytest.mark.filterwarnings("ignore:The (optimum lies|effective sample|chains disagree)")
SUMMARIES = ["mean", "sd", "lower", "upper", "median"]
GROUPS = np.array(list("dcba") * 4)


@pytest.mark.parametrize("groups", [np.arange(16), GROUPS])
def test_a_point_fit_predicts_as_refits_do(groups):
    fit = fitted("map")
    found = bg.loo_predict(fit, groups, prob=0.8, cores=1)
    for label in np.unique(groups)[:4]:
        held = groups == label
        by_hand = quick_fit(three_parameter_model(x[~held], y[~held])).predict(x[held], prob=0.8)
        assert_allclose(found[SUMMARIES].to_dataarray()[:, held], by_hand.to_dataarray(), atol=1e-3)
    assert_allclose(found["residual"], y - found["mean"])
    assert_allclose(found["pit"], stats.norm.cdf(y, found["mean"], found["sd"]))
    row = bg.compare({"map": fit}, groups).iloc[0]
    assert row["rmse"] == pytest.approx(float(np.sqrt(np.mean(found["residual"] ** 2))))
    assert row["r2"] == pytest.approx(1 - row["rmse"] ** 2 / y.var())


def test_draws_agree_with_quadrature():
    assert_allclose(bg.loo_predict(fitted("nuts"))["pit"], exact().pit, atol=0.02)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_refits_replace_the_predictions_of_their_groups_only():
    moved, groups = y + 8 * (np.arange(16) == 5), np.arange(16) % 8
    fit = quick_fit(three_parameter_model(x, moved), "laplace", draws=300)
    rough, mended = (bg.loo_predict(fit, groups, refit=refit, cores=1) for refit in (False, True))
    result, held = bg.loo(fit, groups), groups == 5
    kept = (result.pareto_k <= result.good_k).values[groups]
    assert kept.any() and not kept[5]
    assert_allclose(mended.to_dataarray()[:, kept], rough.to_dataarray()[:, kept], atol=1e-6)
    by_hand = quick_fit(three_parameter_model(x[~held], y[~held]), "laplace", draws=300).predict(x[held])
    assert_allclose(mended[SUMMARIES].to_dataarray()[:, held], by_hand.to_dataarray(), atol=1e-3)


def fixed_model(likelihood, X, target):
    with pm.Model() as model:
        bg.Marginal("y", X, target, kernel=bg.kernels.SE(0.3, 1.0), likelihood=likelihood)
    return model


@pytest.mark.parametrize("kind", ["classes", "counts", "heavy"])
def test_other_likelihoods_leave_groups_out_as_refits_do(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=40), "size": rng.uniform(1, 4, 40)}, index=np.arange(40) + 100)
    f, groups = np.sin(6 * X["x"].to_numpy()), np.arange(40) % 10
    likelihood, target = {
        "classes": (bg.likelihoods.Bernoulli(), np.where(f > rng.normal(size=40), "yes", "no")),
        "counts": (bg.likelihoods.Poisson("size"), rng.poisson(X["size"] * np.exp(f))),
        "heavy": (bg.likelihoods.StudentT(4.0, 0.3), f + 0.3 * rng.normal(size=40)),
    }[kind]
    X = X if kind == "counts" else X[["x"]]
    found = bg.loo_predict(quick_fit(fixed_model(likelihood, X, target)), groups, cores=1)
    held = groups == 3
    by_hand = quick_fit(fixed_model(likelihood, X[~held], target[~held])).predict(X[held])
    assert_allclose(
        found[["mean", "sd"]].to_dataarray()[:, held], by_hand[["mean", "sd"]].to_dataarray(), atol=0.02
    )
    assert list(found["row"]) == list(X.index)
    assert stats.kstest(found["pit"], "uniform").pvalue > 0.01
