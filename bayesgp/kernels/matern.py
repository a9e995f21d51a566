"""The Matérn kernels."""

from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf, checked_value
from bayesgp.kernels.stationary import EXPONENT_LIMIT, Profile, Stationary


class Matern(Stationary):
    """Matérn kernel, amplitude² · 2^(1−ν)/Γ(ν) · s^ν K_ν(s), s = √(2ν) r (Rasmussen & Williams, eq. 4.14).

    Parameters
    ----------
    lengthscale, amplitude, columns, distance
        As for `SE`.
    nu : float, PyMC variable or None, default 2.5
        Smoothness. 0.5, 1.5 and 2.5 have closed forms and are much the fastest. None asks `gp_model` to
        learn it.
    """

    _SLOTS = Leaf._SLOTS | {"nu": Slot("nu", Role.SHAPE, None, default=2.5)}
    nu: Any

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        nu: Any = 2.5,
        columns: Columns = None,
        distance: str | None = None,
    ) -> None:
        nu = checked_value(self._SLOTS["nu"], nu).value
        if isinstance(nu, float) and nu in (0.5, 1.5, 2.5):
            super().__init__(columns, {"nu": nu}, distance, lengthscale=lengthscale, amplitude=amplitude)
        else:
            super().__init__(columns, None, distance, lengthscale=lengthscale, amplitude=amplitude, nu=nu)

    @property
    def _gain(self) -> float:
        return 2 * self.nu

    @property
    def _rough(self) -> bool:
        return bool(self.nu < 1.5)

    def _profile(self, squared: Array, width: int) -> Profile:
        variance = self.amplitude**2
        if "nu" in self._names:
            K, slope, d_nu = variance * _gamma_mixture(np.maximum(squared, 0.0) / 4, float(self.nu))
            return Profile(K, slope, -self.nu / 2, (("nu", d_nu),))
        s = np.sqrt(squared.clip(0.0, EXPONENT_LIMIT**2, out=squared))
        decay = np.subtract(np.log(variance), s)
        np.exp(decay, out=decay)
        if self.nu == 0.5:
            # The slope is infinite at r = 0, where it multiplies a zero difference. Under √ε it would
            # magnify the pullback's rounding by more than the pair adds.
            return Profile(decay, np.divide(decay, s, out=s, where=s > 1e-8), -0.5)
        s *= decay
        s += decay
        if self.nu == 1.5:
            return Profile(s, decay, -1.5)
        squared *= decay
        squared *= 1 / 3
        squared += s
        return Profile(squared, s, -5 / 6)


def _gamma_mixture(a: Array, nu: float) -> Array:
    """Return k, −∂k/∂a and ∂k/∂ν at fixed r, for k = E[exp(−a/t)], t ~ Gamma(ν), a = ν r²/2.

    This is the Matérn correlation as a mixture of squared exponentials. The trapezoid rule in log t is
    exact to rounding; unlike a Bessel routine it gives the derivative in ν, and cannot overflow.
    """
    flat = a.ravel()
    apart = flat > 0
    step = min(0.22, 0.4 / np.sqrt(nu))
    smallest = flat[apart].min(initial=1.0)
    lowest = max(np.log(nu) - 36 / nu - 9 / np.sqrt(nu), min(np.log(smallest), np.log(nu)) - 6)
    log_t = np.arange(np.log(nu + 9 * np.sqrt(nu) + 36), lowest - step, -step)
    rate = np.exp(-log_t)
    weight = step * np.exp(nu * log_t - 1 / rate - gammaln(nu))
    weights = np.stack([weight, weight * rate, weight * (log_t - digamma(nu))])
    out = np.empty((3, flat.size))
    for start in range(0, flat.size, 512):
        terms = np.multiply.outer(-rate, flat[start : start + 512])
        np.exp(np.maximum(terms, -EXPONENT_LIMIT, out=terms), out=terms)
        out[:, start : start + 512] = weights @ terms
    out[2] -= out[1] * flat / nu
    out[:, ~apart] = [[1.0], [0.0], [0.0]]
    return out.reshape(3, *a.shape)
