import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.study import Strategy
from bayesgp.study.splits import Table
from tests.helpers import base_data
from tests.study.cases import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, Y = base_data(40)
X = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(years=np.arange(40.0) % 7 + 1)
COUNTS = np.random.default_rng(1).poisson(X["years"] * np.exp(Y))
LABELS = np.where(Y > 0.5, "yes", "no")
RATE = bg.likelihoods.Poisson(exposure="years")
QUICK = {"method": "map", "options": {"starts": 1}}
MEASURES = ["mse", "nlpd", "coverage", "nle", "nlp_loo", "mse_loo"]


@pytest.mark.parametrize(
    ("y", "model"),
    [
        (LABELS, {"likelihood": "bernoulli"}),
        (COUNTS, {"likelihood": RATE}),
        (50 * np.exp(Y), {"transform": "log", "noise": "varying"}),
        (50 * Y, {"likelihood": "student-t"}),
    ],
    ids=["classes", "counts", "log", "student-t"],
)
def test_the_measures_are_the_fits_own_with_or_without_standardizing(y, model):
    strategies = {str(flag): Strategy(**model, **QUICK, standardize=flag) for flag in (False, True)}
    results = run({"d": (X, y)}, strategies, replications=1, train_size=30)
    train = Table.read("d", (X, Y), 30).split(0, 0).X.index
    test = X.index.difference(train)
    fit = bg.fit(bg.gp_model(X.loc[train], y[train], **model), "map", starts=1, seed=0, cores=1)
    expected = fit.score(X.loc[test], y[test]) | fit.criteria
    for name in MEASURES:
        np.testing.assert_allclose(results[name].squeeze(), expected[name], rtol=2e-3)


@pytest.mark.parametrize(
    ("data", "models", "message"),
    [
        ((X, COUNTS), [{}, {"likelihood": "poisson"}], "'0' gives densities and '1' gives probabilities"),
        ((X, LABELS), [{}], "must hold numbers"),
        ((X, COUNTS), [{"likelihood": "bernoulli"}], "needs two classes"),
        ((X, Y), [{}, {"transform": "log"}], "'d': transform='log' needs y above 0"),
        ((X.assign(years=X["years"].shift()), COUNTS), [{"likelihood": RATE}], "'years' is missing"),
        ((X.drop(columns="years"), COUNTS), [{"likelihood": RATE}], "'years', which X lacks"),
        ((X, Y), [{"likelihood": "student-t", "noise": "varying"}], "needs the Gaussian"),
    ],
)
def test_what_cannot_be_right_is_refused_before_any_fit(data, models, message):
    with pytest.raises(ValueError, match=message):
        run({"d": data}, {str(i): Strategy(**model) for i, model in enumerate(models)})


def test_a_model_of_ones_own_must_declare_its_likelihood():
    def own(X, y):
        return bg.gp_model(X, y, likelihood=RATE)

    for declared, status in ((RATE, "ok"), ("poisson", "failed"), ("gaussian", "failed")):
        strategy = Strategy(model=own, likelihood=declared, **QUICK)
        results = run({"d": (X, COUNTS)}, {"own": strategy}, replications=1)
        assert results["status"].item() == status
    assert "Strategy(likelihood=" in results["error"].item()


def test_a_changed_likelihood_is_another_study(tmp_path):
    data = {"d": (X, np.exp(Y))}
    run(data, {"s": Strategy(**QUICK)}, replications=1, out=tmp_path)
    with pytest.raises(ValueError, match="changed its 'transform'"):
        run(data, {"s": Strategy(transform="log", **QUICK)}, replications=1, out=tmp_path)
