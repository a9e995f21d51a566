import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesgp as bg
from bayesgp.optimize import staging
from bayesgp.optimize.geometry import Geometry
from bayesgp.solvers import CG, Sparse
from tests.helpers import base_data

X, y = base_data(400)
NEW = base_data(300, seed=1)


def fit(solver, method="ml", data=(X, y), **options):
    model = bg.gp_model(*data, kernel="se", solver=solver)
    return bg.fit(model, method, seed=0, progressbar=False, cores=1, starts=1, **options)


@pytest.fixture(scope="module")
def exact():
    return fit("exact")


@pytest.mark.parametrize(
    "solver",
    [
        *(Sparse(60, basis=basis) for basis in ("greedy", "pivoted", "random", "kmeans")),
        *(Sparse(60, approximation=kind) for kind in ("fitc", "dtc", "sor")),
        CG(),
        CG("lowrank"),
        CG("tree", rank=30),
        CG("multipole", rank=30),
    ],
    ids=lambda solver: solver.describe(),
)
def test_a_good_approximation_finds_the_exact_optimum(solver, exact):
    found = fit(solver)
    assert found.criteria["nle"] == pytest.approx(exact.criteria["nle"], abs=0.5)
    assert_allclose(found.predict(NEW[0])["mean"], exact.predict(NEW[0])["mean"], atol=0.03)
    assert found.process.solver.describe() in repr(found)


def test_staging_the_exact_solver_ends_where_the_direct_search_does(monkeypatch, exact):
    monkeypatch.setattr("bayesgp.solvers.exact.DIRECT_ROWS", 100)
    monkeypatch.setattr(staging, "PILOT_ROWS", 80)
    assert fit("exact").criteria["nle"] == pytest.approx(exact.criteria["nle"], abs=0.02)


def test_optimized_locations_raise_the_bound(exact):
    greedy, optimized = (fit(Sparse(8, basis=basis)).criteria["nle"] for basis in ("greedy", "optimized"))
    assert exact.criteria["nle"] < optimized < greedy - 1


@pytest.mark.parametrize("basis", ["greedy", "optimized"])
@pytest.mark.parametrize("seed", [2, 4])
def test_a_very_small_basis_does_not_collapse_to_the_mean(basis, seed):
    assert fit(Sparse(6, basis=basis), data=base_data(800, seed)).score(*NEW)["mse"] < 0.06


@pytest.mark.filterwarnings("ignore:The (chains|effective|Laplace)", "ignore:.*Pareto k")
def test_every_method_works_on_the_sparse_solver_and_they_compare():
    options = {"nuts": {"draws": 100, "tune": 80, "chains": 2}, "laplace": {"draws": 100}}
    methods = ["map", "loo-nlp", "loo-mse", "mixed", "validation", "laplace", "nuts"]
    data = X[:150, :2], y[:150]
    fits = {method: fit(Sparse(25), method, data, **options.get(method, {})) for method in methods}
    for found in fits.values():
        assert found.score(NEW[0][:, :2], NEW[1])["mse"] < 0.06
    table = bg.compare({name: fits[name] for name in ("map", "laplace", "nuts")}, folds=3, progressbar=False)
    assert np.ptp(table["elpd"]) < 5


@pytest.mark.parametrize("solver", [Sparse(20), Sparse(20, basis="optimized"), CG()], ids=repr)
def test_fixed_hyperparameters_still_get_a_basis_and_survive_saving(solver, tmp_path):
    model = bg.gp_model(X, y, kernel=bg.kernels.SE(np.array([0.4, 3.0, 9.0]), 2.0), noise=0.2, solver=solver)
    found = bg.fit(model, "ml", seed=0, progressbar=False)
    assert found.score(*NEW)["mse"] < 0.05
    found.save(tmp_path / "fit.nc")
    assert_allclose(
        bg.load(tmp_path / "fit.nc").predict(NEW[0]).to_dataarray(), found.predict(NEW[0]).to_dataarray()
    )


def test_the_same_seed_gives_the_same_fit():
    assert_array_equal(*(fit(Sparse(15)).predict(NEW[0])["mean"] for _ in range(2)))


def test_units_do_not_matter():
    plain, moved = fit(Sparse(40)), fit(Sparse(40), data=(X * 1e4 + 1.7e9, y * 1e-6))
    assert_allclose(
        moved.predict(NEW[0] * 1e4 + 1.7e9)["mean"] * 1e6, plain.predict(NEW[0])["mean"], atol=0.01
    )


def test_auto_approximates_past_its_limit_and_says_so():
    found = fit("auto", data=base_data(5001))
    assert "Solver: Vecchia" in repr(found)
    assert found.score(*NEW)["mse"] < 0.05


def test_detail_finer_than_the_pilot_sample_is_found(monkeypatch):
    monkeypatch.setattr(staging, "PILOT_ROWS", 100)
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    truth = np.sin(300 * x) + np.sin(470 * x)
    found = fit(Sparse(250, basis="pivoted"), data=(x, truth + 0.1 * rng.normal(size=len(x))))
    assert found.score(x, truth)["mse"] < 0.005


def test_a_category_does_not_hide_the_fine_detail(monkeypatch):
    monkeypatch.setattr(staging, "PILOT_ROWS", 100)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(size=3000), "kind": rng.choice(list("abcd"), 3000)})
    truth = np.sin(300 * rows["x"]) + np.sin(470 * rows["x"])
    found = fit(Sparse(250, basis="pivoted"), data=(rows, truth + 0.1 * rng.normal(size=3000)))
    assert found.score(rows, truth)["mse"] < 0.1


def test_cg_is_scored_on_validation_rows_and_refuses_loo(exact):
    found = fit("cg")
    table = bg.compare({"cg": found, "exact": exact}, validation=NEW, progressbar=False)
    assert np.ptp(table["elpd"]) < 1
    with pytest.raises(ValueError, match="validation"):
        bg.loo(found)
    with pytest.raises(ValueError, match="solver='sparse'"):
        fit("cg", "loo-nlp")


def test_a_solver_that_fails_reports_its_remedy():
    with pytest.raises(np.linalg.LinAlgError, match="max_iterations="):
        fit(CG(rank=1, max_iterations=2))


def test_a_solver_that_fails_on_the_way_to_the_optimum_says_so(monkeypatch):
    real = CG.condition

    def limited(self, kernel, *data):
        if kernel.lengthscale[0] < 0.6:
            raise np.linalg.LinAlgError("Raise rank=.")
        return real(self, kernel, *data)

    def far_pilot(evidence, starts, run):
        geometry = Geometry(evidence.problem)
        return evidence, geometry.locate(np.where(geometry.roles == "lengthscale", 1.0, 0.0))

    monkeypatch.setattr(CG, "condition", limited)
    monkeypatch.setattr(staging, "_pilot", far_pilot)
    with pytest.warns(UserWarning) as caught:
        fit("cg")
    assert any("stopped short" in str(w.message) and "rank=" in str(w.message) for w in caught)


@pytest.mark.parametrize("solver", [Sparse(30), CG(rank=30)], ids=["sparse", "cg"])
def test_an_unprepared_solver_gives_pymc_a_log_density(solver):
    def logp(solver):
        with pm.Model() as model:
            kernel = bg.kernels.SE(pm.LogNormal("ls", 0, 1), 1.0)
            bg.Marginal("y", X[:, :1], y, kernel=kernel, noise=0.4, solver=solver)
        return model.compile_logp(mode="FAST_COMPILE")({"ls_log__": -1.0})

    assert logp(solver) == pytest.approx(logp("exact"), abs=1e-3)
