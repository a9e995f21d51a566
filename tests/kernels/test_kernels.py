import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk

from bayesgp import kernels as k
from tests.helpers import ARD, KERNELS, base_data, finite_difference, flat_values, with_flat_values

A, B = base_data(9, seed=1)[0], base_data(7, seed=2)[0]
every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (k.SE(ARD, 2.0), 4 * sk.RBF(ARD)),
        *[(k.Matern(ARD, 2.0, nu=nu), 4 * sk.Matern(ARD, nu=nu)) for nu in (0.1, 0.5, 0.8, 1.5, 2.5, 4, 30)],
        (k.RationalQuadratic(0.7, alpha=1.8), sk.RationalQuadratic(0.7, 1.8)),
        (k.Polynomial(degree=3, offset=0.25), sk.DotProduct(0.5) ** 3),
        (k.SE(1.0) * k.Matern(2.0) + k.SE(3.0), sk.RBF(1.0) * sk.Matern(2.0, nu=2.5) + sk.RBF(3.0)),
    ],
    ids=str,
)
@pytest.mark.parametrize("spread", [1e-4, 1, 30])
def test_values_equal_scikit_learn(ours, theirs, spread):
    assert_allclose(ours(spread * A, spread * B), theirs(spread * A, spread * B), rtol=1e-11, atol=1e-12)


def test_periodic_equals_scikit_learn_on_one_column():
    ours = k.Periodic(0.8, period=0.3, columns=1)
    assert_allclose(ours(A, B), sk.ExpSineSquared(0.8, 0.3)(A[:, [1]], B[:, [1]]), atol=1e-13)


def test_wendland_equals_its_textbook_form():
    r = np.linspace(0, 1.5, 16)
    expected = np.maximum(1 - r, 0) ** 5 * (8 * r**2 + 5 * r + 1)
    assert_allclose(k.Wendland(1.0)([0.0], r)[0], expected, atol=1e-14)


@every_kernel
def test_is_a_covariance_with_the_stated_diagonal(kernel):
    X = base_data(30)[0]
    K = kernel(X)
    assert np.linalg.eigvalsh(K).min() > -1e-11
    assert_allclose(kernel.diagonal(X)[0], K.diagonal(), rtol=1e-12)


@every_kernel
@pytest.mark.parametrize("part", ["block", "diagonal"])
def test_pullbacks_equal_finite_differences(kernel, part):
    def evaluate(kernel, A):
        return kernel.block(A, B) if part == "block" else kernel.diagonal(A)

    K, pullback = evaluate(kernel, A)
    Q, dA = np.random.default_rng(0).normal(size=K.shape), np.zeros(A.shape)
    gradient = pullback(Q, dA)
    by_value = finite_difference(
        lambda flat: np.vdot(Q, evaluate(with_flat_values(kernel, flat), A)[0]), flat_values(kernel)
    )
    assert_allclose(gradient, by_value, rtol=1e-6, atol=1e-7)
    assert_allclose(
        dA, finite_difference(lambda A: np.vdot(Q, evaluate(kernel, A)[0]), A), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("name", ["se-ard", "matern12", "matern52", "rq", "periodic"])
def test_far_from_the_origin_and_widely_spread(name):
    X = np.round(A * 64) / 64
    apart = np.vstack([X, X + 2.0**20]) + 2.0**30
    assert_allclose(KERNELS[name](apart)[:9, :9], KERNELS[name](X), atol=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: k.SE(-1.0), "positive"),
        (lambda: k.SE(amplitude=np.nan), "finite"),
        (lambda: k.SE("wide"), "number or a PyMC variable"),
        (lambda: k.SE([1.0, 2.0])(A), r"one per column \(3\)"),
        (lambda: k.SE(amplitude=[1.0, 2.0, 3.0])(A), "one number"),
        (lambda: k.SE(columns=[5])(A), "column 5"),
        (lambda: k.SE(columns=[0, 0]), "distinct"),
        (lambda: k.Polynomial(degree=1.5), "whole number"),
        (lambda: 2.0 * k.SE(), "amplitude"),
        (lambda: setattr(k.SE(), "lengthscale", 2), "immutable"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        make()


def test_additive_is_the_average_of_one_term_per_input():
    terms = [4 * sk.Matern(ARD[j], nu=2.5)(A[:, [j]], B[:, [j]]) for j in range(3)]
    assert_allclose(k.Additive(k.Matern(ARD, 2.0))(A, B), np.mean(terms, axis=0), rtol=1e-11)
    with pytest.raises(TypeError, match="one kernel"):
        k.Additive(k.SE() + k.SE())


def test_additive_gives_one_gradient_whether_or_not_it_keeps_its_terms(monkeypatch):
    kernel, Q = KERNELS["additive"], np.random.default_rng(0).normal(size=(len(A), len(B)))
    kept = kernel.block(A, B)[1](Q)
    monkeypatch.setattr("bayesgp.kernels.additive._MOST_KEPT", 0)
    assert_allclose(kernel.block(A, B)[1](Q), kept)
