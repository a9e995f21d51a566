"""A prior under which most inputs are irrelevant."""

from typing import Any

import pymc as pm

from bayesgp.model.priors.base import RAW, Prior


class Sparse(Prior):
    """Half-Cauchy inverse squared lengthscales with a small shared scale (SAAS; Eriksson & Jankowiak, 2021).

    τ ~ HalfCauchy(0.1 / strength) and 1/ℓ² ~ HalfCauchy(τ) on the unit cube, whose inputs have variance
    1/12. Most lengthscales are long; the heavy tails let a few escape.

    Parameters
    ----------
    strength : float, default 1
        Larger values expect fewer relevant inputs.
    """

    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        shared = pm.HalfCauchy(f"{name}_shared{RAW}", 0.1 / 12 / self.strength)
        return pm.HalfCauchy(name + RAW, shared, shape=(size,)) ** -0.5
