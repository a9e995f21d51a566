"""What a tensor's graph shows of it: its Op, its sign, and whether it is one value throughout."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape

from bayesgp.model.tracing.linker import evaluate

_NEVER_NEGATIVE = ("Sqrt", "Exp", "Abs", "Softplus", "Sigmoid", "Softmax")
_IF_NO_INPUT_IS = ("Add", "Mul", "TrueDiv", "Reciprocal", "Sum", "Prod", "MakeVector", "Maximum", "Minimum")
_IF_THE_FIRST_IS_NOT = (
    *("Pow", "Cast", "Identity", "ViewOp", "DimShuffle", "SpecifyShape", "Reshape"),
    *("Subtensor", "AdvancedSubtensor", "TensorFromXTensor"),
)


def operation(node: Variable) -> str | None:
    """Name the Op that makes a node; for an elementwise or batched one, its core."""
    op = node.owner and node.owner.op
    return (
        type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__
        if op
        else None
    )


def never_negative(model: pm.Model, node: Variable) -> bool:
    """Whether the node is sure to be at least zero, whatever the model's variables are."""
    if node in model.rvs_to_transforms:
        return _keeps_positive(model, model.rvs_to_transforms[node], node)
    if not pm.pytensorf.rvs_in_graph(node):
        return bool(np.all(evaluate(node) >= 0))
    name, inputs = operation(node), node.owner.inputs
    if is_square(node):
        return True
    if name in _IF_NO_INPUT_IS:
        return all(never_negative(model, x) for x in inputs)
    return name in _NEVER_NEGATIVE or (name in _IF_THE_FIRST_IS_NOT and never_negative(model, inputs[0]))


def is_square(node: Variable) -> bool:
    """Whether the node is the square of its first input."""
    exponent = node.owner.inputs[1] if operation(node) == "Pow" else None
    return operation(node) == "Sqr" or (isinstance(exponent, Constant) and bool(np.all(exponent.data == 2)))


def _keeps_positive(model: pm.Model, transform: Any, rv: Variable) -> bool:
    # The first of a chain is the last on the way back, and so sets the range.
    transform = getattr(transform, "transform_list", [transform])[0]
    if hasattr(transform, "args_fn"):
        lower = transform.args_fn(*rv.owner.inputs)[0]
        return lower is not None and never_negative(model, pt.as_tensor(lower))
    return getattr(transform, "name", None) in ("log", "log_exp_m1", "logodds", "simplex")


def settled(value: Any) -> Any:
    """Return a scalar or vector: as numbers if nothing random enters it."""
    value = pt.as_tensor(value)
    value = value.ravel() if value.ndim > 1 else value
    return value if pm.pytensorf.rvs_in_graph(value) else np.asarray(evaluate(value), dtype=float)[()]


def uniform(node: Variable) -> Any:
    """Return the scalar that fills a tensor, or None if its entries may differ."""
    if node.ndim == 0:
        return node
    op = node.owner and node.owner.op
    if isinstance(op, Alloc | DimShuffle | SpecifyShape):
        return uniform(node.owner.inputs[0])
    if all(node.type.broadcastable):
        return node.squeeze()
    if isinstance(op, Elemwise):
        inputs = [uniform(x) for x in node.owner.inputs]
        return None if any(x is None for x in inputs) else op(*inputs)
    return None


def collapsed(vector: Variable) -> Variable:
    """Return one value if all rows share it, else one per row."""
    return vector if (scalar := uniform(vector)) is None else scalar
