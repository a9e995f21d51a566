"""A `Hyperprior` as steps of machine code."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Hyperprior, split
from bayesgp.optimize.compiled.routine import Step
from bayesgp.optimize.compiled.tracing import TracedFunction, bind_traced
from bayesgp.optimize.compiled.writer import Unsupported


class _Request:
    """One of a prior's programs. Priors of one structure differ only in their real-valued data."""

    def __init__(self, prior: Hyperprior, name: str) -> None:
        self.structure, self.name = prior.structure, name
        self.data = [np.asarray(value) for _, value in prior.data]

    def __hash__(self) -> int:
        return hash((self.structure, self.name))

    def __eq__(self, other: Any) -> bool:
        return self.structure is other.structure and self.name == other.name

    @property
    def reals(self) -> list[Array]:
        return [np.array(value, float, order="C") for value in self.data if value.dtype.kind == "f"]

    def run(self, count: int, *arrays: Any) -> list[Any]:
        """Run the program on `count` vectors, which the real-valued data follow."""
        structure, reals = self.structure, iter(arrays[count:])
        data = [next(reals) if value.dtype.kind == "f" else value for value in self.data]
        layouts = (structure.u_layout, structure.theta_layout)
        parts = [
            part for x, layout in zip(arrays[:count], layouts, strict=False) for part in split(x, layout)
        ]
        outputs = bind_traced(structure.programs[self.name], data)(*parts)
        return [np.concatenate([np.asarray(part, dtype=object).ravel() for part in outputs])]


@lru_cache(maxsize=128)
def _function(request: _Request, sizes: tuple[int, ...]) -> TracedFunction | None:
    shapes = [*((size,) for size in sizes), *(value.shape for value in request.reals)]
    try:
        return TracedFunction(partial(request.run, len(sizes)), shapes)
    except Unsupported:
        return None


def prior_step(prior: Hyperprior, name: str, inputs: Sequence[Array], out: Array) -> Step:
    """Make the step that runs one of the prior's programs on u, or on u and θ's gradient, into one vector."""
    request = _Request(prior, name)
    function = _function(request, tuple(map(len, inputs)))
    if function is None:
        raise Unsupported(f"an operation in the prior's {name}")
    return function.on([*inputs, *request.reals], [out])
