"""The posterior of the expected y, averaged over rows, under one GP.

Rows' errors are correlated and partly cancel, so the average's spread comes from their joint covariance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesgp._types import Array, Index
from bayesgp.explain.grids import Grid
from bayesgp.explain.members import Member
from bayesgp.solvers.threads import spans

# The cells whose covariances with all training rows are held at once.
_BATCH = 64


class Rows(NamedTuple):
    """The training rows to average over, with weights that sum to 1."""

    positions: Index
    weights: Array


class Average(NamedTuple):
    """By cell, the mean, and the distribution as equally likely normals that share a variance."""

    mean: Array
    centers: Array
    variance: Array


def average(member: Member, grid: Grid, rows: Rows, draws: int, rng: np.random.Generator) -> Average:
    """Average in each cell: in closed form if the expected y is f, and else over joint draws."""
    if not member.linear:
        return _drawn(member, grid, rows, draws, rng)
    process, moments = member.process, []
    (columns, ends, signs), base = grid.encode(process), grid.background(process)[rows.positions]
    for part in spans(grid.size, _BATCH):
        points = list(cell_inputs(base, columns, ends[part]))
        weights = [np.outer(sign, rows.weights).ravel() for sign in signs[part]]
        level = [w @ member.level(X) for X, w in zip(points, weights, strict=True)]
        sums = list(zip(map(process.inputs, points), weights, strict=True))
        mean, variance = member.function.sums(sums, member.kernel)
        if member.band_kernel is not member.kernel:
            variance = member.band_gp.sums(sums, member.band_kernel)[1]
        moments.append([level + mean, variance])
    mean, variance = np.hstack(moments)
    return Average(mean, mean[None], np.maximum(variance, 0.0))


def cell_inputs(base: Array, columns: Index, ends: Array) -> Iterator[Array]:
    """Yield each cell's inputs: the rows with some columns set, once for each end."""
    for cell in ends:
        X = np.tile(base, (len(cell), 1))
        X[:, columns] = np.repeat(cell, len(base), axis=0)
        yield X


def _drawn(member: Member, grid: Grid, rows: Rows, draws: int, rng: np.random.Generator) -> Average:
    columns, ends, signs = grid.encode(member.process)
    base = grid.background(member.process)[rows.positions]
    # Rows that differ only in their exposure share a value of f.
    distinct, inverse = np.unique(base, axis=0, return_inverse=True)
    copies = (inverse + len(distinct) * np.arange(ends.shape[1])[:, None]).ravel()
    positions = np.tile(rows.positions, ends.shape[1])
    # All cells share the random numbers, which keeps the band smooth.
    z = rng.normal(size=(draws, len(distinct) * ends.shape[1]))
    even = ndtri((np.arange(draws) + 0.5) / draws)
    means, centers = [], []
    for X, sign in zip(cell_inputs(distinct, columns, ends), signs, strict=True):
        (mean, root), weights = member.joint(X), np.outer(sign, rows.weights).ravel()
        X, mean, root = X[copies], mean[copies], root[copies]
        expected, sd = member.expectation(X, positions), np.linalg.norm(root, axis=1)
        # Along the direction that moves the average most, the draws are spaced evenly.
        low, high = expected(np.array([mean - sd, mean + sd]))
        direction = (weights * (high - low) / (sd + 1e-300)) @ root
        direction /= np.linalg.norm(direction) or 1.0
        centers.append(expected(mean + (z + np.outer(even - z @ direction, direction)) @ root.T) @ weights)
        means.append(member.predicted(X, positions) @ weights)
    return Average(np.array(means), np.transpose(centers), np.zeros(grid.size))
