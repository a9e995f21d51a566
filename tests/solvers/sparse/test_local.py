from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.solvers import Exact, Sparse, choose
from bayesgp.solvers.sparse import cells
from bayesgp.solvers.sparse.calibrated import Calibrated, Calibration, calibrate
from bayesgp.solvers.sparse.local import Automatic, Local
from tests.helpers import base_data

KERNEL = k.Matern(np.array([0.3, 0.5, 0.8]), 1.2)
CALIBRATION = Calibration(stretch=2.0, ridge=0.03, share=0.4, nugget=0.01)


def problem(rows):
    return *base_data(rows), np.linspace(0.03, 0.06, rows)


def finished(size, kernel, *data):
    rng = np.random.default_rng(0)
    solver = Local(size, yields=False).prepare(kernel, *data, rng).finish(kernel, *data, rng)
    return solver.condition(kernel, *data)


def test_one_cell_gives_the_exact_evidence():
    data = problem(300)
    assert cells.Evidence(KERNEL, *data, np.ones(3)).nle() == pytest.approx(
        Exact().condition(KERNEL, *data).nle()
    )


def test_cells_give_a_normalized_density_with_the_right_gradient(monkeypatch):
    monkeypatch.setattr(cells, "SHARED_ROWS", 4)
    monkeypatch.setattr(cells, "CELL_ROWS", 5)
    X, y, variance = problem(20)

    def at(values):
        return cells.Evidence(k.Matern(values[:3], values[3]), X, values[24:], values[4:24], np.ones(3))

    start = np.r_[KERNEL.lengthscale, KERNEL.amplitude, variance, y]
    slopes = [(at(start + step).nle() - at(start - step).nle()) / 2e-6 for step in 1e-6 * np.eye(len(start))]
    assert_allclose(np.concatenate(at(start).nle_gradient()[:3]), slopes, rtol=1e-5, atol=1e-6)
    precision = np.array([at(np.r_[start[:24], unit]).nle_gradient().residual for unit in np.eye(20)])
    assert at(start).nle() == pytest.approx(-multivariate_normal(cov=np.linalg.inv(precision)).logpdf(y))


def test_calibrated_terms_add_up_and_return_to_the_prior():
    terms, data = (KERNEL, k.SE(0.4, 0.5, columns=(0,))), problem(60)
    gp, new = Calibrated(terms[0] + terms[1], data, data[0][:12], CALIBRATION), base_data(9, seed=1)[0]
    assert_allclose(sum(gp.predict(new, term)[0] for term in terms), gp.predict(new)[0])
    assert_allclose(gp.covariance(new, KERNEL).diagonal(), gp.predict(new, KERNEL)[1])
    assert_allclose(gp.predict(new + 100)[1], 1.2**2 + 0.5**2 + CALIBRATION.nugget)


def test_intervals_cover_although_the_basis_misses_far_more_than_the_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 4))
    y = np.sin(X @ rng.normal(0, 4, (4, 5))).sum(axis=1) / 2
    gp = finished(60, k.Matern(0.6, 1.5), X[:2000], y[:2000], np.full(2000, 1e-5))
    for error, variance in (
        gp.leave_one_out(),
        (y[2000:] - gp.predict(X[2000:])[0], gp.predict(X[2000:])[1]),
    ):
        assert 0.87 < np.mean(error**2 < 1.645**2 * variance) < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_intervals_beyond_the_rows_count_what_the_basis_misses_there(seed):
    rng = np.random.default_rng(seed)
    X, kernel = rng.uniform(size=(300, 2)), k.Matern(np.array([15.0, 60.0]), 30.0)
    data, far = (X, X[:, 0] ** 2 - X[:, 1], np.full(300, 1e-8)), np.array([[1.3, 0.5], [2, 2], [-3, 0]])
    assert (
        finished(20, kernel, *data).predict(far)[1] > Exact().condition(kernel, *data).predict(far)[1]
    ).all()


def test_a_finished_solver_moves_to_other_rows():
    rng, (X, y, variance) = np.random.default_rng(0), problem(300)
    early = X[:, 0] < 0.5
    solver = Local(40).finish(KERNEL, X[early], y[early], variance[early], rng)
    truth = base_data(300, noise=0)[1][~early]
    stale, moved = (
        np.mean((each.condition(KERNEL, X, y, variance).mean(X[~early]) - truth) ** 2)
        for each in (solver, solver.prepare(KERNEL, X, y, variance, rng))
    )
    assert moved < min(stale, 0.1**2)


def test_a_lengthscale_too_short_for_the_basis_does_not_lose_the_trend():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    y = 2 * np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=2000)
    gp = finished(20, k.SE(0.02, 1.0), X[:1500], y[:1500], np.full(1500, 0.01))
    assert np.std(y[1500:] - gp.predict(X[1500:])[0]) < 0.15


@pytest.mark.parametrize(("lengthscale", "kind"), [(3.0, Sparse), (0.1, Local)])
def test_the_bound_is_kept_where_its_basis_is_enough(lengthscale, kind):
    assert (
        type(Local(50).prepare(k.Matern(lengthscale, 1.0), *problem(500), np.random.default_rng(0))) is kind
    )


@pytest.fixture
def small_auto(monkeypatch):
    monkeypatch.setattr(choose, "AUTO_EXACT_ROWS", 500)
    monkeypatch.setattr(choose, "Automatic", partial(Automatic, 40))
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1700, 2))
    y = np.sin(14 * X[:, 0] * X[:, 1]) + np.cos(17 * X[:, 0] - 9 * X[:, 1]) + 0.03 * rng.normal(size=len(X))
    return (X[:1000], y[:1000]), (X[1000:], y[1000:])


def test_auto_beats_the_bound_finds_the_noise_and_survives_saving(small_auto, tmp_path):
    training, test = small_auto
    auto, bound = (
        bg.fit(bg.gp_model(*training, solver=solver), "ml", seed=0, starts=1, progressbar=False)
        for solver in ("auto", Sparse(40))
    )
    score = auto.score(*test)
    assert "cells of neighbors" in repr(auto)
    assert score["mse"] < bound.score(*test)["mse"] / 4
    assert 0.87 < score["coverage"] < 0.95
    assert auto.idata.posterior["noise"].item() == pytest.approx(0.03, rel=0.2)
    auto.save(tmp_path / "fit.nc")
    assert bg.load(tmp_path / "fit.nc").predict(test[0]).equals(auto.predict(test[0]))


def test_auto_is_the_sparse_solver_for_other_criteria(small_auto):
    auto, sparse = (
        bg.fit(bg.gp_model(*small_auto[0], solver=solver), "loo-nlp", seed=0, starts=1, progressbar=False)
        for solver in ("auto", Sparse(40))
    )
    assert repr(auto) == repr(sparse)


def test_the_basis_keeps_up_with_an_amplitude_far_above_the_noise():
    rng = np.random.default_rng(0)
    X, new = rng.uniform(size=(600, 1)), np.linspace(0.05, 0.95, 100)[:, None]
    data = X, np.sin(60 * X[:, 0]) + 0.1 * rng.normal(size=600), np.full(600, 0.01)
    kernel = k.Matern(np.array([3.0]), 5000.0)
    found, exact = finished(100, kernel, *data), Exact().condition(kernel, *data)
    # Without the calibration's ridge, which smooths on purpose.
    plain = Calibrated(kernel, data, found._basis.points, Calibration())
    assert_allclose(plain.predict(new)[0], exact.predict(new)[0], atol=0.02)
    assert np.median(found.leave_one_out()[1] / exact.leave_one_out()[1]) == pytest.approx(1, abs=0.2)


def test_one_isolated_row_does_not_stretch_the_lengthscales():
    rng = np.random.default_rng(0)
    X, kernel = rng.uniform(size=(400, 1)), k.Matern(np.array([3.0]), 5000.0)
    y, noise = np.sin(60 * X[:, 0]) + 0.1 * rng.normal(size=400), np.full(400, 0.01)
    training = X[100:], y[100:], noise[100:]
    # The stretched kernel happens to be right about a row beyond the data.
    X[0] = 1.2
    y[0] = Calibrated(kernel, training, X[100:200], Calibration(2.0)).predict(X[:1])[0][0]
    assert calibrate(kernel, training, (X[:100], y[:100], noise[:100]), X[100:300]).stretch == 1
