"""Every solver, likelihood, mean and kind of fit gives values that agree with each other and with refits."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.optimize.objective import Objective
from tests.contract.pairings import KINDS, LIKELIHOODS, MEANS, METHODS, PAGE, ROWS, SOLVERS, F, X, page, works
from tests.helpers import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUIET = {"progressbar": False, "cores": 1}
BRIEF = {"nuts": {"draws": 40, "tune": 60, "chains": 1}, "laplace": {"draws": 100}}
REFUSAL = r"needs|has no leave-one-out|differ in transform"
NEW = pd.DataFrame({"t": [0.7, 2.4, 4.1], "b": [0.5, -0.3, 0.1]})
EVERY = tuple(range(ROWS))


class Case(NamedTuple):
    solver: str
    likelihood: str
    mean: object
    kind: str

    @property
    def y(self):
        return LIKELIHOODS[self.likelihood][1]

    def works(self, name):
        return works(name, LIKELIHOODS[self.likelihood][0], self.solver)

    def model(self, rows=EVERY, solver=None):
        options = {"solver": solver or SOLVERS[self.solver], "mean": self.mean} | LIKELIHOODS[
            self.likelihood
        ][2]
        return bg.gp_model(X.iloc[list(rows)], self.y[list(rows)], **options)

    @cache  # noqa: B019
    def fit(self, rows=EVERY):
        if self.kind == "draws":
            return quick_fit(self.model(rows), "laplace", starts=1, **BRIEF["laplace"])
        point = quick_fit(self.model(rows), starts=1)
        if self.kind == "point":
            return point
        other = (
            quick_fit(self.model(rows), starts=1, jacobian=False) if self.likelihood == "box-cox" else None
        )
        members = {"a": point, "b": other or quick_fit(self.model(rows), "ml", starts=1)}
        return bg.stack(members, {"a": 0.7, "b": 0.3})


#: Each solver meets each likelihood. The means and kinds take turns, so that any two choices meet too.
CASES = [
    Case(solver, likelihood, MEANS[(i + j) % 3], KINDS[(2 * i + j + j // 3) % 3])
    for (i, solver), (j, likelihood) in product(enumerate(SOLVERS), enumerate(LIKELIHOODS))
]


def effects_average_predictions(case, fit, folder):
    expected = [fit.predict(X.assign(b=value))["mean"].mean() for value in (-0.5, 0.5)]
    assert_allclose(bg.effects(fit, "b", grid=[-0.5, 0.5])["mean"], expected, atol=0.03 * case.y.std())


def importance_shares_the_variance_of_predictions(case, fit, folder):
    t, b = (np.quantile(X[name], (np.arange(14) + 0.5) / 14, method="inverted_cdf") for name in X)
    grid = fit.predict(pd.DataFrame(product(t, b), columns=X.columns), prob=0.5)["mean"].values.reshape(
        14, 14
    )
    expected = [grid.var(axis=axis).mean() / grid.var() for axis in (0, 1)]
    assert_allclose(bg.importance(fit).loc[["t", "b"], "total"], expected, atol=0.06)


def score_is_the_density_of_predictions(case, fit, folder):
    row = NEW[:1]
    if case.y.dtype.kind == "i":
        found = fit.predict(row)
        counts = np.arange(int(found["upper"].item()) + 1)
        reached = np.cumsum([np.exp(-fit.score(row, [count])["nlpd"]) for count in counts])
        ends = [found[name].item() for name in ("lower", "median", "upper")]
        assert list(np.searchsorted(reached, [0.05, 0.5, 0.95])) == ends
    else:
        low, middle, high = (fit.predict(row, prob=prob)["upper"].item() for prob in (0.49, 0.5, 0.51))
        assert_allclose(np.exp(-fit.score(row, [middle])["nlpd"]), 0.01 / (high - low), rtol=2e-3)
    errors = case.y[:3] - fit.predict(NEW)["mean"].values
    assert_allclose(fit.score(NEW, case.y[:3])["mse"], np.mean(errors**2))


def functions_are_drawn_from_predictions(case, fit, folder):
    draws, band = fit.sample_functions(NEW, draws=3000, seed=0), fit.predict(NEW, noise=False)
    for name, level in (("lower", 0.05), ("median", 0.5), ("upper", 0.95)):
        assert_allclose((draws < band[name]).mean("draw"), level, atol=0.035)


def terms_add_up_to_the_function(case, fit, folder):
    if case.kind == "stack" and case.likelihood == "box-cox":
        with pytest.raises(ValueError, match=REFUSAL):
            fit.predict(NEW, term="mean")
        return
    total = sum(fit.predict(NEW, term=term)["mean"].values for term in fit.terms)
    whole = sum(c.weight * c.moments(c.condition(), NEW.to_numpy())[0] for c in fit.ensemble.components)
    assert_allclose(total, whole, atol=1e-3)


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
    assert_allclose((draws.mean("draw") - found["mean"]) / found["sd"], 0, atol=0.2)


def diagnose_finds_a_gross_error_and_no_other(case, fit, folder):
    named = {row for f in bg.diagnose(fit, folds=2, **QUIET) if f.code == "outliers" for row in f.subjects}
    assert named <= ({9} if case.likelihood == "student-t" else set())


def held_out_rows_are_scored_as_by_score(case, fit, folder):
    table = bg.compare({"fit": fit}, validation=(NEW, case.y[:3]), **QUIET)
    assert_allclose(table["elpd"], -3 * fit.score(NEW, case.y[:3])["nlpd"])


def forecasts_are_those_of_a_refit(case, fit, folder):
    half = ROWS // 2
    found = bg.loo(fit, forecast=half, along="t", folds=1, **QUIET).elpd
    expected = -half * case.fit(EVERY[:half]).score(X[half:], case.y[half:])["nlpd"]
    # Forecasts take 50 of the draws, and choose a basis again.
    assert found == pytest.approx(
        expected, abs=1.5 if case.kind == "draws" or case.solver != "exact" else 1e-3
    )


def left_out_rows_are_those_of_a_refit(case, fit, folder):
    row, options = 12, {"groups": np.sign(X.index - 12), **QUIET}
    if not case.works("loo"):
        with pytest.raises(ValueError, match=REFUSAL):
            bg.loo(fit, **options)
        return
    refit = case.fit(EVERY[:row] + EVERY[row + 1 :])
    expected, predicted = (
        refit.score(X[row : row + 1], case.y[row : row + 1]),
        refit.predict(X[row : row + 1]),
    )
    # Draws are reweighted, where a point fit is done again.
    error = 0.25 if case.kind == "draws" else 0.02
    result = bg.loo(fit, **options)
    assert result.elpd_i.sel(group=0) == pytest.approx(-expected["nlpd"], abs=error)
    left_out = bg.loo_predict(fit, **options)["mean"][row]
    assert left_out == pytest.approx(predicted["mean"].item(), abs=error * predicted["sd"].item())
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
    diagnose_finds_a_gross_error_and_no_other,
    held_out_rows_are_scored_as_by_score,
    forecasts_are_those_of_a_refit,
    left_out_rows_are_those_of_a_refit,
    machine_code_is_numpy,
)


def _marked(case):
    quick = case.likelihood == "gaussian" or (case.solver, case.kind) == ("exact", "point")
    return pytest.param(case, marks=() if quick else pytest.mark.slow, id="-".join(map(str, case)))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("case", [_marked(case) for case in CASES if case.works("map")])
def test_use(case, check, tmp_path):
    check(case, case.fit(), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("method", [method for methods in METHODS for method in methods])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("likelihood", ["gaussian", "log", "box-cox", "poisson"])
def test_a_method_finds_the_function_or_is_refused(likelihood, solver, method):
    case = Case(solver, likelihood, "linear", "point")
    # That method needs 20 rows for each basis point.
    chosen = type(SOLVERS[solver])(1) if method == "train-mse" and solver in ("sparse", "large") else None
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
    for first, second in (
        ("solver", "mean"),
        ("solver", "kind"),
        ("likelihood", "mean"),
        ("likelihood", "kind"),
        ("mean", "kind"),
    ):
        pairs = {(getattr(case, first), getattr(case, second)) for case in CASES if case.works("map")}
        assert len(pairs) == len({a for a, _ in pairs}) * len({b for _, b in pairs})


def test_the_page_is_made_from_this_contract():
    assert PAGE.read_text() == page()
