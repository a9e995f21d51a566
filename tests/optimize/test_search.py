"""The search finds structure at any scale, and is not misled by copies or remote values."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.data.training import is_remote
from bayesgp.kernels import Periodic
from bayesgp.methods.leave_one_out import rescale
from bayesgp.model.reading import read_model
from bayesgp.optimize import paths
from bayesgp.optimize.descent import Optimum, Region, descend
from bayesgp.optimize.geometry import BOUNDS, Geometry
from bayesgp.optimize.objective import Evaluation, Objective
from tests.benchmarks.hard_optima import seasons, wave
from tests.helpers import base_data, quick_fit


def error(fit, X, truth):
    return np.sqrt(np.mean((fit.predict(X)["mean"].values - truth) ** 2))


def value(fit, name):
    return float(fit.idata.posterior[name].mean())


def warned(model, match, method="map"):
    with pytest.warns(UserWarning, match=match):
        return bg.fit(model, method, seed=0, cores=1, progressbar=False)


@pytest.mark.parametrize("method", ["ml", "map", "loo-nlp", "laplace"])
def test_a_fast_cycle_is_not_noise(method):
    t = np.arange(150.0)
    y = wave(t, 6) + np.random.default_rng(0).normal(0, 0.1, 150)
    fit = quick_fit(bg.gp_model(t, y), method, **{"draws": 100} if method == "laplace" else {})
    assert error(fit, t[:-1] + 0.5, wave(t[:-1] + 0.5, 6)) < 0.2


def test_detail_within_clusters_that_lie_far_apart():
    rng = np.random.default_rng(0)
    x = np.repeat([0, 3e4, 1e6], 25) + rng.uniform(0, 10, 75)
    fit = quick_fit(bg.gp_model(x, np.sin(x) + rng.normal(0, 0.1, 75)))
    assert error(fit, x + 0.1, np.sin(x + 0.1)) < 0.12


@pytest.mark.parametrize("method", ["ml", "map"])
def test_one_short_lengthscale_among_long_ones(method):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 4))
    f = wave(X[:, 2], 0.12) + X[:, 0]
    fit = quick_fit(bg.gp_model(X[:100], (f + rng.normal(0, 0.1, 200))[:100], kernel="se"), method)
    assert error(fit, X[100:], f[100:]) < 0.25


@pytest.mark.parametrize("overtone", [2, 3])
def test_a_period_whose_overtone_is_the_strongest_line(overtone):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 120, 80)
    y = 0.4 * wave(t, 19) + wave(t + 1, 19 / overtone) + rng.normal(0, 0.15, 80)
    assert value(quick_fit(bg.gp_model(t, y, kernel=Periodic())), "period") == pytest.approx(19, rel=0.01)


def test_two_periods_at_once():
    t = np.arange(110.0)
    y = wave(t, 5.5) + 0.6 * wave(t, 24) + np.random.default_rng(0).normal(0, 0.15, 110)
    fit = quick_fit(bg.gp_model(t, y, kernel=Periodic() + Periodic()))
    periods = sorted(value(fit, name) for name in fit.idata.posterior if name.endswith("period"))
    assert periods == pytest.approx([5.5, 24], rel=0.02)


def test_a_period_across_gaps():
    rng = np.random.default_rng(0)
    t = seasons(rng, 25)
    fit = quick_fit(bg.gp_model(t, wave(t, 5.2) + rng.normal(0, 0.15, 75), kernel=Periodic()))
    assert value(fit, "period") == pytest.approx(5.2, rel=0.003)


def test_a_remote_cell_is_named_and_hides_nothing():
    X, y = base_data(60, noise=0.1)
    X = pd.DataFrame(X, columns=["depth", "b", "c"], index=np.arange(100, 160))
    clean = quick_fit(bg.gp_model(X, y))
    X.loc[107, "depth"] = 99999
    fit = warned(bg.gp_model(X, y), "'depth' has 99999 in row 107")
    assert value(fit, "noise") == pytest.approx(value(clean, "noise"), rel=0.2)


def test_skewed_rare_and_clustered_columns_have_no_remote_cells():
    rng = np.random.default_rng(0)
    clustered = rng.normal(size=200) + 1e4 * (np.arange(200) < 40)
    assert not is_remote(np.c_[rng.lognormal(0, 1.5, 200), np.arange(200) == 3, clustered]).any()


@pytest.mark.parametrize("method", ["ml", "map", "loo-mse", "laplace"])
def test_copies_count_once_in_choosing_the_noise(method):
    X, y = base_data(30)
    rows = np.r_[:30, :8, :3]
    options = {"draws": 200} if method == "laplace" else {}
    fit, clean = (quick_fit(bg.gp_model(X[r], y[r]), method, **options) for r in (rows, slice(None)))
    assert value(fit, "noise") == pytest.approx(value(clean, "noise"), rel=0.1)
    if method == "laplace":
        assert len(bg.loo(fit).elpd_i) == len(rows)


def test_copies_with_fewer_digits_are_copies():
    X, y = base_data(30)
    fit = quick_fit(bg.gp_model(np.r_[X, X[:12].astype("float32")], np.r_[y, y[:12].round(7)]))
    assert value(fit, "noise") == pytest.approx(value(quick_fit(bg.gp_model(X, y)), "noise"), rel=0.1)


def test_a_table_that_is_all_copies_is_questioned():
    X, y = base_data(20)
    warned(bg.gp_model(np.tile(X, (2, 1)), np.tile(y, 2)), "exact copy")


def test_few_inputs_among_many_are_found_or_the_remedy_is_named(recwarn):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 150))
    y = np.sin(X[:, 7]) + 0.5 * X[:, 40] + rng.normal(0, 0.1, 160)
    fit = bg.fit(bg.gp_model(X[:60], y[:60]), "map", seed=0, cores=1, progressbar=False)
    told = any("prior='sparse'" in str(w.message) for w in recwarn)
    assert told == (error(fit, X[60:], y[60:]) > 0.4)


def test_a_failed_line_search_on_a_slope_is_not_convergence():
    class Misleading(Objective):
        def __call__(self, u):
            return Evaluation(float(u @ u), np.full(2, 50.0))

    objective = Misleading(read_model(bg.gp_model(*base_data())))
    region = Region(np.eye(2), np.tile([[-9.0], [9.0]], 2))
    assert not descend(objective, region, np.zeros(2)).converged


@pytest.mark.parametrize("factor", [4.0, 1e6])
def test_rescaling_after_a_squared_error_is_exact_even_past_the_amplitude_bound(factor):
    problem = read_model(bg.gp_model(*base_data()))
    geometry = Geometry(problem)
    start = geometry.locate(
        np.where(geometry.roles == "amplitude", np.log(BOUNDS["amplitude"][1] / 10), -1.0)
    )
    gained = geometry.scaled(rescale(problem, start, factor)) - geometry.scaled(start)
    assert gained == pytest.approx(
        np.isin(geometry.roles, ("amplitude", "noise")) * np.log(factor) / 2, abs=1e-6
    )


@pytest.mark.parametrize("method", ["ml", "map"])
def test_a_descent_that_meets_an_earlier_path_is_spared_the_rest(monkeypatch, method):
    model = bg.gp_model(*base_data(60))
    spared = quick_fit(model, method).estimate.optima
    monkeypatch.setattr(paths, "_NEAR", 0.0)
    whole = quick_fit(model, method).estimate.optima
    assert spared[0].value == pytest.approx(whole[0].value, abs=1e-4)
    assert sum(end.evaluations for end in spared) < 0.9 * sum(end.evaluations for end in whole)


def test_paths_do_not_meet_at_another_period_or_in_a_faint_input_of_a_quiet_table():
    def meets(model, role, shift, noise):
        geometry = Geometry(read_model(model))
        scaled = np.select([geometry.roles == "noise", geometry.roles == "period"], [noise, -3.0], 0.0)
        scaled[np.argmax(geometry.roles == "lengthscale")] = 3.0
        u, seen = geometry.locate(scaled), paths.Paths(geometry)
        seen.add(Optimum(u, 0.0, u[None]))
        scaled[np.argmax(geometry.roles == role)] += shift
        return seen.end_from(geometry.locate(scaled), 1.0) is not None

    X, y = base_data()
    table, cycle = bg.gp_model(X, y), bg.gp_model(X[:, 0], y, kernel=Periodic())
    assert meets(table, "lengthscale", 3.0, noise=0.0) and not meets(table, "lengthscale", 3.0, noise=-5.0)
    assert meets(cycle, "period", 0.001, noise=0.0) and not meets(cycle, "period", 0.05, noise=0.0)
