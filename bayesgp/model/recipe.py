"""Whether a model is still the one that `gp_model` built."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorType

from bayesgp.data.training import Scales


def same_density(model: pm.Model, other: pm.Model) -> bool:
    """Whether two models on the same rows have one prior. Variables that it does not use do not count."""
    numbers: dict[Hashable, int] = {}
    return _outline(model, numbers) == _outline(other, numbers)


def _outline(model: pm.Model, numbers: dict[Hashable, int]) -> list[int]:
    """Number the likelihood's parameters and the potentials, so that equal graphs get equal numbers."""
    seen: dict[Variable, int] = {}

    def number(variable: Variable) -> int:
        node = variable.owner
        if node and isinstance(node.op, ViewOp):
            return number(node.inputs[0])
        if variable not in seen:
            key: Any = None
            if node:
                key = (str(node.op), variable.index, *map(number, node.inputs))
            elif isinstance(variable.type, TensorType) and isinstance(variable, Constant | SharedVariable):
                value = variable.data if isinstance(variable, Constant) else variable.get_value()
                key = (value.shape, value.tobytes())
            if variable in model.free_RVs:
                key = (key, variable.name, type(model.rvs_to_transforms[variable]))
            seen[variable] = numbers.setdefault(key, len(numbers))
        return seen[variable]

    return [number(variable) for variable in (model.observed_RVs[0].owner.inputs[1], *model.potentials)]


def has_scales(model: pm.Model, scales: Scales) -> bool:
    """Whether a `gp_model`'s scales are still those of its data, so that other rows may replace them."""
    return all(
        isinstance(model[name], SharedVariable) and np.allclose(model[name].get_value(), value, 1e-12, 0)
        for name, value in scales._asdict().items()
        if name in model.named_vars
    )
