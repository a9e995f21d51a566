"""The prior of the weights of a noise, or a chance of zeros, that varies with the inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

from bayesgp.model.priors.base import RAW

#: About this many weights in all, which a hundred rows can tell; and at most half for one input.
_WEIGHTS = 12
#: The scale of all curves together. The noise is expected to vary by about this share of itself, and the
#: log odds of a zero about as much as those of two classes do.
_VARIATION = {"noise_weights": 0.3, "zero_weights": 2.0}


def weight_labels(terms: Sequence[str]) -> list[str]:
    """Name the weights, by input and then by harmonic."""
    harmonics = np.clip(_WEIGHTS // len(terms), 1, _WEIGHTS // 2)
    return [f"{term}, {k + 1}" for term in terms for k in range(harmonics)]


def add_weights(name: str, inputs: int, size: int) -> Any:
    """Add normal weights whose spread is learned for each input apart: a multivariate t for each.

    Under one spread for all, an input that does move the noise frees the others to follow chance, and a
    point fit's intervals come out too narrow.
    """
    scale = (_VARIATION[name] / inputs) ** 2 * np.eye(size // inputs)
    return pm.MvStudentT(name + RAW, nu=3, scale=scale, shape=(inputs, size // inputs)).ravel()
