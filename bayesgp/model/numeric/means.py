"""Carrying a mean from the training rows to new ones. Needs no PyMC."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Layout, split
from bayesgp.model.numeric.program import Frozen

_AS_A_FUNCTION = (
    "Give it as a function of each row alone, written with pm.math in place of NumPy, as in "
    "mean=lambda X: b * pm.math.abs(X[:, 0]), and fit again."
)
UNKNOWN = (
    "The mean was given per training row, and neither its expression nor those rows determine it as a "
    f"function of X, so it is unknown at new rows. {_AS_A_FUNCTION} For an offset per group, add "
    "kernels.Group(columns=...) to the kernel instead, which also predicts new groups."
)
# Test rows often pass the training range a little. This share of it is allowed, as for `predict`'s outside.
_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Affine:
    """Numbers given per training row, as the affine function of X that they are on those rows."""

    center: Array
    level: Array
    #: By matrix column, and then by the other axes of the numbers, flattened.
    slope: Array
    #: The directions in which no training row differs from another, as columns, if they could matter.
    unseen: Array
    #: The values between which the function is known to hold.
    low: Any
    high: Any

    @classmethod
    def through(cls, X: Array, values: Array, exact: bool) -> Self:
        """Find the function for values with the rows on their first axis, or refuse.

        Unless they are known to be `exact`ly affine, they may be a clip or an absolute value whose kink lies
        just beyond the data, most often at zero.
        """
        center, scale = X.mean(axis=0), np.ptp(X, axis=0)
        scale[scale == 0] = 1.0
        known, level, spread = (X - center) / scale, values.mean(axis=0), np.ptp(values, axis=0)
        wanted = (values - level).reshape(len(X), -1)
        rounding = 1e-9 * spread + 1e-13 * np.abs(values).max(axis=0)

        def fits(slope: Array) -> bool:
            return bool((np.abs(known @ slope - wanted) <= rounding.ravel()).all())

        # Multiples of single columns are recognized however few the rows are.
        products, squares = known.T @ wanted, (known**2).sum(axis=0)[:, None]
        alone = products**2 > (1 - 1e-12) * squares * (wanted**2).sum(axis=0)
        slope, unseen = (
            np.divide(products, squares, out=np.zeros(products.shape), where=alone),
            np.eye(len(scale), 0),
        )
        if np.array_equal(values, X):
            slope = np.diag(scale)
        elif len(X) <= 2 or not fits(slope):
            left, sizes, right = np.linalg.svd(known, full_matrices=len(X) < len(scale))
            rank = int((sizes > 1e-10 * sizes[0]).sum())
            slope, unseen = right[:rank].T @ (left[:, :rank].T @ wanted / sizes[:rank, None]), right[rank:].T
            if rank >= len(X) - 1 or not fits(slope):
                raise ValueError(UNKNOWN)
        least, most = values.min(axis=0), values.max(axis=0)
        low = np.maximum(least - _MARGIN * spread, np.where(least >= 0, 0.0, -np.inf)) - rounding
        high = np.minimum(most + _MARGIN * spread, np.where(most <= 0, 0.0, np.inf)) + rounding
        limits = (-np.inf, np.inf) if exact else (low, high)
        return cls(center, level, slope / scale[:, None], unseen / scale[:, None], *limits)

    def extend(self, X: Any) -> Any:
        """Evaluate at any rows, numbers or a tensor."""
        return self.level + ((X - self.center) @ self.slope).reshape((X.shape[0], *self.level.shape))

    def check(self, X: Array) -> None:
        """Refuse rows at which the training rows do not vouch for the function."""
        moved = X - self.center
        if (np.abs(moved @ self.unseen) > 1e-8 * (1 + np.abs(moved) @ np.abs(self.unseen))).any():
            raise ValueError(UNKNOWN)
        if ((values := self.extend(X)) < self.low).any() or (values > self.high).any():
            raise ValueError(
                "The mean holds an array that was computed outside the model, as by NumPy, so its formula is "
                f"unknown at these rows, where it would change sign or leave its range. {_AS_A_FUNCTION}"
            )


@dataclass(frozen=True, eq=False)
class Mean:
    """The mean at any rows, from a program of X and of the free parameters."""

    function: Frozen
    layout: Layout
    arrays: tuple[Affine, ...] = ()

    def __call__(self, X: Array, u: Array) -> Array:
        """Evaluate at encoded inputs."""
        for array in self.arrays:
            array.check(X)
        return np.zeros(len(X)) + self.function(X, *split(u, self.layout))[0]
