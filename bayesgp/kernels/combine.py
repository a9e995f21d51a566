"""Sums and products of kernels."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, count, islice, pairwise
from typing import Any, Self

import numpy as np

from bayesgp._slots import Role, Slot, is_symbolic
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel, Leaf, Pullback
from bayesgp.kernels.coregion import Coregion
from bayesgp.kernels.group import Group, beside_groups
from bayesgp.kernels.zero import Zero


class Combination(Kernel):
    """Several kernels, whose slots are named after their class: ``se_lengthscale``, ``se2_lengthscale``."""

    parts: tuple[Kernel, ...]
    #: Per part, where its slots start and stop.
    _edges: list[tuple[int, int]]
    #: Per part, the gain of its amplitudes; 0 if they do not carry the units of y.
    _gains: list[float]
    #: Per slot, its `Slot.weighs`.
    _weighs: list[bool]

    decays = property(lambda self: all(part.decays for part in self.parts))  # type: ignore[assignment]
    compact = property(lambda self: any(part.compact for part in self.parts))  # type: ignore[assignment]
    low_rank = property(lambda self: all(part.low_rank for part in self.parts))  # type: ignore[assignment]

    def __init__(self, *parts: Kernel) -> None:
        for part in parts:
            if not isinstance(part, Kernel):
                raise TypeError(
                    f"Kernels combine with other bayesgp kernels, not with {part!r}. "
                    "To scale a kernel, set its amplitude, a standard deviation."
                )
        flat = tuple(k for p in parts for k in (p.parts if isinstance(p, type(self)) else (p,)))
        edges = list(pairwise(accumulate((len(part.slots()) for part in flat), initial=0)))
        gains = self._share(flat)
        weighs = [w for part, gain in zip(flat, gains, strict=True) for w in _weighing(part, bool(gain))]
        self.__dict__.update(parts=flat, _edges=edges, _gains=gains, _weighs=weighs)

    @abstractmethod
    def _share(self, parts: Sequence[Kernel]) -> list[float]: ...

    @abstractmethod
    def _combine(self, pieces: list[tuple[Array, Pullback]]) -> tuple[Array, Pullback]: ...

    def leaves(self) -> list[tuple[Kernel, float]]:
        """List the innermost kernels, each with its amplitude's gain; 0 if that lacks the units of y."""
        found = []
        for part, outer in zip(self.parts, self._gains, strict=True):
            inner = part.leaves() if isinstance(part, Combination) else [(part, 1.0)]
            found += [(leaf, outer * gain) for leaf, gain in inner]
        return found

    @property
    def levels(self) -> tuple[tuple[Any, ...], ...]:
        """Those of all parts."""
        return tuple(columns for part in self.parts for columns in part.levels)

    def prefixes(self) -> Iterator[str]:
        """Name each of the `leaves`."""
        seen: Counter[str] = Counter()
        for leaf, _ in self.leaves():
            kind = (leaf.label or type(leaf).__name__).lower()
            seen[kind] += 1
            yield kind if seen[kind] == 1 else f"{kind}{seen[kind]}"

    def slots(self) -> list[Slot]:
        """List the parameters of all parts."""
        slots = []
        for (leaf, gain), prefix in zip(self.leaves(), self.prefixes(), strict=True):
            for slot in leaf.slots():
                changes: dict[str, Any] = {"name": f"{prefix}_{slot.name}"}
                if slot.role is Role.AMPLITUDE:
                    changes |= {"gain": gain} if gain else {"role": Role.FACTOR}
                slots.append(replace(slot, **changes))
        return [replace(s, weighs=True) if w else s for s, w in zip(slots, self._weighs, strict=True)]

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy the kernel with new values."""
        parts = zip(self.parts, self._edges, strict=True)
        return self._with(parts=tuple(part.bind(values[start:stop]) for part, (start, stop) in parts))

    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Copy the kernel with its columns as positions in the input matrix."""
        taken = set(_read_by(Group | Coregion, self, columns))

        def resolved(part: Kernel) -> Any:
            if isinstance(part, Combination):
                return part._with(parts=tuple(map(resolved, part.parts)))
            return beside_groups(part, taken, columns).resolve(columns)

        return resolved(self)

    def on_calendar(self, zones: Sequence[str | None], origin: Array) -> Self:
        """Copy the kernel with each part on the calendar."""
        return self._with(parts=tuple(part.on_calendar(zones, origin) for part in self.parts))

    def centered(self, origin: Array) -> Self:
        """Copy the kernel with each part centered."""
        return self._with(parts=tuple(part.centered(origin) for part in self.parts))

    def block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K(A, B) and its pullback."""
        return self._combine([part.block(A, B) for part in self.parts])

    def diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """Return the diagonal of K(A, A) and its pullback."""
        return self._combine([part.diagonal(A) for part in self.parts])


def _weighing(part: Kernel, carries: bool) -> list[bool]:
    """Mark the factors of a part that the data can tell from the overall scale."""
    slots = part.slots()
    terms = [] if carries else [i for i, slot in enumerate(slots) if slot.role is Role.AMPLITUDE]
    unset = [i for i in terms if slots[i].value is None]
    learned = unset[1:] if unset == terms else unset
    return [slot.weighs or i in learned for i, slot in enumerate(slots)]


def regrouped(kernel: Kernel) -> Kernel:
    """Decide again which amplitude carries the units of y, which `bind` leaves as it was."""
    return type(kernel)(*map(regrouped, kernel.parts)) if isinstance(kernel, Sum | Product) else kernel


def named_terms(kernel: Kernel, inputs: Sequence[str] = ()) -> dict[str, Kernel]:
    """Split a sum into its terms, named as their slots are; a product is like "se*periodic".

    With the name of each matrix column's input, it is like "se(day)*periodic(day)".
    """
    total = Sum(kernel)
    prefixes = (_with_inputs(leaf, inputs) for leaf, _ in total.leaves()) if inputs else total.prefixes()

    def name(part: Kernel) -> str:
        if isinstance(part, Sum):
            return f"({'+'.join(map(name, part.parts))})"
        if isinstance(part, Product):
            return "*".join(map(name, part.parts))
        return "*".join(islice(prefixes, len(Sum(part).leaves())))

    named: dict[str, Kernel] = {}
    for part in total.parts:
        key = name(part)
        named[next(k for i in count(1) if (k := f"{key} {i}" if i > 1 else key) not in named)] = part
    return {key: part for key, part in named.items() if not isinstance(part, Zero)}


def _with_inputs(leaf: Kernel, inputs: Sequence[str]) -> str:
    kind = (leaf.label or type(leaf).__name__).lower()
    if not isinstance(leaf, Leaf) or kind == "mean":
        return kind
    names = list(dict.fromkeys(inputs[j] for j in leaf.columns or range(len(inputs))))
    # More would not fit in a picture's title.
    return f"{kind}({', '.join(names) if len(names) <= 3 else f'{len(names)} inputs'})"


def without_groups(kernel: Kernel, columns: Collection[int]) -> Kernel:
    """Set to zero the terms of a resolved kernel that have a `Group` of any of these matrix columns."""
    own = [not s.per_column and not set(columns).isdisjoint(s.columns or ()) for s in kernel.slots()]
    return kernel.bind([0.0 if o else slot.value for slot, o in zip(kernel.slots(), own, strict=True)])


def group_columns(kernel: Kernel, names: Any, kind: type[Group | Coregion] = Group) -> list[str]:
    """Name the columns of a table that the kernel's parts of this kind read as labels."""
    places = {key: [j] for j, name in enumerate(names) for key in (name, j)}
    return [names[j] for j in _read_by(kind, kernel, places)]


def _read_by(kind: Any, kernel: Kernel, columns: Mapping[Any, Sequence[int]]) -> list[int]:
    groups = (leaf.resolve(columns) for leaf, _ in Sum(kernel).leaves() if isinstance(leaf, kind))
    return [j for group in groups for j in group.columns or ()]


class Sum(Combination):
    """What ``a + b`` makes."""

    def _share(self, parts: Sequence[Kernel]) -> list[float]:
        return [1.0] * len(parts)

    def _combine(self, pieces: list[tuple[Array, Pullback]]) -> tuple[Array, Pullback]:
        def pullback(Q: Array, dA: Array | None = None) -> Array:
            return np.concatenate([inner(Q, dA) for _, inner in pieces])

        return reduce(np.add, (K for K, _ in pieces)), pullback

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Combination):
    """What ``a * b`` makes."""

    def _share(self, parts: Sequence[Kernel]) -> list[float]:
        """Let the first factor whose scale is free carry the units of y."""
        amplitudes = [[slot.value for slot in part.slots() if slot.role is Role.AMPLITUDE] for part in parts]
        fixed = [[v for v in values if v is not None and not is_symbolic(v)] for values in amplitudes]
        free = [i for i, values in enumerate(amplitudes) if values and not fixed[i]]
        given = [i for i in free if any(map(is_symbolic, amplitudes[i]))]
        lead = (given + free)[0] if free and fixed[0] else 0
        gain = np.prod([max(map(np.max, values)) for i, values in enumerate(fixed) if values and i != lead])
        return [(float(gain) or 1.0) if i == lead else 0.0 for i in range(len(parts))]

    def _combine(self, pieces: list[tuple[Array, Pullback]]) -> tuple[Array, Pullback]:
        def pullback(Q: Array, dA: Array | None = None) -> Array:
            gradients = []
            for i, (_, inner) in enumerate(pieces):
                others = (K for j, (K, _) in enumerate(pieces) if j != i)
                gradients.append(inner(reduce(np.multiply, others, Q), dA))
            return np.concatenate(gradients)

        return reduce(np.multiply, (K for K, _ in pieces)), pullback

    def __repr__(self) -> str:
        return " * ".join(f"({part!r})" if isinstance(part, Sum) else repr(part) for part in self.parts)
