"""Penalized-complexity priors."""

from typing import Any

import numpy as np
import pymc as pm

from bayesgp.model.priors.base import RAW, Prior

# An exponential with this rate exceeds 1 with probability 0.05.
_TAIL = -float(np.log(0.05))


class PC(Prior):
    """Penalized-complexity priors, which shrink towards a constant function (Fuglstad et al., 2019).

    On d standardized inputs each ℓ^(−1/2) is exponential, with P(ℓ < 0.1 √d · strength) = 0.05. So are the
    amplitude, with P(> 5) = 0.05, and the noise, with P(> 1.5) = 0.05.

    Parameters
    ----------
    strength : float, default 1
        Larger values favour longer lengthscales.
    """

    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        short = 0.1 * width**0.5 * self.strength
        return pm.Exponential(name + RAW, _TAIL * short**0.5, shape=(size,)) ** -2.0

    def _amplitude(self, name: str) -> Any:
        return pm.Exponential(name + RAW, _TAIL / 5)

    def _noise(self, name: str) -> Any:
        return pm.Exponential(name + RAW, _TAIL / 1.5)
