import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import lapack
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from bayesgp import kernels as k
from bayesgp.solvers import Exact
from bayesgp.solvers.base import CRITERIA
from tests.helpers import ARD, KERNELS, base_data, finite_difference, flat_values, with_flat_values

every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def conditional(K, y, out):
    rest = np.setdiff1d(np.arange(len(y)), out)
    gain = np.linalg.solve(K[np.ix_(rest, rest)], K[np.ix_(rest, out)]).T
    return gain @ y[rest], K[np.ix_(out, out)] - gain @ K[np.ix_(rest, out)]


@every_kernel
def test_criteria_equal_brute_force_refits(kernel):
    X, y = base_data(25)
    variance = np.linspace(0.02, 0.1, 25)
    K = kernel(X) + np.diag(variance)
    mean, var = np.array([[part.item() for part in conditional(K, y, [i])] for i in range(25)]).T
    expected = [
        -stats.multivariate_normal(cov=K).logpdf(y),
        -stats.norm(mean, np.sqrt(var)).logpdf(y).sum(),
        np.mean((y - mean) ** 2),
    ]
    gp = Exact().condition(kernel, X, y, variance)
    assert_allclose([gp.value(name) for name in CRITERIA], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rows", [30, 333])
def test_evidence_and_predictions_equal_scikit_learn(rows):
    (X, y), new = base_data(rows), base_data(50, seed=1)[0]
    theirs = GaussianProcessRegressor(2.25 * sk.Matern(ARD, nu=2.5), alpha=0.04, optimizer=None).fit(X, y)
    gp = Exact().condition(k.Matern(ARD, 1.5), X, y, np.full(rows, 0.04))
    mean, covariance = theirs.predict(new, return_cov=True)
    assert gp.nle() == pytest.approx(-theirs.log_marginal_likelihood_value_, abs=1e-8)
    assert_allclose(gp.predict(new), [mean, covariance.diagonal()], atol=1e-10)
    assert_allclose(gp.covariance(new), covariance, atol=1e-10)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("name", "rows"), [*[(name, 20) for name in KERNELS], ("nested", 290)])
def test_gradients_equal_finite_differences(name, rows, criterion):
    kernel, (X, y) = KERNELS[name], base_data(rows)
    X[1] = X[0]
    variance = np.linspace(0.05, 0.2, rows)
    direction = np.random.default_rng(0).normal(size=rows)

    def value(kernel=kernel, y=y, variance=variance):
        return Exact().condition(kernel, X, y, variance).value(criterion)

    gradient = Exact().condition(kernel, X, y, variance).gradient(criterion)
    expected = [
        *finite_difference(lambda flat: value(with_flat_values(kernel, flat)), flat_values(kernel), 1e-6),
        finite_difference(lambda t: value(variance=variance + t * direction), 0.0, 1e-6),
        finite_difference(lambda t: value(y=y + t * direction), 0.0),
    ]
    found = [*gradient.kernel, gradient.variance @ direction, gradient.residual @ direction]
    assert_allclose(found, expected, rtol=1e-5, atol=1e-7 * abs(value()))


def test_leave_group_out_equals_brute_force():
    X, y = base_data(200)
    kernel = KERNELS["matern52"]
    groups = np.array_split(np.random.default_rng(0).permutation(200), 23)
    K = kernel(X) + 0.05 * np.eye(200)
    expected = [stats.multivariate_normal(*conditional(K, y, rows)).logpdf(y[rows]) for rows in groups]
    assert_allclose(Exact().condition(kernel, X, y, np.full(200, 0.05)).leave_groups_out(groups), expected)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_factorization_per_evaluation(monkeypatch, criterion):
    calls, real = [], lapack.dpotrf
    monkeypatch.setattr(lapack, "dpotrf", lambda *a, **kw: calls.append(1) or real(*a, **kw))
    gp = Exact().condition(KERNELS["se-ard"], *base_data(), np.full(40, 0.1))
    gp.value(criterion), gp.gradient(criterion)
    assert len(calls) == 1


@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
def test_memory_does_not_grow_with_the_inputs(criterion):
    X = np.random.default_rng(0).normal(size=(1600, 100))
    tracemalloc.start()
    Exact().condition(k.Matern(np.full(100, 10.0), 1.0), X, X[:, 0], np.ones(1600)).gradient(criterion)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 8 * 1600**2


@pytest.mark.parametrize("nu", [0.5, 0.8, 1.5, 2.5])
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_jitter_is_relative_and_only_when_needed(nu, scale):
    X, y = base_data(20, noise=0)
    kernel = k.Matern(ARD, scale, nu=nu)
    assert Exact().condition(kernel, X, scale * y, np.zeros(20)).jitter == 0
    twins = Exact().condition(kernel, np.tile(X, (2, 1)), scale * np.tile(y, 2), np.zeros(40))
    assert 0 < twins.jitter < 1e-9 * scale**2
    assert np.isfinite(twins.gradient("nle").kernel).all()
    assert (twins.predict(X)[1] >= 0).all()
