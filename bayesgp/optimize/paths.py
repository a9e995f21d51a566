"""The paths of earlier descents. A descent that meets one would only follow it to the same end."""

from dataclasses import replace

import numpy as np

from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.optimize.descent import Optimum
from bayesgp.optimize.geometry import Geometry

# Two paths have met at this distance. It spares a quarter of the gradients, and loses no benchmark's optimum.
_NEAR = 0.5


class Paths:
    """Every step of the descents so far, and where each of them ended."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._masks = [
            geometry.roles == r for r in (Role.LENGTHSCALE, Role.PERIOD, Role.AMPLITUDE, Role.NOISE)
        ]
        self._paths: list[tuple[Array, Optimum]] = []

    def _place(self, u: Array) -> Array:
        """Return coordinates in which a short distance is a small change of the model."""
        geometry, (lengthscales, periods, amplitudes, noises) = self._geometry, self._masks
        place = geometry.scaled(u)
        # Lengthscales are all alike once their inputs' effect is under the noise, which if fixed may be tiny.
        noise = place[noises].min() if noises.any() else -5.0
        long = 0.5 + max(place[amplitudes].max(initial=0.0) - noise, 0.0)
        place[lengthscales] = -np.logaddexp(-2 * place[lengthscales], -2 * long) / 2
        # The phase that a cycle gathers across the rows.
        place[periods] = 2 * np.pi * np.exp(-place[periods])
        # Two values of u can give one θ, and still be different modes.
        return np.concatenate([place, (u / geometry.unit)[~geometry.direct]])

    def end_from(self, u: Array, value: float) -> Optimum | None:
        """Return the end of a path that passes near u, if that end is lower than `value`."""
        if not self._paths:
            return None
        here = self._place(u)
        for places, end in self._paths:
            if end.value < value and np.square(places - here).sum(axis=1).min() < _NEAR**2:
                return end
        return None

    def add(self, found: Optimum) -> Optimum:
        """Record a descent, and return where it leads: to the end of the path that it met, or to its own."""
        met = self.end_from(found.u, found.value)
        end = found if met is None else replace(met, evaluations=found.evaluations)
        if end.converged and np.isfinite(end.value):
            self._paths.append((np.array([self._place(u) for u in found.steps]), end))
        return end
