"""A solver, two methods and a likelihood, each written wholly here, go through everything built on them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesgp as bg
from bayesgp._findings import Finding
from bayesgp._slots import Role, Slot
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import LOG
from bayesgp.methods.base import Estimate, Method
from bayesgp.methods.table import METHODS
from bayesgp.optimize.objective import Objective
from bayesgp.solvers.base import Solver
from tests import quadrature
from tests.helpers import LOG_CENTERS, base_data, quick_fit

QUIET = {"progressbar": False, "cores": 1}


@dataclass(frozen=True)
class Counting(Solver):
    """Leaves the work to another solver, and notes the number of rows in each call."""

    inner: Solver
    calls: list = field(default_factory=list)

    @property
    def gives(self):
        return self.inner.gives

    def condition(self, kernel, X, residual, variance):
        self.calls.append(len(X))
        return self.inner.condition(kernel, X, residual, variance)

    def describe(self):
        return f"counted {self.inner.describe()}"

    def check(self, *problem):
        self.inner.check(*problem)

    def seconds(self, *size):
        return self.inner.seconds(*size)

    def stages(self, *size):
        return self.inner.stages(*size)

    def prepare(self, *problem):
        return replace(self, inner=self.inner.prepare(*problem))


@pytest.mark.parametrize(
    ("inner", "likelihood"),
    [
        (bg.solvers.Exact(), "gaussian"),
        (bg.solvers.Sparse(12), "gaussian"),
        (bg.solvers.Exact(), "student-t"),
    ],
)
def test_a_wrapping_solver_does_the_work_and_changes_nothing(inner, likelihood):
    X, y = base_data(30)
    solver = Counting(inner)
    fits = {
        name: quick_fit(bg.gp_model(X, y, solver=each, likelihood=likelihood), starts=1)
        for name, each in (("wrapped", solver), ("plain", inner))
    }
    assert 30 in solver.calls
    assert f"Solver: counted {inner.describe()[:5]}" in repr(fits["wrapped"])
    assert_allclose(*(fit.predict(X[:5]).to_dataarray() for fit in fits.values()), rtol=1e-3, atol=1e-3)
    table = bg.compare(fits, folds=2, **QUIET)
    assert 15 in solver.calls
    assert table.loc["wrapped", "elpd"] == pytest.approx(table.loc["plain", "elpd"], abs=0.02)
    assert bg.loo(fits["wrapped"], folds=2, **QUIET).elpd == table.loc["wrapped", "elpd"]
    if likelihood == "gaussian":
        wrapped, plain = ([finding.code for finding in bg.diagnose(fit, **QUIET)] for fit in fits.values())
        assert wrapped == plain


def test_a_wrapping_solver_passes_on_what_it_cannot_give():
    X, y = base_data(30)
    with pytest.raises(ValueError, match=r"'loo-nlp' needs leave-one-out terms.*counted"):
        bg.fit(bg.gp_model(X, y, solver=Counting(bg.solvers.CG())), "loo-nlp")


def fit_initial(problem, run):
    """Keep the prior's center."""
    return Estimate(problem, problem.prior.initial[None, None])


def fit_grid(problem, run, *, draws=1000):
    """Draw from a grid around the prior's center, by the posterior's weights."""
    axis = np.linspace(-2.7, 2.7, 19)
    grid = problem.prior.initial + np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    weights = special.softmax([-value for value in map(Objective(problem, penalized=True).value, grid)])
    u = run.rng("grid").choice(grid, size=(1, draws), p=weights)
    return Estimate(problem, u, diagnostics={"heaviest": weights.max()})


def coarse(estimate, table):
    if estimate.diagnostics["heaviest"] > 0.001:
        yield Finding("coarse-grid", "One cell is heavy.", "Use a finer grid.")


@pytest.fixture
def methods(monkeypatch):
    monkeypatch.setitem(METHODS, "initial", Method(fit_initial, "the prior's center"))
    grid = Method(fit_grid, "a grid", "sampling", findings=coarse, notes=lambda *_: ["Drawn from a grid"])
    monkeypatch.setitem(METHODS, "grid", grid)


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_methods_of_both_kinds_go_through_everything(methods, tmp_path):
    exact, model = quadrature.exact(), quadrature.fitted("laplace").model
    with pytest.warns(UserWarning, match="One cell is heavy"):
        fits = {name: bg.fit(model, name, seed=0, **QUIET) for name in ("initial", "grid")}
    assert "Drawn from a grid" in repr(fits["grid"])
    assert_allclose(fits["grid"].predict(exact.new)["mean"], exact.weights @ exact.mean, atol=0.05)

    table = bg.compare(fits, **QUIET)
    assert list(table.loc[["initial", "grid"], "estimator"].str[:4]) == ["cros", "PSIS"]
    # Hyperparameters that no row has informed have no optimism.
    assert table.loc["initial", "optimism"] == pytest.approx(0, abs=1e-8)
    assert bg.loo(fits["grid"]).elpd == pytest.approx(bg.loo(quadrature.fitted("laplace")).elpd, abs=0.5)
    assert "coarse-grid" in [finding.code for finding in bg.diagnose(fits["grid"], **QUIET)]
    assert "coarse-grid" not in [finding.code for finding in bg.diagnose(fits["initial"], **QUIET)]

    for name, fit in fits.items():
        assert list(fit.summary().index) == list(LOG_CENTERS)
        assert fit.optima.empty
        fit.save(tmp_path / f"{name}.nc")
        assert bg.load(tmp_path / f"{name}.nc", model).predict(exact.new).equals(fit.predict(exact.new))
    with pytest.raises(ValueError, match="Unknown 'grid' option 'tune'"):
        bg.fit(model, "grid", tune=3)


@dataclass(frozen=True, eq=False, repr=False)
class Geometric(Family):
    """Counts with the mean eᶠ, which are geometric if `excess` is 1."""

    excess: Any = None
    name, g, discrete, _SLOTS = "geometric", LOG, True, (Slot("excess", Role.SHAPE, None),)

    def log_density(self, y, f):
        return stats.nbinom.logpmf(y, 1 / self.excess, 1 / (1 + self.excess * np.exp(f)))

    def probability(self, y, f):
        return stats.nbinom.cdf(y, 1 / self.excess, 1 / (1 + self.excess * np.exp(f)))

    def variance(self, expected):
        return expected + self.excess * expected**2

    def draw(self, f, rng):
        return rng.negative_binomial(1 / self.excess, 1 / (1 + self.excess * np.exp(f))).astype(float)


def test_a_likelihood_is_one_class():
    X, f = base_data(25)
    y = np.random.default_rng(0).geometric(1 / (1 + 3 * np.exp(f))) - 1
    likelihoods = {"own": Geometric(1.0), "ours": bg.likelihoods.NegativeBinomial(1.0)}
    fits = {
        name: quick_fit(bg.gp_model(X, y, likelihood=each, mean=1.0, kernel=bg.kernels.SE(0.4, 1.0)))
        for name, each in likelihoods.items()
    }
    assert_allclose(*(fit.predict(X[:5]).to_dataarray() for fit in fits.values()), rtol=1e-4)
    assert np.ptp(bg.compare(fits, folds=2, **QUIET)["elpd"]) < 1e-3
    learned = quick_fit(bg.gp_model(X, y, likelihood=Geometric(), mean=1.0, kernel=bg.kernels.SE(0.4, 1.0)))
    assert 0.4 < learned.summary().loc["excess", "value"] < 2.5
