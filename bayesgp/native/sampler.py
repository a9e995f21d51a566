"""A routine as a model for nutpie, which then calls it with no Python between."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.native.routine import Routine, address_of, table_of


def nutpie_model(routine: Routine, root: Array, initial: Array, counters: np.ndarray) -> Any:
    """Return the model of z whose log density is −routine(root @ z), and which keeps `counters`."""
    from nutpie.compile_pymc import CompiledPyMCModel

    size, fields = len(initial), (counters, np.ascontiguousarray(root), routine)
    return CompiledPyMCModel(
        compiled_logp_func=SimpleNamespace(address=address_of("log_density"), keeps_alive=fields),
        compiled_expand_func=SimpleNamespace(address=address_of("keep")),
        user_data=table_of(fields),
        initial_point_func=lambda _: initial.copy(),
        n_expanded=size,
        _n_dim=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        _shapes={"z": (size,)},
        shared_data={},
        shared_var_keys={},
        **dict.fromkeys(("dims", "_coords", "logp_func", "expand_func")),
    )
