"""Fits neither depend on PyTensor's settings nor change them."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.helpers import base_data, quick_fit

X, y = base_data(30)


def test_single_precision_in_pytensor_does_not_round_y(tmp_path):
    with pytensor.config.change_flags(floatX="float32"):
        quick_fit(bg.gp_model(X, y + 1e7, kernel="rq"), starts=1).save(tmp_path / "fit.nc")
    expected = quick_fit(bg.gp_model(X, y, kernel="rq"), starts=1).predict(X)["mean"]
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(X)["mean"] - 1e7, expected, atol=1e-3)


def test_fits_in_threads_are_those_made_one_by_one():
    def fitted(rows):
        model = bg.gp_model(X[:rows], y[:rows], mean="linear", kernel="matern32")
        return bg.fit(model, "map", seed=0, starts=1, cores=1, progressbar=False).criteria["nle"]

    def state():
        return [entry for entry in warnings.filters if entry[1] is None], pytensor.config.cxx

    before = state()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fitted, range(22, 30)))
    assert state() == before
    assert_allclose(together, np.vectorize(fitted)(range(22, 30)))
