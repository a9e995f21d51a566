"""Calling the compiled loops, from Python and from each other."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.native.loops.codes import Want

#: ``routine(table, want, x, out)``, all by reference.
_Signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64), *[ctypes.c_void_p] * 2)


def address_of(name: str) -> int:
    """Return the address of one of the compiled loops."""
    # Numba is slow to import, and a loaded fit predicts without it.
    from bayesgp.native.build import compiled

    return compiled()[name].address


def lapack() -> np.ndarray:
    """Return the addresses that `loops.linalg` calls."""
    from bayesgp.native.loops.linalg import ADDRESSES

    return ADDRESSES


def table_of(fields: tuple[Any, ...]) -> np.ndarray:
    """List whole numbers, routines and C-ordered arrays of 64-bit numbers, as `loops.memory` reads them."""

    def entry(field: Any) -> tuple[int, int, int]:
        if isinstance(field, Routine):
            return field.address, field.table_address, 0
        if not isinstance(field, np.ndarray):
            return field, 0, 0
        assert field.flags.c_contiguous and field.itemsize == 8
        return field.ctypes.data, len(field), field.shape[-1]

    return np.array([entry(field) for field in fields], dtype=np.int64)


class Routine:
    """A function of `size` numbers: the code at an address, with the fields that it reads.

    It keeps no state and runs without the interpreter lock, so threads can share it. `seconds` is a guess at
    the time of one gradient.
    """

    def __init__(self, address: int, size: int, fields: tuple[Any, ...], seconds: float) -> None:
        # The table holds only addresses, so the fields are kept alive beside it.
        self._fields, self._table, self._code = fields, table_of(fields), _Signature(address)
        self.address, self.table_address, self.size = address, self._table.ctypes.data, size
        self.seconds = seconds

    def run(self, want: Want, x: Array, more: int) -> Array:
        """Return the value at x, and the `more` numbers that are wanted after it."""
        both = np.zeros(self.size + 1 + more)
        both[: self.size] = x
        start = both.ctypes.data
        self._code(self.table_address, ctypes.c_int64(want), start, start + 8 * self.size)
        return both[self.size :]

    def value(self, x: Array) -> float:
        """Return the value; infinity if it is not finite."""
        value = float(self.run(Want.NOTHING, x, 0)[0])
        return value if np.isfinite(value) else np.inf

    def __call__(self, x: Array) -> tuple[float, Array]:
        """Return the value and the gradient; infinity and zeros if any of them is not finite."""
        out = self.run(Want.GRADIENT, x, self.size)
        return (float(out[0]), out[1:]) if np.isfinite(out).all() else (np.inf, np.zeros(self.size))


def from_python(function: Callable[[Array], Any], size: int, errors: list[BaseException]) -> Routine:
    """Make a routine of a function that returns a value and its gradient. What it raises goes to `errors`."""

    def numbers(address: int, count: int) -> Array:
        return np.frombuffer((ctypes.c_double * count).from_address(address))

    @_Signature
    def callback(table: int, want: Any, x: int, out: int) -> None:
        numbers(out, 1)[0] = np.nan
        try:
            with np.errstate(all="ignore"):
                value, gradient = function(numbers(x, size).copy())[:2]
            numbers(out, 1)[0] = value
            if want[0] == Want.GRADIENT:
                numbers(out, 1 + size)[1:] = gradient
        except BaseException as error:
            errors.append(error)

    routine = Routine(ctypes.cast(callback, ctypes.c_void_p).value or 0, size, (), np.nan)
    routine._code = callback
    return routine
