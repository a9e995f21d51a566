import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

T = np.arange(30.0)
X = pd.DataFrame(
    {"$day": pd.date_range("2020-01-01", periods=30, tz="Europe/Paris"), "site": list("ab") * 15}
)
Y = 5 + 0.3 * T + np.sin(T) + 0.1 * np.random.default_rng(0).normal(size=30)
KERNEL = k.SE(20.0, 3.0, columns=0) + k.Periodic(1.0, 1.0, period=2 * np.pi, columns=0)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("mean", ["constant", "linear"])
def test_the_panels_of_terms_add_up_to_y(width, mean):
    fit = quick_fit(bg.gp_model(X.iloc[:, :width], Y, kernel=KERNEL, noise=0.1, mean=mean), starts=1)
    panels = bg.plots.terms(fit)
    first = ["mean + se"] if mean == "constant" else ["mean", "se"]
    assert [panel.get_title("left") for panel in panels] == [*first, "periodic", "remainder of y"]
    days = panels[-1].lines[-1].get_xydata()[:, 0]
    np.testing.assert_allclose(
        sum(np.interp(days, *p.lines[-1].get_xydata().T) for p in panels), Y, atol=1e-6
    )
    panels[0].figure.canvas.draw()
    with pytest.raises(ValueError, match=f"{len(panels)} panels"):
        bg.plots.terms(fit, ax=panels[0])


def test_forecasts_by_horizon():
    fit = quick_fit(bg.gp_model(X, Y, kernel=KERNEL, noise=0.1))
    result, table = bg.loo(fit, forecast=3, cores=1), bg.compare({"_$": fit}, forecast=3, baselines=True)
    for drawn in (result, table):
        error, coverage = bg.plots.forecast(drawn)
        np.testing.assert_allclose(error.lines[0].get_ydata(), result.horizons["rmse"])
        np.testing.assert_allclose(coverage.lines[1].get_ydata(), result.horizons["coverage"])
    assert len(error.get_legend().get_texts()) == 4
    error.figure.canvas.draw()
    with pytest.raises(TypeError, match="forecast=h"):
        bg.plots.forecast(fit)
