"""Any distribution of one linear predictor, against a grid over a predictor that is one number."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import finite_difference, quick_fit

X = np.linspace(0.5, 1.5, 30)
LEVELS = (np.arange(30) * 7 % 30 + 0.5) / 30
SLOPES = np.linspace(-1, 2.5, 701)[:, None]
exp, sigmoid = pm.math.exp, pm.math.sigmoid


class Censored:
    """A normal with sd 0.5 that is cut off at 1."""

    def __init__(self, f):
        self.law, self.limit = stats.norm(f, 0.5), 1.0

    def ppf(self, q):
        return np.minimum(self.law.ppf(q), self.limit)

    def logpdf(self, y):
        return np.where(y < self.limit, self.law.logpdf(y), self.law.logsf(self.limit))


class Survival(Censored):
    """A Weibull time, of which nothing past 3 is seen."""

    def __init__(self, f):
        self.law, self.limit = stats.weibull_min(2, scale=np.exp(f)), 3.0


class Counts:
    """A distribution on 0, 1, … from its probabilities along the first axis."""

    def __init__(self, table):
        self.table = table

    def ppf(self, q):
        return (np.cumsum(self.table, axis=0) < q).sum(axis=0)

    def logpdf(self, y):
        index = np.broadcast_to(y, self.table.shape[1:]).astype(int)[None]
        return np.log(np.take_along_axis(self.table, index, axis=0)[0] + 1e-300)


def inflated(f):
    k = np.arange(25).reshape(-1, *[1] * np.ndim(f))
    return Counts(0.7 * stats.poisson.pmf(k, np.exp(f)) + 0.3 * (k == 0))


def ordered(f):
    return Counts(np.diff([0 * f, expit(0.2 - f), expit(1.5 - f), 1 + 0 * f], axis=0))


#: PyMC's way of observing y, SciPy's distribution of it, and the likelihood that it must become.
FAMILIES = {
    "gamma": (
        lambda f, y: pm.Gamma("y", 5, 5 / exp(f), observed=y),
        lambda f: stats.gamma(5, scale=np.exp(f) / 5),
        "Gamma",
    ),
    "beta": (
        lambda f, y: pm.Beta("y", 9 * sigmoid(f), 9 * sigmoid(-f), observed=y),
        lambda f: stats.beta(9 * expit(f), 9 * expit(-f)),
        "Beta",
    ),
    "falling": (
        lambda f, y: pm.Exponential("y", exp(f), observed=y),
        lambda f: stats.expon(scale=np.exp(-f)),
        "Exponential",
    ),
    "censored": (
        lambda f, y: pm.Censored("y", pm.Normal.dist(f, 0.5), None, 1.0, observed=y),
        Censored,
        "Censored",
    ),
    "survival": (
        lambda f, y: pm.Censored("y", pm.Weibull.dist(2.0, exp(f)), None, 3.0, observed=y),
        Survival,
        "Censored",
    ),
    "custom": (
        lambda f, y: pm.CustomDist(
            "y", f, dist=lambda f, size: pm.Logistic.dist(f, 0.5, size=size), observed=y
        ),
        lambda f: stats.logistic(f, 0.5),
        "Logistic",
    ),
    "inflated": (lambda f, y: pm.ZeroInflatedPoisson("y", 0.7, exp(f), observed=y), inflated, "Mixture"),
    "ordered": (
        lambda f, y: pm.OrderedLogistic("y", f, [0.2, 1.5], compute_p=False, observed=y),
        ordered,
        "Categorical",
    ),
    "log-normal": (
        lambda f, y: pm.LogNormal("y", f, 0.4, observed=y),
        lambda f: stats.lognorm(0.4, scale=np.exp(f)),
        "Gaussian on the log scale",
    ),
    "probit": (
        lambda f, y: pm.Bernoulli("y", pm.math.invprobit(f), observed=y),
        lambda f: Counts(stats.norm.cdf([-f, f])),
        "Bernoulli (probit)",
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_evidence_and_predictions_are_those_of_a_grid(name):
    observe, law, description = FAMILIES[name]
    y = law(0.8 * X).ppf(LEVELS)
    with pm.Model() as model:
        observe(pm.Normal("slope") * pm.Data("x", X), y)
    fit = quick_fit(model)
    assert fit.process.likelihood.describe() == description
    joint = stats.norm.logpdf(SLOPES[:, 0]) + law(SLOPES * X).logpdf(y).sum(axis=1)
    assert -fit.criteria["nle"] == pytest.approx(logsumexp(joint) + np.log(0.005), abs=0.02)

    weights, density = np.exp(joint - logsumexp(joint)), np.exp(law(1.2 * SLOPES).logpdf(y[:1]))[:, 0]
    assert fit.score({"x": [1.2]}, y[:1])["nlpd"] == pytest.approx(-np.log(weights @ density), abs=0.02)
    rng = np.random.default_rng(0)
    draws = law(1.2 * rng.choice(SLOPES[:, 0], 40_000, p=weights)).ppf(rng.uniform(size=40_000))
    expected = [draws.mean(), draws.std(), *np.quantile(draws, [0.05, 0.95, 0.5], method="inverted_cdf")]
    # The sd, and a mean that PyMC has no formula for, come from 4,096 draws.
    assert_allclose(fit.predict({"x": [1.2]}).to_dataarray()[:, 0], expected, atol=0.07 * draws.std())
    band = fit.predict({"x": [1.2]}, noise=False)
    assert band["lower"] < draws.mean() < band["upper"]


def test_parameters_of_any_shape_have_the_right_gradient():
    trials = np.arange(30) % 5 + 3
    with pm.Model() as counts:
        share, kappa = sigmoid(pm.Normal("slope") * X), pm.Gamma("kappa", 5, 1)
        pm.BetaBinomial(
            "y",
            n=trials,
            alpha=kappa * share,
            beta=kappa * (1 - share),
            observed=np.floor(LEVELS * (trials + 1)),
        )
    with pm.Model() as classes:
        cuts = pm.Normal("cuts", [0, 1], transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic(
            "y", pm.Normal("slope", 0, pm.HalfNormal("tau")) * X, cuts, observed=np.floor(3 * LEVELS)
        )
    for model in (counts, classes):
        problem = read_model(model)
        objective, u = Objective(problem), problem.prior.initial + 0.1
        assert_allclose(
            objective(u).gradient, finite_difference(objective.value, u, 1e-3), rtol=2e-3, atol=1e-3
        )


def test_new_rows_bring_their_own_trials():
    trials = np.arange(30) % 5 + 3
    with pm.Model() as model:
        eta = pm.Normal("slope") * pm.Data("x", X)
        pm.Binomial("y", pm.Data("n", trials), logit_p=eta, observed=np.floor(LEVELS * (trials + 1)))
    fit = quick_fit(model)
    for noise in (True, False):
        few, many = fit.predict({"x": [1.0, 1.0], "n": [2, 50]}, noise)["mean"].values
        assert many == pytest.approx(25 * few)
        assert few / 2 == pytest.approx(expit(fit.summary().loc["slope", "value"]), abs=0.01)


def test_each_row_has_its_own_limit_of_censoring():
    limits = np.linspace(2.0, 0.2, 30)
    y = np.minimum(stats.norm.ppf(LEVELS, 0.8 * X, 0.5), limits)
    with pm.Model() as model:
        f = pm.Normal("slope", 0, pm.HalfNormal("tau")) * X
        pm.Censored("y", pm.Normal.dist(f, 0.5), None, limits, observed=y)
    law, taus = stats.norm(SLOPES * X, 0.5), np.linspace(0.2, 3, 281)
    rows = np.where(y < limits, law.logpdf(y), law.logsf(limits)).sum(axis=1, keepdims=True)
    density = logsumexp(rows + stats.norm.logpdf(SLOPES, 0, taus), axis=0) - taus**2 / 2 + np.log(taus)
    assert quick_fit(model).idata.posterior["tau"].item() == pytest.approx(taus[density.argmax()], abs=0.02)


def test_repeated_measurements_share_their_predictor():
    y = stats.norm.ppf([LEVELS, LEVELS[::-1]], 0.8 * X, 0.5)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * X, 0.5, observed=y)
    x = np.tile(X, 2)
    evidence = stats.multivariate_normal(cov=np.outer(x, x) + 0.25 * np.eye(60)).logpdf(y.ravel())
    assert -quick_fit(model).criteria["nle"] == pytest.approx(evidence)


def test_prior_replicates_draw_a_gp_beside_an_intercept():
    with pm.Model() as model:
        f = pm.gp.Latent(cov_func=9 * pm.gp.cov.ExpQuad(1, 0.5)).prior("f", X[:, None])
        pm.Normal("y", f + pm.Normal("b", 0, 2), pm.HalfNormal("sigma"), observed=LEVELS)
    prior = bg.replicate(quick_fit(model), "prior", draws=400, seed=0).prior
    assert_allclose([prior["f"].std(), prior["b"].std()], [3, 2], rtol=0.1)
