"""Other likelihoods than the Gaussian under the solvers for large tables, against the exact GP."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesgp as bg
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
x, z = rng.uniform(size=600), rng.normal(size=600)
f = np.sin(6 * x)
CASES = {
    "log": ({"transform": "log"}, np.exp(f + 0.3 * z)),
    "logit": ({"transform": "logit"}, expit(2 * f + 0.5 * z)),
    "box-cox": ({"transform": "box-cox"}, (3 + f + 0.3 * z) ** 2),
    "varying": ({"noise": "varying"}, f + (0.05 + 0.6 * x) * z),
    "both": ({"noise": "varying", "transform": "log"}, np.exp(f + (0.05 + 0.6 * x) * z)),
}


@pytest.mark.parametrize("case", CASES)
def test_they_predict_as_the_exact_gp_does(case, tmp_path):
    (arguments, y), train, test = CASES[case], slice(300), slice(300, None)
    exact, *others = (
        quick_fit(bg.gp_model(x[train], y[train], solver=solver, **arguments), starts=1)
        for solver in ("exact", bg.solvers.Sparse(25), bg.solvers.Vecchia(32, 8))
    )
    wanted = exact.predict(x[test])
    for fit in others:
        found = fit.predict(x[test])
        assert (np.abs(found["mean"] - wanted["mean"]) < 0.1 * wanted["sd"]).all()
        assert_allclose(found["sd"], wanted["sd"], rtol=0.2)
        assert fit.score(x[test], y[test])["nlpd"] < exact.score(x[test], y[test])["nlpd"] + 0.03
        assert fit.criteria["nlp_loo"] == pytest.approx(exact.criteria["nlp_loo"], abs=6)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(x[test]).to_dataarray(), found.to_dataarray())


PROPAGATED = {
    "bernoulli": rng.random(600) < expit(3 * f),
    "poisson": rng.poisson(np.exp(1 + f)),
    "student-t": f + 0.1 * rng.standard_t(3, size=600),
}


@pytest.mark.parametrize("likelihood", PROPAGATED)
def test_propagation_predicts_as_the_exact_solver_does(likelihood, tmp_path):
    exact, *others = (
        quick_fit(
            bg.gp_model(x[:150], PROPAGATED[likelihood][:150], likelihood=likelihood, solver=s), starts=1
        )
        for s in ("exact", bg.solvers.Sparse(25), bg.solvers.Vecchia(64, 8))
    )
    wanted = exact.predict(x[150:], noise=False)
    for fit in others:
        found = fit.predict(x[150:], noise=False)
        assert (np.abs(found["mean"] - wanted["mean"]) < 0.1 * wanted["sd"]).all()
        assert_allclose(found["sd"], wanted["sd"], rtol=0.05)
        assert fit.criteria["nlp_loo"] == pytest.approx(exact.criteria["nlp_loo"], abs=0.2)
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc").predict(x[150:], noise=False)
    assert_allclose(loaded.to_dataarray(), found.to_dataarray())
