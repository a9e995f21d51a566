"""``gp_model(linear=)``."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg

k, RNG = bg.kernels, np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(0, 6, 60), "dose": RNG.lognormal(size=60), "arm": list("abc") * 20})
Y = np.sin(X["x"]) + 0.7 * X["dose"] + (X["arm"] == "c") + 0.2 * RNG.normal(size=60)


def fitted(X=X, **options):
    return bg.fit(bg.gp_model(X, Y, **options), "map", starts=1, seed=0)


def test_inputs_act_only_through_their_slope_even_far_away_and_after_loading(tmp_path):
    fitted(linear=["dose", "arm"], warp_inputs=True).save(tmp_path / "fit.nc")
    fit = bg.load(tmp_path / "fit.nc")
    assert [name for name in fit.summary().index if "lengthscale" in name] == ["lengthscale[x]"]
    slope = fit.summary().loc["slope[dose]", "value"]
    assert slope == pytest.approx(0.7, abs=0.05)
    change = fit.predict(X.assign(dose=X["dose"] + 100))["mean"] - fit.predict(X)["mean"]
    np.testing.assert_allclose(change, 100 * slope, rtol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_with_every_input_it_is_a_linear_regression(solver):
    fit = fitted(X[["x", "dose"]].to_numpy(), linear=[0, 1], solver=solver)
    design = np.c_[np.ones(60), X[["x", "dose"]]]
    assert fit.terms == ["mean"]
    least_squares = design @ np.linalg.lstsq(design, Y)[0]
    np.testing.assert_allclose(fit.predict(design[:, 1:])["mean"], least_squares, atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linear": ["does"]}, "does"),
        ({"linear": "arm", "kernel": k.Matern() + k.Group(columns="arm")}, "labels of a Group"),
        ({"linear": "dose", "kernel": k.Matern(columns=["x", "dose"])}, "cannot read it too"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(X, Y, **options)
