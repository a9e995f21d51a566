import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 6, 50))
Y = 2 + 0.5 * X + np.sin(2 * np.pi * X) + 0.2 * RNG.normal(size=50)
NEW = np.linspace(-0.5, 7, 9)
TERMS = {
    "matern": k.Matern(3.0, 1.5),
    "periodic*se": k.Periodic(1.0, 0.8, period=1.0) * k.SE(9.0, 1.0),
    "se2": k.SE(0.4, 0.2),
}
TOTAL = TERMS["matern"] + TERMS["periodic*se"] + TERMS["se2"]


def brute_force(cross, prior, K, residual):
    return cross @ np.linalg.solve(K, residual), prior - cross @ np.linalg.solve(K, cross.T)


@pytest.mark.parametrize(
    "solver",
    [
        "exact",
        *(bg.solvers.Sparse(50, approximation=name) for name in ("vfe", "fitc", "sor")),
        *(bg.solvers.CG(variances=name, tolerance=1e-8) for name in ("solve", "bound")),
    ],
    ids=str,
)
def test_terms_match_brute_force(solver):
    fit = quick_fit(bg.gp_model(X, Y, kernel=TOTAL, noise=0.2, mean=3.0, solver=solver))
    assert fit.terms == ["mean", "matern(x0)", "periodic(x0)*se(x0)", "se(x0)"]
    for name, term in TERMS.items():
        mean, covariance = brute_force(term(NEW, X), term(NEW), TOTAL(X) + 0.04 * np.eye(50), Y - 3)
        found, sd = fit.predict(NEW, term=name), np.sqrt(covariance.diagonal())
        np.testing.assert_allclose(found["mean"], mean, atol=1e-3)
        np.testing.assert_allclose(found["upper"], mean + stats.norm.ppf(0.95) * sd, atol=2e-3)
        draws = fit.sample_functions(NEW, term=name, draws=20_000, seed=0).values
        np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.04 * sd.max())
        np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.05 * covariance.max())
    assert (fit.sample_functions(NEW, term="mean") == 3).all()


@pytest.mark.parametrize(
    ("method", "y", "options", "link"),
    [
        ("laplace", Y, {"mean": "linear"}, np.asarray),
        ("map", Y, {"solver": bg.solvers.Sparse(15)}, np.asarray),
        ("map", np.exp(Y / 2), {"transform": "log"}, np.log),
        ("map", RNG.poisson(np.exp(Y / 2)), {"likelihood": "poisson"}, np.log),
    ],
)
def test_terms_add_up_to_the_latent_function(method, y, options, link):
    model = bg.gp_model(X, y, kernel=k.Matern() + k.Periodic(period=1.0), **options)
    fit = quick_fit(model, method, starts=1, **({"draws": 100} if method == "laplace" else {}))
    total, whole = sum(fit.predict(NEW, term=name)["mean"] for name in fit.terms), fit.predict(NEW, False)
    # Where f is normal, its mean is midway between the ends of its band.
    expected = whole["mean"] if link is np.asarray else (link(whole["lower"]) + link(whole["upper"])) / 2
    np.testing.assert_allclose(total, expected, atol=1e-6)
    assert fit.terms == ["mean", "matern(x0)", "periodic(x0)"]
    assert fit.predict(NEW, term="periodic").identical(fit.predict(NEW, term="periodic(x0)"))


def test_a_sum_within_a_product_is_one_term():
    kernel = (k.SE(1, 1) + k.SE(3, 1)) * k.Periodic(1, 1, period=1) + k.SE(2, 1)
    fit = quick_fit(bg.gp_model(X, Y, kernel=kernel, noise=0.2))
    assert fit.terms == ["mean", "(se(x0)+se(x0))*periodic(x0)", "se(x0)"]
    assert fit.predict(NEW, term="se3").identical(fit.predict(NEW, term="se(x0)"))
    with pytest.raises(ValueError, match=r"se\(x0\)"):
        fit.predict(NEW, term="trend")


def test_terms_of_a_sum_of_pm_gp_covariances():
    cov, x, new = pm.gp.cov, X[:, None], NEW[:, None]

    def parts(eta):
        return {
            "linear": eta**2 * cov.Linear(1, 3.0),
            "periodic": 0.5 * cov.Periodic(1, 1.0, ls=0.6),
            "matern": 0.5 * cov.Matern32(1, 2.0),
            "constant": cov.Constant(4.0),
        }

    def noise():
        return cov.WhiteNoise(0.2) + 0.01 * cov.ExpQuad(1, 0.1)

    with pm.Model() as model:
        linear, _, _, constant = parts(pm.HalfNormal("eta")).values()
        scaled = 0.5 * (cov.Periodic(1, 1.0, ls=0.6) + cov.Matern32(1, 2.0))
        gp = pm.gp.Marginal(cov_func=linear) + pm.gp.Marginal(cov_func=scaled + constant)
        gp.marginal_likelihood("y", x, Y, sigma=noise())
    fit = quick_fit(model, gp=gp, starts=1)
    terms = parts(fit.idata.posterior["eta"].item())
    assert fit.terms == ["mean", *terms]
    K = sum(term(x) for term in (*terms.values(), noise())).eval() + 1e-6 * np.eye(50)
    for name, term in terms.items():
        cross, prior = (M.eval(mode="FAST_COMPILE") for M in (term(new, x), term(new)))
        mean, covariance = brute_force(cross, prior, K, Y)
        found = fit.predict(new, term=name)
        np.testing.assert_allclose(found["mean"], mean, atol=1e-5)
        np.testing.assert_allclose(found["sd"] ** 2, covariance.diagonal(), atol=1e-5)


def test_a_stack_averages_terms_on_one_scale_only():
    def fitted(kernel, **options):
        return quick_fit(bg.gp_model(X, Y, kernel=kernel, noise=0.2, **options))

    fits = {"all": fitted(TOTAL), "trend": fitted(TERMS["matern"]), "log": fitted(TOTAL, transform="log")}
    found = bg.stack(fits, {"all": 3, "trend": 1, "log": 0}).predict(NEW, term="se2")
    np.testing.assert_allclose(found["mean"], 0.75 * fits["all"].predict(NEW, term="se2")["mean"])
    with pytest.raises(ValueError, match="different scales"):
        bg.stack(fits, dict.fromkeys(fits, 1)).predict(NEW, term="matern")


def test_a_terms_band_counts_the_error_of_the_average():
    rng = np.random.default_rng(0)
    t, y = np.linspace(0, 9, 20)[:, None], rng.normal(size=20)
    trend, season = bg.kernels.SE(3.0, 1.0), bg.kernels.Periodic(1.0, 1.0, period=2.0)
    fit = quick_fit(bg.gp_model(t, y, kernel=trend + season))
    A, B = trend.block(t, t)[0], season.block(t, t)[0]
    # The GP in which the mean is a constant with a wide prior.
    level = 100 * y.var()
    precision = np.linalg.inv(A + B + level + fit.summary().loc["noise", "value"] ** 2 * np.eye(20))
    for name, K in (("periodic", B), ("mean", np.full((20, 20), level))):
        sd = np.sqrt(np.diag(K - K @ precision @ K))
        np.testing.assert_allclose(fit.predict(t, term=name)["sd"], sd, rtol=1e-3)
        # Four standard errors.
        np.testing.assert_allclose(
            fit.sample_functions(t, term=name, draws=5000, seed=0).std("draw"), sd, rtol=0.04
        )
