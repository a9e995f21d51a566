import re

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.cli import main
from tests.helpers import base_data

A, Y = base_data(30)
X = pd.DataFrame({"dose": A[:, 0], "=age": A[:, 1]})


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fit(y, *flags):
        X.assign(y=y).to_csv("d.csv", index=False)
        return main(["fit", "d.csv", "--out", "m.nc", "--folds", "2", "--cores", "1", *flags])

    return fit


def predicted():
    assert main(["predict", "m.nc", "d.csv", "--out", "p.csv"]) == 0
    return pd.read_csv("p.csv")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_from_a_file_to_autos_predictions(fit, capsys):
    assert fit(Y) == 0
    out, expected = capsys.readouterr().out, bg.auto(X, Y, seed=0, cores=1, progressbar=False)
    np.testing.assert_allclose(predicted()["mean"], expected.predict(X)["mean"], atol=1e-4)
    rmse = {name: float(value) for name, value in re.findall(r"^(GP|linear|mean) +([\d.]+)", out, re.M)}
    assert rmse["GP"] < rmse["linear"] < rmse["mean"] == pytest.approx(Y.std(), rel=0.15)
    assert re.search(r"Importance.*\ndose .*\n=age ", out, re.S)


def test_two_values_are_two_classes(fit, capsys):
    assert fit(np.where(Y > 0.5, "yes", "no"), "--kernel", "se") == 0
    assert "predicting the probability that y is 'yes'" in capsys.readouterr().out
    assert np.mean((predicted()["mean"] > 0.5) == (Y > 0.5)) > 0.9


def test_two_other_numbers_are_no_classes(fit, capsys):
    y = np.where(Y > 0.5, 3.5, 2.5)
    assert fit(y, "--kernel", "se") == 0
    assert "For classes, pass --likelihood bernoulli" in capsys.readouterr().err
    assert predicted()["mean"].mean() == pytest.approx(y.mean(), abs=0.05)


def test_a_model_from_a_file_takes_the_same_dates_in_python(tmp_path):
    table = pd.DataFrame({"day": pd.date_range("2024", periods=30), "y": np.sin(np.arange(30) / 4) + Y / 20})
    table.to_csv(tmp_path / "d.csv", index=False)
    flags = ["--kernel", "se", "--folds", "2", "--cores", "1", "--out", str(tmp_path / "m.nc")]
    assert main(["fit", str(tmp_path / "d.csv"), *flags]) == 0
    np.testing.assert_allclose(bg.load(tmp_path / "m.nc").predict(table)["mean"], table["y"], atol=0.1)


def test_the_advice_can_be_followed(fit, capsys):
    y = Y + 20 * (np.arange(30) == 7)
    assert fit(y, "--kernel", "se") == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "row 9" in out and "gp_model" not in out
    assert fit(y, "--kernel", "se", *re.search("--likelihood student-t", out)[0].split()) == 0
    assert predicted()["mean"][7] == pytest.approx(Y[7], abs=0.7)


@pytest.mark.parametrize(
    ("y", "flags", "message"),
    [
        (Y, ["--out", "d.csv"], "would overwrite"),
        (Y, ["--out", "absent/m.nc"], "does not exist"),
        (Y, ["--method", "nut"], "Did you mean 'nuts'"),
        (Y, ["--likelihood", "poisson", "--exposure", "DOSE"], "whole number"),
        (np.resize(list("abc"), 30), ["--likelihood", "ordinal"], "--levels"),
        (np.resize(list("abc"), 30), ["--levels", "a,c"], "must list each of 'a', 'b', 'c' once"),
        (Y, ["--censored", "dose"], "as in --censored dose=VALUE"),
        (Y, ["--censored", "dose=dead"], "has no 'dead'"),
        (Y, ["--group", "y", "--target", "y"], "is the target"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(fit, y, flags, message, capsys):
    assert fit(y, *flags) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and message in err


def test_a_notice_of_a_long_wait_names_flags(fit, monkeypatch, caplog):
    monkeypatch.setattr("bayesgp._parallel.notice.LONG_SECONDS", 0.0)
    assert fit(1 * (Y > 0.5), "--kernel", "se", "--likelihood", "gaussian") == 0
    assert "fewer --folds" in caplog.text and "--solver sparse" in caplog.text
    assert not any("=" in message for message in caplog.messages)
