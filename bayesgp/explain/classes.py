"""The posterior of the probabilities of unordered classes, under one GP for each class."""

from typing import cast

import numpy as np

from bayesgp._types import Array
from bayesgp.explain.averages import Average, Rows, cell_inputs
from bayesgp.explain.grids import Grid
from bayesgp.explain.members import Member
from bayesgp.solvers.contrasts import Contrasts


def drawn_chances(member: Member, X: Array, count: int, seed: int) -> Array:
    """Draw the probabilities jointly at encoded inputs, by draw, row and class."""
    moved, rng = member.process.inputs(X), np.random.default_rng(seed)
    f = cast(Contrasts, member.function).draw(moved, count, rng, member.band_kernel)
    # A new level's own term is more noise for every class.
    return member.process.likelihood.response(f / np.sqrt(1 + member.own_variance(moved))[:, None])


def class_average(member: Member, grid: Grid, rows: Rows, draws: int, rng: np.random.Generator) -> Average:
    """Do as `average` does, with each class in turn within each cell."""
    (columns, ends, signs), base = grid.encode(member.process), grid.background(member.process)
    # All cells share the random numbers, which keeps the band smooth.
    seed, means, centers = int(rng.integers(2**31)), [], []
    for X, sign in zip(cell_inputs(base[rows.positions], columns, ends), signs, strict=True):
        weights = np.outer(sign, rows.weights).ravel()
        means.append(weights @ member.predicted(X))
        centers.append(weights @ drawn_chances(member, X, draws, seed))
    return Average(np.hstack(means), np.hstack(centers), np.zeros(np.size(means)))
