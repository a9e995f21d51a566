"""Nested expectation propagation, against sampling, differences, and rows that are really left out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesgp.kernels import SE
from bayesgp.latent.base import Setting
from bayesgp.latent.multinomial import Multinomial
from bayesgp.likelihoods.categorical import Categorical, indicator_moments
from bayesgp.solvers import Exact
from bayesgp.solvers.contrasts import INTERCEPT


def posterior(X, y, count, theta=(0.7, 1.5), nugget=0.0):
    likelihood = Categorical().for_classes(tuple(range(count)))
    return Multinomial(Setting(Exact(), SE(*theta), likelihood, X, y.astype(float), 0.0, nugget))


def table(rows, count):
    rng = np.random.default_rng(count)
    X = rng.uniform(-1, 1, (rows, 1))
    return X, (2 * np.sin(2 * X + 2 * np.arange(count)) + rng.normal(size=(rows, count))).argmax(axis=1)


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("scale", [0.5, 5.0])
def test_probabilities_are_those_of_the_normal_orthants(count, scale):
    rng = np.random.default_rng(count)
    mean, root = scale * rng.normal(size=count), scale * rng.normal(size=(count, count))
    found = indicator_moments(mean[None], (root @ root.T)[None])[0][0]
    for c, chance in enumerate(found):
        D = np.delete(np.eye(count), c, axis=0) - np.eye(count)[c]
        normal = stats.multivariate_normal(D @ mean, D @ (root @ root.T + np.eye(count)) @ D.T, seed=0)
        assert chance == pytest.approx(normal.cdf(np.zeros(count - 1)), abs=0.002 * (1 + scale))


def test_evidence_and_predictions_are_those_of_importance_sampling_from_the_prior():
    (X, y), new, rng = table(6, 3), np.array([[-0.6], [0.5]]), np.random.default_rng(0)
    K = SE(0.7, 1.5)(np.vstack([X, new])) + INTERCEPT**2 + 1e-9 * np.eye(8)
    chances = Categorical().response(np.linalg.cholesky(K) @ rng.normal(size=(40_000, 8, 3)))
    weights, found = chances[:, np.arange(6), y].prod(axis=1), posterior(X, y, 3)
    assert found.value("nle") == pytest.approx(-np.log(weights.mean()), abs=0.1)
    predicted = indicator_moments(*found.function.marginals(new))[0]
    assert_allclose(predicted, np.average(chances[:, 6:], 0, weights), atol=0.02)
    assert_allclose(Categorical().response(found.function.draw(new, 4000, rng)).mean(0), predicted, atol=0.02)


def test_the_gradient_is_that_of_the_evidence():
    (X, y), theta = table(20, 4), np.array([0.7, 1.5])
    steps = [
        [posterior(X, y, 4, theta + side * h).value("nle") for side in (-1, 1)] for h in 1e-4 * np.eye(2)
    ]
    assert_allclose(posterior(X, y, 4).gradient("nle").kernel, np.diff(steps)[:, 0] / 2e-4, atol=1e-4)


@pytest.mark.parametrize("size", [1, 4])
def test_whole_rows_are_left_out(size):
    (X, y), units = table(24, 4), list(np.arange(24).reshape(-1, size))
    whole = posterior(X, y, 4)
    found, exact = whole.without(units) if size > 1 else whole.cavities(), []
    for unit in units:
        rest = posterior(np.delete(X, unit, axis=0), np.delete(y, unit), 4)
        assert_allclose(found.mean[unit], indicator_moments(*rest.function.marginals(X[unit]))[0], atol=0.025)
        exact.append(rest.value("nle") - whole.value("nle"))
    # The other rows' sites have seen the row, which matters in proportion to how surprising it is.
    assert_allclose(found.log_density, exact, rtol=0.1)
    assert found.log_density.sum() == pytest.approx(sum(exact), rel=0.02)


def test_the_order_of_the_classes_does_not_matter():
    (X, y), order = table(20, 5), np.array([3, 0, 4, 2, 1])
    one, other = posterior(X, y, 5), posterior(X, order[y], 5)
    assert one.value("nle") == pytest.approx(other.value("nle"), abs=1e-8)
    assert_allclose(one.cavities().mean, other.cavities().mean[:, order], atol=1e-6)
