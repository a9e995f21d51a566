"""Whatever a solver gives must agree with its own predictions and refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesgp import kernels as k
from bayesgp.solvers import CG, Exact, Sparse, Vecchia
from tests.helpers import base_data, finite_difference, flat_values, with_flat_values

TERMS = k.Matern(np.array([0.5, 0.9]), 1.2, columns=[0, 1]), k.Polynomial(1.5, 0.4, degree=1, offset=0.4)
KERNEL, NEW, POINTS = TERMS[0] + TERMS[1], base_data(6, seed=1)[0], base_data(12, seed=2)[0]
(X, Y), NOISE = base_data(30), np.linspace(0.05, 0.2, 30)
ALONG = np.random.default_rng(0).normal(size=36)

DIRECT = {"exact": Exact()} | {
    kind: Sparse(approximation=kind, points=POINTS) for kind in ("vfe", "fitc", "dtc", "sor")
}
ITERATIVE = {
    f"cg-{product}": CG(product, threshold=1e-12, tolerance=1e-12, rank=30)
    for product in ("dense", "lowrank", "sparse", "tree", "multipole")
}
NEIGHBORS = {
    "vecchia": Vecchia(6, 4).prepare(KERNEL, X, Y, NOISE, np.random.default_rng(0)),
    "vecchia-plain": Vecchia(4, 0),
}
WHOLE = {"vecchia-whole": Vecchia(30, 3)}


def each(solvers):
    return pytest.mark.parametrize("solver", solvers.values(), ids=solvers)


every, with_loo = each(DIRECT | ITERATIVE | NEIGHBORS | WHOLE), each(DIRECT | WHOLE)
either_sign = pytest.mark.parametrize(
    "noise", [NOISE, np.where(np.arange(30) % 11 == 3, -3.0, NOISE)], ids=["positive", "some negative"]
)


def assert_gradient(found, value, y=Y, noise=NOISE):
    """Check a `Gradient` of ``value(kernel, y, noise)``."""
    along = ALONG[: len(y)]
    expected = [
        *finite_difference(lambda flat: value(with_flat_values(KERNEL, flat), y, noise), flat_values(KERNEL)),
        finite_difference(lambda t: value(KERNEL, y, noise + t * along), 0.0, 1e-6),
        finite_difference(lambda t: value(KERNEL, y + t * along, noise), 0.0),
    ]
    found = [*found.kernel, found.variance @ along, found.residual @ along]
    assert_allclose(found, expected, rtol=1e-4, atol=2e-5)


@every
@pytest.mark.parametrize("term", [None, *TERMS], ids=["whole", "matern", "linear"])
def test_all_ways_to_predict_agree(solver, term):
    gp = solver.condition(KERNEL, X, Y, NOISE)
    (mean, variance), kernel = gp.predict(NEW, term), gp.kernel_of(term)
    assert_allclose(gp.mean(NEW, term), mean, atol=1e-8)
    assert_allclose(gp.covariance(NEW, term).diagonal(), variance, atol=1e-8)
    assert_allclose(Y @ gp.gains(NEW, term), mean, atol=1e-8)
    if solver in NEIGHBORS.values():
        return
    W = ALONG[:12].reshape(6, 2)
    sums, covariance = gp.project(lambda rows: kernel(rows, NEW) @ W, W.T @ kernel(NEW) @ W)
    assert_allclose(sums, mean @ W, atol=1e-8)
    expected = W.T @ gp.covariance(NEW, term) @ W
    # One solver predicts without the variance that its basis misses. Projections keep all of it.
    if solver is not DIRECT["sor"] or term:
        assert_allclose(covariance, expected, atol=1e-8)


@every
def test_terms_add_up(solver):
    gp = solver.condition(KERNEL, X, Y, NOISE)
    assert_allclose(sum(gp.mean(NEW, term) for term in TERMS), gp.mean(NEW), atol=1e-8)


@each(ITERATIVE | WHOLE | {"all rows": Sparse(30), "conditioner": Exact()})
def test_a_solver_that_loses_nothing_gives_the_textbook_gp(solver):
    gp, K = solver.conditioner(KERNEL, X)(Y, NOISE), KERNEL(X) + np.diag(NOISE)
    gains = np.linalg.solve(K, KERNEL(X, NEW))
    assert gp.nle() == pytest.approx(-stats.multivariate_normal(cov=K).logpdf(Y), abs=1e-5)
    assert_allclose(gp.gains(NEW), gains, atol=1e-5)
    assert_allclose(gp.covariance(NEW), KERNEL(NEW) - KERNEL(NEW, X) @ gains, atol=1e-5)


@each(DIRECT | WHOLE)
def test_a_negative_variance_takes_precision_away_unless_none_is_left(solver):
    noise, rest = np.r_[-3.0, NOISE[1:]], solver.condition(KERNEL, X[1:], Y[1:], NOISE[1:])
    gp = solver.condition(KERNEL, X, Y, noise)
    assert (gp.predict(X[:1])[1] > rest.predict(X[:1])[1]).all()
    if solver.exact or solver.local:
        K = KERNEL(X) + np.diag(noise)
        gains = np.linalg.solve(K, KERNEL(X, NEW))
        assert_allclose(gp.predict(NEW), [Y @ gains, (KERNEL(NEW) - KERNEL(NEW, X) @ gains).diagonal()])
        assert_allclose(gp.covariance(NEW), KERNEL(NEW) - KERNEL(NEW, X) @ gains)
        terms = Y @ np.linalg.solve(K, Y) + np.linalg.slogdet(2 * np.pi * K)[1]
        assert gp.nle() == pytest.approx(terms / 2)
    with pytest.raises(np.linalg.LinAlgError):
        solver.condition(KERNEL, X, Y, np.full(30, -1.0))


@with_loo
@either_sign
def test_leaving_rows_out_equals_refits(solver, noise):
    def without(rows):
        return solver.condition(KERNEL, *(np.delete(part, rows, axis=0) for part in (X, Y, noise)))

    gp, group = solver.condition(KERNEL, X, Y, noise), np.array([2, 9, 20])
    for i in (2, 3):
        mean, variance = without(i).predict(X[[i]])
        assert_allclose(np.array(gp.leave_one_out())[:, i], [Y[i] - mean[0], variance[0] + noise[i]])
    rest = without(group)
    joint = stats.multivariate_normal(rest.mean(X[group]), rest.covariance(X[group]) + np.diag(noise[group]))
    assert gp.leave_groups_out([group])[0] == pytest.approx(joint.logpdf(Y[group]))
    assert_allclose(gp.precision_blocks([group])[0].diagonal(), gp.precision_diagonal()[group])


@every
def test_the_evidence_has_its_gradient(solver):
    def value(kernel, y, noise):
        return solver.condition(kernel, X, y, noise).nle()

    assert_gradient(solver.condition(KERNEL, X, Y, NOISE).gradient("nle"), value)


@each(DIRECT | NEIGHBORS)
@either_sign
def test_any_function_of_the_leave_one_out_terms_has_its_gradient(solver, noise):
    slopes = np.array([ALONG[:30], ALONG[6:]])

    def value(kernel, y, noise):
        return np.vdot(slopes, solver.condition(kernel, X, y, noise).leave_one_out())

    gp = solver.condition(KERNEL, X, Y, noise)
    assert_gradient(whole := gp.pull_leave_one_out(*slopes), value, noise=noise)
    assert_allclose(gp.pull_leave_one_out(*slopes, kernel=False)[1:3], whole[1:3])


@each(DIRECT | NEIGHBORS | {"cg": ITERATIVE["cg-dense"]})
@pytest.mark.parametrize("loss", ["nlp", "mse"])
def test_the_held_out_loss_is_that_of_the_predictions(solver, loss):
    y, noise = np.r_[Y, base_data(6, seed=1)[1]], np.r_[NOISE, NOISE[:6]]

    def value(kernel, y, noise):
        mean, variance = solver.condition(kernel, X, y[:30], noise[:30]).predict(NEW)
        if loss == "mse":
            return np.mean((y[30:] - mean) ** 2)
        return -stats.norm(mean, np.sqrt(variance + noise[30:])).logpdf(y[30:]).sum()

    held = solver.condition(KERNEL, X, Y, NOISE).held_out(NEW, y[30:], noise[30:], loss)
    assert held.value == pytest.approx(value(KERNEL, y, noise))
    whole = held.gradient._replace(
        variance=np.r_[held.gradient.variance, held.variance],
        residual=np.r_[held.gradient.residual, held.residual],
    )
    assert_gradient(whole, value, y, noise)


@each(ITERATIVE)
def test_what_a_solver_cannot_differentiate_it_refuses(solver):
    with pytest.raises(ValueError, match="solver='sparse'"):
        solver.condition(KERNEL, X, Y, NOISE).gradient("nlp_loo")
