"""The rational quadratic kernel."""

from typing import Any

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf
from bayesgp.kernels.stationary import EXPONENT_LIMIT, Profile, Stationary


class RationalQuadratic(Stationary):
    """Rational quadratic kernel, amplitude² · (1 + r²/(2α))^−α (Rasmussen & Williams, eq. 4.19).

    Parameters
    ----------
    lengthscale, amplitude, columns, distance
        As for `SE`.
    alpha : float or PyMC variable, optional
        Small values mix many lengthscales; large ones approach `SE`.
    """

    _SLOTS = Leaf._SLOTS | {"alpha": Slot("alpha", Role.SHAPE, None)}
    alpha: Any

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        alpha: Any = None,
        columns: Columns = None,
        distance: str | None = None,
    ) -> None:
        super().__init__(columns, None, distance, lengthscale=lengthscale, amplitude=amplitude, alpha=alpha)

    @property
    def _gain(self) -> float:
        return 0.5 / self.alpha

    def _profile(self, squared: Array, width: int) -> Profile:
        excess = np.maximum(squared, 0.0, out=squared)
        log_base = np.log1p(excess)
        K = np.exp(np.maximum(-self.alpha * log_base, -EXPONENT_LIMIT))
        K *= self.amplitude**2
        slope = K / (1 + excess)
        excess *= slope
        excess -= np.multiply(log_base, K, out=log_base)
        return Profile(K, slope, -0.5, (("alpha", excess),))
