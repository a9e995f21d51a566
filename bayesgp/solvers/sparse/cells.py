"""The evidence by exact GPs on cells of neighboring rows.

With a few rows S scattered over the table, p(y) ≈ p(y_S) Π p(y_cell | y_S): a proper density, in the manner
of Vecchia (1988). The cells see the finest detail that the rows hold, and S what is longer than a cell.
"""

from typing import Any, NoReturn

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.base import Conditioned, Gradient
from bayesgp.solvers.exact import Exact

#: Together 600 rows, up to which a factorization costs little more than the kernel.
SHARED_ROWS, CELL_ROWS = 200, 400


def split(Z: Array, rows: Index, count: int) -> list[Index]:
    """Cut the rows into `count` cells of equal size, each time across the column that varies most."""
    if count == 1:
        return [rows]
    rows = rows[np.argsort(Z[rows, Z[rows].std(axis=0).argmax()], kind="stable")]
    half = count // 2
    cut = len(rows) * half // count
    return split(Z, rows[:cut], half) + split(Z, rows[cut:], count - half)


class Evidence(Conditioned):
    """Evaluated with the gradient, so that no cell's factor is kept. Cells are compact in ``X / scales``."""

    def __init__(self, kernel: Kernel, X: Array, residual: Array, variance: Array, scales: Array) -> None:
        order = np.random.default_rng(0).permutation(len(X))
        shared, others = np.split(order, [min(SHARED_ROWS, len(X) // 2)])
        cells = split(X / scales, others, -(-len(others) // CELL_ROWS))
        terms = [(np.r_[shared, cell], 1) for cell in cells] + [(shared, 1 - len(cells))]

        def exact(rows: Index) -> tuple[float, Gradient, float]:
            gp = Exact().condition(kernel, X[rows], residual[rows], variance[rows])
            return gp.nle(), gp.nle_gradient(), gp.jitter

        parts = threads.each(exact, [rows for rows, _ in terms])
        self._nle, self._gradient = 0.0, Gradient(0 * parts[0][1].kernel, np.zeros(len(X)), np.zeros(len(X)))
        for (rows, weight), (nle, gradient, jitter) in zip(terms, parts, strict=True):
            self._nle, self.jitter = self._nle + weight * nle, max(self.jitter, jitter)
            self._gradient.kernel[:] += weight * gradient.kernel
            self._gradient.variance[rows] += weight * gradient.variance
            self._gradient.residual[rows] += weight * gradient.residual

    def nle(self) -> float:
        """Return −log p(y | θ)."""
        return self._nle

    def nle_gradient(self) -> Gradient:
        """Differentiate it."""
        return self._gradient

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise RuntimeError("Cells give only the evidence. Call the solver's `finish` to predict.")

    predict = mean = project = gains = held_out = _refuse
