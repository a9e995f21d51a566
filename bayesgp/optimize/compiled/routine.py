"""Compiling a written function, and running several in a row on NumPy's arrays.

This calls LLVM directly, through the binding that Numba uses. Numba itself would take seconds over these
functions, or need a cache on disk; LLVM takes hundredths of a second, so every process compiles its own.
"""

import ctypes
import re
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.optimize.compiled.writer import LANES, REAL, WHOLE, Unsupported, Writer

_DTYPES = {REAL: np.float64, WHOLE: np.int64}


class Step(NamedTuple):
    """A function and the table to call it with."""

    address: int
    table: np.ndarray
    #: What the addresses point to, which must outlive them.
    owned: Any


class Routine:
    """A compiled function."""

    def __init__(self, writer: Writer, optimize: bool = True) -> None:
        self._entries = writer.entries
        self._engine, self._address = _compile(writer.text(), optimize)

    def on(self, **given: Any) -> Step:
        """Fill in the table. Arrays are used in place, and the function trusts their sizes."""
        table = []
        for name, holds in self._entries.items():
            entry = given[name]
            if holds and (entry.dtype != _DTYPES[holds] or not entry.flags.c_contiguous):
                raise TypeError(f"{name} must be a contiguous array of {_DTYPES[holds].__name__}.")
            table.append(entry.ctypes.data if holds else entry)
        return Step(self._address, np.array(table, dtype=np.int64), (self._engine, given))


@cache
def routine(write: Callable[..., None], *settings: Hashable) -> Routine:
    """Compile what ``write(writer, *settings)`` writes, once in a process."""
    writer = Writer()
    write(writer, *settings)
    return Routine(writer)


def in_turn(steps: Sequence[Step]) -> Step:
    """Join steps into one."""
    calls = np.array([(step.address, step.table.ctypes.data) for step in steps], dtype=np.int64)
    return routine(_write_in_turn).on(calls=calls, count=len(steps), steps=steps)


def _write_in_turn(w: Writer) -> None:
    (calls,), (count,) = w.arrays("calls", WHOLE), w.sizes("count")
    for i in w.range(0, count):
        w.call(calls[2 * i], w.pointer(calls[2 * i + 1]))


def runner(step: Step) -> Callable[[], None]:
    """Return a function that runs the step, without the interpreter lock."""
    function, table = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(step.address), step.table.ctypes.data
    return lambda _owner=step: function(table)  # type: ignore[misc]


class Function:
    """A function of u whose `step` reads the array `u`, and fills `result` with a value and its gradient.

    It works in arrays of its own, so each thread needs its own copy.
    """

    def __init__(self, u: Array, result: Array, steps: Sequence[Step]) -> None:
        self.u, self.result, self.step = u, result, in_turn(steps)
        self._run = runner(self.step)

    def __call__(self, u: Array) -> tuple[float, Array]:
        """Return the value, which is infinite if anything is not finite, and the gradient."""
        self.u[:] = u
        self._run()
        if not np.isfinite(self.result).all():
            return np.inf, np.zeros(len(u))
        return float(self.result[0]), self.result[1:].copy()


def product(matrix: Array, vector: Array, out: Array) -> Step:
    """Make the step ``out[:] = matrix @ vector``."""
    rows, columns = matrix.shape
    return routine(_write_product).on(
        matrix=np.ascontiguousarray(matrix), vector=vector, out=out, rows=rows, columns=columns
    )


def _write_product(w: Writer) -> None:
    (matrix, vector, out), (rows, columns) = w.arrays("matrix vector out"), w.sizes("rows columns")
    for i in w.range(0, rows):
        out[i] = w.sum(matrix[i * columns + j] * vector[j] for j in w.range(0, columns))


def difference(a: Array, b: Array, out: Array) -> Step:
    """Make the step ``out[:] = a − b``."""
    return routine(_write_difference).on(a=a, b=b, out=out, size=len(out))


def _write_difference(w: Writer) -> None:
    (a, b, out), (size,) = w.arrays("a b out"), w.sizes("size")
    for i in w.range(0, size):
        out[i] = a[i] - b[i]


def padded(rows: int, length: int) -> Array:
    """Return zeros whose rows are at least `length` long, whole lanes, and aligned with the cache's lines."""
    width = -(-length // LANES) * LANES
    space = np.zeros(rows * width + 8)
    start = -space.ctypes.data % 64 // 8
    return space[start : start + rows * width].reshape(rows, width)


@cache
def fortran(name: str) -> int:
    """Return the address of one of SciPy's BLAS or LAPACK routines."""
    from numba.extending import get_cython_function_address
    from scipy.linalg import cython_blas

    library = "blas" if name in cython_blas.__pyx_capi__ else "lapack"
    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)


_lock = threading.Lock()


@lru_cache(maxsize=128)
def _compile(text: str, optimize: bool) -> tuple[Any, int]:
    import llvmlite.binding as llvm

    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=int(optimize), jit=True
        )
        module = llvm.parse_assembly(text)
        module.verify()
        if optimize:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        engine = llvm.create_mcjit_compiler(module, machine)
        # LLVM ends the process over a name that it cannot find.
        if not all(map(llvm.address_of_symbol, re.findall(r"declare double @(\w+)\(", text))):
            raise Unsupported("a function that this C library lacks")
        engine.finalize_object()
        return engine, engine.get_function_address("main")
