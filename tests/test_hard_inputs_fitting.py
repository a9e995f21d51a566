"""Situations that break GP libraries while they fit or predict. Saving is in inference/test_storage.py."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import psutil
import pymc as pm
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayesgp as bg
from bayesgp.optimize.objective import Objective
from tests.helpers import base_data, quick_fit

X, Y = base_data()


def findings(fitted, code):
    return [finding for finding in bg.diagnose(fitted, progressbar=False, cores=1) if finding.code == code]


@pytest.mark.parametrize("kernel", ["matern12", "matern32", "matern52", "matern"])
def test_noise_free_twins_fit_with_finite_gradients(kernel):
    x, y = base_data(20, noise=0.0)
    fitted = quick_fit(bg.gp_model(np.tile(x, (2, 1)), np.tile(y, 2), kernel=kernel, noise=0.0), starts=1)
    assert np.isfinite(Objective(fitted.posed, "nle")(fitted.estimate.u[0, 0])[1]).all()
    np.testing.assert_allclose(fitted.predict(x)["mean"], y, atol=1e-3)
    assert "Jitter" in repr(fitted)


def test_twins_are_said_to_leak_through_loo():
    x, y = base_data(20, noise=0.0)
    [finding] = findings(
        quick_fit(bg.gp_model(np.tile(x, (2, 1)), np.tile(y, 2)), starts=1), "duplicate-rows"
    )
    assert "groups=" in finding.remedy


def test_an_irrelevant_input_is_named_as_unidentified():
    subjects = [
        str(s) for f in findings(quick_fit(bg.gp_model(X, Y), "ml"), "unidentified") for s in f.subjects
    ]
    assert any("x2" in subject for subject in subjects)
    assert not any("x0" in subject for subject in subjects)


def test_thirty_inputs_on_fifty_rows_do_not_collapse_to_the_mean():
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=(350, 30))
        y = np.sin(6 * x[:, 0]) + x[:, 1] + 0.2 * rng.normal(size=350)
        ratios.append(quick_fit(bg.gp_model(x[:50], y[:50])).score(x[50:], y[50:])["mse"] / y[50:].var())
    assert max(ratios) < 0.6


@pytest.mark.parametrize("method", ["ml", "map"])
def test_the_period_is_found_and_not_a_multiple(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30, 60)
    y = np.sin(2 * np.pi * x / 3) + 0.2 * rng.normal(size=60)
    optima = quick_fit(bg.gp_model(x, y, kernel=bg.kernels.Periodic()), method).optima
    assert optima["period[x0]"][0] == pytest.approx(3, rel=0.01)
    assert len(optima) > 1


def test_an_outlier_is_named():
    [finding] = findings(quick_fit(bg.gp_model(X, Y + 20 * (np.arange(40) == 11)), starts=1), "outliers")
    assert finding.subjects == (11,)


def test_nuts_mixes_on_nearly_linear_data():
    y = X @ [1.0, 2.0, 0.0] + 1e-3 * np.random.default_rng(0).normal(size=40)
    fitted = quick_fit(bg.gp_model(X, y), "nuts")
    assert fitted.summary()["r_hat"].max() <= 1.01 and fitted.summary()["ess_bulk"].min() > 400
    assert fitted.score(X, y)["mse"] < 1e-5


def test_no_variance_is_negative():
    with pm.Model() as model:
        bg.Marginal("y", X, 1e6 * Y, kernel=bg.kernels.SE(1.0, 1e6), noise=0.0)
    fitted = quick_fit(model)
    assert (fitted.predict(X, noise=False)["sd"] >= 0).all()
    assert np.isfinite(fitted.sample_functions(X, draws=3, seed=0)).all()


def test_a_noise_per_row_is_asked_for_at_new_rows():
    fitted = quick_fit(bg.gp_model(X, Y, noise=np.linspace(0.1, 0.3, 40)))
    with pytest.raises(ValueError, match="noise=<their standard deviations>"):
        fitted.predict(X[:2])
    function = fitted.predict(X[:2], noise=False)["sd"].values
    np.testing.assert_allclose(fitted.predict(X[:2], noise=[1, 2])["sd"], np.hypot(function, [1, 2]))


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_million_rows_are_predicted_in_bounded_memory():
    fitted, new = quick_fit(bg.gp_model(X, Y)), np.random.default_rng(1).uniform(size=(1_000_000, 3))
    result, peak = peak_megabytes(lambda: fitted.predict(new))
    # One covariance between all new and all training rows would take 320 MB.
    assert peak < 200
    np.testing.assert_allclose(result["mean"][-3:], fitted.predict(new[-3:])["mean"])


def test_too_many_rows_for_the_exact_solver_are_refused_before_allocating():
    x, y = base_data(200_000)

    def refuse():
        with pytest.raises(ValueError, match=r"200,000 rows would need about .* GB.*'sparse'"):
            bg.gp_model(x, y, solver="exact")

    assert peak_megabytes(refuse)[1] < 100


def test_blas_threads_are_limited_during_a_fit_and_restored(monkeypatch):
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    seen, evaluate = [], Objective.__call__

    def watched(*arguments):
        seen.extend([] if len(seen) > 3 else threads())
        return evaluate(*arguments)

    monkeypatch.setattr(Objective, "__call__", watched)
    with threadpool_limits(2, "blas"):
        before = threads()
        quick_fit(bg.gp_model(X, Y), "nuts", cores=2, draws=10, tune=10, chains=4, starts=1)
        assert threads() == before
    assert set(seen) == {1}


def test_a_cell_can_be_run_twice():
    model = bg.gp_model(X, Y)
    names, results = list(model.named_vars), []
    for _ in range(2):
        with model:
            fitted = quick_fit(model, starts=1)
            results.append(fitted.predict(X))
            bg.loo(fitted, folds=2, progressbar=False)
            bg.replicate(fitted, "loo")
    assert results[0].equals(results[1])
    assert list(model.named_vars) == names


def test_fits_of_different_data_are_not_compared():
    fits = {name: quick_fit(bg.gp_model(X, y), starts=1) for name, y in (("y", Y), ("twice", 2 * Y))}
    with pytest.raises(ValueError, match="different data"):
        bg.compare(fits)


LONG_FIT = """
import os, sys, pathlib, bayesgp as bg, numpy as np

class Announcing(bg.kernels.SE):
    calls = 0
    def _profile(self, *arguments):
        Announcing.calls += 1
        if Announcing.calls == 1000:
            pathlib.Path("sampling").touch()
        return super()._profile(*arguments)

x = np.linspace(0, 1, 30)
model = bg.gp_model(x, np.sin(6 * x) + np.cos(90 * x) / 5, kernel=Announcing())
try:
    bg.fit(model, draws=10**6, chains=2, starts=1, cores=int(sys.argv[1]), surrogate=False)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_ends_a_fit_and_its_workers(cores, tmp_path):
    # A shell starts background jobs with Ctrl-C ignored, which the child would inherit.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{LONG_FIT}"
    child = psutil.Popen([sys.executable, "-c", script, str(cores)], cwd=tmp_path, stderr=subprocess.PIPE)
    workers = []
    try:
        while not (tmp_path / "sampling").exists():
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.1)
        workers = child.children(recursive=True)
        assert len(workers) >= 2 * (cores - 1)
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
        left = psutil.wait_procs(workers, timeout=5)[1]
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)
    finally:
        for process in (child, *workers):
            if process.is_running():
                process.kill()
        child.stderr.close()
