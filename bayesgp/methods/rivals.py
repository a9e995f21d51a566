"""Telling the optima of several starts apart."""

import numpy as np

from bayesgp._types import Array
from bayesgp.methods.base import Estimate
from bayesgp.optimize.descent import Optimum

# Descents along a flat direction stop up to this far apart.
_SAME_NATS = 0.02


def distinct_optima(estimate: Estimate, root: Array | None = None) -> list[tuple[Optimum, int]]:
    """Return each distinct optimum, best first, with the number of starts that reached it.

    Without a prior, flat directions leave the ends of one optimum far apart, so it is recognized by its
    value. With one, optima of equal value also differ if they are apart: by ``root⁻¹ Δu``, or by Δu.
    """
    found: list[tuple[Optimum, int]] = []

    def same(a: Optimum, b: Optimum) -> bool:
        move = a.u - b.u if root is None else np.linalg.solve(root, a.u - b.u)
        return abs(a.value - b.value) < _SAME_NATS and not (estimate.uses_prior and np.linalg.norm(move) > 1)

    for optimum in estimate.optima:
        match = next((i for i, (other, _) in enumerate(found) if same(optimum, other)), None)
        if match is not None:
            found[match] = (found[match][0], found[match][1] + 1)
        elif np.isfinite(optimum.value):
            found.append((optimum, 1))
    return found
