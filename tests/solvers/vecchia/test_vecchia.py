"""With far fewer neighbors than rows, the Vecchia solver is one valid GP, and near the exact one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.solvers import Exact, Vecchia
from bayesgp.solvers.vecchia import families
from tests.helpers import finite_difference, flat_values, quick_fit, with_flat_values

TREND, SUBJECT = k.Matern(0.2, 1.0, columns=0), k.Group(1.0, columns=2)
KERNELS = {
    "two scales": k.Matern(0.5, 3.0, nu=1.5, columns=[0, 1]) + k.Matern(0.04, 1.0, nu=1.5, columns=[0, 1]),
    "offsets": TREND + SUBJECT,
    "crossed offsets": SUBJECT + TREND + k.Group(0.7, columns=3),
    "many curves": TREND + SUBJECT + SUBJECT * k.Matern(0.3, 0.7, columns=0),
    "few curves": k.Group(1.0, columns=4) * k.Matern(0.3, 0.7, columns=0) + TREND,
}


def simulated(kernel, rows):
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(size=(rows, 2)), rng.integers([80, 70, 2], size=(rows, 3))]
    return X, np.linalg.cholesky(kernel(X) + 0.09 * np.eye(rows)) @ rng.normal(size=rows), np.full(rows, 0.09)


def prepared(solver, *problem):
    return solver.prepare(*problem, np.random.default_rng(0))


def assert_near_exact(kernel, data, new, sds=0.1):
    exact, gp = (
        prepared(each, kernel, *data).condition(kernel, *data) for each in (Exact(), Vecchia(48, 64))
    )
    assert gp.nle() == pytest.approx(exact.nle(), abs=0.003 * len(data[0]))
    for term in (None, *kernel.parts):
        (mean, variance), found = exact.predict(new, term), gp.predict(new, term)
        assert np.sqrt(np.mean((found[0] - mean) ** 2 / variance)) < sds
        assert_allclose(np.sqrt(found[1]), np.sqrt(variance), rtol=sds)
    (error, variance), found = exact.leave_one_out(), gp.leave_one_out()
    assert np.sqrt(np.mean((found[0] - error) ** 2 / variance)) < sds


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_it_is_near_the_exact_gp(kernel):
    X, y, noise = simulated(kernel, 840)
    # Some new rows are of levels that no training row has.
    X[-5:, 2:] = 99
    assert_near_exact(kernel, (X[:800], y[:800], noise[:800]), X[800:])


def test_offsets_of_very_many_levels_are_left_to_the_neighbors(monkeypatch):
    monkeypatch.setattr(families, "_MOST_LEVELS", 10)
    X, y, noise = simulated(KERNELS["offsets"], 840)
    assert_near_exact(KERNELS["offsets"], (X[:800], y[:800], noise[:800]), X[800:])


def test_it_sees_across_a_gap():
    X, y, noise = simulated(kernel := KERNELS["two scales"], 1200)
    gap = np.linalg.norm(X[:, :2] - 0.5, axis=1) < 0.3
    # The neighbors hold only a part of its rim. An error of 0.2 sd would add 4% to the squared error.
    assert_near_exact(kernel, (X[~gap], y[~gap], noise[~gap]), X[gap], sds=0.2)


def test_a_prediction_does_not_depend_on_the_other_new_rows():
    X, y, noise = simulated(kernel := KERNELS["two scales"], 500)
    gp = Vecchia(16, 8).condition(kernel, X[:400], y[:400], noise[:400])
    assert_allclose(np.hstack([gp.predict(part) for part in np.split(X[400:], 20)]), gp.predict(X[400:]))


def test_the_evidence_and_the_left_out_rows_are_those_of_one_normal_distribution():
    X, y, noise = simulated(kernel := KERNELS["two scales"], 40)
    condition = Vecchia(4, 3).conditioner(kernel, X)
    precision, gp = np.array([condition(unit, noise).weights for unit in np.eye(40)]), condition(y, noise)
    assert gp.nle() == pytest.approx(-stats.multivariate_normal(cov=np.linalg.inv(precision)).logpdf(y))
    assert_allclose(gp.precision_blocks([np.arange(40)])[0], precision, atol=1e-10)
    assert_allclose(gp.precision_diagonal(), precision.diagonal())


@pytest.mark.parametrize("name", ["crossed offsets", "many curves", "few curves"])
def test_each_family_of_terms_has_its_gradient(name):
    data = simulated(kernel := KERNELS[name], 60)
    solver = prepared(Vecchia(6, 16), kernel, *data)
    expected = finite_difference(
        lambda flat: solver.condition(with_flat_values(kernel, flat), *data).nle(), flat_values(kernel)
    )
    assert_allclose(solver.condition(kernel, *data).nle_gradient().kernel, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_left_out_level_is_scored_as_by_the_exact_gp():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(size=(600, 2)), np.arange(600) % 40]
    y = np.sin(6 * X[:, 0]) + rng.normal(size=40)[np.arange(600) % 40] + 0.2 * rng.normal(size=600)
    kernel = bg.kernels.Matern(0.3, 1.0, columns=[0, 1]) + bg.kernels.Group(1.0, columns=2)
    models = (bg.gp_model(X, y, kernel=kernel, noise=0.2, solver=each) for each in ("exact", Vecchia(48, 64)))
    exact, found = (bg.loo(quick_fit(model), groups=X[:, 2], folds=2, cores=1).elpd for model in models)
    assert found == pytest.approx(exact, abs=3)


@pytest.mark.slow
def test_propagation_settles_where_rows_are_dense_and_each_says_little():
    rng = np.random.default_rng(0)
    X, new = rng.uniform(0, 0.15, (1200, 2)), rng.uniform(0, 0.15, (20, 2))
    y = rng.poisson(np.exp(np.sin(40 * X[:, 0]) - 0.5))
    options = {"kernel": bg.kernels.Matern(0.05, 0.9), "likelihood": "poisson"}
    fits = [quick_fit(bg.gp_model(X, y, solver=each, **options)) for each in ("exact", Vecchia(48, 4))]
    assert fits[1].ensemble.components[0].condition()._state.held.any()
    exact, found = (fit.predict(new, noise=False) for fit in fits)
    assert np.abs((found["mean"] - exact["mean"]) / exact["sd"]).mean() < 0.5
