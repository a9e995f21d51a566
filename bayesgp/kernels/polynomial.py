"""The polynomial kernel."""

from typing import Any

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf, Pullback


class Polynomial(Leaf):
    """Polynomial kernel, amplitude² · (offset + Σₖ aₖ bₖ / lengthscaleₖ²)^degree.

    Parameters
    ----------
    lengthscale, amplitude, columns
        As for `SE`.
    degree : int, default 2
        1 gives Bayesian linear regression.
    offset : float or PyMC variable, optional
        Zero or more. Unset, it is 1: the lengthscale and amplitude already span what it could change.
    """

    _SLOTS = Leaf._SLOTS | {"offset": Slot("offset", Role.OFFSET, None)}
    low_rank = True
    degree: int
    offset: Any

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        degree: int = 2,
        offset: Any = None,
        columns: Columns = None,
    ) -> None:
        if not isinstance(degree, int | float | np.integer) or degree < 1 or degree % 1:
            raise ValueError(f"degree must be a whole number of at least 1, not {degree!r}.")
        settings = {"degree": int(degree)}
        super().__init__(columns, settings, lengthscale=lengthscale, amplitude=amplitude, offset=offset)

    def _powers(self, inner: Array) -> tuple[Array, Array]:
        """Return K and its derivative with respect to the inner product."""
        base = inner + self.offset
        lower = self.amplitude**2 * base ** (self.degree - 1)
        return lower * base, self.degree * lower

    def _gradient(self, Q: Array, K: Array, W: Array, products: Array) -> Array:
        return self._flat(
            lengthscale=-2 * products.sum(axis=0) / self.lengthscale,
            amplitude=2 * np.vdot(Q, K) / self.amplitude,
            offset=W.sum(),
        )

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        a, b = A / self.lengthscale, B / self.lengthscale
        K, slope = self._powers(a @ b.T)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            W = Q * slope
            Wb = W @ b
            if dA is not None:
                dA += Wb / self.lengthscale
            return self._gradient(Q, K, W, a * Wb)

        return K, pullback

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        a = A / self.lengthscale
        K, slope = self._powers((a * a).sum(axis=1))

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            W = (Q * slope)[:, None]
            if dA is not None:
                dA += 2 * W * a / self.lengthscale
            return self._gradient(Q, K, W, W * a * a)

        return K, pullback
