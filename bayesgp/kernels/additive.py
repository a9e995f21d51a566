"""A kernel applied to each input alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, repeat
from typing import Any, Self

import numpy as np

from bayesgp._slots import Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel, Leaf, Pullback
from bayesgp.kernels.group import Group

# Past this many numbers, the terms are computed again for the gradient rather than kept.
_MOST_KEPT = 2e7


class Additive(Leaf):
    """One term per input, without interactions: the average over the d inputs of k(aⱼ, bⱼ).

    Each term has its input's own lengthscale. They share the amplitude, which is that of the whole. A
    categorical column is one input. A sum of one-input functions is learned from far fewer rows than a
    function of all inputs, and ``Matern() + Additive(Matern())`` lets the data divide y between the two.

    Parameters
    ----------
    kernel : Kernel
        One kernel, not a sum or product. Its parameters and its ``columns`` become those of the result.

    Examples
    --------
    >>> model = bg.gp_model(X, y, kernel=k.Matern() + k.Additive(k.Matern()))  # doctest: +SKIP
    """

    #: The kernel's formula; its own parameters and columns are not read.
    formula: Leaf
    #: How many matrix columns each input has; None until the columns are resolved.
    _widths: tuple[int, ...] | None = None
    #: Each input's own copy of the formula, once they are on the calendar.
    _formulas: tuple[Leaf, ...] = ()

    def __init__(self, kernel: Kernel) -> None:
        if isinstance(kernel, Group):
            raise TypeError("Additive cannot take a Group. Write Group(columns=a) + Group(columns=b).")
        if not isinstance(kernel, Leaf) or isinstance(kernel, Additive):
            raise TypeError(
                f"Additive takes one kernel, such as bg.kernels.Matern(), not {kernel!r}. For a sum, write "
                "Additive(a) + Additive(b)."
            )
        if getattr(kernel, "distance", None):
            raise TypeError("Additive takes each input alone, and distance= takes them together. Use one.")
        self.__dict__.update(vars(kernel), formula=kernel, _SLOTS=kernel._SLOTS)

    def slots(self) -> list[Slot]:
        """List the parameters."""
        return [replace(slot, alone=True) for slot in super().slots()]

    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Copy the kernel with its columns as positions, and note which of them make up one input."""
        resolved = super().resolve(columns)
        chosen = self.columns or sorted(key for key in columns if not isinstance(key, str))
        widths = [len(columns[column]) for column in chosen]
        merged = (sum(widths[span]) for span in self.inputs(len(widths)))
        return resolved._with(_widths=tuple(filter(None, merged)))

    def on_calendar(self, zones: Sequence[str | None], origin: Array) -> Self:
        """Copy the kernel with each input's term on the calendar."""
        columns = self.columns or tuple(range(len(zones)))
        terms = (term._with(columns=columns[span]) for span, term in self._terms(len(columns)))
        return self._with(_formulas=tuple(term.on_calendar(zones, origin) for term in terms))

    def inputs(self, width: int) -> list[slice]:
        """Return where each input lies among the kernel's `width` columns."""
        return [slice(*ends) for ends in pairwise(accumulate(self._widths or (1,) * width, initial=0))]

    def _terms(self, width: int) -> Iterator[tuple[slice, Leaf]]:
        values = {name: getattr(self, name) for name in self._names}
        for span, formula in zip(self.inputs(width), self._formulas or repeat(self.formula), strict=False):
            own = {name: value[span] if np.size(value) > 1 else value for name, value in values.items()}
            yield span, formula._with(**own)

    def _average(self, evaluate: Any, width: int, keep: bool) -> tuple[Array, Pullback]:
        terms, kept, total = list(self._terms(width)), [], 0.0
        for span, term in terms:
            K, inner = evaluate(term, span)
            total += K
            kept.append(inner if keep else None)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            gradient = {name: np.zeros(np.size(getattr(self, name))) for name in self._names}
            Q = Q / len(terms)
            for (span, term), inner in zip(terms, kept, strict=True):
                flat, start = (inner or evaluate(term, span)[1])(Q, None if dA is None else dA[:, span]), 0
                for whole in gradient.values():
                    part = whole[span] if whole.size > 1 else whole
                    part += flat[start : start + part.size]
                    start += part.size
            return self._flat(**gradient)

        return np.divide(total, len(terms)), pullback

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        keep = max(len(A), len(B)) ** 2 * A.shape[1] <= _MOST_KEPT
        return self._average(lambda term, span: term._block(A[:, span], B[:, span]), A.shape[1], keep)

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        return self._average(lambda term, span: term._diagonal(A[:, span]), A.shape[1], True)

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that would construct this kernel."""
        return {"kernel": self.formula._with(**{n: getattr(self, n) for n in (*self._names, "columns")})}

    def __repr__(self) -> str:
        return f"Additive({self.arguments()['kernel']!r})"
