"""Integrals against a normal, for many rows at once. The nodes lie along a new first axis.

A likelihood can be far narrower than the normal, or cut it off like a wall, and Gauss–Hermite nodes then miss
it. So Gauss–Legendre rules run between knots that follow both.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm

from bayesgp._types import Array
from bayesgp.solvers.base import LOG_2PI

#: Between the knots below, six nodes give integrals to about 1e-6.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
#: Knots for a normal, in standard deviations; beyond the last lies a mass of 1e-15.
NORMAL = (-8.0, -4.5, -2.0, 0.0, 2.0, 4.5, 8.0)
#: Knots around a likelihood's bend, in units of its width; an exponential tail is 2e-9 at the last.
BEND = (-20.0, -7.0, -2.5, 0.0, 2.5, 7.0, 20.0)
#: An even grid ends where its integrand has fallen by this many nats, which is to 1e-7.
DROP = 16.0


def rule(shape: tuple[int, ...], reach: Any, *sets: tuple[Any, Any, Sequence[float]]) -> tuple[Array, Array]:
    """Return nodes and weights on ±`reach`, cut at center + width × each offset, for each of the sets."""
    ones = np.ones(shape)
    knots = np.concatenate([center + np.multiply.outer(at, width * ones) for center, width, at in sets])
    knots = np.sort(np.clip(knots, -reach, reach), axis=0)
    half = np.diff(knots, axis=0) / 2
    nodes = knots[:-1] + np.multiply.outer(_NODES + 1, half)
    return nodes.reshape(-1, *shape), np.multiply.outer(_WEIGHTS, half).reshape(-1, *shape)


def normal_nodes(mean: Array, variance: Array, bend: Any, width: Any) -> tuple[Array, Array]:
    """Return values of f and their weights, for a function that changes within `width` of `bend`."""
    sd = np.sqrt(np.maximum(variance, 1e-200))
    shape = np.broadcast_shapes(*map(np.shape, (mean, sd, bend, width)))
    z, weights = rule(shape, 8.0, (0.0, 1.0, NORMAL), ((bend - mean) / sd, width / sd, BEND))
    weights *= np.exp(-0.5 * z * z)
    return mean + sd * z, weights / weights.sum(axis=0)


def smooth_nodes(mean: Array, variance: Array, bend: Any, width: Any) -> tuple[Array, Array]:
    """Return `normal_nodes`, or the few Gauss–Hermite nodes that do for a smooth function and a narrow f."""
    count = 8 + 24 * np.max(variance / width**2)
    if not count < 60:
        return normal_nodes(mean, variance, bend, width)
    z, weights = roots_hermitenorm(int(count))
    sd = np.sqrt(np.maximum(variance, 0.0)) * np.ones(np.broadcast_shapes(np.shape(mean), np.shape(bend)))
    f = mean + np.multiply.outer(z, sd)
    return f, np.broadcast_to((weights / weights.sum()).reshape(-1, *[1] * sd.ndim), f.shape)


def log_trials(successes: Any, failures: Any, odds: Array) -> Array:
    """Return log pˢ (1 − p)ᶠ for these log odds. No terms cancel, however large the counts."""
    rare = np.where(odds > 0, failures, successes)
    size = np.abs(odds)
    return -rare * size - (successes + failures) * np.log1p(np.exp(-size))


def spread_of(
    function: Callable[[Array], Array], mean: Array, variance: Array, bend: Any, width: Any
) -> tuple[Array, Array]:
    """Return the mean and variance of a function of f ~ N(mean, variance)."""
    f, weights = normal_nodes(mean, variance, bend, width)
    values = function(f)
    center = total(weights, values)
    return center, total(weights, (values - center) ** 2)


def total(weights: Array, values: Array) -> Array:
    """Sum over the nodes."""
    return np.einsum("k...,k...->...", weights, values)


class Tilted(NamedTuple):
    """log Z = log ∫ p(y | f) N(f | mean, variance) df, by row, with its derivatives."""

    log_mass: Array
    #: The first two, or all four, derivatives for the mean.
    slopes: Sequence[Array]
    #: For each slot, the derivatives for it of `log_mass` and of the first two `slopes`.
    by_slot: Sequence[Sequence[Array]] = ()


def probit_slopes(z: Array, log_mass: Array, rate: Array, whole: bool) -> list[Array]:
    """Differentiate log Φ(z), where z moves at `rate` with the mean (Rasmussen & Williams, eq. 3.58)."""
    ratio = np.exp(-0.5 * (z * z + LOG_2PI) - log_mass)
    slopes = [ratio, -ratio * (z + ratio)]
    if whole:
        slopes.append(-slopes[1] * (z + 2 * ratio) - ratio)
        slopes.append(-slopes[2] * (z + 2 * ratio) - 2 * slopes[1] * (1 + slopes[1]))
    return [slope * rate**order for order, slope in enumerate(slopes, 1)]


def tilt(mass: Array, shift: Any, pull: Array, precision: Array, scores: Sequence[Array] | None) -> Tilted:
    """Differentiate log Z, where Z = exp(`shift`) Σ `mass` and each term is a multiple of a normal density.

    A term's logarithm has the slope `pull` and the curvature −`precision` in the mean, and `scores` in the
    slots. Without scores, only two slopes are returned.
    """
    whole = mass.sum(axis=0)
    share = mass / whole
    first = total(share, pull)
    pull = pull - first
    bend = pull * pull - precision
    second = total(share, bend)
    if scores is None:
        return Tilted(np.log(whole) + shift, (first, second))
    third = total(share, pull * (bend - 2 * precision))
    fourth = total(share, bend * (bend - 4 * precision) - 2 * precision**2) - 3 * second**2
    by_slot = []
    for score in scores:
        level = total(share, score)
        moved = share * (score - level)
        by_slot.append((level, total(moved, pull), total(moved, bend)))
    return Tilted(np.log(whole) + shift, (first, second, third, fourth), by_slot)
