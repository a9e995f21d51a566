"""The kernel of grouped data."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Kernel, Leaf, Pullback
from bayesgp.kernels.coregion import Coregion


class Group(Leaf):
    """amplitude² between rows of one level, and 0 between levels.

    Alone it gives each level an offset, and times another kernel a curve. A level that no training row has
    is a new draw. The model reads the column as labels, so other kernels, a linear mean and varying noise
    leave it out.

    Parameters
    ----------
    amplitude : float or PyMC variable, optional
        The standard deviation between levels.
    columns : name or position, or several
        The column of labels: text, categories or identifiers. With several, each combination is a level, as
        for classes within schools. It can be left out only if X has one column.

    Examples
    --------
    >>> subject = k.Group(columns="subject")  # doctest: +SKIP
    >>> model = bg.gp_model(X, y, kernel=k.Matern() + subject + subject * k.Matern())  # doctest: +SKIP
    """

    def __init__(self, amplitude: Any = None, *, columns: Columns = None) -> None:
        if isinstance(amplitude, str):
            raise TypeError(f"Name the column of labels by keyword: Group(columns={amplitude!r}).")
        super().__init__(columns, amplitude=amplitude)

    @property
    def levels(self) -> tuple[tuple[Any, ...], ...]:
        """Its own columns."""
        return (self.columns or (0,),)

    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Copy the kernel with its columns as positions in the input matrix."""
        if self.columns is not None:
            return super().resolve(columns)
        if 1 in columns:
            raise ValueError("Say which column holds the groups, as in Group(columns='subject').")
        return self._with(columns=(0,)).resolve(columns)

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        same = A[:, :1] == B[:, 0]
        for j in range(1, A.shape[1]):
            same &= A[:, j, None] == B[:, j]

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            return np.array([2 * self.amplitude * Q.sum(where=same)])

        return self.amplitude**2 * same, pullback


def beside_groups(kernel: Kernel, taken: set[int], columns: Mapping[Any, Sequence[int]]) -> Kernel:
    """Keep a kernel off the positions that a `Group` or a `Coregion` has `taken`, which hold labels."""
    if isinstance(kernel, Group | Coregion) or not taken:
        return kernel
    if not isinstance(kernel, Leaf):
        raise TypeError(f"Group combines with kernels that take columns=, not with {kernel!r}.")
    if kernel.columns is None:
        rest = [key for key, at in columns.items() if isinstance(key, int) and at and taken.isdisjoint(at)]
        if not rest:
            raise ValueError(f"X has only columns of groups, so {kernel!r} has no input. Use Group alone.")
        return kernel._with(columns=tuple(rest))
    for column in kernel.columns:
        if taken.intersection(columns.get(column, ())):
            raise ValueError(
                f"Column {column!r} holds the labels of a Group or a Coregion, so {kernel!r} cannot measure "
                "distances in it. Leave it out of that kernel, or give it a copy under another name."
            )
    return kernel
