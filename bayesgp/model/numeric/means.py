"""Carrying a mean from the training rows to new ones. Needs no PyMC."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.model.numeric.hyperprior import Layout, split
from bayesgp.model.numeric.program import Frozen

UNKNOWN = (
    "The mean was given per training row, and neither its expression nor those rows determine it as a "
    "function of X, so it is unknown at new rows. Give it as a function of each row alone: mean=lambda X: "
    "... For an offset per group, add kernels.Group(columns=...) to the kernel instead, which also predicts "
    "new groups."
)


@dataclass(frozen=True, eq=False)
class Affine:
    """Numbers given per training row, as the affine function of X that they are."""

    #: The matrix columns that it reads, with their centers and ranges.
    columns: Index
    center: Array
    scale: Array
    level: Array
    slope: Array
    #: The directions that the training rows span, in rows, if they do not span all.
    span: Array | None

    @classmethod
    def through(cls, X: Array, values: Array) -> Self:
        """Find the function for values with the rows on their first axis, or refuse."""
        center, scale = X.mean(axis=0), np.ptp(X, axis=0)
        scale[scale == 0] = 1.0
        known, level = (X - center) / scale, values.mean(axis=0)
        wanted = (values - level).reshape(len(X), -1)
        tolerance = (1e-9 * np.ptp(values, axis=0) + 1e-13 * np.abs(values).max(axis=0)).ravel()

        def fits(slope: Array) -> bool:
            return bool((np.abs(known @ slope - wanted) <= tolerance).all())

        # Multiples of single columns are recognized however few the rows are.
        products, squares = known.T @ wanted, (known**2).sum(axis=0)[:, None]
        alone = products**2 > (1 - 1e-12) * squares * (wanted**2).sum(axis=0)
        slope = np.divide(products, squares, out=np.zeros(products.shape), where=alone)
        if len(X) > 2 and fits(slope):
            used = np.flatnonzero(alone.any(axis=1))
            return cls(used, center[used], scale[used], level, slope[used], None)
        left, sizes, right = np.linalg.svd(known, full_matrices=False)
        rank = int((sizes > 1e-10 * sizes[0]).sum())
        slope = right[:rank].T @ (left[:, :rank].T @ wanted / sizes[:rank, None])
        if rank >= len(X) - 1 or not fits(slope):
            raise ValueError(UNKNOWN)
        span = right[:rank] if rank < X.shape[1] else None
        return cls(np.arange(X.shape[1]), center, scale, level, slope, span)

    def __call__(self, X: Array) -> Array:
        """Evaluate at new rows."""
        new = (X[:, self.columns] - self.center) / self.scale
        if self.span is not None:
            outside = np.abs(new - new @ self.span.T @ self.span).max(axis=1)
            if (outside > 1e-8 * (1 + np.abs(new).max(axis=1))).any():
                raise ValueError(UNKNOWN)
        return self.level + (new @ self.slope).reshape(len(X), *self.level.shape)


@dataclass(frozen=True, eq=False)
class Mean:
    """The mean at any rows, from a program of X, of other numbers per row, and of the free parameters."""

    function: Frozen
    layout: Layout
    per_row: tuple[Affine, ...] = ()

    def __call__(self, X: Array, u: Array) -> Array:
        """Evaluate at encoded inputs."""
        given = (part(X) for part in self.per_row)
        return np.zeros(len(X)) + self.function(X, *given, *split(u, self.layout))[0]
