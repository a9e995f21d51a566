"""The periodic kernel."""

from typing import Any

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf, Pullback
from bayesgp.kernels.stationary import EXPONENT_LIMIT


class Periodic(Leaf):
    """Periodic kernel, amplitude² · exp(−2 Σₖ sin²(π (aₖ − bₖ)/periodₖ) / lengthscaleₖ²).

    This is Rasmussen & Williams' eq. 4.31, multiplied over the columns.

    Parameters
    ----------
    lengthscale : float, array_like or PyMC variable, optional
        Has no units: it sets the smoothness within one period. `pm.gp.cov.Periodic`'s ``ls`` is half of it.
    amplitude, columns
        As for `SE`.
    period : float, duration, array_like or PyMC variable, optional
        In the units of the inputs, which for dates are days; one value or one per column.
    """

    _SLOTS = Leaf._SLOTS | {
        "lengthscale": Slot("lengthscale", Role.SHAPE, None, per_column=True),
        "period": Slot("period", Role.PERIOD, None, per_column=True),
    }
    period: Any

    def __init__(
        self, lengthscale: Any = None, amplitude: Any = None, *, period: Any = None, columns: Columns = None
    ) -> None:
        super().__init__(columns, lengthscale=lengthscale, amplitude=amplitude, period=period)

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        # −2 sin²((a − b)/2) = cos a cos b + sin a sin b − 1, so only O(n) sines are needed.
        origin, frequency = A.mean(axis=0), 2 * np.pi / self.period
        a, b = (A - origin) * frequency, (B - origin) * frequency
        cos_a, sin_a, cos_b, sin_b = np.cos(a), np.sin(a), np.cos(b), np.sin(b)
        weight = np.ones(A.shape[1]) / self.lengthscale**2
        K = np.hstack([cos_a * weight, sin_a * weight]) @ np.hstack([cos_b, sin_b]).T
        K -= weight.sum()
        np.exp(K.clip(-EXPONENT_LIMIT, 0.0, out=K), out=K)
        K *= self.amplitude**2

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            W = Q * K
            total = W.sum()
            Wc, Ws, Wbc, Wbs = np.hsplit(W @ np.hstack([cos_b, sin_b, b * cos_b, b * sin_b]), 4)
            sines = sin_a * Wc - cos_a * Ws
            if dA is not None:
                dA -= weight * frequency * sines
            return self._flat(
                lengthscale=2 * weight / self.lengthscale * (total - (cos_a * Wc + sin_a * Ws).sum(axis=0)),
                amplitude=2 * total / self.amplitude,
                period=weight / self.period * (a * sines - sin_a * Wbc + cos_a * Wbs).sum(axis=0),
            )

        return K, pullback
