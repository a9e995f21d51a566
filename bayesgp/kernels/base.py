"""What every kernel provides: blocks of K, and a map from Q = ∂criterion/∂K to gradients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesgp._slots import Role, Slot, is_symbolic, shown
from bayesgp._types import Array
from bayesgp.kernels.durations import in_days, times_in_days

type Columns = int | str | Sequence[int | str] | None


class Pullback(Protocol):
    """Turns weights Q on a block K(A, B) into the gradient of ΣQ∘K."""

    def __call__(self, Q: Array, dA: Array | None = None) -> Array:
        """Return the gradient for all slots, flat; add the gradient for A into `dA` if it is given."""


class Kernel(ABC):
    """A covariance function. Kernels are immutable, and combine with ``+`` and ``*``."""

    # Keeps NumPy from broadcasting over a kernel in ``np.float64(2) * kernel``.
    __array_ufunc__ = None
    #: What names its term and its slots in a combination, if not its class.
    label: str = ""

    # What the chooser of solvers reads.
    #: Whether it depends on differences only, and falls as rows move apart along any of its columns.
    decays = False
    #: Whether some part of it is exactly zero beyond a distance.
    compact = False
    #: Whether a few features span it, however many rows there are.
    low_rank = False

    @abstractmethod
    def slots(self) -> list[Slot]:
        """List the parameters, in the order of `bind` and of gradients."""

    @abstractmethod
    def bind(self, values: Sequence[Any]) -> Self:
        """Copy the kernel with one new value per slot. The values are not checked."""

    @abstractmethod
    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Copy the kernel with each chosen column replaced by the matrix columns that it maps to."""

    @abstractmethod
    def block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K(A, B), which the caller must not modify, and its pullback."""

    @abstractmethod
    def diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """Return the diagonal of K(A, A) and its pullback, which takes one weight per row."""

    @property
    def levels(self) -> tuple[tuple[Any, ...], ...]:
        """The columns of each `Group` in it."""
        return ()

    def on_calendar(self, zones: Sequence[str | None], origin: Array) -> Self:
        """Copy the resolved kernel so that its fixed periods follow the calendar, where they are its own.

        For each matrix column, `zones` has the time zone of its dates ("" if they are naive, and None if it
        holds no dates), and `origin` what has been subtracted from it. A period to be learned must be None.
        """
        return self

    def centered(self, origin: Array) -> Self:
        """Copy the resolved kernel for inputs from which `origin` has been subtracted."""
        return self

    def filled(self) -> Self:
        """Copy the kernel with unset parameters at their defaults."""
        return self.bind([slot.default if slot.value is None else slot.value for slot in self.slots()])

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> Array:
        """Evaluate the covariance between the rows of `A` and those of `B` (default: `A`).

        Parameters
        ----------
        A, B : array_like of shape (rows, inputs) or (rows,)

        Returns
        -------
        ndarray of shape (len(A), len(B))
        """
        if any(is_symbolic(slot.value) for slot in self.slots()):
            raise TypeError("This kernel's parameters are PyMC variables. Give it numbers to evaluate it.")
        (first, zone), (second, _) = times_in_days(A), times_in_days(A if B is None else B)
        if any(slot.timed for slot in self.slots()) and zone is None and np.asarray(A).dtype.kind != "m":
            raise TypeError("This kernel has a duration as a parameter, so give it dates or durations.")
        left, right = (M.astype(float).reshape(len(M), -1) for M in (first, second))
        width = left.shape[1]
        if right.shape[1] != width:
            raise ValueError(f"A has {width} columns and B has {right.shape[1]}. They must have the same.")
        kernel = self.resolve({j: [j] for j in range(width)}).filled()
        for slot in kernel.slots():
            check_size(slot, np.shape(slot.value), width)
        return kernel.on_calendar([zone] * width, np.zeros(width)).block(left, right)[0]

    def __add__(self, other: Kernel) -> Kernel:
        from bayesgp.kernels.combine import Sum

        return Sum(self, other)

    def __mul__(self, other: Kernel) -> Kernel:
        from bayesgp.kernels.combine import Product

        return Product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Kernels are immutable. Make a new one with another {name}.")

    def _with(self, **changes: Any) -> Self:
        new = object.__new__(type(self))
        new.__dict__.update(self.__dict__, **changes)
        return new


def check_size(slot: Slot, shape: tuple[int, ...], width: int) -> None:
    """Refuse a parameter whose shape is neither one number nor, where allowed, one per column."""
    count = width if slot.columns is None else len(slot.columns)
    if slot.role is Role.OTHER or shape in ((), (1,)) or (slot.per_column and shape == (count,)):
        return
    allowed = f"one number or one per column ({count})" if slot.per_column else "one number"
    raise ValueError(f"The kernel's {slot.name} has shape {shape}. Give {allowed}.")


def checked_value(slot: Slot, value: Any) -> Slot:
    """Put a user's value into a slot, with durations as days."""
    if value is None or is_symbolic(value):
        return replace(slot, value=value, timed=())
    days, timed = in_days(value)
    if timed and slot.role.units != "x":
        raise TypeError(f"This kernel's {slot.name} is not in the units of X, so it cannot be a duration.")
    try:
        number = np.array(days, dtype=float)
    except (TypeError, ValueError):
        advice = (
            "Give a duration as a pd.Timedelta."
            if isinstance(value, str) and slot.role.units == "x"
            else "To join several variables into one, use pm.math.stack."
        )
        raise TypeError(f"{slot.name} must be a number or a PyMC variable, not {value!r}. {advice}") from None
    if not np.all(np.isfinite(number) & ((number >= 0) if slot.role is Role.OFFSET else (number > 0))):
        raise ValueError(f"{slot.name} must be positive and finite, not {value!r}.")
    scalar = number.ndim == 0 or (number.shape == (1,) and not slot.per_column)
    return replace(slot, value=number.item() if scalar else number, timed=timed)


class Leaf(Kernel):
    """A kernel with its own formula, on a choice of columns.

    A subclass passes its parameters to ``__init__`` by name, and writes `_block` and `_diagonal`, which see
    the chosen columns only.
    """

    #: The unset slot for each parameter name.
    _SLOTS: ClassVar[dict[str, Slot]] = {
        "lengthscale": Slot("lengthscale", Role.LENGTHSCALE, None, per_column=True),
        "amplitude": Slot("amplitude", Role.AMPLITUDE, None),
    }

    lengthscale: Any
    amplitude: Any
    columns: tuple[Any, ...] | None
    _names: tuple[str, ...]
    _settings: dict[str, Any]
    _timed: Mapping[str, tuple[bool, ...]] = {}

    def __init__(self, columns: Columns, settings: dict[str, Any] | None = None, **parameters: Any) -> None:
        settings = settings or {}
        slots = {name: checked_value(self._SLOTS[name], value) for name, value in parameters.items()}
        vars(self).update(settings, _settings=settings, columns=_as_columns(columns))
        vars(self).update({name: slot.value for name, slot in slots.items()}, _names=tuple(slots))
        vars(self).update(_timed={name: slot.timed for name, slot in slots.items()})

    @abstractmethod
    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K and ``pullback(Q, dA=None)``.

        That returns the slots' gradient of ΣQ∘K, through `_flat`, and adds the gradient for A into `dA`.
        """

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """The diagonal of a stationary kernel, amplitude²."""

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            gradient = {name: np.zeros(np.shape(getattr(self, name))) for name in self._names}
            return self._flat(**gradient | {"amplitude": 2 * self.amplitude * Q.sum()})

        return np.full(len(A), self.amplitude**2), pullback

    def _flat(self, **gradient: Any) -> Array:
        """Put gradients in slot order, summing per-column ones for a parameter that the columns share."""
        parts = []
        for name in self._names:
            part = gradient[name]
            parts.append(part if getattr(self.__dict__[name], "size", 1) > 1 else part.sum())
        return np.concatenate(parts, axis=None)

    def slots(self) -> list[Slot]:
        """List the parameters."""
        return [
            replace(
                self._SLOTS[n], value=getattr(self, n), columns=self.columns, timed=self._timed.get(n, ())
            )
            for n in self._names
        ]

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy the kernel with new values."""
        return self._with(**dict(zip(self._names, values, strict=True)))

    def resolve(self, columns: Mapping[Any, Sequence[int]]) -> Self:
        """Copy the kernel with its columns as positions in the input matrix."""
        if self.columns is None:
            return self
        unknown = [column for column in self.columns if column not in columns]
        if unknown:
            known = [key for key in columns if isinstance(key, str)] or list(columns)
            raise ValueError(f"The kernel asks for column {unknown[0]!r}, but X has the columns {known}.")
        positions = tuple(j for column in self.columns for j in columns[column])
        if not positions:
            raise ValueError(f"The kernel's columns {list(self.columns)} are constant. Remove that term.")
        return self._with(columns=positions)

    def block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K(A, B) and its pullback."""
        if self.columns is None:
            return self._block(A, B)
        return self._scatter(*self._block(A[:, self.columns], B[:, self.columns]))

    def diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """Return the diagonal of K(A, A) and its pullback."""
        if self.columns is None:
            return self._diagonal(A)
        return self._scatter(*self._diagonal(A[:, self.columns]))

    def _scatter(self, K: Array, inner: Pullback) -> tuple[Array, Pullback]:
        columns = self.columns or ()

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            if dA is None:
                return inner(Q)
            chosen = np.zeros((len(dA), len(columns)))
            gradient = inner(Q, chosen)
            dA[:, columns] += chosen
            return gradient

        return K, pullback

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that would construct this kernel."""
        return self._settings | {name: getattr(self, name) for name in (*self._names, "columns")}

    def __repr__(self) -> str:
        # A rounded period would slip out of phase.
        given = [
            f"{name}={shown(value, 7 if name == 'period' else 4)}"
            for name, value in self.arguments().items()
            if value is not None
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def _as_columns(columns: Columns) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
    chosen = [columns] if isinstance(columns, int | str | np.integer) else list(columns)
    valid = all(isinstance(c, int | str | np.integer) and not isinstance(c, bool) for c in chosen)
    if not chosen or not valid or len(set(chosen)) < len(chosen):
        raise ValueError(f"columns must be distinct column names or positions, not {columns!r}.")
    return tuple(c if isinstance(c, str) else int(c) for c in chosen)
