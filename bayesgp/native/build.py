"""Compiling the loops once, and keeping them on disk."""

from functools import cache
from typing import Any

from numba import cfunc, types
from numba.core.compiler_lock import global_compiler_lock

from bayesgp.native.jit import announced, version_of
from bayesgp.native.loops import sampler
from bayesgp.native.loops.evidence import evidence
from bayesgp.native.loops.interpolant import interpolant
from bayesgp.native.loops.memory import OPTIONS
from bayesgp.native.loops.tape import tape

_WHOLES, _REALS = types.CPointer(types.int64), types.CPointer(types.float64)
_SIGNATURES = {
    **dict.fromkeys((tape, evidence, interpolant), types.void(_WHOLES, _WHOLES, _REALS, _REALS)),
    sampler.log_density: types.int64(types.int64, _REALS, _REALS, _REALS, _WHOLES),
    sampler.keep: types.int64(types.int64, types.int64, _REALS, _REALS, _WHOLES),
}


@global_compiler_lock
@cache
def compiled() -> dict[str, Any]:
    """Load or compile every entry point, and return them by name."""
    version, found = version_of(), {}
    with announced():
        for function, signature in _SIGNATURES.items():
            function.__qualname__ = f"{function.__name__}_{version}"
            try:
                found[function.__name__] = cfunc(signature, cache=True, **OPTIONS)(function)
            # Neither the package's folder nor the user's cache can be written.
            except (RuntimeError, OSError):
                found[function.__name__] = cfunc(signature, **OPTIONS)(function)
    return found
