"""Coordinates in which the log evidence is nearly quadratic.

The evidence levels off where an input, a term or the noise stops mattering. A quadratic in u would fall on
past that point, and hide the tail that the prior leaves there. These coordinates level off with it.
"""

from typing import NamedTuple

import numpy as np

from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.optimize.geometry import Geometry

# In scaled θ, so far below any point that it is no floor.
_NO_FLOOR = 60.0


class Warp(NamedTuple):
    """z = ½ log(exp(2 rates·u) + exp(2 (links @ u + floors))), elementwise."""

    rates: Array
    links: Array
    floors: Array

    def __call__(self, u: Array) -> Array:
        """Return z, for u on the last axis."""
        return np.logaddexp(2 * u * self.rates, 2 * (u @ self.links.T + self.floors)) / 2

    def share(self, u: Array) -> Array:
        """Return the share of z that is not the floor's."""
        return np.maximum(np.exp(2 * (u * self.rates - self(u))), 1e-200)

    def gradients(self, u: Array, gradients: Array) -> Array:
        """Turn gradients for u into gradients for z."""
        share = self.share(u)[..., None]
        jacobians = (1 - share) * self.links + share * np.diag(self.rates)
        return np.linalg.solve(jacobians.mT, gradients[..., None])[..., 0]


class Axes(NamedTuple):
    """What a model's structure says of the parameters that the evidence depends on."""

    #: Their positions in u.
    active: np.ndarray
    #: The change in scaled θ for a unit of each.
    rates: Array
    #: For a lengthscale, log(noise/amplitude) as a row of weights: 1/ℓ stops mattering in proportion to it.
    links: Array


def axes_of(geometry: Geometry) -> Axes:
    """Read the axes off a model, from whichever roles it has."""
    active = np.flatnonzero(geometry.active)
    slopes = np.where(geometry.direct[:, None], geometry.slopes, 0.0)[active]
    falls = slopes.sum(axis=1) < 0
    noise = slopes[:, geometry.roles == Role.NOISE]
    quiet = noise.mean(axis=1) if noise.size else np.zeros(len(active))
    links = np.zeros((len(active), len(active)))
    amplitudes = {slot.name: span for slot, span in geometry.slots if slot.role is Role.AMPLITUDE}
    for slot, span in geometry.slots:
        if slot.role is Role.LENGTHSCALE:
            partner = amplitudes.get(slot.name.replace("lengthscale", "amplitude"))
            links[slopes[:, span].any(axis=1)] = quiet - (slopes[:, partner].mean(axis=1) if partner else 0.0)
    # A parameter that serves as a link must have none, or the warp could fold over.
    links[links.any(axis=0)] = 0.0
    return Axes(active, np.where(falls, -1.0, 1.0) / geometry.unit[active], links)


def choose_warp(axes: Axes, u: Array, gradients: Array) -> Warp:
    """Give each parameter in turn the floor or ceiling that makes its gradient most nearly linear in z."""
    size = u.shape[1]
    warp = Warp(axes.rates.copy(), np.zeros((size, size)), (u * axes.rates).min(axis=0) - _NO_FLOOR)
    for k in 2 * list(range(size)):
        z, share = warp(u), warp.share(u)
        # The gradient for this parameter with the other coordinates held still.
        own = warp.gradients(u, gradients)[:, k] * share[:, k] * warp.rates[k]
        others = np.linalg.qr(np.c_[np.ones(len(u)), np.delete(z, k, axis=1)])[0]
        options = []
        for rate, link in ((axes.rates[k], np.zeros(size)), (-axes.rates[k], axes.links[k])):
            height = (rate * u[:, k] - u @ link)[:, None]
            low, high = np.quantile(height, [0.02, 0.98])
            floors = np.r_[low - _NO_FLOOR, low - 1, np.linspace(low, high, 6), high + 1]
            lifted = np.logaddexp(2 * height, 2 * floors) / 2
            slope = own[:, None] / rate * np.exp(2 * (lifted - height))
            place, slope = (x - others @ (others.T @ x) for x in (lifted + (u @ link)[:, None], slope))
            slope -= place * (place * slope).sum(axis=0) / (place * place).sum(axis=0)
            misfits = np.nan_to_num(slope.std(axis=0) * place.std(axis=0), nan=np.inf)
            options.append((misfits.min(), rate, link, floors[misfits.argmin()]))
        _, warp.rates[k], warp.links[k], warp.floors[k] = min(options, key=lambda option: option[0])
    return warp
