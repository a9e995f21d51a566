"""The surrogate of the log evidence, which `methods.nuts.surrogate.interpolant` fits."""

import math
from typing import Any

import numpy as np

from bayesgp.native.loops.codes import Want
from bayesgp.native.loops.linalg import decay, dot
from bayesgp.native.loops.memory import matrix, vector


def interpolant(table: Any, want: Any, z: Any, out: Any) -> None:
    """Evaluate factor · softmin(f(x), ceiling) at x = metric (z − center), as a `Routine`.

        f(x) = level + slope · x + ½ xᵀ hessian x + Σᵢ wᵢ k(rᵢ) + wᵢ′ · ∂k(rᵢ)/∂pointᵢ

    where k(r) = (1 + r + r²/3) exp(−r), rᵢ = |x − pointᵢ|, and w and w′ are the rows of `weights`.
    """
    center, metric = vector(table, 0, np.float64), matrix(table, 1, np.float64)
    slope, hessian = vector(table, 2, np.float64), matrix(table, 3, np.float64)
    points, weights = matrix(table, 4, np.float64), matrix(table, 5, np.float64)
    level, ceiling, factor = vector(table, 6, np.float64)
    size, count = points.shape
    short, long = np.zeros((3, size)), np.zeros((4 + size, count))
    shifted, x, d_x = short[0], short[1], short[2]
    kernel, along, first, second, gaps = long[0], long[1], long[2], long[3], long[4:]
    for k in range(size):
        shifted[k] = z[k] - center[k]
    for k in range(size):
        x[k] = x_k = dot(metric[k], shifted)
        for i in range(count):
            gaps[k, i] = gap = x_k - points[k, i]
            kernel[i] += gap * gap
            along[i] += gap * weights[1 + k, i]
    for i in range(count):
        r = math.sqrt(kernel[i])
        third = decay(r) * (1 / 3)
        kernel[i], first[i] = third * (3 + 3 * r + r * r), third * (1 + r)
        second[i] = first[i] * weights[0, i] + third * along[i]
    value = level + dot(kernel, weights[0]) + dot(first, along)
    for k in range(size):
        bend = dot(hessian[k], x)
        value += (slope[k] + bend / 2) * x[k]
        d_x[k] = slope[k] + bend + dot(first, weights[1 + k]) - dot(second, gaps[k])

    lesser = math.exp(-abs(ceiling - value))
    out[0] = factor * (min(value, ceiling) - math.log1p(lesser))
    gain = factor * (1.0 if value < ceiling else lesser) / (1 + lesser)
    for k in range(size if want[0] == Want.GRADIENT else 0):
        out[1 + k] = 0.0
        for j in range(size):
            out[1 + k] += gain * metric[j, k] * d_x[j]
