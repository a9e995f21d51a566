"""The evidence by exact GPs on cells of neighboring rows.

With a few rows S scattered over the table, p(y) ≈ p(y_S) Π p(y_cell | y_S): a proper density, in the manner
of Vecchia (1988). The cells see the finest detail that the rows hold, and S what is longer than a cell.
"""

from typing import NamedTuple

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.base import Gradient
from bayesgp.solvers.exact import Exact

SHARED_ROWS, CELL_ROWS = 200, 400


class Evidence(NamedTuple):
    """−log p(y | θ), its derivatives, and the largest variance added to a diagonal."""

    nle: float
    gradient: Gradient
    jitter: float


def split(Z: Array, rows: Index, count: int) -> list[Index]:
    """Cut the rows into `count` cells of equal size, each time across the column that varies most."""
    if count == 1:
        return [rows]
    rows = rows[np.argsort(Z[rows, Z[rows].std(axis=0).argmax()], kind="stable")]
    half = count // 2
    cut = len(rows) * half // count
    return split(Z, rows[:cut], half) + split(Z, rows[cut:], count - half)


def evidence(kernel: Kernel, X: Array, residual: Array, variance: Array, scales: Array) -> Evidence:
    """Evaluate with the gradient, so that no cell's factor is kept. Cells are compact in ``X / scales``."""
    shared, others = np.split(np.random.default_rng(0).permutation(len(X)), [min(SHARED_ROWS, len(X) // 2)])
    cells = split(X / scales, others, -(-len(others) // CELL_ROWS))
    terms = [(np.r_[shared, cell], 1) for cell in cells] + [(shared, 1 - len(cells))]

    def exact(rows: Index) -> Evidence:
        gp = Exact().condition(kernel, X[rows], residual[rows], variance[rows])
        return Evidence(gp.nle(), gp.gradient("nle"), gp.jitter)

    parts = threads.each(exact, [rows for rows, _ in terms])
    total = Gradient(np.zeros_like(parts[0].gradient.kernel), np.zeros(len(X)), np.zeros(len(X)))
    nle = 0.0
    for (rows, weight), part in zip(terms, parts, strict=True):
        nle += weight * part.nle
        total.kernel[:] += weight * part.gradient.kernel
        total.variance[rows] += weight * part.gradient.variance
        total.residual[rows] += weight * part.gradient.residual
    return Evidence(nle, total, max(part.jitter for part in parts))
