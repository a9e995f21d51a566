"""Stacking weights, by ArviZ."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats import compare as arviz_compare
from arviz_stats.utils import ELPDDataLOO

from bayesgp._types import Array


def stacking_weights(pointwise: Array) -> Array:
    """Return the weights of the best mixture, from log densities by fit and unit."""
    if len(pointwise) == 1:
        return np.ones(1)
    # A constant per row leaves the weights as they are, and keeps ArviZ's exponentials in range.
    shifted = np.maximum(pointwise - pointwise.max(axis=0), -100.0)
    common: dict[str, Any] = dict(se=0, p=0, n_samples=1, scale="log", warning=False, good_k=0.7)  # noqa: C408
    inputs = {
        str(i): ELPDDataLOO(
            elpd=row.sum(), n_data_points=len(row), elpd_i=xr.DataArray(row, dims="row"), **common
        )
        for i, row in enumerate(shifted)
    }
    # Its warnings are about columns that are not used here.
    with warnings.catch_warnings(action="ignore"):
        table = arviz_compare(inputs, method="stacking", round_to="none")
    weights = table["weight"][list(inputs)].to_numpy(dtype=float).clip(min=0.0)
    return weights / weights.sum()
