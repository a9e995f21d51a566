"""The kernel of a model whose inputs all act through its mean."""

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Leaf, Pullback


class Zero(Leaf):
    """K = 0."""

    low_rank, amplitude, size = True, 0.0, 0

    def __init__(self) -> None:
        super().__init__(None)

    def design(self, X: Array) -> tuple[Array, Pullback]:
        """Return its features, of which there are none."""
        return self._block(X, X[:0])

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        return np.zeros((len(A), len(B))), lambda Q, dA=None: np.empty(0)

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        return np.zeros(len(A)), lambda Q, dA=None: np.empty(0)
