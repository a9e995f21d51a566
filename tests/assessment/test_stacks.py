import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import bayesgp as bg
from bayesgp.assessment.cross_validation import refitter
from bayesgp.averaging.stack import Stack
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(24, 2)), columns=["a", "b"])
y = 3 + np.sin(4 * X["a"].to_numpy()) + rng.normal(size=24) * np.tile([0.03, 0.03, 0.03, 0.6], 6)
GROUPS = np.arange(24) % 4
# One model is too sure and the other too vague, so that a mixture beats both.
MODELS = {"a": {"transform": "log", "noise": 0.05}, "b": {"noise": 0.8}}


def fit_both(rows):
    models = {name: bg.gp_model(X.loc[rows, :name], y[rows], **options) for name, options in MODELS.items()}
    return {name: quick_fit(model, starts=1) for name, model in models.items()}


@cache
def fits():
    return fit_both(slice(None))


def pointwise():
    return np.array([bg.loo(fit, folds=24, cores=1).elpd_i for fit in fits().values()])


def test_own_weights_mix_the_fair_predictions():
    stack = bg.stack(fits(), {"b": 3, "a": 1})
    assert_allclose(bg.loo(stack).elpd_i, logsumexp(pointwise(), b=[[0.25], [0.75]], axis=0))
    a, b = (bg.loo_predict(fit)[["mean", "pit"]].to_dataarray() for fit in fits().values())
    assert_allclose(bg.loo_predict(stack)[["mean", "pit"]].to_dataarray(), 0.25 * a + 0.75 * b)


def test_a_tables_weights_are_chosen_again_without_each_row():
    each, expected = pointwise(), []
    for i in range(24):
        rest = np.delete(each, i, axis=1)
        w = minimize_scalar(lambda w, r=rest: -logsumexp(r, b=[[w], [1 - w]], axis=0).sum(), bounds=(0, 1)).x
        expected.append(logsumexp(each[:, i], b=[w, 1 - w]))
    stack = bg.stack(fits())
    found = bg.loo(stack, folds=24)
    assert stack.weights.min() > 0.1
    assert_allclose(found.elpd_i, expected, atol=0.02)
    assert found.elpd < bg.loo(bg.stack(fits(), stack.weights.to_dict())).elpd - 0.2


def test_a_stack_is_compared_stacked_and_pickled_like_a_fit():
    rivals = fits() | {"both": bg.stack(fits(), {"a": 1, "b": 1})}
    table = bg.compare(rivals, baselines=True)
    assert table["estimator"]["both"] == "stack, given weights"
    assert table["elpd"]["both"] == pytest.approx(bg.loo(pickle.loads(pickle.dumps(rivals["both"]))).elpd)
    nested, flat = bg.stack(rivals, {"a": 1, "b": 0, "both": 2}), bg.stack(fits(), {"a": 2, "b": 1})
    assert_allclose(bg.loo(nested).elpd_i, bg.loo(flat).elpd_i)


def choose(rows):
    """Weights that depend on the rows, and drop a model in some folds."""
    return {"b": 1.0} if 0 in rows else {"a": 0.7, "b": 0.3}


@dataclass
class Choosing:
    refits: dict
    seconds = 0.0

    def __call__(self, rows):
        return [self.refits[name](rows)[0]._replace(weight=w) for name, w in choose(rows).items()]


def test_a_procedure_is_repeated_whole():
    procedure = Choosing({name: refitter(fit) for name, fit in fits().items()})
    stack = Stack(dict(fits()), pd.Series({"a": 0.0, "b": 1.0}), procedure)
    found, elpd = bg.loo_predict(stack, GROUPS, cores=1), bg.loo(stack, GROUPS).elpd_i
    for group in (0, 1):
        held = group == GROUPS
        by_hand = bg.stack(fit_both(~held), {"a": 0.0} | choose(np.flatnonzero(~held)))
        expected = by_hand.predict(X[held])
        assert_allclose(found[list(expected)].to_dataarray()[:, held], expected.to_dataarray(), rtol=1e-3)
        table = bg.compare({"stack": by_hand}, np.zeros(6), validation=(X[held], y[held]))
        assert float(elpd[group]) == pytest.approx(table["elpd"].item(), abs=1e-3)
