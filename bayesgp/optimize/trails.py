"""The paths of earlier descents. A descent that meets one would only follow it to the same end."""

from dataclasses import replace

import numpy as np

from bayesgp._types import Array
from bayesgp.optimize.descent import Optimum
from bayesgp.optimize.geometry import Geometry

# In ψ: the distance at which two paths have met, and the lengthscale past which an input hardly matters if
# the noise is as large as the signal.
_NEAR, _LONG = 0.5, 0.5
# The ψ assumed of a noise that is not learned.
_QUIET = -5.0


class Trails:
    """Every step of the descents so far, and where each of them ended."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._lengthscales, self._periods, self._amplitudes, self._noises = (
            geometry.roles == role for role in ("lengthscale", "period", "amplitude", "noise")
        )
        self._trails: list[tuple[Array, Optimum]] = []

    def _place(self, u: Array) -> Array:
        """Return coordinates in which a short distance is a small change of the model."""
        geometry = self._geometry
        psi = geometry.psi(u)
        noise = psi[self._noises].min() if self._noises.any() else _QUIET
        long = _LONG + max(psi[self._amplitudes].max(initial=0.0) - noise, 0.0)
        psi[self._lengthscales] = -np.logaddexp(-2 * psi[self._lengthscales], -2 * long) / 2
        # The phase that a cycle gathers across the rows.
        psi[self._periods] = 2 * np.pi * np.exp(-psi[self._periods])
        # Two values of u can give one θ, and still be different modes.
        return np.concatenate([psi, (u / geometry.unit)[~geometry.direct]])

    def end_from(self, u: Array, value: float) -> Optimum | None:
        """Return the end of a path that passes near u, if that end is lower than `value`."""
        if not self._trails:
            return None
        here = self._place(u)
        for places, end in self._trails:
            if end.value < value and np.square(places - here).sum(axis=1).min() < _NEAR**2:
                return end
        return None

    def finish(self, found: Optimum) -> Optimum:
        """Fit a descent, and return where it leads: to the end of the path that it met, or to its own."""
        met = self.end_from(found.u, found.value)
        end = found if met is None else replace(met, evaluations=found.evaluations)
        if end.converged and np.isfinite(end.value):
            self._trails.append((np.array([self._place(u) for u in found.steps]), end))
        return end
