"""Running a tape around another routine, and differentiating it in reverse (Griewank & Walther, 2008)."""

import math
from typing import Any

import numpy as np
from numba import carray
from numba.extending import register_jitable

from bayesgp.native.loops.codes import Op, Want
from bayesgp.native.loops.memory import OPTIONS, matrix, run, vector, whole


def tape(table: Any, want: Any, x: Any, out: Any) -> None:
    """Evaluate the `Routine` that `tracing.compose` makes.

    The registers hold the inputs, then the constants, then the result of each instruction.
    """
    size, constants = whole(table, 0), vector(table, 1, np.float64)
    code, places = matrix(table, 2, np.int64), vector(table, 3, np.int64)
    first, inner = size + len(constants), len(places) - 1
    registers, partials, y = np.empty(first + len(code)), np.empty((len(code), 2)), np.empty(inner)
    for i in range(first):
        registers[i] = x[i] if i < size else constants[i - size]
    for i in range(len(code)):
        a, b = registers[code[i, 1]], registers[code[i, 2]]
        registers[first + i], partials[i, 0], partials[i, 1] = _apply(code[i, 0], a, b)
    for k in range(inner):
        y[k] = registers[places[k]]
    result = np.zeros(1 + inner) if want[0] == Want.GRADIENT else carray(out, 1)
    run(table, 4, want[0], y, result)
    out[0] = result[0] if want[0] == Want.TERMS else result[0] + registers[places[inner]]
    if want[0] != Want.GRADIENT:
        return

    adjoints = np.zeros(len(registers))
    adjoints[places[inner]] = 1.0
    for k in range(inner):
        adjoints[places[k]] += result[1 + k]
    for i in range(len(code) - 1, -1, -1):
        adjoint = adjoints[first + i]
        # The side of a `where` that was not taken may hold NaN, which must not spread.
        if adjoint != 0:
            adjoints[code[i, 1]] += adjoint * partials[i, 0]
            adjoints[code[i, 2]] += adjoint * partials[i, 1]
    for i in range(size):
        out[1 + i] = adjoints[i]


@register_jitable(**OPTIONS, forceinline=True)
def _apply(op: int, a: float, b: float) -> tuple[float, float, float]:
    """Return an operation's result, and its derivatives for a and b."""
    if op == Op.ADD:
        return a + b, 1.0, 1.0
    if op == Op.SUBTRACT:
        return a - b, 1.0, -1.0
    if op == Op.MULTIPLY:
        return a * b, b, a
    if op == Op.DIVIDE:
        return a / b, 1 / b, -(a / b) / b
    if op == Op.EXP:
        v = math.exp(a)
        return v, v, 0.0
    if op == Op.LOG:
        return math.log(a), 1 / a, 0.0
    if op == Op.EXPM1:
        return math.expm1(a), math.exp(a), 0.0
    if op == Op.LOG1P:
        return math.log1p(a), 1 / (1 + a), 0.0
    if op == Op.EXPREL:
        v = math.expm1(a) / a if a else 1.0
        # Near zero, the formula for the slope cancels, and its series takes over.
        return v, v - (v - 1) / a if abs(a) > 1e-5 else 1 / 2 + a / 3, 0.0
    if op == Op.LOGADDEXP:
        lesser = math.exp(-abs(a - b))
        small, large = lesser / (1 + lesser), 1 / (1 + lesser)
        return (a + math.log1p(lesser), large, small) if a > b else (b + math.log1p(lesser), small, large)
    if op == Op.SQRT:
        return math.sqrt(a), 0.5 / math.sqrt(a), 0.0
    if op == Op.POWER:
        v = a**b
        return v, b * a ** (b - 1), v * math.log(a) if a else 0.0
    if op == Op.SIN:
        return math.sin(a), math.cos(a), 0.0
    if op == Op.COS:
        return math.cos(a), -math.sin(a), 0.0
    if op == Op.TANH:
        return math.tanh(a), 1 - math.tanh(a) ** 2, 0.0
    if op == Op.ERF:
        return math.erf(a), 2 / math.sqrt(math.pi) * math.exp(-a * a), 0.0
    if op == Op.ERFC:
        return math.erfc(a), -2 / math.sqrt(math.pi) * math.exp(-a * a), 0.0
    if op == Op.KEEP:
        return (a, 1.0, 0.0) if b != 0 else (0.0, 0.0, 0.0)
    if op == Op.LESS:
        return 1.0 if a < b else 0.0, 0.0, 0.0
    if op == Op.LESS_EQUAL:
        return 1.0 if a <= b else 0.0, 0.0, 0.0
    return 1.0 if a == b else 0.0, 0.0, 0.0
