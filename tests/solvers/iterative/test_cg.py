import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from bayesgp import kernels as k
from bayesgp.solvers import CG, Exact
from bayesgp.solvers.choose import choose_solver
from bayesgp.solvers.iterative import multipole, products, spatial
from bayesgp.solvers.iterative.solver import PRODUCTS
from tests.helpers import KERNELS, base_data

every_product = pytest.mark.parametrize("product", PRODUCTS)


def problem(rows, width=3):
    X, y = base_data(rows)
    return X[:, :width], y, np.linspace(0.03, 0.06, rows)


@pytest.mark.parametrize("threshold", [1e-4, 1e-8])
@pytest.mark.parametrize(
    ("product", "kernel", "width"),
    [
        ("dense", KERNELS["nested"], 3),
        ("lowrank", k.SE(np.array([0.4, 0.7]), 1.3), 2),
        ("lowrank", KERNELS["poly3"], 3),
        ("sparse", k.SE(0.02, 1.3), 2),
        ("sparse", k.Wendland(np.array([0.1, 0.3, 0.2]), 1.3), 3),
        ("tree", k.Matern(0.1, 1.3, nu=0.5), 1),
        ("tree", k.SE(0.03, 1.3) + k.RationalQuadratic(1.0, 0.5, alpha=0.7), 1),
        ("tree", k.Matern(np.array([0.1, 2.0]), 1.3), 2),
        ("tree", k.Wendland(0.5, 1.3), 1),
        ("multipole", k.Matern(0.1, 1.3, nu=0.5), 1),
        ("multipole", k.SE(0.03, 1.3) + k.RationalQuadratic(1.0, 0.5, alpha=0.7), 1),
        ("multipole", k.Matern(np.array([0.1, 2.0]), 1.3), 2),
        ("multipole", k.Matern(np.array([0.3, 6.0, 9.0]), 1.3), 3),
        ("multipole", k.Matern(0.2, 1.3, columns=0) + k.SE(1.0, 0.5, columns=2), 3),
    ],
)
def test_each_product_equals_the_dense_matrix_to_its_threshold(product, kernel, width, threshold):
    X = problem(1700, width)[0]
    left, right = np.random.default_rng(0).normal(size=(2, len(X), 3))
    K, pullback = kernel.block(X, X)
    with threadpool_limits(2):
        found = PRODUCTS[product](kernel, X, threshold)
        columns, gradient = found.times(np.eye(len(X))[:, ::7]), found.pull(left, right)
    assert np.abs(columns - K[:, ::7]).max() <= (1e-12 if product == "dense" else 1.1 * threshold) * K.max()
    expected = pullback(left @ right.T)
    assert_allclose(gradient, expected, rtol=0, atol=300 * threshold * np.abs(expected).max())


def test_the_tree_compresses_far_blocks():
    X = problem(6000, 1)[0]
    tiles = spatial.hierarchical(k.Matern(0.3, 1.0), X, 1e-8).inner.tiles
    dense = sum((tile.rows.stop - tile.rows.start) ** 2 for tile in tiles if type(tile) is products.Tile)
    assert dense < 0.1 * len(X) ** 2


@pytest.mark.parametrize("layout", ["clusters", "repeats", "one place", "far from the origin"])
def test_the_multipole_product_holds_its_threshold_on_uneven_rows(layout):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    X = {
        "clusters": X[np.arange(2000) % 4] + X * np.geomspace(1e-4, 1, 4)[np.arange(2000) % 4, None],
        "repeats": np.round(2 * X),
        "one place": 0 * X,
        "far from the origin": X + 1e6,
    }[layout]
    kernel = k.Matern(0.3, 1.0, nu=1.5)
    found = multipole.nested(kernel, X, 1e-6).times(np.eye(len(X))[:, ::9])
    assert_allclose(found, kernel(X, X[::9]), rtol=0, atol=1.1e-6)


def test_the_multipole_product_grows_linearly():
    def numbers_per_row(rows):
        product = multipole.nested(k.Matern(0.3, 1.0), problem(rows, 1)[0], 1e-8).inner
        blocks = sum(tile._stored.size for tile in product.meetings.tiles)
        return (blocks + sum(transfer.matrix.size for transfer in product.transfers)) / rows

    assert numbers_per_row(8 * 1200) < 1.1 * numbers_per_row(1200)


def test_tiles_past_the_memory_limit_are_recomputed(monkeypatch):
    monkeypatch.setattr(products, "MAX_STORED", 100_000)
    kernel, (X, y, _) = KERNELS["se"], problem(700)
    assert_allclose(products.dense(kernel, X, 0.0).times(y[:, None])[:, 0], kernel(X) @ y)


@every_product
def test_means_and_variances_equal_cholesky(product):
    kernel, data, new = k.Matern(0.3, 1.2), problem(600, 2), base_data(30, seed=1)[0][:, :2]
    exact = Exact().condition(kernel, *data)
    gp = CG(product, tolerance=1e-8, threshold=1e-9, rank=30).condition(kernel, *data)
    assert_allclose(gp.predict(new), exact.predict(new), atol=1e-5)
    assert_allclose(gp.covariance(new), exact.covariance(new), atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_a_preconditioner_of_full_rank_leaves_no_randomness(kernel):
    data = problem(50)
    exact, gp = Exact().condition(kernel, *data), CG(tolerance=1e-9).condition(kernel, *data)
    assert gp.nle() == pytest.approx(exact.nle(), abs=1e-5)
    assert gp.nle_se < 1e-5
    for found, expected in zip(gp.gradient("nle")[:3], exact.gradient("nle"), strict=False):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_estimates_are_unbiased_and_the_standard_error_is_honest():
    kernel, data = k.Matern(np.array([0.3, 0.5, 0.8]), 1.0), problem(250)
    exact = Exact().condition(kernel, *data)

    def numbers(gp):
        gradient = gp.gradient("nle")
        return [gp.nle(), *gradient.kernel, gradient.variance.sum()]

    gps = [CG(rank=20, seed=seed).condition(kernel, *data) for seed in range(40)]
    errors = np.array([numbers(gp) for gp in gps]) - numbers(exact)
    assert (np.abs(errors.mean(axis=0)) < 3.5 * errors.std(axis=0) / np.sqrt(len(gps))).all()
    assert errors[:, 0].std() == pytest.approx(np.sqrt(np.mean([gp.nle_se**2 for gp in gps])), rel=0.35)


def test_a_prepared_solver_is_deterministic_and_takes_a_subset():
    kernel, (X, y, variance) = KERNELS["matern32"], problem(400)
    solver = CG().prepare(kernel, X, y, variance, np.random.default_rng(0))
    first, second = (solver.condition(kernel, X[::2], y[::2], variance[::2]) for _ in range(2))
    assert first.nle() == second.nle()
    exact = Exact().condition(kernel, X[::2], y[::2], variance[::2])
    assert first.nle() == pytest.approx(exact.nle(), abs=4 * first.nle_se)


@pytest.mark.parametrize("lengthscale", [0.05, 0.3, 2.0])
def test_the_variance_bound_is_above_the_exact_variance_and_close(lengthscale):
    kernel, data, new = k.Matern(lengthscale, 1.0), problem(1500), 1.2 * base_data(40, seed=1)[0]
    exact = Exact().condition(kernel, *data).predict(new)[1]
    ratio = CG(variances="bound").condition(kernel, *data).predict(new)[1] / exact
    assert ratio.min() > 1 - 1e-6
    assert ratio.max() < 1.1


def test_the_default_tolerance_holds_with_almost_no_noise():
    kernel, (X, y) = k.Matern(1.0, 1.0), base_data(300, noise=0)
    exact, gp = (solver.condition(kernel, X, y, np.full(300, 1e-7)) for solver in (Exact(), CG()))
    assert y @ gp.weights == pytest.approx(y @ exact.weights, rel=1e-7)


def test_failure_to_converge_names_the_remedy():
    with pytest.raises(np.linalg.LinAlgError, match=r"did not converge.*rank="):
        CG(rank=2, max_iterations=3).condition(k.Matern(0.2, 1.0), *problem(300))


def test_a_matrix_made_indefinite_by_thresholding_names_the_remedy():
    with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite.*threshold=.*Wendland"):
        CG("sparse", threshold=0.2).condition(k.SE(0.1, 1.0), *problem(500, 1))


def test_a_coarse_product_that_stays_definite_is_refused_too():
    with pytest.raises(np.linalg.LinAlgError, match=r"would be off by.*threshold="):
        CG("lowrank", threshold=0.1).condition(k.Matern(0.2, 1.0), *problem(500))


@pytest.mark.parametrize(
    ("product", "lengthscale"), [("lowrank", 0.01), ("sparse", 5.0), ("tree", 5.0), ("multipole", 5.0)]
)
def test_a_product_that_would_not_fit_in_memory_names_one_that_does(monkeypatch, product, lengthscale):
    for module in (products, spatial, multipole):
        monkeypatch.setattr(module, "MAX_STORED", 2000)
    with pytest.raises(np.linalg.LinAlgError, match="dense"):
        CG(product).condition(k.Matern(lengthscale, 1.0), *problem(2000, 1))


def test_loo_is_refused_with_the_alternatives():
    with pytest.raises(ValueError, match="validation"):
        CG().condition(KERNELS["se"], *problem(30)).value("nlp_loo")


@pytest.mark.parametrize(
    ("solver", "name", "rows", "width", "message"),
    [
        (CG("tree"), "se", 1000, 8, "up to 4 inputs"),
        (CG("multipole"), "se", 1000, 4, "up to 3 inputs"),
        (CG("multipole"), "periodic", 1000, 1, "falls with distance"),
        (CG("multipole"), "wendland2", 1000, 1, "product='sparse'"),
        (CG("sparse"), "periodic", 1000, 1, "falls with distance"),
        (CG("tree"), "nested", 1000, 3, "falls with distance"),
        ("cg", "se", 10**6, 3, "solver='sparse'"),
        (CG(rank=5000), "se", 100_000, 3, "rank=1000"),
    ],
)
def test_what_cannot_work_is_refused_up_front(solver, name, rows, width, message):
    with pytest.raises(ValueError, match=message):
        choose_solver(solver, KERNELS[name], np.empty((rows, width)))


@pytest.mark.parametrize(
    "settings", [{"product": "fmm"}, {"probes": 1}, {"rank": 0}, {"tolerance": 0.0}, {"threshold": "small"}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        CG(**settings)
