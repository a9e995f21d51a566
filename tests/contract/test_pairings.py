"""Every solver, likelihood, mean and kind of fit gives values that agree with each other and with refits."""

from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.fits.ensemble import Ensemble
from bayesgp.optimize.objective import Objective
from tests.contract.pairings import (
    FURTHER,
    KERNELS,
    KINDS,
    LIKELIHOODS,
    MEANS,
    METHODS,
    PAGE,
    ROWS,
    SOLVERS,
    F,
    X,
    page,
    works,
)
from tests.helpers import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUIET = {"progressbar": False, "cores": 1}
#: The identities below hold for any draws, converged or not. With so few, none is thinned or smoothed away.
BRIEF = {
    "nuts": {"draws": 6, "tune": 10, "chains": 1, "target_accept": 0.6, "surrogate": False},
    "laplace": {"draws": 100},
}
REFUSAL = r"needs|has no leave-one-out|differ in transform"
NEW = pd.DataFrame({"t": [0.7, 2.4, 4.1], "b": [0.5, -0.3, 0.1]})
EVERY = tuple(range(ROWS))
#: In sd of y. Under a log link, a mixture's far tail is cut as a whole in one place and by draw in another.
MIXED = 1e-3


class Case(NamedTuple):
    solver: str
    likelihood: str
    mean: object
    kind: str
    given: object = None

    @property
    def y(self):
        return LIKELIHOODS[self.likelihood][1]

    def works(self, name):
        return works(name, LIKELIHOODS[self.likelihood][0], self.solver)

    def bounds(self, rows=EVERY):
        """The argument that says which of some rows are censored, if any of all are."""
        options = LIKELIHOODS[self.likelihood][2]
        return {"censored": options["censored"][list(rows)]} if "censored" in options else {}

    def model(self, rows=EVERY, solver=None, y=None):
        y, options = self.y if y is None else y, LIKELIHOODS[self.likelihood][2]
        solver, rows = solver or self.given or SOLVERS[self.solver], list(rows)
        kernel, options = KERNELS.get(self.solver, "matern52"), options | self.bounds(rows)
        return bg.gp_model(X.iloc[rows], y[rows], kernel=kernel, solver=solver, mean=self.mean, **options)

    def fit(self, rows=EVERY):
        model = self.model(rows)
        if self.kind == "draws":
            return quick_fit(model, "nuts", starts=1, **BRIEF["nuts"])
        if self.kind == "point":
            return quick_fit(model, starts=1)
        weights = {"map": 0.7, "ml": 0.3}
        return bg.stack({method: quick_fit(model, method, starts=1) for method in weights}, weights)


#: Each solver meets each likelihood. The means and kinds take turns, so that any two choices meet too.
CASES = [
    Case(solver, likelihood, MEANS[(i + j) % 3], KINDS[(2 * i + j + j // 3) % 3])
    for (i, solver), (j, likelihood) in product(enumerate(SOLVERS), enumerate(LIKELIHOODS))
    if likelihood not in FURTHER or solver == ("exact", "sparse", "vecchia")[j % 3]
]


def effects_average_predictions(case, fit, folder):
    expected = [fit.predict(X.assign(b=value))["mean"].mean() for value in (-0.5, 0.5)]
    assert_allclose(bg.effects(fit, "b", grid=[-0.5, 0.5])["mean"], expected, atol=MIXED * case.y.std())


def importance_shares_the_variance_of_predictions(case, fit, folder):
    grid = fit.predict(pd.DataFrame(product(X["t"], X["b"]), columns=X.columns))["mean"].values
    expected = [grid.reshape(ROWS, ROWS).var(axis=axis).mean() / grid.var() for axis in (0, 1)]
    # The reference takes every pair of values. The library takes a quasi-random sample, of 512 or more.
    assert_allclose(bg.importance(fit).loc[["t", "b"], "total"], expected, atol=0.02)


def score_is_the_density_of_predictions(case, fit, folder):
    row, value = NEW[:1], {"censored": False}
    if case.y.dtype.kind == "i":
        found = fit.predict(row)
        counts = np.arange(case.likelihood == "ordinal", int(found["upper"].item()) + 1)
        reached = np.cumsum([np.exp(-fit.score(row, [count])["nlpd"]) for count in counts])
        ends = [found[name].item() for name in ("lower", "median", "upper")]
        assert list(counts[np.searchsorted(reached, [0.05, 0.5, 0.95])]) == ends
    else:
        low, middle, high = (fit.predict(row, prob=prob)["upper"].item() for prob in (0.49, 0.5, 0.51))
        # A central difference of the quantiles.
        assert_allclose(np.exp(-fit.score(row, [middle], **value)["nlpd"]), 0.01 / (high - low), rtol=2e-3)
    errors = case.y[:3] - fit.predict(NEW)["mean"].values
    assert_allclose(fit.score(NEW, case.y[:3], **value)["mse"], np.mean(errors**2))
    if not fit.process.data.classes:
        bound = fit.score(row, [least := case.y.max()], censored=[True])
        beyond = fit.predict(row, above=least - (case.y.dtype.kind == "i"))["p_above"].item()
        assert np.exp(-bound["nlpd"]) == pytest.approx(beyond, abs=1e-4) and np.isnan(bound["mse"])


def functions_are_drawn_from_predictions(case, fit, folder):
    draws, band = fit.sample_functions(NEW, draws=3000, seed=0), fit.predict(NEW, noise=False)
    for name, level in (("lower", 0.05), ("median", 0.5), ("upper", 0.95)):
        # Four standard errors of a share. Draws can tie with a quantile, where a probability rounds to 1.
        error = 4 * np.sqrt(level * (1 - level) / len(draws))
        assert (draws < band[name]).mean("draw").max() < level + error
        assert (draws <= band[name]).mean("draw").min() > level - error


def terms_add_up_to_the_function(case, fit, folder):
    if case.kind == "stack" and case.likelihood == "box-cox":
        with pytest.raises(ValueError, match=REFUSAL):
            fit.predict(NEW, term="mean")
        return
    total = sum(fit.predict(NEW, term=term)["mean"].values for term in fit.terms)
    whole = sum(c.weight * c.moments(c.condition(), NEW.to_numpy())[0] for c in fit.ensemble.components)
    assert_allclose(total, whole, atol=1e-4)  # EP and CG stop at a tolerance.


def a_loaded_fit_is_the_saved_one(case, fit, folder):
    fit.save(folder / "fit.nc")
    assert_allclose(bg.load(folder / "fit.nc").predict(NEW).to_dataarray(), fit.predict(NEW).to_dataarray())


def replicates_follow_predictions(case, fit, folder):
    if case.kind == "stack":
        with pytest.raises(TypeError, match="single Fit"):
            bg.replicate(fit, "same-function")
        return
    draws = bg.replicate(fit, "same-function", draws=1000, seed=0, **QUIET)["posterior_predictive"]["y"][0]
    found = fit.predict(X)
    # Four and a half standard errors, for the worst of a thousand rows over all cases.
    assert_allclose((draws.mean("draw").values - found["mean"]) / found["sd"], 0, atol=4.5 / np.sqrt(1000))


def outliers(fit):
    return {row for f in bg.diagnose(fit, folds=2, **QUIET) if f.code == "outliers" for row in f.subjects}


def diagnose_calls_no_sound_row_an_outlier(case, fit, folder):
    assert outliers(fit) <= ({9} if case.likelihood == "student-t" else set())


def held_out_rows_are_scored_as_by_score(case, fit, folder):
    y, bounds = case.y[[0, 8, 25]], case.bounds([0, 8, 25])
    table = bg.compare({"fit": fit}, validation=(NEW, y), **bounds, **QUIET)
    assert_allclose(table["elpd"], -3 * fit.score(NEW, y, **bounds)["nlpd"])


def forecasts_are_those_of_a_refit(case, fit, folder):
    half = ROWS // 2
    found = bg.loo(fit, forecast=half, along="t", folds=1, **QUIET).elpd
    expected = (
        -half * case.fit(EVERY[:half]).score(X[half:], case.y[half:], **case.bounds(EVERY[half:]))["nlpd"]
    )
    # To the optimizer's tolerance.
    assert found == pytest.approx(expected, abs=1e-3)


def _reweighted(case, fit, row, others):
    """Condition each draw on the other rows, and weigh it by the inverse of its density at the row."""
    process = fit.process.select(np.array(others))
    refits = [Ensemble([replace(each, weight=1.0, process=process)]) for each in fit.ensemble.components]
    error, log_density, *_ = np.hstack([each.held_out(X.iloc[[row]], case.y[[row]]) for each in refits])
    weights = np.exp(-log_density)
    return -np.log(weights.mean()), case.y[row] - np.average(error, weights=weights)


def left_out_rows_are_those_of_a_refit(case, fit, folder):
    row, options = 12, {"groups": np.sign(X.index - 12), **QUIET}
    if not case.works("loo"):
        with pytest.raises(ValueError, match=REFUSAL):
            bg.loo(fit, **options)
        return
    if case.solver == "vecchia":
        # A refit gives the other rows other neighbors, and so is another GP, unless all rows are neighbors.
        case = case._replace(given=bg.solvers.Vecchia(ROWS, 6))
        fit = case.fit()
    others, alone = EVERY[:row] + EVERY[row + 1 :], X.iloc[[row]]
    if case.kind == "draws":
        elpd, mean = _reweighted(case, fit, row, others)
    else:
        refit = case.fit(others)
        elpd, mean = (
            -refit.score(alone, case.y[[row]], **case.bounds([row]))["nlpd"],
            refit.predict(alone)["mean"].item(),
        )
    # In nats and in sd. EP removes the row's site but keeps the others, which were matched beside it.
    error = 1e-3 if fit.process.likelihood.conjugate else 0.1
    result, left_out = bg.loo(fit, **options), bg.loo_predict(fit, **options).isel(row=row)
    assert result.elpd_i.sel(group=0).item() == pytest.approx(elpd, abs=error)
    assert left_out["mean"].item() == pytest.approx(mean, abs=error * left_out["sd"].item())
    assert bg.compare({"fit": fit}, **options)["elpd"].item() == pytest.approx(result.elpd)


def machine_code_is_numpy(case, fit, folder):
    for member in getattr(fit, "fits", {"": fit}).values():
        problem, u = member.estimate.problem, member.estimate.u[0, 0] + 0.1
        fast, general = Objective(problem, penalized=True), Objective(problem, penalized=True)
        vars(general)["compiled"] = None
        assert (fast.compiled is not None) == (case.solver == "exact" and case.likelihood in COMPILED)
        assert_allclose(np.r_[fast(u)[:2]], np.r_[general(u)[:2]], atol=1e-6)


COMPILED = ("gaussian", "log", "logit", "box-cox")
CHECKS = (
    effects_average_predictions,
    importance_shares_the_variance_of_predictions,
    score_is_the_density_of_predictions,
    functions_are_drawn_from_predictions,
    terms_add_up_to_the_function,
    a_loaded_fit_is_the_saved_one,
    replicates_follow_predictions,
    diagnose_calls_no_sound_row_an_outlier,
    held_out_rows_are_scored_as_by_score,
    forecasts_are_those_of_a_refit,
    left_out_rows_are_those_of_a_refit,
    machine_code_is_numpy,
)


def _marked(case):
    quick = case.likelihood == "gaussian" or (case.solver, case.kind) == ("exact", "point")
    quick = quick and case.likelihood not in FURTHER
    return pytest.param(case, marks=() if quick else pytest.mark.slow, id="-".join(map(str, case[:4])))


@pytest.mark.parametrize("case", [_marked(case) for case in CASES if case.works("map")])
def test_use(case, tmp_path, subtests):
    fit = case.fit()
    for check in CHECKS:
        with subtests.test(check.__name__):
            check(case, fit, tmp_path)


@pytest.mark.parametrize("solver", SOLVERS)
def test_diagnose_finds_a_gross_error_and_no_other(solver):
    case = Case(solver, "gaussian", "linear", "point")
    assert outliers(quick_fit(case.model(y=case.y + 4 * (X.index == 9)), starts=1)) == {9}


def test_diagnose_says_when_it_reads_only_some_rows(monkeypatch):
    monkeypatch.setattr("bayesgp.assessment.checks.row_checks._EXACT_ROWS", ROWS - 3)
    case = Case("cg", "gaussian", "constant", "point")
    fit = quick_fit(case.model(y=case.y + 4 * (X.index == 9)), starts=1)
    assert outliers(fit) == {9}
    assert "25 random rows of 28" in " ".join(repr(bg.diagnose(fit, folds=2, **QUIET)).split())


#: A likelihood for each column. "laplace" takes over a thousand evaluations, so it meets each choice once.
FITTINGS = [
    (likelihood, solver, method)
    for likelihood, solver, method in product(
        ("gaussian", "log", "box-cox", "poisson"), SOLVERS, chain(*METHODS)
    )
    if method != "laplace" or likelihood == "gaussian" or solver == "exact"
]


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "solver", "method"), FITTINGS)
def test_a_method_finds_the_function_or_is_refused(likelihood, solver, method):
    case = Case(solver, likelihood, "linear", "point")
    # That method needs 20 rows for each basis point.
    chosen = bg.solvers.Sparse(1) if (method, solver) == ("train-mse", "sparse") else None
    if not case.works(method):
        with pytest.raises(ValueError, match=REFUSAL):
            quick_fit(case.model(solver=chosen), method)
        return
    fit = quick_fit(case.model(solver=chosen), method, starts=1, **BRIEF.get(method, {}))
    found = fit.predict(X, noise=False)["median"]
    assert np.corrcoef(F, found if likelihood == "gaussian" else np.log(found))[0, 1] > (
        0.7 if chosen else 0.9
    )


def test_any_two_choices_meet():
    every = [case for case in CASES if case.works("map") and case.likelihood not in FURTHER]
    for first, second in (
        ("solver", "mean"),
        ("solver", "kind"),
        ("likelihood", "mean"),
        ("likelihood", "kind"),
        ("mean", "kind"),
    ):
        pairs = {(getattr(case, first), getattr(case, second)) for case in every}
        assert len(pairs) == len({a for a, _ in pairs}) * len({b for _, b in pairs})


def test_the_page_is_made_from_this_contract():
    assert PAGE.read_text() == page()
