import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

from bayesgp import kernels as k
from bayesgp.solvers import Exact, Sparse
from bayesgp.solvers.base import CRITERIA
from tests.helpers import KERNELS, base_data, finite_difference, flat_values, with_flat_values

KINDS = ["vfe", "fitc", "dtc", "sor"]
every_kind = pytest.mark.parametrize("kind", KINDS)
POINTS = base_data(9, seed=5)[0]


def given(kind, points=POINTS):
    return Sparse(approximation=kind, points=points)


def problem(rows=30):
    return *base_data(rows), np.linspace(0.05, 0.2, rows)


@every_kind
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_a_basis_of_all_rows_equals_the_exact_solver(kernel, kind):
    data, new = problem(), base_data(7, seed=1)[0]
    exact, sparse = (s.condition(kernel, *data) for s in (Exact(), Sparse(30, approximation=kind)))
    for criterion in CRITERIA:
        assert sparse.value(criterion) == pytest.approx(exact.value(criterion), abs=1e-6)
        for found, expected in zip(sparse.gradient(criterion)[:3], exact.gradient(criterion), strict=False):
            assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    assert_allclose(sparse.predict(new)[0], exact.predict(new)[0], atol=1e-6)
    if kind != "sor":
        assert_allclose(sparse.covariance(new), exact.covariance(new), atol=1e-6)


@every_kind
def test_evidence_and_predictions_equal_the_dense_formulas(kind):
    kernel, (X, y, variance), new = KERNELS["matern52"], problem(), base_data(7, seed=1)[0]

    def Q(A, B):
        return kernel(A, POINTS) @ np.linalg.solve(kernel(POINTS), kernel(POINTS, B))

    gap = np.diag(kernel(X) - Q(X, X))
    K = Q(X, X) + np.diag(variance + (kind == "fitc") * gap)
    gain = np.linalg.solve(K, Q(X, new)).T
    covariance = (Q(new, new) if kind == "sor" else kernel(new)) - gain @ Q(X, new)
    gp = given(kind).condition(kernel, X, y, variance)
    penalty = (kind == "vfe") * (gap / variance).sum() / 2
    assert gp.nle() == pytest.approx(penalty - stats.multivariate_normal(cov=K).logpdf(y), abs=1e-6)
    assert_allclose(gp.predict(new), [gain @ y, covariance.diagonal()], atol=1e-7)
    assert_allclose(gp.covariance(new), covariance, atol=1e-7)
    assert_allclose(gp.weights, np.linalg.solve(K, y), atol=1e-6)
    assert_allclose(gp.precision_diagonal(), np.linalg.inv(K).diagonal(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_the_bound_lies_below_the_evidence_and_rises_with_the_basis(kernel, seed):
    data, points = problem(60), base_data(40, seed=seed + 1)[0]
    bounds = [-given("vfe", points[:size]).condition(kernel, *data).nle() for size in (2, 10, 40)]
    assert (np.diff([*bounds, -Exact().condition(kernel, *data).nle()]) > -1e-7).all()


@every_kind
@pytest.mark.parametrize("criterion", [*CRITERIA, "mse_train"])
@pytest.mark.parametrize("name", ["matern32", "nested"])
def test_gradients_equal_finite_differences(name, criterion, kind):
    kernel, (X, y, variance) = KERNELS[name], problem()
    solver = replace(given(kind), scale=np.array([0.5, 1.0, 2.0]))
    along = np.random.default_rng(0).normal(size=len(y))

    def value(solver=solver, kernel=kernel, y=y, variance=variance):
        return solver.condition(kernel, X, y, variance).value(criterion)

    gradient = solver.condition(kernel, X, y, variance).gradient(criterion)
    expected = [
        *finite_difference(lambda flat: value(kernel=with_flat_values(kernel, flat)), flat_values(kernel)),
        *finite_difference(lambda free: value(solver.with_free(free)), solver.free),
        finite_difference(lambda t: value(variance=variance + t * along), 0.0, 1e-6),
        finite_difference(lambda t: value(y=y + t * along), 0.0),
    ]
    found = [*gradient.kernel, *gradient.solver, gradient.variance @ along, gradient.residual @ along]
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6 * abs(value()))


@pytest.mark.parametrize("kind", ["vfe", "fitc"])
@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
def test_blocks_panels_and_threads_do_not_change_the_gradient(kind, criterion):
    kernel, (X, y, variance) = KERNELS["matern12"], problem(1500)
    solver, flat = Sparse(300, approximation=kind), flat_values(kernel)

    def at(t):
        return solver.condition(with_flat_values(kernel, flat + t), X, y, variance)

    with threadpool_limits(2):
        found = at(0.0).gradient(criterion).kernel.sum()
    assert found == pytest.approx(finite_difference(lambda t: at(t).value(criterion), 0.0), rel=1e-5)


def test_memory_does_not_hold_rows_times_basis():
    data = problem(60_000)
    tracemalloc.start()
    Sparse(100).condition(KERNELS["se-ard"], *data).gradient("nlp_loo")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60_000 * 100 / 3


@every_kind
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_noise_free_twins_get_a_relative_jitter(kind, scale):
    X, y = base_data(20, noise=0)
    solver, kernel = Sparse(40, approximation=kind), k.Matern(1.0, scale)
    gp = solver.condition(kernel, np.tile(X, (2, 1)), scale * np.tile(y, 2), np.zeros(40))
    mean, variance = gp.predict(X)
    assert gp.jitter == pytest.approx(1e-8 * scale**2)
    assert_allclose(mean / scale, y, atol=1e-3)
    assert (variance >= 0).all()
    assert np.isfinite(gp.gradient("nle").kernel).all()


def prepared(basis, size, kernel, data, seed=0):
    return Sparse(size, basis=basis).prepare(kernel, *data, np.random.default_rng(seed))


@pytest.mark.parametrize("basis", ["random", "greedy", "pivoted", "kmeans", "optimized"])
@pytest.mark.parametrize("name", ["matern52", "poly1", "sum"])
def test_a_basis_has_the_size_asked_for_and_follows_the_seed(name, basis):
    first, second = (prepared(basis, 25, KERNELS[name], problem(300)) for _ in range(2))
    assert len(np.unique(first.points, axis=0)) == 25
    assert_array_equal(first.points, second.points)
    assert first.free.size == (75 if basis == "optimized" else 0)
    assert f"25 {basis}" in first.describe()


def test_each_selection_beats_random_rows_at_its_own_goal():
    kernel, data = k.Matern(0.4, 1.0), problem(1000)
    gps = {
        basis: prepared(basis, 40, kernel, data).condition(kernel, *data)
        for basis in ("random", "greedy", "pivoted", "kmeans")
    }
    variances = {basis: gp.predict(data[0])[1] for basis, gp in gps.items()}
    assert gps["greedy"].value("mse_train") < gps["random"].value("mse_train")
    assert variances["pivoted"].max() < variances["random"].max()
    assert variances["kmeans"].mean() < variances["random"].mean()


@pytest.mark.parametrize("basis", ["random", "greedy", "pivoted", "kmeans"])
def test_fewer_distinct_rows_than_basis_points_gives_the_exact_evidence(basis):
    X, y, variance = problem(200)
    X = np.tile(X[:5], (40, 1))
    gp = prepared(basis, 20, KERNELS["se"], (X, y, variance)).condition(KERNELS["se"], X, y, variance)
    assert gp.nle() == pytest.approx(Exact().condition(KERNELS["se"], X, y, variance).nle(), abs=1e-5)


def test_the_default_size_shrinks_for_a_kernel_of_low_rank():
    data = problem(4000)
    assert len(prepared("greedy", None, KERNELS["poly3"], data).points) < 120


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"size": 2.5}, "size must be"),
        ({"size": 10**6}, "10,000"),
        ({"approximation": "svgp"}, "fitc"),
        ({"basis": "best"}, "greedy"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Sparse(**settings)
