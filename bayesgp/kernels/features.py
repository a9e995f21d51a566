"""Kernels made of programs, for the parts of a PyMC model that are none of our formulas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel, Pullback

type Program = Callable[..., tuple[Any, ...]]


class Traced(Kernel):
    """A kernel with a `forward` program, and a `backward` one that differentiates it.

    Both take the slots' values last, each in its own shape.
    """

    forward: Program
    backward: Program
    _slots: tuple[Slot, ...]
    _shapes: tuple[tuple[int, ...], ...]
    _values: tuple[Any, ...]

    def __init__(
        self,
        label: str,
        slots: Sequence[Slot],
        shapes: Sequence[tuple[int, ...]],
        forward: Program,
        backward: Program,
    ) -> None:
        self.__dict__.update(label=label, forward=forward, backward=backward, _shapes=tuple(shapes))
        self.__dict__.update(
            _slots=tuple(replace(slot, value=None) for slot in slots), _values=tuple(s.value for s in slots)
        )

    def slots(self) -> list[Slot]:
        """List the parameters."""
        return [replace(slot, value=value) for slot, value in zip(self._slots, self._values, strict=True)]

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy the kernel with new values."""
        return self._with(_values=tuple(values))

    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Keep the kernel, which chooses its own columns."""
        return self

    def _run(self, program: Program, *inputs: Array) -> tuple[Any, ...]:
        return program(*inputs, *map(np.reshape, self._values, self._shapes))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label})"


class Features(Traced):
    """The function A(x) z with standard normal weights z, whose kernel is A(a) A(b)ᵀ.

    This is the weight-space view of Rasmussen & Williams, section 2.1. `forward` maps rows to A. `backward`
    maps weights Q on A, and the rows, to the gradients of ΣQ∘A for the rows and for each slot.
    """

    low_rank = True
    #: The number of weights.
    size: int

    def design(self, X: Array) -> tuple[Array, Pullback]:
        """Return A, by row and weight, and its pullback."""

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            if dA is None and all(slot.role is Role.UNITS for slot in self._slots):
                return np.zeros(sum(map(np.size, self._values)))
            for_rows, *for_slots = self._run(self.backward, Q, X)
            if dA is not None:
                dA += for_rows
            return np.concatenate([np.empty(0), *for_slots], axis=None)

        return self._run(self.forward, X)[0], pullback

    def narrowed(self, axes: Array, sds: Array) -> Self:
        """Narrow the prior of z to 1,000 of its posterior `sds`, which moves the posterior by a millionth.

        Covariances that a caller sums from a vague kernel would have lost the posterior to rounding.
        """
        root = axes * np.minimum(1e3 * sds, 1.0)
        return self._with(
            forward=lambda *inputs: (self.forward(*inputs)[0] @ root,),
            backward=lambda Q, *inputs: self.backward(Q @ root.T, *inputs),
        )

    def block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K(A, B) and its pullback."""
        a, pull_a = self.design(A)
        b, pull_b = (a, pull_a) if B is A else self.design(B)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            return pull_a(Q @ b, dA) + pull_b(Q.T @ a)

        return a @ b.T, pullback

    def diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """Return the diagonal of K(A, A) and its pullback."""
        a, pull = self.design(A)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            return pull(2 * Q[:, None] * a, dA)

        return np.einsum("ij,ij->i", a, a), pullback
