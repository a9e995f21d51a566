import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp._parallel import progress
from tests.helpers import base_data

X, Y = base_data(25)
QUICK = {"folds": 2, "cores": 1, "seed": 0}


def test_it_is_the_grid_fitted_and_compared_by_hand():
    priors = {"tight": bg.priors.Shrinkage(30), "weak": "weak"}
    result = bg.compare_strategies(X, Y, methods=["ml", "map"], priors=priors, kernel="se", **QUICK)
    table, fits = result
    kinds = ("isotropic", "ard")
    assert set(fits) == {f"ml-{k}" for k in kinds} | {f"map-{k}-{p}" for k in kinds for p in priors}
    by_hand = bg.fit(bg.gp_model(X, Y, kernel="se", prior=priors["tight"]), "map", seed=0)
    assert fits["map-ard-tight"].criteria == pytest.approx(by_hand.criteria)
    pd.testing.assert_frame_equal(table, bg.compare(fits, folds=2))
    assert result.recommended is fits[table["recommended"].idxmax()]
    assert (repr(result), result._repr_html_()) == (repr(table), table._repr_html_())


def test_one_input_has_no_choice_of_lengthscales_and_options_arrive():
    held = {"validation": (X[20:, 0], Y[20:]), "baselines": True}
    table, fits = bg.compare_strategies(X[:20, 0], Y[:20], methods={"map": {"jacobian": False}}, **held)
    assert set(table.index) == {"map", "mean", "linear"}
    assert (fits["map"].options, table.loc["map", "estimator"]) == ({"jacobian": False}, "validation")


def test_each_warning_is_given_once():
    with pytest.warns(UserWarning) as caught:
        bg.compare_strategies(np.c_[X, np.ones(25)], 1.0 * (Y > 0.5), methods="map", **QUICK)
    said = [str(each.message) for each in caught]
    assert len(said) == len(set(said))
    assert any(text.startswith("For 'map-isotropic'") and "'map-ard'" in text for text in said)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": ["map", "nut"]}, "Did you mean 'nuts'"),
        ({"methods": []}, "at least one"),
        ({"prior": "weak"}, "takes priors="),
        ({"ard": "both"}, "True or False"),
        ({"methods": ["map", "loo-mse"], "likelihood": "student-t"}, "needs normal residuals"),
    ],
)
def test_mistakes_are_refused_before_any_fit(given, message, monkeypatch):
    monkeypatch.setattr("bayesgp.fits.fitting.estimate", None)
    with pytest.raises((TypeError, ValueError), match=message):
        bg.compare_strategies(X, Y, **given)


def test_one_bar_follows_the_stages_within_it(monkeypatch):
    bars, watching = [], progress.watching
    monkeypatch.setattr(progress, "watching", lambda *args: bars.append(args[1]) or watching(*args))
    with progress.one_bar(None, [1, 3]) as advance:
        advance()
        with watching(None, lambda: 0.5, print):
            assert bars[0]() == 1.5 / 4
