import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesgp as bg


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    east = rng.uniform(170, 195, 50)
    X = pd.DataFrame(
        {"lon": (east + 180) % 360 - 180, "lat": rng.uniform(55, 65, 50), "soil": ["a", "b"] * 25}
    )
    return X, np.sin(east / 4) + X["lat"] / 5 + (X["soil"] == "b") + rng.normal(0, 0.1, 50)


@pytest.fixture(scope="module")
def fit(table):
    kernel = bg.kernels.Matern(columns=["lon", "lat"], distance="great-circle") + bg.kernels.SE(
        columns="soil"
    )
    return bg.fit(bg.gp_model(*table, kernel=kernel), "map")


def test_a_map_shows_the_predictions_where_they_belong(fit, table):
    X, panels = table[0], bg.plots.map(fit, "lon", "lat", at={"soil": "b"}, grid=5)
    east = X["lon"] % 360
    corner = pd.DataFrame({"lon": [east.max() - 360], "lat": X["lat"].min(), "soil": "b"})
    for panel, name in zip(panels, ["mean", "sd"], strict=True):
        mesh, dots = panel.collections
        assert mesh.get_array()[0, -1] == pytest.approx(fit.predict(corner, noise=False)[name].item())
        np.testing.assert_allclose(np.sort(dots.get_offsets()[:, 0]), np.sort(east))
        assert panel.get_aspect() == pytest.approx(2, rel=0.05)


def test_dates_and_unnamed_columns_make_maps_too(table):
    X, y = table
    dated = pd.DataFrame({"day": pd.date_range("2024", periods=50, tz="Europe/Oslo"), "lat": X["lat"]})
    for inputs, labels in ((dated, ("day", "lat")), (X[["lon", "lat"]].to_numpy(), (0, 1))):
        fit = bg.fit(bg.gp_model(inputs, y), "map", starts=1)
        values = bg.plots.map(fit, *labels, grid=4)[0].collections[0].get_array()
        lowest = pd.DataFrame(inputs).agg(["min"])
        assert values[0, 0] == pytest.approx(fit.predict(lowest)["mean"].item())


@pytest.mark.parametrize(
    ("y", "message"), [("soil", "numbers or dates"), ("lon", "different"), ("la", "lat")]
)
def test_a_map_needs_two_quantities(fit, y, message):
    with pytest.raises(ValueError, match=message):
        bg.plots.map(fit, "lon", y)


def test_a_map_across_greenwich_predicts_at_longitudes_as_they_were_written(table):
    X = table[0].assign(lon=(table[0]["lon"] + 180) % 360)[["lon", "lat"]]
    kernel = bg.kernels.Matern(500.0, 1.0, distance="great-circle") + bg.kernels.SE(5.0, 1.0, columns="lon")
    fit = bg.fit(bg.gp_model(X, table[1], kernel=kernel), "map")
    panel = bg.plots.map(fit, "lon", "lat", grid=5)[0]
    corner = pd.DataFrame({"lon": [X["lon"][X["lon"] > 180].min()], "lat": X["lat"].min()})
    assert np.ptp(panel.get_xlim()) < 40
    assert panel.collections[0].get_array()[0, 0] == pytest.approx(fit.predict(corner)["mean"].item())


def test_a_longitude_that_jumps_is_not_imputed(table):
    kernel = bg.kernels.Matern(columns=["lon", "lat"], distance="great-circle")
    with pytest.raises(ValueError, match="jumps by 360"):
        bg.gp_model(*table, kernel=kernel, missing="impute")
