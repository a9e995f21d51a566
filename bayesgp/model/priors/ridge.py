"""Cawley & Talbot's penalty on inverse squared lengthscales."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesgp.model.priors.base import RAW, Prior, typical_log_lengthscale
from bayesgp.model.priors.vector import VectorRV, log_t


class Ridge(Prior):
    """A Gaussian penalty on η = 1/ℓ², with its weight integrated out (Cawley & Talbot, 2007).

    A gamma prior on the weight, in place of their improper one, makes η a half multivariate t with 3
    degrees of freedom. On d standardized inputs its scale is 0.2 / (d · strength).

    Parameters
    ----------
    strength : float, default 1
        Larger values favour longer lengthscales.
    """

    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        center = typical_log_lengthscale(width) + float(np.log(self.strength)) / 2
        return pt.exp(RidgeRV.add(name + RAW, center, 1.0, size))


class RidgeRV(VectorRV):
    """log ℓ, where exp(−2 (log ℓ − center)) is a half multivariate t."""

    name = "ridge"
    _print_name = ("Ridge", "\\operatorname{Ridge}")

    @staticmethod
    def transform(normal: Any, t: Any, center: Any, scale: Any) -> Any:
        """Make a draw."""
        return center - pt.log(scale * pt.abs(t)) / 2

    @staticmethod
    def log_density(value: Any, center: Any, scale: Any) -> Any:
        """Return the log density."""
        size = center.type.shape[0]
        log_eta = -2 * (value - center)
        t = log_t(pt.exp(2 * log_eta).sum(), scale, size, RidgeRV.degrees(size))
        return t + log_eta.sum() + size * np.log(4)
