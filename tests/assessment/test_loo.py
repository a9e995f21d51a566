from functools import partial
from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import bayesgp as bg
from tests import quadrature
from tests.helpers import base_data, quick_fit, three_parameter_model
from tests.quadrature import exact, fitted, x, y

pytestmark = pytest.mark.filterwarnings("ignore:The (optimum lies|effective sample|chains disagree)")


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_psis_agrees_with_quadrature(method):
    result = bg.loo(fitted(method))
    assert_allclose(result.elpd_i, exact().elpd, atol=0.1)
    assert result.elpd == pytest.approx(exact().elpd.sum(), abs=0.3)


def test_arviz_is_right_on_the_idata_as_it_comes():
    idata, ours = fitted("nuts").idata, bg.loo(fitted("nuts"))
    theirs = az.loo(idata, pointwise=True)
    assert_allclose([theirs.elpd, theirs.se, theirs.p], [ours.elpd, ours.se, ours.p], atol=0.01)
    assert_allclose(
        az.loo_pit(bg.replicate(fitted("nuts"), "loo", draws=4000, seed=0))["y"], exact().pit, atol=0.035
    )
    table = az.compare({"nuts": idata, "map": bg.loo(fitted("map"))}, round_to="none")
    expected = bg.compare({"nuts": fitted("nuts"), "map": fitted("map")})
    assert_allclose(table[["elpd", "elpd_diff"]], expected[["elpd", "elpd_diff"]], atol=0.1)
    assert (expected["dse"] >= table["dse"]).all()


READY_MADE = partial(bg.gp_model, kernel="se")


@pytest.mark.parametrize(
    ("make", "method", "options"),
    [
        *product([three_parameter_model, READY_MADE], ["ml", "map", "loo-nlp", "mixed"], [{}]),
        (three_parameter_model, "loo-mse", {}),
        # Without the prior, one fold's error falls on towards a singular covariance, and has no optimum.
        (READY_MADE, "loo-mse", {"regularize": True}),
    ],
)
def test_cross_fitting_equals_refitting_by_hand(make, method, options):
    refits = [bg.fit(make(np.delete(x, i), np.delete(y, i)), method, **options) for i in range(len(y))]
    by_hand = [-refit.score(x[[i]], y[[i]])["nlpd"] for i, refit in enumerate(refits)]
    fit = bg.fit(make(x, y), method, **options)
    result = bg.loo(fit)
    assert_allclose(result.elpd_i, by_hand, atol=1e-4)
    assert result.p == pytest.approx(-fit.criteria["nlp_loo"] - result.elpd)


GROUPS = np.array(list("abcdefgh") * 2)


def test_leave_group_out_for_draws_agrees_with_quadrature():
    everything = quadrature.log_evidence(np.arange(16))
    expected = [everything - quadrature.log_evidence(np.flatnonzero(g != GROUPS)) for g in "abcdefgh"]
    assert_allclose(bg.loo(fitted("nuts"), GROUPS).elpd_i.sel(group=list("abcdefgh")), expected, atol=0.12)


def test_leave_group_out_for_a_point_fit_equals_brute_force():
    def log_evidence(rows, values):
        kernel = bg.kernels.SE(values["ls"], values["eta"])
        return stats.multivariate_normal(
            cov=kernel(x[rows]) + values["sigma"] ** 2 * np.eye(rows.sum())
        ).logpdf(y[rows])

    expected = []
    for rest in (g != GROUPS for g in "abcdefgh"):
        values = bg.fit(three_parameter_model(x[rest], y[rest]), "map").summary()["value"]
        expected.append(log_evidence(np.ones(16, bool), values) - log_evidence(rest, values))
    assert_allclose(bg.loo(fitted("map"), GROUPS).elpd_i, expected, atol=1e-4)


def test_high_pareto_k_is_reported_and_refitted_on_request():
    moved = y + 8 * (np.arange(16) == 5)
    fit = bg.fit(three_parameter_model(x, moved), seed=0, draws=300, chains=2, cores=1)
    with pytest.warns(UserWarning, match=r"Pareto k is too high.*5.*refit=True"):
        rough = bg.loo(fit)
    refitted = bg.loo(fit, refit=True, cores=1)
    assert rough.warning and not refitted.warning
    assert refitted.elpd_i[5] < rough.elpd_i[5] - 5
    assert "refit" in bg.compare({"nuts": fit}, refit=True)["estimator"].item()


def test_a_row_that_no_hyperparameter_affects_needs_no_weights():
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.LogNormal("ls", -1, 0.3), 1.0)
        bg.Marginal("y", np.r_[x, 1e3], np.r_[y, 0.4], kernel=kernel, noise=0.3)
    result = bg.loo(quick_fit(model, "laplace", draws=300))
    assert float(result.elpd_i[-1]) == pytest.approx(stats.norm(0, np.hypot(1, 0.3)).logpdf(0.4))
    assert result.pareto_k[-1] == 0


def test_too_few_draws_give_plain_importance_sampling_and_a_warning():
    fit = quick_fit(three_parameter_model(x, y), "nuts", draws=20, chains=1, tune=50)
    with pytest.warns(UserWarning, match="more draws"):
        result = bg.loo(fit)
    assert_allclose(result.elpd_i, np.log(stats.hmean(np.exp(fit.idata.log_likelihood["y"][0]))))


def test_compare_exposes_an_overfitted_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1030, 12))
    target = X[:, :6].sum(axis=1) / 2 + 0.7 * rng.normal(size=1030)
    model = bg.gp_model(X[:30], target[:30], kernel="se")
    fits = {method: bg.fit(model, method, seed=0, cores=1) for method in ("ml", "map")}
    table = bg.compare(fits, cores=1)
    held_out = bg.compare(fits, validation=(X[30:], target[30:]))
    assert list(table.index) == list(held_out.index) == ["map", "ml"]
    assert table["elpd_plugin"].idxmax() == table["optimism"].idxmax() == "ml"
    assert held_out["elpd"]["ml"] == pytest.approx(-1000 * fits["ml"].score(X[30:], target[30:])["nlpd"])


def test_weights_maximize_the_stacked_score_and_stack_predicts_with_them():
    X, y = base_data(60)
    fits = {
        str(j): bg.fit(bg.gp_model(pd.DataFrame({f"x{j}": X[:, j]}), y + 2 * X[:, 1]), "map") for j in (0, 1)
    }
    table = bg.compare(fits, folds=5)
    pointwise = np.array([bg.loo(fit, folds=5).elpd_i for fit in fits.values()])
    best = minimize_scalar(lambda w: -logsumexp(pointwise, b=[[w], [1 - w]], axis=0).sum(), bounds=(0, 1)).x
    assert 0.05 < best < 0.95
    assert table["weight"]["0"] == pytest.approx(best, abs=0.01)
    new, weights = pd.DataFrame({"x0": [0.2], "x1": [0.9]}), table["weight"][list(fits)].to_numpy()
    density = weights @ [np.exp(-fit.score(new, [2.0])["nlpd"]) for fit in fits.values()]
    assert bg.stack(fits, table).score(new, [2.0])["nlpd"] == pytest.approx(-np.log(density))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: bg.loo(fit, np.arange(5)), "lengths must match"),
        (lambda fit: bg.loo(fit, np.zeros(16)), "more groups"),
        (lambda fit: bg.loo(fit, pd.Series(GROUPS, np.arange(16)[::-1])), "indexes"),
        (lambda fit: bg.loo(fit, folds=1), "folds"),
        (lambda fit: bg.loo(fit.idata), "Expected a Fit"),
        (lambda fit: bg.compare([fit]), "dict"),
        (lambda fit: bg.stack({"a": fit}, {"b": 1}), "weights are for"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fitted("map"))
