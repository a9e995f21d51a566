"""Each flag gives what the same call gives in Python."""

import re

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.cli import main
from tests.helpers import base_data

A, Y = base_data(30)
X = pd.DataFrame({"dose": A[:, 0], "age": A[:, 1]})
RATING = pd.Series(pd.qcut(Y, 3, ["low", "mid", "high"]))
SUBJECT = np.resize(["007", "008", "011", "020", "031"], 30)
ARM = np.resize(["drug", "placebo"], 30)
GROUP = k.Group(columns="subject")
HOLED = X.assign(age=X["age"].mask(X.index % 5 == 0))


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, table=None):
        if table is not None:
            table.to_csv("d.csv", index=False)
        extra = " --out m.nc --kernel se --folds 2 --cores 1" * line.startswith("fit")
        status, (out, err) = main((line + extra).split()), capsys.readouterr()
        assert status == 0, err
        return out

    return run


def fitted(X, y, kernel="se", **arguments):
    return bg.fit(bg.gp_model(X, y, kernel=kernel, **arguments), "map", seed=0, progressbar=False)


@pytest.mark.parametrize(
    ("flags", "inputs", "y", "more", "arguments"),
    [
        ("--event NO", X, np.where(Y > 0.5, "yes", "no"), {}, {"likelihood": "bernoulli", "event": "no"}),
        ("--event false", X, Y > 0.5, {}, {"likelihood": "bernoulli", "event": False}),
        ("--censored Status=0", X, Y, {"status": 1.0 * (Y < 1)}, {"censored": Y >= 1}),
        (
            "--censored side",
            X,
            Y,
            {"side": np.where(Y < 0, "Left", "")},
            {"censored": np.where(Y < 0, "left", "none")},
        ),
        ("--linear AGE", X, Y, {}, {"linear": ["age"]}),
        ("--missing impute", HOLED, Y, {}, {"missing": "impute"}),
        (
            "--group subject",
            X.assign(subject=SUBJECT),
            Y,
            {},
            {"kernel": k.SE() + GROUP + GROUP * k.SE()},
        ),
        (
            "--outputs arm",
            X.assign(arm=ARM),
            Y,
            {},
            {"kernel": k.Coregion(columns="arm") * k.SE()},
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.slow
def test_a_flag_is_its_argument(shell, flags, inputs, y, more, arguments):
    shell(f"fit d.csv {flags}", inputs.assign(y=y, **more))
    shell("predict m.nc d.csv --out p.csv")
    expected = fitted(inputs, y, **arguments).predict(inputs)["mean"]
    np.testing.assert_allclose(pd.read_csv("p.csv")["mean"], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "likelihood"), [("--levels low,mid,high", "ordinal"), ("", "categorical")])
def test_classes_get_a_probability_each(shell, flags, likelihood):
    shell(f"fit d.csv {flags}", X.assign(y=RATING))
    shell("predict m.nc d.csv --out p.csv")
    y = RATING if flags else RATING.astype(str)
    expected = fitted(X, y, likelihood=likelihood).predict(X)["probability"].to_pandas()
    found = pd.read_csv("p.csv")
    np.testing.assert_allclose(found[[f"p_{label}" for label in expected]], expected, atol=1e-4)
    assert list(found["likeliest"]) == list(expected.idxmax(axis=1)) and "mean" not in found


def test_a_group_is_scored_as_new_and_can_be_left_out(shell):
    out = shell("fit d.csv --group subject", X.assign(subject=SUBJECT, y=Y))
    model = bg.load("m.nc")
    elpd = bg.compare({"GP": model}, SUBJECT, folds=2, progressbar=False)["elpd"]["GP"]
    assert re.search(rf"left-out levels of subject.*\nGP +\S+ +\S+ +{elpd:.1f} ", out, re.S)
    shell("predict m.nc d.csv --exclude subject --above 0.5 --out p.csv", X)
    expected = model.predict(X, above=0.5, exclude="subject").to_dataframe()
    np.testing.assert_allclose(pd.read_csv("p.csv")[list(expected)], expected)


def test_questions_of_a_saved_model(shell):
    (model := fitted(X.assign(arm=ARM), pd.Series(Y, name="y"))).save("m.nc")
    shell("effects m.nc DOSE --by arm --at 0.2,0.6 --out e.csv --out e.png")
    expected = bg.effects(model, "dose", "arm", [0.2, 0.6]).to_dataframe().reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("e.csv"), expected, check_dtype=False)

    out = shell("contrast m.nc --set arm=Drug --set dose=0.2 --against dose=0.8")
    expected = bg.contrast(model, {"arm": "drug", "dose": 0.2}, {"dose": 0.8})
    assert f"is {expected['mean']:.4g}; 90% bounds {expected['lower']:.4g} to {expected['upper']:.4g}" in out

    new = pd.DataFrame({"dose": [0.5], "age": [0.5], "arm": ["drug"], "y": [2.0]})
    shell("update m.nc d.csv --out u.nc", new)
    expected = model.update(new.drop(columns="y"), new["y"]).predict(new)["mean"]
    np.testing.assert_allclose(bg.load("u.nc").predict(new)["mean"], expected)
