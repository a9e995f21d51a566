"""Recording a small NumPy function without branches, by running it once on arrays of stand-ins.

The record is a *tape*: one instruction for each operation on one number. `loops.tape` runs it, and
differentiates it by running it backwards, so that no model needs a compiler.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesgp.model.numeric.program import Program
from bayesgp.native.loops.codes import Op
from bayesgp.native.routine import Routine, address_of

_serials = count()


class Unsupported(Exception):
    """The function cannot run as machine code."""


class Node:
    """A number that is known only when the tape runs: an input, or an operation on nodes and floats."""

    __slots__ = ("a", "b", "operation", "serial")

    def __init__(self, operation: Op | None = None, a: Any = 0.0, b: Any = 0.0) -> None:
        self.operation, self.a, self.b, self.serial = operation, a, b, next(_serials)

    # Zeros are dropped, so that a product with a sparse matrix is short.
    def __add__(self, other: Any) -> Any:
        return Node(Op.ADD, self, other) if isinstance(other, Node) or other else self

    def __mul__(self, other: Any) -> Any:
        return Node(Op.MULTIPLY, self, other) if isinstance(other, Node) or other else 0.0

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise Unsupported("a branch on a number that is not known yet")


def _not(truth: Any) -> Node:
    return Node(Op.EQUAL, truth, 0.0)


def _where(truth: Any, yes: Any, no: Any) -> Node:
    return Node(Op.KEEP, yes, truth) + Node(Op.KEEP, no, _not(truth))


def _sign(x: Any) -> Node:
    return Node(Op.SUBTRACT, Node(Op.LESS, 0.0, x), Node(Op.LESS, x, 0.0))


#: What each ufunc does to one element.
_RULES: dict[str, Callable[..., Any]] = {op.name.lower(): partial(Node, op) for op in Op} | {
    "add": operator.add,
    "multiply": operator.mul,
    "negative": lambda x: x * -1.0,
    "reciprocal": lambda x: Node(Op.DIVIDE, 1.0, x),
    "square": lambda x: x * x,
    "power": lambda a, b: a * a if b == 2 else Node(Op.POWER, a, b),
    "sign": _sign,
    "absolute": lambda x: x * _sign(x),
    "minimum": lambda a, b: _where(Node(Op.LESS, b, a), b, a),
    "maximum": lambda a, b: _where(Node(Op.LESS, a, b), b, a),
    "expit": lambda x: Node(Op.DIVIDE, 1.0, 1.0 + Node(Op.EXP, x * -1.0)),
    "softplus": lambda x: Node(Op.LOGADDEXP, x, 0.0),
    "where": _where,
    "invert": _not,
    "bitwise_and": operator.mul,
    "bitwise_or": lambda a, b: _not(_not(a + b)),
    "not_equal": lambda a, b: _not(Node(Op.EQUAL, a, b)),
    "greater": lambda a, b: Node(Op.LESS, b, a),
    "greater_equal": lambda a, b: Node(Op.LESS_EQUAL, b, a),
}


class Traced(np.ndarray):
    """An array of nodes and plain numbers, on which NumPy's functions make more nodes."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul:
            return _traced(operator.matmul(*map(_plain, inputs)))
        if method == "reduce":
            axes = {key: options[key] for key in ("axis", "keepdims") if key in options}
            rule = np.frompyfunc(_RULES[ufunc.__name__], 2, 1, identity=ufunc.identity)
            return _traced(rule.reduce(_plain(inputs[0]), **axes))
        if method != "__call__" or options:
            raise Unsupported(ufunc.__name__)
        return _apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return _apply("where", *arguments)
        result = super().__array_function__(function, types, arguments, options)
        return _traced(result) if getattr(result, "dtype", None) == np.dtype(object) else result

    def __getitem__(self, index: Any) -> Any:
        return _traced(_plain(self)[index])

    def astype(self, dtype: Any) -> Any:  # type: ignore[override]
        """Stay real."""
        if np.dtype(dtype) not in (float, bool):
            raise Unsupported(f"numbers of type {dtype}")
        return self


def _plain(x: Any) -> np.ndarray:
    return np.asarray(x, dtype=object)


def _traced(x: Any) -> Traced:
    array = _plain(x)
    # Assigning to one cell of an object array stores a scalar array whole.
    if any(isinstance(cell, np.ndarray) for cell in array.flat):
        array = _plain([np.asarray(cell).item() for cell in array.flat]).reshape(array.shape)
    return array.view(Traced)


def _apply(name: str, *arrays: Any) -> Traced:
    return _traced(np.frompyfunc(_RULES[name], len(arrays), 1)(*map(_plain, arrays)))


def joined(parts: Sequence[Any]) -> Traced:
    """Put numbers and arrays, traced or not, into one vector."""
    return _traced(np.concatenate([_plain(part).ravel() for part in parts]))


def variables(size: int) -> Traced:
    """Make the inputs of a tape."""
    return _traced([Node() for _ in range(size)])


def is_constant(x: Any) -> bool:
    """Whether a number or an array depends on no input."""
    return not any(isinstance(number, Node) for number in _plain(x).flat)


def compose(x: Traced, inner: Routine, y: Any, c: Any = 0.0) -> Routine:
    """Return the routine x → inner(y) + c, where y and c were computed from the `variables` x."""
    inputs, outputs = x.tolist(), joined([y, c]).tolist()
    assert len(outputs) == inner.size + 1
    # Only what the outputs depend on is kept.
    reached, waiting = set(), outputs.copy()
    while waiting:
        if (n := waiting.pop()) not in reached:
            reached.add(n)
            waiting += (n.a, n.b) if isinstance(n, Node) else ()
    constants = [n for n in reached if not isinstance(n, Node)]
    steps = sorted((n for n in reached if isinstance(n, Node) and n.operation), key=lambda n: n.serial)
    place = {n: i for i, n in enumerate([*inputs, *constants, *steps])}
    code = np.array([(n.operation, place[n.a], place[n.b]) for n in steps], np.int64).reshape(-1, 3)
    fields = len(x), np.array(constants, float), code, np.array([place[n] for n in outputs], np.int64), inner
    return Routine(address_of("tape"), len(x), fields, inner.seconds)


def trace_program(program: Program, data: Sequence[Any], inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Run a program on traced inputs, or raise `Unsupported`."""
    names = {k: partial(_perform, v) if isinstance(v, partial) else v for k, v in program.names.items()}
    namespace: dict[str, Any] = names | {"np": _NUMPY}
    try:
        exec(program.source, namespace)
        return namespace["bind"](*data)(*inputs)
    # It may hold any of PyTensor's operations, and each refuses stand-ins in its own way.
    except Exception as error:
        raise Unsupported(str(error)) from error


def _vector(numbers: list[Any], dtype: str) -> Any:
    return joined(numbers) if any(isinstance(x, Traced) for x in numbers) else np.array(numbers, dtype)


_NUMPY = SimpleNamespace(**vars(np) | {"array": _vector})


def _perform(perform: partial[Any], *inputs: Any) -> Any:
    """Run an operation that has no form in NumPy. Those that only move or add numbers take any objects."""
    if not any(isinstance(x, Traced) for x in inputs):
        return perform(*inputs)
    if scalar := getattr(perform.args[0].op, "scalar_op", None):
        name = type(scalar).__name__.lower()
        if name in ("add", "mul"):
            return reduce(getattr(operator, name), map(_traced, inputs))
        return _apply(name, *inputs)
    return _traced(perform(*(_plain(x) if np.asarray(x).dtype.kind in "fO" else x for x in inputs)))
