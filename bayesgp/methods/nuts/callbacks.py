"""A log density as a model for nutpie: in machine code if it has any, else through Python."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.methods.nuts.coordinates import Blocks, Coordinates, contract, expand
from bayesgp.optimize.compiled.routine import Function, in_turn, product, routine
from bayesgp.optimize.compiled.tracing import TracedFunction
from bayesgp.optimize.compiled.writer import WHOLE, Writer

#: The entries of a chain's ledger: the steps that it may still take, those that each draw earns it, and
#: the draws so far. A chain that overdraws earns no more, so it does not matter when that is noticed.
CREDIT, EARNED, DRAWN = range(3)


def python_model(
    target: Callable[[Array], Any], coordinates: Coordinates, initial: Array, ledger: np.ndarray
) -> Any:
    """Wrap a function that returns the negative log density of u and its gradient."""
    from nutpie.compiled_pyfunc import from_pyfunc

    def log_density(z: Array) -> tuple[float, Array]:
        ledger[CREDIT] -= 1
        with np.errstate(all="ignore"):
            return coordinates.pull_back(z, *target(coordinates.to_u(z))[:2])

    def keep(z: Array) -> dict[str, Array]:
        if ledger[CREDIT] >= 0:
            ledger[CREDIT] += ledger[EARNED]
        ledger[DRAWN] += 1
        return {"z": z}

    size = len(initial)
    return from_pyfunc(
        size,
        lambda: log_density,
        lambda *_: keep,
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda _: initial,
    )


def compiled_model(target: Function, coordinates: Coordinates, initial: Array, ledger: np.ndarray) -> Any:
    """Wrap machine code, which nutpie then calls with no Python between."""
    from nutpie.compile_pymc import CompiledPyMCModel

    size, center, root = len(initial), coordinates.center, coordinates.root
    (z, offset, slope, gradient), value = np.zeros((4, size)), np.zeros(1)
    forward, backward = _traced(coordinates.blocks, size)
    whole = in_turn(
        [
            product(root, z, offset),
            forward.on([offset, center], [target.u]),
            target.step,
            backward.on([offset, center, target.result], [value, slope]),
            product(root.T, slope, gradient),
        ]
    )
    table = {"z": z, "value": value, "gradient": gradient, "ledger": ledger, "whole": whole}
    density = routine(_write_density).on(**table, function=whole.address, argument=whole.table.ctypes.data)
    return CompiledPyMCModel(
        compiled_logp_func=density,
        # Both functions are given one table, whose first entry is the ledger.
        compiled_expand_func=routine(_write_keep).on(ledger=ledger),
        user_data=density.table,
        initial_point_func=lambda _: initial,
        n_expanded=size,
        _n_dim=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        _shapes={"z": (size,)},
        shared_data={},
        shared_var_keys={},
        **dict.fromkeys(("dims", "_coords", "logp_func", "expand_func")),
    )


@cache
def _traced(blocks: Blocks, size: int) -> tuple[TracedFunction, TracedFunction]:
    return (
        TracedFunction(partial(expand, blocks), [(size,)] * 2),
        TracedFunction(partial(contract, blocks), [(size,), (size,), (1 + size - len(blocks),)]),
    )


def _write_density(w: Writer) -> None:
    size, point, out_gradient, out_value = (w.argument(array) for array in (False, True, True, True))
    (ledger,), (z, value, gradient) = w.arrays("ledger", WHOLE), w.arrays("z value gradient")
    function, argument = w.sizes("function argument")
    ledger[CREDIT] -= 1
    for i in w.range(0, size):
        z[i] = point[i]
    w.call(function, w.pointer(argument))
    out_value[0] = value[0]
    for i in w.range(0, size):
        out_gradient[i] = gradient[i]
        value[0] += gradient[i]
    with w.when(value[0] * 0 <= 0):
        w.leave()
    # Not finite. nutpie takes a positive status for a divergence, and a negative one for a failure.
    w.leave(1)


def _write_keep(w: Writer) -> None:
    size, _, point, out = (w.argument(array) for array in (False, False, True, True))
    (ledger,) = w.arrays("ledger", WHOLE)
    with w.when(ledger[CREDIT] >= 0):
        ledger[CREDIT] += ledger[EARNED]
    ledger[DRAWN] += 1
    for i in w.range(0, size):
        out[i] = point[i]
