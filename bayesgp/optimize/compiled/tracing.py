"""Compiling a small NumPy function without branches, by running it once on arrays of stand-ins."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.model.numeric.program import Program
from bayesgp.optimize.compiled.routine import Routine, Step
from bayesgp.optimize.compiled.writer import REAL, Unsupported, Value, Writer


def _test(relation: str) -> Callable[..., Value]:
    """Truth is kept as 1.0 or 0.0, so that every number is a real."""
    return lambda w, a, b: w.where(w.emit("i1", f"fcmp {relation} {a}, {b.name}"), 1.0, 0.0)


def _library(name: str) -> Callable[..., Value]:
    return lambda w, *arguments: w.math(name, *arguments)


def _softplus(w: Writer, x: Value) -> Value:
    return w.where(x > 0, x, 0.0) + w.math("log1p", w.math("exp", -w.math("llvm.fabs", x)))


def _power(w: Writer, x: Value, exponent: Value) -> Value:
    return x * x if exponent.name == w.cast(2, REAL).name else w.math("pow", x, exponent)


#: What each ufunc does to one element.
_RULES: dict[str, Callable[..., Value]] = {
    "add": lambda w, a, b: a + b,
    "subtract": lambda w, a, b: a - b,
    "multiply": lambda w, a, b: a * b,
    "divide": lambda w, a, b: a / b,
    "negative": lambda w, x: -x,
    "reciprocal": lambda w, x: 1 / x,
    "square": lambda w, x: x * x,
    "power": _power,
    "minimum": lambda w, a, b: w.minimum(a, b),
    "maximum": lambda w, a, b: w.where(a < b, b, a),
    "sign": lambda w, x: w.where(x > 0, 1.0, w.where(x < 0, -1.0, x)),
    "expit": lambda w, x: 1 / (1 + w.math("exp", -x)),
    "softplus": _softplus,
    "where": lambda w, truth, yes, no: w.where(truth > 0, yes, no),
    "bitwise_and": lambda w, a, b: a * b,
    "bitwise_or": lambda w, a, b: a + b - a * b,
    "invert": lambda w, x: 1 - x,
    "absolute": _library("llvm.fabs"),
    "sqrt": _library("llvm.sqrt"),
    "equal": _test("oeq"),
    "not_equal": _test("une"),
    "less": _test("olt"),
    "less_equal": _test("ole"),
    "greater": _test("ogt"),
    "greater_equal": _test("oge"),
    **{
        name: _library(name) for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "erfc")
    },
}


class Traced(np.ndarray):
    """An array of `Value` objects and plain numbers, on which NumPy's functions write instructions."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul:
            return _traced(operator.matmul(*map(_plain, inputs)))
        if method == "reduce":
            axes = {key: options[key] for key in ("axis", "keepdims") if key in options}
            rule = np.frompyfunc(partial(_element, ufunc.__name__), 2, 1, identity=ufunc.identity)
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
    return _plain(x).view(Traced)


def _element(name: str, *numbers: Any) -> Any:
    writer = next((x.writer for x in numbers if isinstance(x, Value)), None)
    if writer is None:
        return float(getattr(np, name)(*numbers))
    return _RULES[name](writer, *(writer.cast(x, REAL) for x in numbers))


def _apply(name: str, *arrays: Any) -> Traced:
    return _traced(np.frompyfunc(partial(_element, name), len(arrays), 1)(*map(_plain, arrays)))


class TracedFunction:
    """A function from arrays of given shapes to a few others, compiled."""

    def __init__(self, function: Callable[..., Sequence[Any]], shapes: Sequence[tuple[int, ...]]) -> None:
        w = Writer()
        inputs = []
        for position, shape in enumerate(shapes):
            (source,) = w.arrays(f"in{position}")
            inputs.append(_traced([source[i] for i in range(int(np.prod(shape)))]).reshape(shape))
        try:
            outputs = [_plain(output).ravel() for output in function(*inputs)]
            for position, output in enumerate(outputs):
                (target,) = w.arrays(f"out{position}")
                for i, number in enumerate(output):
                    target[i] = number
        # The function may hold any of PyTensor's operations, and each refuses stand-ins in its own way.
        except Exception as error:
            raise Unsupported(str(error)) from error
        self._sizes = [array.size for array in (*inputs, *outputs)]
        self._routine = Routine(w, optimize=False)

    def on(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Step:
        """Make the step that reads `inputs` and fills `outputs`."""
        if [array.size for array in (*inputs, *outputs)] != self._sizes:
            raise ValueError("The arrays do not have the sizes that the function was traced with.")
        named = {f"in{i}": x for i, x in enumerate(inputs)} | {f"out{i}": x for i, x in enumerate(outputs)}
        return self._routine.on(**named)


def bind_traced(program: Program, data: Sequence[Any]) -> Callable[..., tuple[Any, ...]]:
    """Bind a program as `Program.bind` does, but so that it takes `Traced` arrays."""
    numpy = SimpleNamespace(**vars(np) | {"array": _vector})
    names = {k: partial(_node, v) if isinstance(v, partial) else v for k, v in program.names.items()}
    namespace: dict[str, Any] = names | {"np": numpy}
    exec(program.source, namespace)
    return namespace["bind"](*data)


def _vector(numbers: list[Any], dtype: str) -> Any:
    return np.stack(numbers) if any(isinstance(x, Traced) for x in numbers) else np.array(numbers, dtype)


def _node(perform: partial[Any], *inputs: Any) -> Any:
    """Run an operation that has no form in NumPy. Those that only move or add numbers take any objects."""
    if not any(isinstance(x, Traced) for x in inputs):
        return perform(*inputs)
    if scalar := getattr(perform.args[0].op, "scalar_op", None):
        name = type(scalar).__name__.lower()
        if name in ("add", "mul"):
            return reduce(getattr(operator, name), map(_traced, inputs))
        return _apply(name, *inputs)
    return _traced(perform(*(_plain(x) if np.asarray(x).dtype.kind in "fO" else x for x in inputs)))
