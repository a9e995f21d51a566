"""What a fit says about the limits of its own numbers."""

import re

import numpy as np
import pandas as pd

import bayesgp as bg
from tests.helpers import base_data, quick_fit


def test_rows_far_outside_the_data_are_marked(tmp_path):
    X, y = base_data()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(100 * X[:, 1]), unit="D")
    table = pd.DataFrame({"a": X[:, 0], "day": days})
    new = pd.DataFrame(
        {"a": [0.5, 1.1, -0.6, 0.5], "day": pd.to_datetime(["2020-02-01"] * 3 + ["2021-01-01"])}, list("pqrs")
    )
    fits = {"both": quick_fit(bg.gp_model(table, y)), "one": quick_fit(bg.gp_model(table[["a"]], y))}
    predicted = fits["both"].predict(new)
    assert list(predicted.to_dataframe()) == ["mean", "sd", "lower", "upper", "median"]
    assert list(predicted.isel(row=predicted.outside).row) == ["r", "s"]
    assert list(fits["one"].predict(new).outside) == [2]
    assert list(bg.stack(fits, {"both": 1, "one": 1}).predict(new).outside) == [2, 3]
    inside = fits["both"].predict(new[:2])
    assert not inside.outside.size
    inside.to_netcdf(tmp_path / "inside.nc")


def test_a_stochastic_evidence_is_shown_with_its_standard_error():
    X, y = base_data(150)
    kernel = bg.kernels.Matern(0.3, 1.0)
    exact, estimated = (
        quick_fit(bg.gp_model(X, y, kernel=kernel, noise=0.2, solver=solver))
        for solver in ("exact", bg.solvers.CG(rank=5))
    )
    error = float(re.search(r"standard error ([\d.]+)", repr(estimated))[1])
    assert error / 100 < abs(estimated.criteria["nle"] - exact.criteria["nle"]) < 4 * error
    assert "standard error" not in repr(exact)
