"""The analyst's questions agree with predictions, under every solver and likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.contract.pairings import X
from tests.contract.test_pairings import CASES, EVERY, NEW

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.slow]
SOME = [
    case for case in CASES if case.works("map") and (case.solver == "exact" or case.likelihood == "gaussian")
]


def thresholds_invert_quantiles(case, fit):
    band = fit.predict(NEW, noise=False)
    assert_allclose(fit.predict(NEW, noise=False, above=band["lower"].values)["p_above"], 0.95, atol=1e-3)


def drawn_rows_have_the_predicted_moments(case, fit):
    draws, found = fit.sample_functions(NEW, noise=True, draws=4000, seed=0), fit.predict(NEW)
    assert_allclose((draws.mean("draw") - found["mean"]) / found["sd"], 0, atol=4.5 / np.sqrt(len(draws)))
    close = NEW.assign(t=[2.0, 2.2, 4.0], b=0.0)
    functions = fit.sample_functions(close, draws=4000, seed=0).values
    covariance = fit.predict(close, cov=True)["cov"].values
    assert_allclose(covariance, np.cov(functions.T), atol=0.2 * covariance.max())


def a_contrast_is_near_the_difference_of_predictions(case, fit):
    high, low = (fit.predict(X.assign(b=value))["mean"].mean().item() for value in (0.5, -0.5))
    found = bg.contrast(fit, {"b": 0.5}, {"b": -0.5})
    # It frees the slope that the fit shrinks, so it moves, but within its own interval.
    assert found["lower"] < high - low < found["upper"]


def an_update_leaves_its_row_out_as_it_was_predicted(case, fit):
    if case.kind != "point" or not case.works("loo"):
        return
    first, row = case.fit(EVERY[:12] + EVERY[13:]), X.iloc[[12]]
    before, after = first.predict(row), first.update(row, case.y[[12]])
    assert after.process.data.labels[-1] == 12
    found = after.left_out().moments()[0][-1]
    # EP's other sites, and an approximation's basis, change with the row.
    error = 1e-4 if fit.process.likelihood.conjugate and case.solver == "exact" else 0.15
    assert found == pytest.approx(before["mean"].item(), abs=error * before["sd"].item())


CHECKS = (
    thresholds_invert_quantiles,
    drawn_rows_have_the_predicted_moments,
    a_contrast_is_near_the_difference_of_predictions,
    an_update_leaves_its_row_out_as_it_was_predicted,
)


@pytest.mark.parametrize("case", SOME, ids=lambda case: "-".join(map(str, case)))
def test_question(case, subtests):
    fit = case.fit()
    for check in CHECKS:
        with subtests.test(check.__name__):
            check(case, fit)
