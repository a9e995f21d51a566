"""Telling from its graph that a value cannot be negative."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesgp.model.tracing.linker import evaluate

_NEVER_NEGATIVE = ("Sqr", "Sqrt", "Exp", "Abs", "Softplus", "Sigmoid", "Softmax")
_IF_NO_INPUT_IS = ("Add", "Mul", "TrueDiv", "Reciprocal", "Sum", "Prod", "MakeVector", "Maximum", "Minimum")
_IF_THE_FIRST_IS_NOT = (
    *("Pow", "Cast", "Identity", "ViewOp", "DimShuffle", "SpecifyShape", "Reshape"),
    *("Subtensor", "AdvancedSubtensor", "TensorFromXTensor"),
)


def operation(node: Variable) -> str | None:
    """Name the Op that makes a node; for an elementwise one, its scalar Op."""
    return type(getattr(node.owner.op, "scalar_op", node.owner.op)).__name__ if node.owner else None


def never_negative(model: pm.Model, node: Variable) -> bool:
    """Whether the node is sure to be at least zero, whatever the model's variables are."""
    if node in model.rvs_to_transforms:
        return _keeps_positive(model, model.rvs_to_transforms[node], node)
    if not pm.pytensorf.rvs_in_graph(node):
        return bool(np.all(evaluate(node) >= 0))
    name, inputs = operation(node), node.owner.inputs
    if name in _IF_NO_INPUT_IS:
        return all(never_negative(model, x) for x in inputs)
    return name in _NEVER_NEGATIVE or (name in _IF_THE_FIRST_IS_NOT and never_negative(model, inputs[0]))


def _keeps_positive(model: pm.Model, transform: Any, rv: Variable) -> bool:
    # The first of a chain is the last on the way back, and so sets the range.
    transform = getattr(transform, "transform_list", [transform])[0]
    if hasattr(transform, "args_fn"):
        lower = transform.args_fn(*rv.owner.inputs)[0]
        return lower is not None and never_negative(model, pt.as_tensor(lower))
    return getattr(transform, "name", None) in ("log", "log_exp_m1", "logodds", "simplex")
