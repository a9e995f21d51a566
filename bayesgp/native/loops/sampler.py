"""The two functions that nutpie calls. Their table holds a chain's counters, a matrix and a routine."""

import math
from typing import Any

import numpy as np
from numba import carray

from bayesgp.native.loops.codes import CREDIT, DRAWN, EARNED, Want
from bayesgp.native.loops.linalg import dot
from bayesgp.native.loops.memory import matrix, run, vector


def log_density(size: int, z: Any, gradient: Any, value: Any, table: Any) -> int:
    """Evaluate −routine(root z) and its gradient. nutpie takes a positive status for a divergence."""
    counters, root = vector(table, 0, np.int64), matrix(table, 1, np.float64)
    counters[CREDIT] -= 1
    x, out = np.empty(size), np.zeros(1 + size)
    for k in range(size):
        x[k], gradient[k] = dot(root[k], carray(z, size)), 0.0
    run(table, 2, Want.GRADIENT.value, x, out)
    value[0] = total = -out[0]
    for k in range(size):
        total += out[1 + k]
        for j in range(size):
            gradient[j] -= out[1 + k] * root[k, j]
    return 0 if math.isfinite(total) else 1


def keep(size: int, _: int, z: Any, out: Any, table: Any) -> int:
    """Count a draw, and keep it as it is."""
    counters = vector(table, 0, np.int64)
    counters[CREDIT] += counters[EARNED] if counters[CREDIT] >= 0 else 0
    counters[DRAWN] += 1
    for k in range(size):
        out[k] = z[k]
    return 0
