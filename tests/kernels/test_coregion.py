"""A covariance between the levels of a column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesgp import kernels as k
from bayesgp.kernels.coregion import Coregion

R = np.array([[1.0, -0.6, 0.2], [-0.6, 1.0, 0.3], [0.2, 0.3, 1.0]])


def test_it_is_the_covariance_of_the_levels_times_the_other_kernel():
    codes, x, scale = np.array([2, 0, 1, 1]), np.array([0.1, 0.5, 0.2, 0.9]), np.array([1.0, 2.0, 0.5])
    kernel = Coregion(1.5, columns=0, scale=scale, correlation=R) * k.SE(0.7)
    expected = 1.5**2 * (np.outer(scale, scale) * R)[np.ix_(codes, codes)] * k.SE(0.7)(x)
    assert_allclose(kernel(np.c_[codes, x]), expected)


def test_gradients_are_those_of_differences():
    rng = np.random.default_rng(0)
    A, Q = np.eye(3)[rng.integers(3, size=7)] - [0.2, 0.3, 0.5], rng.normal(size=(7, 7))
    theta = np.r_[1.5, 1.0, 2.0, 0.5, R.ravel()]

    def at(theta):
        kernel = Coregion(columns=0)._with(columns=(0, 1, 2)).bind([theta[0], theta[1:4], theta[4:]])
        (K, pull), (diagonal, pull_diagonal) = kernel.block(A, A), kernel.diagonal(A)
        assert_allclose(diagonal, K.diagonal())
        return (K * Q).sum() + diagonal @ Q[0], pull(Q) + pull_diagonal(Q[0])

    differences = [(at(theta + h)[0] - at(theta - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
    assert_allclose(at(theta)[1], differences, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Coregion("output"), "by keyword"),
        (lambda: Coregion(columns=["a", "b"]), "one column"),
        (lambda: Coregion(columns="a", rank=0), "rank"),
        (lambda: Coregion(columns="a", correlation=[[1, 2], [2, 1]]), "semidefinite"),
        (lambda: Coregion(columns=0)([0, 1]), "learned by gp_model only"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
