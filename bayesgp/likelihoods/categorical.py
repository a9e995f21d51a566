"""Classes without an order: the multinomial probit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, softmax

from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.links import OTHER
from bayesgp.solvers.contrasts import no_single_function
from bayesgp.solvers.threads import spans

# About the largest f. The largest noisy f is smooth on this scale, so these give four digits.
_NODES = np.linspace(-3.5, 4.2, 12)
# Each sweep over one row's sites gains about a digit and a half.
_SWEEPS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Likelihood):
    """Any number of classes, in no order: the multinomial probit.

    Each class has a function of its own, and all share the kernel's hyperparameters. y is the class whose
    function is largest after standard normal noise is added to each.
    """

    # Below, f has the classes on a last axis. A `mean` and a `variance` are those of y as one indicator for
    # each class, with f already integrated out, so `mean` holds the probabilities.
    name, g = "categorical (multinomial probit)", OTHER
    discrete = classifies = multiclass = nominal = True
    learns_level, count = False, 2

    def for_classes(self, classes: tuple[Any, ...]) -> Self:
        """Copy it with the number of classes."""
        return self._with(count=len(classes))

    def sites(self, y: Array) -> Sites:
        """Return weak observations that favor no class, for code that only plans the work."""
        return Sites(np.zeros(len(y)), 2.0)

    def signal(self, y: Array) -> Array:
        """Mark the commonest class. A tie goes to the earlier row, so that names do not matter."""
        return (y == y[np.bincount(y.astype(int))[y.astype(int)].argmax()]).astype(float)

    def scales(self, y: Array) -> tuple[float, float]:
        """Return no level, and the spread of the noise."""
        return 0.0, 1.0

    def response(self, f: Array) -> Array:
        """Return each class's probability given f: its noisy f is at some level, and all others are below."""
        gaps, chances = f.max(axis=-1, keepdims=True) - f, np.zeros(f.shape)
        for node in _NODES:
            below = ndtr(z := gaps + node)
            chances += np.exp(-z * z / 2) / below * below.prod(axis=-1, keepdims=True)
        return chances / chances.sum(axis=-1, keepdims=True)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw y given f."""
        return (f + rng.normal(size=f.shape)).argmax(axis=-1).astype(float)

    def log_predictive(self, y: Array, mean: Array, variance: Array) -> Array:
        """Pick the log probability of y."""
        return np.log(np.sum(mean, axis=-1, where=indicators(y, self.count)))

    noiseless = cdf = moments = bracket = no_single_function


def indicators(y: Array, count: int) -> np.ndarray:
    """Mark each row's class, by row and class."""
    return y[:, None] == np.arange(count)


def error_of(y: Array, expected: Array, nominal: bool) -> Array:
    """Return y less its expectation or, given each class's probability, the root of the row's Brier score.

    That is half the sum of squares over the classes, which for two is the squared error of either.
    """
    if not nominal:
        return y - expected
    return np.sqrt(np.sum((indicators(y, expected.shape[-1]) - expected) ** 2, axis=-1) / 2)


def indicator_moments(mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Return each class's probability and its indicator's variance, for a normal f in each row.

    A class wins if its noisy f exceeds all others, which is an orthant of their differences.
    """
    count, found = mean.shape[1], []
    unit = np.eye(count)
    against = unit[:, None] - unit[np.nonzero(1 - unit)[1].reshape(count, -1)]
    for rows in spans(len(mean), max(2**20 // count**3, 1)):
        center = np.einsum("cjk,ik->jic", against, mean[rows])
        # The winner's own noise enters every difference, and the rival's is the probit.
        spread = np.moveaxis(against @ covariance[rows, None] @ against.mT + 1, (2, 3), (0, 1))
        found.append(softmax(_log_orthant(center, np.ascontiguousarray(spread)), axis=1))
    chances = np.maximum(np.vstack(found), np.finfo(float).tiny)
    return chances, chances * (1 - chances)


def _log_orthant(mean: Array, covariance: Array) -> Array:
    """Return log E Π Φ(wⱼ) for normal w along the first axes, by expectation propagation, in place."""

    def log_partition(precision: Array, shift: Array) -> Array:
        return (shift**2 / precision - np.log(precision)) / 2

    (tau, nu, scale), total = np.zeros((3, *mean.shape)), np.zeros(mean.shape[1:])
    for j in np.tile(np.arange(len(mean)), _SWEEPS):
        before = 1 / covariance[j, j], mean[j] / covariance[j, j]
        cavity = before[0] - tau[j], before[1] - nu[j]
        m, v = cavity[1] / cavity[0], 1 / cavity[0]
        log_mass, (g, curvature), *_ = Bernoulli().tilted(np.ones(()), m, v)
        # Rounding in a far tail must not take the curvature out of the probit's range.
        precision = 1 / (v + v * v * np.clip(curvature, -1 / (1 + v), 0.0))
        after = precision, (m + v * g) * precision
        tau[j], nu[j] = after[0] - cavity[0], after[1] - cavity[1]
        scale[j] = log_mass + log_partition(*cavity) - log_partition(*after)
        total += log_partition(*after) - log_partition(*before)
        gain = covariance[j] * before[0]
        mean += gain * (m + v * g - mean[j])
        covariance += gain[:, None] * gain * (1 / precision - 1 / before[0])
    return total + scale.sum(axis=0)
