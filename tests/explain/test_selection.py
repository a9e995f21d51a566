"""`select` keeps what matters, and its scores have not seen the search."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.explain.projection import Projection
from tests.helpers import quick_fit

QUIET = {"progressbar": False, "cores": 1}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (50, 3)), columns=list("abc")).assign(site=RNG.choice(list("xyz"), 50))
F = np.sin(3 * X["a"]) + (X["site"] == "x")
Y = F + 0.2 * RNG.normal(size=50)


def kept(table):
    return set(table.index[table["keep"]])


@pytest.fixture(scope="module")
def fit():
    return quick_fit(bg.gp_model(X, Y), starts=1)


def test_the_scores_are_those_of_fits_on_the_subsets(fit):
    table = bg.select(fit, folds=5, **QUIET)
    assert (list(table.index[:2]), kept(table)) == (["a", "site"], {"a", "site"})
    assert list(table["frequency"][:2]) == [1, 1]
    whole = bg.loo(fit, folds=5, **QUIET).elpd
    for size in (1, 2):
        refit = quick_fit(bg.gp_model(X[table.index[:size]], Y), starts=1)
        # A projection is not a refit, but is near one where the rows are informative.
        assert table["elpd_diff"].iloc[size - 1] == pytest.approx(
            bg.loo(refit, folds=5, **QUIET).elpd - whole, abs=3
        )
    assert list(table.iloc[-1][["elpd_diff", "dse"]]) == [0, 0]


def test_the_divergence_is_kullback_leiblers_and_has_its_gradient():
    A = X[["a", "b"]].to_numpy()
    fit = quick_fit(bg.gp_model(A, Y, kernel="se", mean=0.0), starts=1)
    values, theta = fit.summary()["value"].to_numpy(), fit.theta[0]
    projection, noise = Projection(fit.process, np.arange(50), theta, theta[0]), values[3] ** 2 * np.eye(50)
    found = fit.predict(A, cov=True)
    moment = np.outer(found["mean"], found["mean"]) + found["cov"].values + noise

    def divergence(columns):
        K = k.SE(values[columns], values[2])(A[:, columns]) + noise
        return (np.trace(np.linalg.solve(K, moment)) + np.linalg.slogdet(K)[1]) / 2

    for marks in (np.array([True, True]), np.array([False, True])):
        assert projection.divergence(marks) == pytest.approx(divergence(np.flatnonzero(marks)), rel=1e-5)
    state = np.array([0.2, -0.1, 0.3, 0.5])
    expected = approx_fprime(state, lambda at: projection._divergence(at, marks)[0], 1e-6)
    assert_allclose(projection._divergence(state, marks)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_pure_noise_keeps_nothing():
    wide = np.random.default_rng(1).normal(size=(40, 9))
    table = bg.select(quick_fit(bg.gp_model(wide[:, :8], wide[:, 8]), starts=1), folds=5, **QUIET)
    assert not kept(table)
    assert table.attrs["no inputs"]["elpd_diff"] > -4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (np.exp(Y), {"transform": "box-cox"}),
        (RNG.poisson(8 * np.exp(F)), {"likelihood": "poisson"}),
        (Y, {"mean": "linear"}),
        (Y, {"kernel": k.Matern() + k.Group(columns="site")}),
    ],
    ids=["box-cox", "poisson", "linear", "group"],
)
def test_other_models_keep_the_same_inputs(y, options):
    fit = quick_fit(bg.gp_model(X, y, **options), starts=1)
    assert kept(bg.select(fit, folds=3, **QUIET)) == {"a", "site"}


def test_a_mean_that_is_computed_by_row_is_refused():
    with pm.Model() as model:
        bg.Marginal("y", X[["a", "b"]], Y, kernel=k.SE(1.0, 1.0), noise=0.2, mean=lambda X: X["b"])
    with pytest.raises(ValueError, match="with and without it"):
        bg.select(quick_fit(model))
