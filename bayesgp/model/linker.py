"""Turning a small PyTensor graph into a `Program`.

A prior's graph has a few dozen nodes. Numba takes 2 to 8 s to compile it, and PyTensor's interpreter
300 µs to run it, more than a whole GP evaluation on 50 rows. One line of NumPy per node has neither cost.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor
import scipy.special
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph, ancestors, rewrite_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.rewriting.shape import ShapeFeature
from pytensor.tensor.shape import SpecifyShape

from bayesgp.model.program import Frozen, Program

_OPERATORS = {"Add": " + ", "Mul": " * ", "Sub": " - ", "TrueDiv": " / "}


def shared_inputs(outputs: Sequence[Variable]) -> list[Variable]:
    """List the data variables that the outputs depend on."""
    return [v for v in ancestors(outputs) if isinstance(v, SharedVariable)]


def evaluate(output: Variable) -> Any:
    """Evaluate a graph of constants and data once."""
    if isinstance(output, SharedVariable | Constant):
        return output.get_value() if isinstance(output, SharedVariable) else output.data
    data = shared_inputs([output])
    return link(data, [], [output]).bind([v.get_value() for v in data])()[0]


def freeze(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Frozen:
    """Make a function of `inputs`, which may be random variables, at the data's present values."""
    data = [v for v in ancestors(outputs, blockers=inputs) if isinstance(v, SharedVariable)]
    return Frozen(link(data, inputs, outputs), [v.get_value() for v in data])


def link(data: Sequence[Variable], inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Program:
    """Write the program for `outputs`; `data` are given once, `inputs` at every call."""
    # A random variable may be there for its shape alone, which a fixed generator does not change.
    roots = ancestors(outputs, blockers=inputs)
    generators = [v for v in roots if isinstance(v.type, RandomGeneratorType) and not v.owner]
    generators = [v for v in generators if v not in data]
    graph = FunctionGraph([*data, *inputs, *generators], list(outputs), clone=True, features=[ShapeFeature()])
    with pytensor.config.change_flags(cxx=""):
        include = (
            "inline_ofg_expansion",
            "canonicalize",
            "stabilize",
            "local_check_parameter_to_ninf_switch",
        )
        rewrite_graph(graph, include=include)
    names: dict[str, Any] = {}
    known = {variable: f"v{i}" for i, variable in enumerate(graph.inputs)}
    arguments = [known[variable] for variable in graph.inputs[: len(data) + len(inputs)]]
    varying = set(graph.inputs[len(data) : len(arguments)])

    def name(thing: Any) -> str:
        if isinstance(thing, Variable) and not isinstance(thing, Constant):
            return known[thing]
        if isinstance(thing, Constant):
            thing = thing.data[()] if isinstance(thing.data, np.ndarray) else thing.data
        names[f"c{len(names)}"] = thing
        return f"c{len(names) - 1}"

    setup = [
        f"    {known[variable]} = np.random.default_rng(0)" for variable in graph.inputs[len(arguments) :]
    ]
    body = []
    for node in graph.toposort():
        expression = _expression(node, [name(x) for x in node.inputs], name)
        known |= {output: f"v{len(known) + i}" for i, output in enumerate(node.outputs)}
        line = f"{', '.join(known[output] for output in node.outputs)} = {expression}"
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            body.append(f"        {line}")
        else:
            setup.append(f"    {line}")
    lines = [
        f"def bind({', '.join(arguments[: len(data)])}):",
        *setup,
        f"    def run({', '.join(arguments[len(data) :])}):",
        *body,
        f"        return ({''.join(name(output) + ', ' for output in graph.outputs)})",
        "    return run",
    ]
    return Program("\n".join(lines), names)


def _expression(node: Apply, arguments: list[str], name: Callable[[Any], str]) -> str:
    """Write one node; an Op with no short form here runs its own Python implementation."""
    op, joined = node.op, ", ".join(arguments)
    doubles = all(getattr(v.type, "dtype", None) == "float64" for v in node.outputs)
    if isinstance(op, Elemwise):
        kind = type(op.scalar_op).__name__
        exact = doubles and any(v.type.dtype == "float64" for v in node.inputs)
        if kind == "Switch":
            return f"np.where({joined}).astype({node.outputs[0].type.dtype!r})"
        # Python works from the left, so one of the first two operands must already be a double.
        if kind in _OPERATORS and any(v.type.dtype == "float64" for v in node.inputs[:2]):
            return _OPERATORS[kind].join(arguments)
        path, arity, _ = getattr(op.scalar_op, "nfunc_spec", None) or ("", -1, 0)
        if arity == len(arguments) and (exact or node.outputs[0].type.dtype == "bool"):
            module = scipy.special if path.startswith("scipy.special.") else np
            return f"{name(getattr(module, path.rpartition('.')[2]))}({joined})"
    elif isinstance(op, DimShuffle) and op.is_expand_dims:
        return f"{arguments[0]}[{name(tuple(None if axis == 'x' else slice(None) for axis in op.new_order))}]"
    elif isinstance(op, DimShuffle) and not op.new_order:
        return f"{arguments[0]}[{name((0,) * op.input_ndim)}]"
    elif isinstance(op, Sum) and doubles:
        return f"np.add.reduce({joined}, {name(op.axis)})"
    elif isinstance(op, MakeVector):
        return f"np.array([{joined}], {op.dtype!r})"
    elif isinstance(op, SpecifyShape | ScalarFromTensor | TensorFromScalar):
        return arguments[0]
    elif isinstance(op, Join) and node.outputs[0].ndim == 1:
        return f"np.concatenate([{joined}])"
    # A node on fresh inputs, so that the program does not keep the whole graph alive.
    alone = Apply(op, [x.type() for x in node.inputs], [x.type() for x in node.outputs])
    return f"{name(partial(_perform, alone))}({joined})"


def _perform(node: Apply, *inputs: Any) -> Any:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    arrays = [
        np.asarray(x) if hasattr(v.type, "shape") else x for x, v in zip(inputs, node.inputs, strict=True)
    ]
    node.op.perform(node, arrays, storage)
    return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]
