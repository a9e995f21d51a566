import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import skew, yeojohnson, yeojohnson_normmax
from sklearn.preprocessing import scale

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.data.warps import LogWarp, PowerWarp
from bayesgp.fits.fit import require_fit
from tests.helpers import base_data, quick_fit

SKEWED = np.random.default_rng(0).lognormal(size=60)


def test_a_warp_is_scipys_power_transform_in_the_columns_units():
    warp, z = PowerWarp.learn(SKEWED), scale(SKEWED)
    assert warp.power == round(yeojohnson_normmax(z), 1)
    assert_allclose(warp(SKEWED), SKEWED.mean() + SKEWED.std() * scale(yeojohnson(z, warp.power)))


def test_past_the_data_a_warp_stays_smooth_and_its_slope_returns_to_one():
    x = np.linspace(-100, 100, 200_001)
    slope = np.gradient(PowerWarp.learn(SKEWED)(x), x)
    assert slope.min() > 0
    assert np.abs(np.diff(np.log(slope))).max() < 0.01
    assert_allclose(slope[[0, -1]], 1, rtol=1e-3)


def test_a_logarithm_evens_a_long_upper_tail_and_keeps_the_columns_units():
    warp = LogWarp.learn(SKEWED)
    bent = warp(SKEWED)
    assert_allclose(bent, SKEWED.mean() + SKEWED.std() * scale(np.log(SKEWED - SKEWED.min() + warp.shift)))
    assert abs(skew(bent)) < skew(SKEWED) / 3
    assert_allclose(LogWarp.learn(1000 * SKEWED - 7)(1000 * SKEWED - 7), 1000 * bent - 7)
    assert LogWarp.learn(-SKEWED) is None and LogWarp.learn(1.0 * (SKEWED > 2)) is None


def test_below_the_data_a_logarithm_is_its_tangent():
    warp, x = LogWarp.learn(SKEWED), SKEWED.min() + np.array([-100, -1, 0, 1e-7])
    slopes = np.diff(warp(x)) / np.diff(x)
    assert_allclose(slopes, slopes[0], rtol=1e-5)


@pytest.mark.parametrize(("kind", "warp"), [(True, PowerWarp), ("log", LogWarp)])
def test_a_warped_model_is_the_plain_model_of_the_warped_inputs(kind, warp, tmp_path):
    X, y = base_data(50)
    X = np.exp(3 * X)
    warped = np.column_stack([warp.learn(x[:40])(x) for x in X.T])
    fit = quick_fit(bg.gp_model(X[:40], y[:40], warp_inputs=kind, mean="linear"))
    expected = quick_fit(bg.gp_model(warped[:40], y[:40], mean="linear")).predict(warped[40:])
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bg.load(tmp_path / "fit.nc")):
        assert_allclose(each.predict(X[40:]).to_dataarray(), expected.to_dataarray(), atol=1e-3)


def test_a_refit_learns_its_warp_from_its_own_rows():
    X, y = base_data()
    refit = require_fit(quick_fit(bg.gp_model(X**3, y, warp_inputs=True))).posed.refit_on(np.arange(20))
    alone = require_fit(quick_fit(bg.gp_model(X[:20] ** 3, y[:20], warp_inputs=True)))
    assert_allclose(refit.process.X, alone.process.X, atol=1e-12)


def test_times_categories_and_periodic_columns_are_not_warped():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(SKEWED, unit="D")
    X = pd.DataFrame({"day": days, "kind": list("abc") * 20, "phase": SKEWED[::-1], "dose": SKEWED})
    model = bg.gp_model(X, np.log(SKEWED), kernel=k.SE() + k.Periodic(columns="phase"), warp_inputs=True)
    process = require_fit(quick_fit(model, starts=1)).process
    assert (process.warp(process.data.X) != process.data.X).any(axis=0).tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("columns", [None, ["kind", "x"]])
def test_a_category_is_one_additive_term(columns, tmp_path):
    X, y = base_data(30)
    table = pd.DataFrame({"kind": list("abc") * 10, "x": X[:, 0]})
    kernel = k.Additive(k.SE([0.7, 0.3], 1.0, columns=columns))
    by_hand = k.SE(0.7, 0.5**0.5, columns="kind") + k.SE(0.3, 0.5**0.5, columns="x")
    quick_fit(bg.gp_model(table, y, kernel=kernel)).save(tmp_path / "fit.nc")
    expected = quick_fit(bg.gp_model(table, y, kernel=by_hand)).predict(table)
    assert_allclose(
        bg.load(tmp_path / "fit.nc").predict(table).to_dataarray(), expected.to_dataarray(), atol=1e-4
    )
