"""A fit's hyperparameters and optima as tables."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._types import Array
from bayesgp.fits.inference_data import named_draws
from bayesgp.methods.base import Estimate
from bayesgp.methods.chain_diagnostics import mixing
from bayesgp.methods.rivals import distinct_optima


def flatten(posterior: xr.Dataset) -> dict[str, Array]:
    """Split variables into scalars, each by chain and draw, named like ``lengthscale[age]``."""
    scalars = {}
    for name, variable in posterior.items():
        labels = product(*(variable[dim].values for dim in variable.dims[2:]))
        columns = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)
        for label, values in zip(labels, columns, strict=True):
            scalars[f"{name}[{', '.join(map(str, label))}]" if label else str(name)] = values.astype(float)
    return scalars


def hyperparameter_table(posterior: xr.Dataset, chains: bool) -> pd.DataFrame:
    """One row per scalar; `chains` adds the diagnostics of Markov chains."""
    scalars = flatten(posterior)
    draws = np.reshape(
        list(scalars.values()), (len(scalars), posterior.sizes["chain"], posterior.sizes["draw"])
    )
    if draws.shape[1:] == (1, 1):
        return pd.DataFrame({"value": draws[:, 0, 0]}, index=list(scalars))
    # Quantiles, because the data bound a weak input's lengthscale from below only: it may have no mean.
    columns = dict(
        zip(("median", "5%", "95%"), np.quantile(draws, [0.5, 0.05, 0.95], axis=(1, 2)), strict=True)
    )
    if chains:
        columns |= mixing(draws)
    return pd.DataFrame(columns, index=list(scalars))


def optima_table(model: Any, estimate: Estimate) -> pd.DataFrame:
    """One row per distinct optimum."""
    if not estimate.optima:
        return pd.DataFrame(columns=["excess", "starts"])
    optima, counts = zip(*distinct_optima(estimate), strict=True)
    u = np.array([[optimum.u for optimum in optima]])
    scalars = flatten(named_draws(model, estimate.problem, u, estimate.uses_prior))
    columns = {"excess": [max(optimum.value - optima[0].value, 0.0) for optimum in optima], "starts": counts}
    return pd.DataFrame(columns | {name: values[0] for name, values in scalars.items()})
