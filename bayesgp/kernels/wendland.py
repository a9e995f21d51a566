"""Wendland's compactly supported kernels."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bayesgp._types import Array
from bayesgp.kernels.base import Columns
from bayesgp.kernels.stationary import Profile, Stationary


class Wendland(Stationary):
    """Piecewise polynomial kernel that is exactly zero for r ≥ 1 (Rasmussen & Williams, eq. 4.21).

    Parameters
    ----------
    lengthscale, amplitude, columns, distance
        As for `SE`. The lengthscale is the radius of the support.
    order : {1, 2, 3}, default 2
        The function is this many times mean-square differentiable.
    """

    compact = True
    order: int

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        order: int = 2,
        columns: Columns = None,
        distance: str | None = None,
    ) -> None:
        if order not in (1, 2, 3):
            raise ValueError(f"order must be 1, 2 or 3, not {order!r}.")
        super().__init__(
            columns, {"order": int(order)}, distance, lengthscale=lengthscale, amplitude=amplitude
        )

    def _profile(self, squared: Array, width: int) -> Profile:
        power, factor, slope_factor = _coefficients(self.order, width)
        r = np.sqrt(squared.clip(0.0, 1.0, out=squared), out=squared)
        envelope = self.amplitude**2 * (1 - r) ** (power - 1)
        return Profile(
            envelope * (1 - r) * np.polyval(factor, r), envelope * np.polyval(slope_factor, r), 0.5
        )


@cache
def _coefficients(order: int, width: int) -> tuple[int, Array, Array]:
    """Return m, p and q for k = (1 − r)ᵐ p(r) and k′/r = (1 − r)ᵐ⁻¹ q(r), highest powers first."""
    j = width // 2 + order + 1
    higher = {
        1: [],
        2: [(j**2 + 4 * j + 3) / 3],
        3: [(6 * j**2 + 36 * j + 45) / 15, (j**3 + 9 * j**2 + 23 * j + 15) / 15],
    }
    power = j + order
    factor = Polynomial([1, power, *higher[order]])
    derivative = factor.deriv() * Polynomial([1, -1]) - power * factor
    return power, factor.coef[::-1].astype(float), derivative.coef[:0:-1].astype(float)
