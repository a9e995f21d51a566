"""The state-space solver must give what the exact one does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesgp import kernels as k
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.coregion import Coregion
from bayesgp.solvers import Exact, StateSpace
from bayesgp.solvers.base import Gradient
from bayesgp.solvers.choose import choose_solver
from bayesgp.solvers.state_space import markov
from tests.helpers import flat_values


def table(rows, seed, series=4):
    """Uneven times, some of them repeated, in no order; a series, a covariate and an output."""
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 10, rows).round(1)
    return np.c_[times, rng.integers(0, series, rows), rng.normal(size=rows), rng.integers(0, 3, rows)]


def matern(nu, lengthscale=1.3, amplitude=0.9):
    return k.Matern(lengthscale, amplitude, nu=nu, columns=0)


X, NEW = table(60, 0), np.vstack([table(9, 1, series=6) * [1.4, 1, 1, 1] - [2, 0, 0, 0], table(60, 0)[:2]])
RNG = np.random.default_rng(2)
Y, NOISE, SLOPES = (
    np.sin(X[:, 0]) + RNG.normal(size=60) / 3,
    RNG.uniform(0.05, 0.2, 60),
    RNG.normal(size=(2, 60)),
)
SEASON, SERIES = k.Periodic(0.9, 0.8, period=2.3, columns=0), k.Group(0.7, columns=1)
CORRELATION = [[1, -0.5, 0.2], [-0.5, 1, 0.3], [0.2, 0.3, 1]]
KERNELS = {f"matern {nu}": matern(nu) for nu in (0.5, 1.5, 2.5)} | {
    "se": k.SE(1.3, 0.9, columns=0),
    "season": SEASON,
    "trend and season": k.Polynomial([4.0, 2.0], 0.5, offset=0.4, columns=[0, 2]) + SEASON * matern(1.5, 9.0),
    "products": (matern(0.5, 4.0) + SEASON) * matern(2.5) + matern(1.5, 0.02),
    "series": SERIES * matern(2.5) + SERIES + k.Polynomial(3.0, 0.5, degree=1, offset=1.0, columns=0),
    "shared curve": matern(1.5) + SERIES * matern(0.5, 2.0) + k.Group(0.3, columns=[1, 3]) * SERIES,
    "outputs": Coregion(1.1, columns=3, scale=[0.5, 1, 2], correlation=CORRELATION) * matern(1.5),
}
every = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
either_sign = pytest.mark.parametrize(
    "noise", [NOISE, np.where(np.arange(60) % 17 == 3, -9.0, NOISE)], ids=["positive", "some negative"]
)


def both(kernel, X=X, y=Y, noise=NOISE):
    return [solver.condition(kernel, X, y, noise) for solver in (StateSpace(), Exact())]


def flat(found):
    if isinstance(found, Gradient) and len(found.kernel) == len(flat_values(KERNELS["outputs"])):
        # A correlation stands twice in its matrix, and only the sum of the two derivatives counts.
        found.kernel[4:13] += found.kernel[4:13].reshape(3, 3).T.ravel()
    if isinstance(found, tuple | list):
        return np.concatenate([flat(part) for part in found if part is not None])
    return np.ravel(found)


def assert_same(pair, question, tolerance=2e-6):
    found, expected = (flat(question(gp)) for gp in pair)
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@every
@either_sign
def test_the_criteria_and_their_gradients(kernel, noise):
    pair = both(kernel, noise=noise)
    assert_same(pair, lambda gp: (gp.nle(), gp.leave_one_out(), gp.nle_gradient()))
    assert_same(pair, lambda gp: gp.precision_blocks([np.array([40, 2, 9]), np.array([7]), np.arange(60)]))
    assert_same(pair, lambda gp: gp.pull_leave_one_out(*SLOPES), 2e-5)
    assert_same(pair, lambda gp: gp.pull_leave_one_out(*SLOPES, kernel=False), 2e-5)
    for loss in ("nlp", "mse"):
        assert_same(pair, lambda gp: gp.held_out(NEW, Y[:11], NOISE[:11], loss), 2e-5)  # noqa: B023


@every
@either_sign
def test_predictions_of_the_function_and_of_each_term(kernel, noise):
    pair = both(kernel, noise=noise)
    for term in (None, *Sum(kernel).parts):
        for name in ("predict", "mean", "covariance", "gains"):
            assert_same(pair, lambda gp: getattr(gp, name)(NEW, term))  # noqa: B023
    assert_same(pair, lambda gp: gp.project(lambda rows: kernel(rows, NEW), kernel(NEW)))


@every
def test_forecasts_see_only_the_past(kernel):
    splits = [(np.flatnonzero(X[:, 0] < t), np.flatnonzero(abs(X[:, 0] - t - 1) < 1)) for t in (3.05, 7.05)]
    for (past, ahead), found in zip(splits, StateSpace().forecasts(kernel, X, Y, NOISE, splits), strict=True):
        assert_allclose(
            found, Exact().condition(kernel, X[past], Y[past], NOISE[past]).predict(X[ahead]), atol=1e-6
        )


@pytest.mark.parametrize("nu", [0.5, 3.5, 10.5, np.inf])
def test_a_process_has_its_kernel_to_the_stated_error(nu):
    kernel, lags = (
        k.SE(1.0, 1.0) if nu == np.inf else k.Matern(1.0, 1.0, nu=nu),
        np.linspace(0, 12, 200)[:, None],
    )
    prior = StateSpace().condition(kernel, np.array([[1e9]]), np.zeros(1), np.ones(1))
    assert_allclose(
        prior.covariance(lags), kernel(lags), rtol=0, atol=markov.SE_ERROR if nu == np.inf else 1e-11
    )


@pytest.mark.parametrize(("lengthscale", "noise"), [(1e-9, 0.1), (300.0, 1e-8), (1e9, 1e-3), (2.0, 1e-10)])
def test_extreme_scales_over_several_stretches(lengthscale, noise, monkeypatch):
    monkeypatch.setattr("bayesgp.solvers.state_space.filtering._CELLS", 500)
    times = np.random.default_rng(0).uniform(0, 10, (300, 1))
    y = times[:, 0] / max(lengthscale, 1) + noise**0.5 * np.random.default_rng(1).normal(size=300)
    pair = both(matern(2.5, lengthscale), times, y, np.full(300, noise))
    assert_same(pair, lambda gp: (gp.nle(), gp.nle_gradient().kernel), 1e-3)
    assert_same(pair, lambda gp: gp.predict(NEW[:, :1]), 1e-5)


def test_repeated_rows_without_noise_get_the_exact_solvers_jitter():
    times = np.tile(np.linspace(0, 5, 20), 2)[:, None]
    pair = both(matern(1.5), times, np.sin(times[:, 0]), np.zeros(40))
    assert pair[0].jitter == pytest.approx(pair[1].jitter) and pair[0].jitter > 0
    assert_same(pair, lambda gp: (gp.nle(), gp.nle_gradient().kernel, gp.predict(NEW[:, :1])), 1e-3)


@pytest.mark.parametrize(("kernel", "noise"), [(matern(1.5), -1.0), (matern(1.5).bind([np.nan, 1.0]), 1.0)])
def test_an_improper_posterior_is_an_error(kernel, noise):
    with pytest.raises(np.linalg.LinAlgError):
        StateSpace().condition(kernel, X, Y, np.full(60, noise))


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("matern 2.5", 200, "exact"),
        ("matern 2.5", 600, "state-space (exact)"),
        ("trend and season", 600, "exact"),
        ("trend and season", 3000, "state-space (exact)"),
        ("series", 100_000, "state-space (exact)"),
        ("se", 5000, "exact"),
        ("se", 5001, "state-space (to 1e-08 of the kernel's variance)"),
    ],
)
def test_it_is_the_default_where_it_is_faster_and_loses_nothing(name, rows, expected):
    assert choose_solver("auto", KERNELS[name], table(rows, 0, series=50)).describe() == expected


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (k.Matern(1.0, 1.0), "one input, not 4"),
        (matern(1.5) + k.Matern(1.0, 1.0, columns=2), "same one input"),
        (matern(2.0), "nu to be fixed"),
        (k.RationalQuadratic(1.0, 1.0, alpha=1.0, columns=0), "not RationalQuadratic"),
        (matern(1.5) + SERIES * matern(1.5), "takes 1,000 states"),
    ],
)
def test_what_it_cannot_take_is_refused_or_goes_to_another_solver(kernel, message):
    rows = table(2000, 0, series=900)
    with pytest.raises(ValueError, match=message):
        choose_solver("state-space", kernel, rows)
    assert choose_solver("auto", kernel, rows).describe() == "exact"
