"""Small studies, and results made up for the rank tests."""

import numpy as np
import pymc as pm
import xarray as xr

import bayesgp as bg
from bayesgp.study import Strategy
from tests.helpers import base_data

DATA = {"first": base_data(30, 0), "second": base_data(24, 1)}
STRATEGIES = {
    "iso": Strategy(kernel="se", ard=False, method="ml", options={"starts": 1}),
    "ard": Strategy(kernel="se", method="ml", options={"starts": 1}),
}


def run(data=DATA, strategies=STRATEGIES, **settings):
    return bg.study.run(data, strategies, **{"replications": 2, "cores": 1, "progressbar": False} | settings)


def own_model(X, y, lengthscale=0.4):
    with pm.Model() as model:
        noise = pm.LogNormal("noise", -1, 1)
        bg.Marginal("y", X, y, kernel=bg.kernels.SE(lengthscale, 1.0), noise=noise)
    return model


def assert_same(left, right):
    xr.testing.assert_identical(left.drop_vars("seconds"), right.drop_vars("seconds"))


def made_up(mse, nle=None, names=None):
    """Results from values by data set, strategy and, optionally, replication. NaN is a failed fit."""
    mse, dims = np.atleast_3d(np.array(mse, float)), ("dataset", "strategy", "replication")
    nle = mse if nle is None else np.atleast_3d(np.array(nle, float))
    status = np.where(np.isnan(mse), "failed", "ok").astype(object)
    names = list(names or "ABCDEFG"[: mse.shape[1]])
    coords = {"dataset": [f"d{i}" for i in range(len(mse))], "strategy": names}
    return xr.Dataset({"mse": (dims, mse), "nle": (dims, nle), "status": (dims, status)}, coords)
