"""Smooth curves of the inputs, along which a likelihood's parameter can vary."""

import numpy as np
from scipy.special import ndtr

from bayesgp._types import Array


def curves(X: Array, weights: Array, units: Array) -> Array:
    """Return cos(πk Φ(x / unit)) / k by row, and by column and then k. It levels off outside the data."""
    k = np.arange(1, np.size(weights) // X.shape[1] + 1)
    return (np.cos(np.pi * ndtr(X / units)[..., None] * k) / k).reshape(len(X), -1)
