"""Lengthscales that share a center and a learned spread."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesgp._types import Array
from bayesgp.model.priors.base import RAW, Prior, add_log_normals, typical_log_lengthscale
from bayesgp.model.priors.vector import VectorRV, log_t

# Chosen for held-out accuracy on seven public tables, and confirmed on four others.
CENTER_SD, SPREAD = 1.0, 1.25


class Shrinkage(Prior):
    """Log lengthscales shrunk towards their mean, so that the data choose between isotropic and ARD.

    On standardized inputs the mean is N(½ log d + 0.8, 1). The deviations from it are normal with a learned
    spread; integrating that out leaves a multivariate t with 3 degrees of freedom and scale
    1.25 / strength. Past ten inputs, the degrees grow as d^(2/3) and the scale falls as d^(−1/6).

    Parameters
    ----------
    strength : float, default 1
        Large values give an isotropic kernel, small ones free ARD.
    """

    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        return self._clustered(name, np.zeros(size), width)

    def _clustered(self, name: str, clustering: Array, width: int) -> Any:
        center, size = typical_log_lengthscale(width), len(clustering)
        if size == 1:
            return add_log_normals(name, center, CENTER_SD, clustering)
        scale = SPREAD * _crowding(size) ** (-1 / 6) / self.strength
        return pt.exp(ShrinkageRV.add(name + RAW, center, scale, size, clustering))


def _crowding(size: int) -> float:
    """Among many inputs, a wide spread lets one fit the noise by chance, in a mode that also traps NUTS.

    So the spread's upper tail thins as they grow. A smaller scale alone would collapse MAP to isotropy.
    """
    return max(size / 10, 1.0)


class ShrinkageRV(VectorRV):
    """A normal mean plus multivariate t deviations that sum to zero."""

    name = "shrinkage"
    _print_name = ("Shrinkage", "\\operatorname{Shrinkage}")

    @staticmethod
    def degrees(size: int) -> float:
        """Return the t's degrees of freedom."""
        return 3 * _crowding(size) ** (2 / 3)

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw."""
        return center + CENTER_SD * normal[0] + scale * (t - t.mean())

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        size = center.type.shape[0]
        offset = value - center
        mean = offset.sum() / size
        level = -0.5 * (mean / CENTER_SD) ** 2 - 0.5 * np.log(2 * np.pi * size * CENTER_SD**2)
        return level + log_t(((offset - mean) ** 2).sum(), scale, size - 1, ShrinkageRV.degrees(size))
