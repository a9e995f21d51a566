"""Reading a `Routine`'s table, and calling code by its address, which a cached function cannot hold."""

from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from bayesgp._types import Array, Index

#: Division by zero gives infinity, as in NumPy, and a·b + c is one instruction.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
#: Marks a function that compiled code may call.
jitted = register_jitable(**OPTIONS)


@intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the code at an address with a tuple of arrays and numbers, all by reference, as Fortran does."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        kind = types.ExternalFunctionPointer(types.void(*[types.voidptr] * len(pointers)), None)
        function = builder.inttoptr(values[0], context.get_function_pointer_type(kind))
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])

    return types.void(types.int64, arguments), generate


@jitted
def whole(table: Any, field: int) -> int:
    """Read a whole number."""
    return table[3 * field]


@jitted
def vector(table: Any, field: int, dtype: Any) -> Array | Index:
    """Read a vector."""
    return carray(_pointer(table[3 * field]), table[3 * field + 1], dtype)


@jitted
def matrix(table: Any, field: int, dtype: Any) -> Array | Index:
    """Read a matrix."""
    return carray(_pointer(table[3 * field]), (table[3 * field + 1], table[3 * field + 2]), dtype)


@jitted
def run(table: Any, field: int, want: int, x: Array, out: Array) -> None:
    """Run a routine."""
    call(table[3 * field], (carray(_pointer(table[3 * field + 1]), 0, np.int64), want, x, out))
