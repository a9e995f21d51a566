"""Labels of classes, and which of them is the event."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.data.response import encode_response, learn_classes

X = np.linspace(0, 1, 24)
OUTCOME = np.where(X + np.sin(40 * X) / 4 > 0.5, "died", "survived")


def test_many_classes_keep_a_declared_order():
    y = pd.Series(pd.Categorical(["mid", "low", "high", "low"], ["low", "mid", "high"], ordered=True))
    assert learn_classes(y, many=True) == ("low", "mid", "high")
    assert encode_response(y, learn_classes(y, many=True), "").tolist() == [1, 0, 2, 0]
    with pytest.raises(ValueError, match="the limit for classes is 50"):
        learn_classes(pd.Series(range(51)), many=True)


def test_the_event_is_the_class_that_is_predicted_and_is_saved(tmp_path):
    plain, named = (
        bg.fit(bg.gp_model(X, OUTCOME, likelihood="bernoulli", event=event), "map", starts=1, seed=0)
        for event in (None, "died")
    )
    named.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    assert loaded.predict([0.95])["mean"] > 0.8
    np.testing.assert_allclose(loaded.predict(X)["mean"], 1 - plain.predict(X)["mean"], atol=1e-3)
    assert loaded.score(X, OUTCOME) == pytest.approx(plain.score(X, OUTCOME), abs=1e-3)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (OUTCOME, {"likelihood": "bernoulli"}, "'dead' is no class of y"),
        (X, {}, "needs likelihood='bernoulli'"),
    ],
)
def test_an_event_that_is_no_class_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(X, y, event="dead", **options)
