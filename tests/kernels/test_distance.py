import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.metrics.pairwise import haversine_distances

import bayesgp as bg
from bayesgp import kernels as k

STATIONARY = [k.SE, k.Matern, k.RationalQuadratic, k.Wendland]


def chords(A, B):
    angles = haversine_distances(np.radians(np.asarray(A)[:, ::-1]), np.radians(np.asarray(B)[:, ::-1]))
    return 2 * 6371.0088 * np.sin(angles / 2)


def matern(distances, lengthscale, amplitude):
    s = np.sqrt(5) * distances / lengthscale
    return amplitude**2 * (1 + s + s * s / 3) * np.exp(-s)


@pytest.fixture(scope="module")
def arctic():
    """Places on both sides of the date line, far north, where degrees mislead most."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lon": (rng.uniform(160, 200, 100) + 180) % 360 - 180, "lat": rng.uniform(65, 80, 100)})
    K = matern(chords(X, X), 400.0, 1.0) + 0.01 * np.eye(100)
    return X, np.linalg.cholesky(K) @ rng.normal(size=100)


def test_great_circle_is_the_chord_of_the_haversine(arctic):
    X = arctic[0].to_numpy()
    found = k.Matern(300.0, 2.0, distance="great-circle")(X[:30], X)
    np.testing.assert_allclose(found, matern(chords(X[:30], X), 300.0, 2.0), atol=1e-9)


@pytest.mark.parametrize("kind", STATIONARY)
def test_gradients_on_the_sphere_match_differences(kind, arctic):
    A, B = np.split(arctic[0].to_numpy()[:12], [5])
    Q, dA = np.random.default_rng(1).normal(size=(5, 7)), np.zeros((5, 2))

    def total(A, lengthscale):
        return (kind(lengthscale, distance="great-circle")(A, B) * Q).sum()

    gradient = kind(900.0, distance="great-circle").filled().block(A, B)[1](Q, dA)
    assert gradient[0] == pytest.approx((total(A, 900.01) - total(A, 899.99)) / 0.02, rel=1e-5)
    steps = 1e-4 * np.eye(10).reshape(10, 5, 2)
    differences = [(total(A + step, 900.0) - total(A - step, 900.0)) / 2e-4 for step in steps]
    np.testing.assert_allclose(dA.ravel(), differences, atol=1e-6)


@pytest.mark.parametrize("more", [{}, {"warp_inputs": True}, {"solver": bg.solvers.Sparse(80)}], ids=str)
def test_a_fit_on_the_sphere_predicts_as_brute_force_does(arctic, more, tmp_path):
    X, y = arctic
    model = bg.gp_model(X[:80], y[:80], kernel=k.Matern(distance="great-circle"), mean=0.0, **more)
    bg.fit(model, "map", seed=0).save(tmp_path / "fit.nc")
    fit = bg.load(tmp_path / "fit.nc")
    lengthscale, amplitude, noise = (fit.posterior[n].item() for n in ("lengthscale", "amplitude", "noise"))
    assert 250 < lengthscale < 650
    K = matern(chords(X, X[:80]), lengthscale, amplitude)
    expected = K[80:] @ np.linalg.solve(K[:80] + noise**2 * np.eye(80), y[:80])
    np.testing.assert_allclose(fit.predict(X[80:])["mean"], expected, atol=1e-3 if "solver" in more else 1e-7)


@pytest.mark.parametrize("unit", [1.0, 1000.0])
def test_a_strip_has_one_lengthscale_in_its_own_units(unit):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 2)) * [100, 10]
    y = np.linalg.cholesky(k.Matern(5.0)(X) + 0.01 * np.eye(200)) @ rng.normal(size=200)
    fit = bg.fit(bg.gp_model(X * unit, y, kernel=k.Matern(distance="euclidean"), mean=0.0), "ml")
    found = {name: fit.posterior[name].item() for name in ("lengthscale", "amplitude", "noise")}
    assert found["lengthscale"] / unit == pytest.approx(5.0, rel=0.25)
    plain = k.Matern(found["lengthscale"], found["amplitude"])
    assert fit.criteria["nle"] == pytest.approx(
        bg.criteria(X * unit, y, kernel=plain, noise=found["noise"])["nle"]
    )
    assert fit.criteria["nle"] <= bg.criteria(X, y, kernel=k.Matern(5.0), noise=0.1)["nle"]


def test_a_prior_of_ones_own_is_for_one_lengthscale(arctic):
    kernel = k.SE(pm.LogNormal.dist(np.log(123.0), 0.001), distance="great-circle")
    fit = bg.fit(bg.gp_model(*arctic, kernel=kernel), "map", starts=1)
    assert fit.posterior["lengthscale"].item() == pytest.approx(123.0, rel=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[["lat", "lon"]] / 2, "longitude and then latitude"),
        (lambda X: X * 1000, "projected coordinates"),
        (lambda X: X.assign(height=np.arange(100.0)), "two varying columns"),
    ],
)
def test_columns_that_are_no_longitude_and_latitude_are_refused(arctic, change, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(change(arctic[0]), arctic[1], kernel=k.Matern(distance="great-circle"))


def test_other_misuses_are_refused(arctic):
    with pytest.raises(ValueError, match="Give one number"):
        bg.gp_model(*arctic, kernel=k.Matern([1.0, 2.0], distance="euclidean"))
    with pytest.raises(ValueError, match="great-circle"):
        k.SE(distance="haversine")
    with pytest.raises(TypeError, match="each input alone"):
        k.Additive(k.SE(distance="euclidean"))
