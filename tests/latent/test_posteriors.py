"""The integrated function against quadrature on three rows, refits, and finite differences."""

import numpy as np
import pytest
from scipy import special, stats

from bayesgp import kernels, solvers
from bayesgp._slots import Role
from bayesgp.latent import fixed_point
from bayesgp.latent.base import Setting
from bayesgp.latent.choose import condition
from bayesgp.likelihoods import Bernoulli, NegativeBinomial, Poisson, StudentT
from bayesgp.likelihoods.gaussian import Varying
from tests.likelihoods.cases import APPROXIMATED, CASES

THREE = np.array([[0.0], [0.7], [1.6]])
SOLVERS = {"exact": solvers.Exact()} | {
    f"{kind}-{size}": solvers.Sparse(approximation=kind, points=np.linspace(-2, 2, size)[:, None])
    for kind in ("vfe", "fitc", "dtc", "sor")
    for size in (7, 60)
}


def setting(likelihood, X, y, lengthscale=1.0, amplitude=1.0, mean=0.2, solver="exact", kind=kernels.Matern):
    kernel = kind(lengthscale, amplitude)
    return Setting(SOLVERS[solver], kernel, likelihood, X, np.array(y, dtype=float), mean)


def simulated(likelihood, rows=25, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, 1))
    y = likelihood.at(X).draw(np.sin(2 * X[:, 0]), rng)
    if isinstance(likelihood, StudentT):
        y[:2] += [4.0, -2.5]
    return X, y


@pytest.mark.parametrize("name", CASES)
def test_three_rows_match_quadrature(name):
    likelihood, log_density, y = CASES[name]
    given = setting(likelihood, THREE, y)
    posterior, axis = condition(given), np.linspace(-5, 5, 81)
    grid = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    prior = stats.multivariate_normal(np.full(3, 0.2), given.kernel(THREE)).logpdf(grid) + 3 * np.log(0.125)
    terms = log_density(given.y, grid)

    def evidence(rows):
        return special.logsumexp(prior + terms[:, rows].sum(axis=1))

    # Expectation propagation is an approximation, and this is its error.
    error = 0.02 if name in APPROXIMATED else 1e-5
    assert -posterior.value("nle") == pytest.approx(evidence([0, 1, 2]), abs=error)
    left_out = [evidence([0, 1, 2]) - evidence(rest) for rest in ([1, 2], [0, 2], [0, 1])]
    # A cavity is normal and the true distribution is skewed, which shows in proportion to a row's surprise.
    np.testing.assert_allclose(posterior.cavities().log_density, left_out, rtol=error / 2, atol=error)
    together = posterior.leave_groups_out([np.array([0, 1])])[0]
    assert together == pytest.approx(evidence([0, 1, 2]) - evidence([2]), abs=error)
    weights = special.softmax(prior + terms.sum(axis=1))
    mean, variance = posterior.function.predict(THREE)
    np.testing.assert_allclose(mean + 0.2, weights @ grid, atol=error)
    np.testing.assert_allclose(np.sqrt(variance), np.sqrt(weights @ (grid - weights @ grid) ** 2), atol=error)


@pytest.mark.parametrize("name", APPROXIMATED)
def test_cavities_match_refits_without_each_row(name):
    likelihood = CASES[name].likelihood
    X, y = simulated(likelihood)
    refits = []
    for row in range(len(y)):
        rest = condition(setting(likelihood, np.delete(X, row, 0), np.delete(y, row)))
        mean, variance = rest.function.predict(X[[row]])
        refits.append(likelihood.log_predictive(y[[row]], mean + 0.2, variance)[0])
    found = condition(setting(likelihood, X, y)).cavities().log_density
    assert np.abs(found - refits).mean() < 0.02
    assert found.sum() == pytest.approx(sum(refits), abs=0.3)


def assert_gradient(likelihood, X, y, criterion, solver="exact", lengthscale=0.8, kind=kernels.Matern):
    slots = likelihood.slots()
    learned = [i for i, slot in enumerate(slots) if slot.role not in (Role.CENTER, Role.UNITS)]
    direction = np.cos(np.arange(len(y)))

    def at(move):
        values = [s.value + (move[3 + i] if i in learned else 0) for i, s in enumerate(slots)]
        others = lengthscale + move[0], 1.2 + move[1], 0.2 + move[2] * direction, solver, kind
        return condition(setting(likelihood.bind(values), X, y, *others))

    moves = 1e-3 * np.eye(3 + len(slots))[[0, 1, 2, *(3 + i for i in learned)]]
    expected = [(at(move).value(criterion) - at(-move).value(criterion)) / 2e-3 for move in moves]
    slopes = at(0 * moves[0]).gradient(criterion)
    found = [*slopes.kernel, slopes.mean @ direction, *(slopes.likelihood[i].sum() for i in learned)]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
@pytest.mark.parametrize("name", [*CASES, "varying"])
def test_gradients_match_finite_differences(name, criterion):
    likelihood = CASES[name].likelihood if name in CASES else Varying(0.3, np.array([0.5, -0.2]), np.ones(1))
    assert_gradient(likelihood, *simulated(likelihood), criterion)


@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
@pytest.mark.parametrize("solver", ["vfe-7", "fitc-7", "dtc-7", "sor-7"])
@pytest.mark.parametrize("name", ["student-t", "probit", "negative-binomial"])
def test_gradients_through_a_small_basis_match_finite_differences(name, solver, criterion):
    assert_gradient(CASES[name].likelihood, *simulated(CASES[name].likelihood), criterion, solver)


@pytest.mark.parametrize("solver", ["vfe-60", "fitc-60"])
@pytest.mark.parametrize("name", APPROXIMATED)
def test_a_large_basis_gives_the_exact_solvers_posterior(name, solver):
    likelihood = CASES[name].likelihood
    X, y = simulated(likelihood, 100)
    found, exact = (condition(setting(likelihood, X, y, solver=each)) for each in (solver, "exact"))
    assert found.value("nle") == pytest.approx(exact.value("nle"), abs=0.005)
    np.testing.assert_allclose(found.cavities(), exact.cavities(), atol=0.002)
    np.testing.assert_allclose(found.function.predict(THREE), exact.function.predict(THREE), atol=0.001)
    np.testing.assert_allclose(found.cross_covariance(THREE), exact.cross_covariance(THREE), atol=0.001)


@pytest.mark.parametrize("name", ["gaussian", "student-t", "poisson"])
def test_the_cross_covariance_is_a_block_of_the_joint_one(name):
    posterior = condition(given := setting(CASES[name].likelihood, *simulated(CASES[name].likelihood)))
    joint = posterior.function.covariance(np.vstack([THREE, given.X]))
    np.testing.assert_allclose(posterior.cross_covariance(THREE), joint[:3, 3:], atol=1e-9)


def doubtful(place, height):
    """Three rows that agree, and a last one that may or may not be an outlier."""
    return StudentT(3.0, 0.1), np.array([[-0.5], [-0.3], [0.0], [place]]), np.array([0.3, 0.1, 0.2, height])


DOUBTFUL = [(0.3, 1.2), (0.5, 1.8), (0.9, 2.5), (0.9, 3.0), (1.5, -3.2)]


@pytest.mark.parametrize(("place", "height"), DOUBTFUL)
def test_a_doubtful_outlier_widens_the_band_as_importance_sampling_says(place, height):
    posterior = condition(given := setting(*doubtful(place, height), 2.0, 1.2))
    f = np.random.default_rng(0).multivariate_normal(np.full(4, 0.2), given.kernel(given.X), 500_000)
    weights = stats.t.pdf(given.y - f, 3, scale=0.1).prod(axis=1)
    mean, variance = posterior.function.predict(given.X[3:])
    assert posterior.sites.variance[3] < 0
    assert np.average((f[:, 3] - 0.2 - mean) ** 2 < 1.645**2 * variance, weights=weights) > 0.85
    assert -posterior.value("nle") == pytest.approx(np.log(weights.mean()), abs=0.2)
    # Without its negative site the posterior keeps its mean, and any rows can be left out.
    definite = posterior.definite
    np.testing.assert_allclose(definite.function.mean(given.X), posterior.function.mean(given.X), atol=1e-6)
    assert np.linalg.eigvalsh(definite.function.precision_blocks([np.arange(4)])[0]).min() > 0


@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
@pytest.mark.parametrize(("place", "height"), DOUBTFUL)
def test_gradients_beside_a_doubtful_outlier_match_finite_differences(place, height, criterion):
    assert_gradient(*doubtful(place, height), criterion, lengthscale=2.0)


@pytest.mark.parametrize("seed", range(40))
def test_propagation_converges_from_anywhere_to_one_answer(seed):
    rng = np.random.default_rng(seed)
    likelihood = [Bernoulli(), Bernoulli("logit"), Poisson(), NegativeBinomial(0.5)][seed % 4]
    X = rng.normal(size=(40, 2))
    y = likelihood.draw(np.clip(rng.lognormal(0.5, 1) * X[:, 0] + rng.normal(), -12, 12), rng)
    given, other = (setting(likelihood, X, y, *rng.lognormal(0.5, 1.7, size=2)) for _ in range(2))
    cold, warm = condition(given), condition(given, near=condition(other))
    assert warm.value("nle") == pytest.approx(cold.value("nle"), abs=1e-4)
    assert warm.sites.variance.min() > 0


def test_where_rows_conflict_a_bound_on_the_widening_finds_a_fixed_point():
    X, y = np.array([[0.0], [0.3], [0.6], [1.5]]), np.array([0.0, 0.1, -0.1, 2.2])
    posterior = condition(setting(StudentT(3.0, 0.1), X, y, 1.5, 1.2, kind=kernels.SE))
    cavities = posterior.cavities()
    widening = posterior.function.predict(X)[1] / cavities.variance
    slope, curvature = StudentT(3.0, 0.1).tilted(y, cavities.mean, cavities.variance).slopes
    assert 1.4 < widening[3] < 1 + cavities.variance[3] * curvature[3] - 0.01
    np.testing.assert_allclose(posterior.function.weights, slope, atol=1e-4)
    for criterion in ("nle", "nlp_loo"):
        assert_gradient(StudentT(3.0, 0.1), X, y, criterion, lengthscale=1.5, kind=kernels.SE)


def test_a_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(fixed_point, "MAX_SWEEPS", 2)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge in 2 sweeps"):
        condition(setting(Bernoulli(), *simulated(Bernoulli())))
