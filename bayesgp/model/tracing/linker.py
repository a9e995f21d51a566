"""Turning a small PyTensor graph into a `Program`.

A prior's graph has a few dozen nodes. Numba takes 2 to 8 s to compile it, and PyTensor's interpreter
300 µs to run it, more than a whole GP evaluation on 50 rows. One line of NumPy per node has neither cost.
A graph that is no straight line, such as one with a branch or a loop, is left to PyTensor.
"""

import pickle
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy.sparse
import scipy.special
from pytensor.compile import SharedVariable
from pytensor.compile.inner_function import HasInnerFunction
from pytensor.compile.ops import ViewOp
from pytensor.graph import FunctionGraph, Op, ancestors, graph_replace, rewrite_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.c.op import COp
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.shape import ShapeFeature
from pytensor.tensor.shape import SpecifyShape
from pytensor.xtensor.type import XTensorType, as_xtensor

from bayesgp._types import Array
from bayesgp.model.numeric.program import Frozen, Program


def _clip(x: Array, low: Array, high: Array) -> Array:
    """PyMC leaves the upper end open by clip(x, low, x). Unlike in NumPy, the lower end then wins."""
    return np.clip(x, low, high) if np.all(low <= high) else np.where(x < low, low, np.minimum(x, high))


_LOWERING = ("lower_xtensor", "inline_ofg_expansion")
_TUNING = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
_OPERATORS = {"Add": " + ", "Mul": " * ", "Sub": " - ", "TrueDiv": " / "}
#: In Python, PyTensor runs the first five one cell at a time, and keeps a whole number's reciprocal whole.
_VECTORIZED: dict[str, Callable[..., Any]] = {
    "Clip": _clip,
    "Second": lambda *both: np.broadcast_arrays(*both)[1],
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Softplus": partial(np.logaddexp, 0.0),
    "Reciprocal": lambda x: 1 / np.asarray(x, float),
}
_GRAPHS = threading.RLock()


@contextmanager
def graph_work() -> Iterator[None]:
    """Work on graphs in double precision, and one thread at a time.

    PyTensor and PyMC change the process's settings and warning filters for a moment as they work. Two threads
    doing so would each restore the other's. Noting where each variable was made takes a tenth of the time.
    """
    with _GRAPHS, pytensor.config.change_flags(floatX="float64", traceback__limit=0):
        yield


class Keyed:
    """Arguments for a cached function, which are equal if their keys are."""

    def __init__(self, key: Hashable, *arguments: Any) -> None:
        self.key, self.arguments = key, arguments

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self.key == other.key


def cached[T](function: Callable[..., T], key: Hashable, *arguments: Any) -> T:
    """Call a function, or return what it gave for the same key."""
    keyed = Keyed(key, *arguments)
    try:
        return _call(function, keyed)
    finally:
        # The cache keeps its keys, and must not keep a user's model alive.
        keyed.arguments = ()


@lru_cache(maxsize=256)
def _call(function: Callable[..., Any], keyed: Keyed) -> Any:
    return function(*keyed.arguments)


def outline(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Hashable:
    """Return a key that graphs share if they compute the same from their inputs."""
    tokens: dict[Variable, Hashable] = {v: (v.type, i) for i, v in enumerate(inputs)}

    def token(variable: Variable) -> Hashable:
        content = _content(variable.data) if isinstance(variable, Constant) else None
        return tokens.get(variable) or (variable.type, content)

    nodes: list[Hashable] = []
    for node in toposort(outputs, blockers=inputs):
        nodes.append((node.op, *map(token, node.inputs)))
        for i, output in enumerate(node.outputs):
            tokens.setdefault(output, (len(nodes), i))
    return tuple(v.type for v in inputs), tuple(nodes), tuple(map(token, outputs))


def _content(value: Any) -> Hashable:
    """Identify a value by all that it holds; the repr of a sparse matrix, for one, gives only its size."""
    return np.shape(value), value.tobytes() if isinstance(value, np.ndarray) else pickle.dumps(value)


def shared_inputs(outputs: Sequence[Variable]) -> list[Variable]:
    """List the data variables that the outputs depend on."""
    return [v for v in ancestors(outputs) if isinstance(v, SharedVariable)]


def unlabelled(variable: Variable) -> Variable:
    """Return a variable of `pymc.dims` as a plain tensor, and any other as it is."""
    return variable.values if isinstance(variable.type, XTensorType) else variable


def gradient(cost: Variable, inputs: Sequence[Variable]) -> list[Variable]:
    """Differentiate a scalar. Ops on labelled tensors have no gradients, so they are made plain first."""
    if not inputs:
        return []
    if not any(isinstance(v.type, XTensorType) for v in ancestors([cost])):
        return pt.grad(cost, list(inputs), disconnected_inputs="ignore")
    plain = {v: unlabelled(v).type() for v in inputs}
    relabelled = {v: x if v.type == x.type else as_xtensor(x, v.type.dims) for v, x in plain.items()}
    cost = graph_replace(cost, relabelled, strict=False)
    graph = FunctionGraph(outputs=[cost], clone=True, copy_inputs=False)
    rewrite_graph(graph, include=("lower_xtensor",))
    parts = pt.grad(graph.outputs[0], list(plain.values()), disconnected_inputs="ignore")
    return graph_replace(parts, {x: unlabelled(v) for v, x in plain.items()}, strict=False)


def evaluate(output: Variable) -> Any:
    """Evaluate a graph of constants and data once."""
    if isinstance(output, SharedVariable | Constant):
        return output.get_value() if isinstance(output, SharedVariable) else output.data
    data = shared_inputs([output])
    return link(data, [], [output]).bind([v.get_value() for v in data])()[0]


def fixed_value(data: Any, name: str) -> Array:
    """Evaluate an expression of data, refusing one that is random."""
    if pm.pytensorf.rvs_in_graph(data):
        raise ValueError(f"{name} depends on random variables. It must be fixed data: an array or pm.Data.")
    return np.asarray(evaluate(data), dtype=float)


def shape_of(variable: Any) -> tuple[int, ...]:
    """Find a tensor's shape without compiling."""
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(int(size) for size in evaluate(variable.shape))


def freeze(inputs: Sequence[Variable], outputs: Sequence[Variable], tuned: bool = True) -> Frozen:
    """Make a function of `inputs`, which may be random variables, at the data's present values."""
    data = [
        v for v in ancestors(outputs, blockers=inputs) if isinstance(v, SharedVariable) and v not in inputs
    ]
    return Frozen(link(data, inputs, outputs, tuned), [v.get_value() for v in data])


def link(
    data: Sequence[Variable], inputs: Sequence[Variable], outputs: Sequence[Variable], tuned: bool = True
) -> Program:
    """Write the program for `outputs`; `data` are given once, `inputs` at every call.

    Having PyTensor rewrite the graph takes most of the time, so a program for a few calls is not `tuned`.
    """
    return cached(_link, (len(data), tuned, outline(outputs, [*data, *inputs])), data, inputs, outputs, tuned)


@graph_work()
def _link(
    data: Sequence[Variable], inputs: Sequence[Variable], outputs: Sequence[Variable], tuned: bool
) -> Program:
    # A random variable may be there for its shape alone, which a fixed generator does not change.
    roots = ancestors(outputs, blockers=inputs)
    generators = [v for v in roots if isinstance(v.type, RandomType) and not v.owner]
    generators = [v for v in generators if v not in (*data, *inputs)]
    graph = FunctionGraph(
        [*data, *inputs, *generators], list(outputs), clone=True, features=[ShapeFeature()] * tuned
    )
    rewrite_graph(graph, include=_LOWERING + _TUNING * tuned)
    if not all(_runs_alone(node.op) for node in graph.apply_nodes):
        fresh = {variable: variable.type() for variable in graph.inputs}
        function = _Function(list(fresh.values()), graph_replace(graph.outputs, fresh, strict=False))
        source = "def bind(*data):\n    return lambda *inputs: function(*data, *inputs, *generators)"
        return Program(
            source, {"function": function, "generators": [np.random.default_rng(0)] * len(generators)}
        )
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


def _runs_alone(op: Op) -> bool:
    """Whether calling `perform` is all that PyTensor itself would do to run the Op in Python."""
    return type(op).make_thunk in (Op.make_thunk, COp.make_thunk, HasInnerFunction.make_thunk)


@dataclass(frozen=True, eq=False)
class _Function:
    """A graph that PyTensor compiles, at the first call in each process."""

    inputs: list[Variable]
    outputs: list[Variable]

    @cached_property
    def _compiled(self) -> Callable[..., list[Any]]:
        return pytensor.function(
            self.inputs,
            self.outputs,
            mode="FAST_COMPILE",
            on_unused_input="ignore",
            allow_input_downcast=True,
        )

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self._compiled(*inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.inputs, self.outputs)


def _expression(node: Apply, arguments: list[str], name: Callable[[Any], str]) -> str:
    """Write one node; an Op with no short form here runs its own Python implementation."""
    op, joined = node.op, ", ".join(arguments)
    core = getattr(op, "core_op", op)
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
    elif isinstance(op, DimShuffle) and op.is_transpose:
        return f"{arguments[0]}.transpose({name(op.new_order)})"
    elif isinstance(core, Dot) and doubles:
        return " @ ".join(arguments)
    elif isinstance(op, Sum) and doubles:
        return f"np.add.reduce({joined}, {name(op.axis)})"
    elif isinstance(op, MakeVector):
        return f"np.array([{joined}], {op.dtype!r})"
    elif isinstance(core, ViewOp | SpecifyShape | ScalarFromTensor | TensorFromScalar):
        return arguments[0]
    elif isinstance(op, Join) and node.outputs[0].ndim == 1:
        return f"np.concatenate([{joined}])"
    # A node on fresh inputs, so that the program does not keep the whole graph alive.
    alone = Apply(op, [x.type() for x in node.inputs], [x.type() for x in node.outputs])
    return f"{name(partial(_perform, alone))}({joined})"


def _perform(node: Apply, *inputs: Any) -> Any:
    if isinstance(node.op, Elemwise) and (function := _VECTORIZED.get(type(node.op.scalar_op).__name__)):
        return np.asarray(function(*inputs)).astype(node.outputs[0].type.dtype, copy=False)
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    arrays = [
        np.asarray(x) if hasattr(v.type, "shape") and not scipy.sparse.issparse(x) else x
        for x, v in zip(inputs, node.inputs, strict=True)
    ]
    node.op.perform(node, arrays, storage)
    return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]
