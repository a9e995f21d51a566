import re
import sys

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.cli import main
from tests.helpers import base_data


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs the command on two files with awkward names; one has a gap."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["=A1", "<b>$x^$"]):
        X, y = base_data(30, seed)
        X[seed:1, 1] = np.nan
        pd.DataFrame(X, columns=["a/b", "<i>", "c"]).assign(y=y).to_csv(f"{name}.csv", index=False)
    fixed = ["study", "=A1.csv", "<b>$x^$.csv", "--replications", "2", "--cores", "1", "--out", "out"]
    return lambda *flags: main([*fixed, *flags])


def test_the_default_study_writes_its_table_pictures_and_report(study, tmp_path, capsys):
    assert study("--starts", "1") == 0
    out, err = capsys.readouterr()
    assert "Friedman test" in out and "1 missing cell in '<i>', filled" in err
    table = pd.read_csv("out/results.csv")
    assert list(table["strategy"].unique()) == list(bg.study.seven_kernels())
    assert list(table["dataset"].unique()) == ["'=A1", "<b>$x^$"]
    stored = bg.study.load("out")
    np.testing.assert_allclose(table["mse"], stored["mse"].values.ravel(), rtol=1e-12)
    assert stored["train_rows"].values.tolist() == [27, 27]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^$" in page and "<b>" not in page
    assert "Missing cells that were filled" in page
    assert page.count("data:image/png") == len(list(tmp_path.glob("out/*.png"))) == 4
    assert study("--starts", "1", "--seed", "3") == 2
    assert "seed was 0 and is now 3" in capsys.readouterr().err


def test_strategies_from_toml_and_failures_in_the_report(study, tmp_path, capsys):
    (tmp_path / "models.py").write_text("def broken(X, y):\n    raise KeyError('<script>')\n")
    (tmp_path / "s.toml").write_text(
        '[strategies."a/b"]\nkernel = "se"\nmethod = "ml"\noptions = { starts = 1 }\n'
        '[strategies."=1+1"]\nmodel = "models.py:broken"\n'
    )
    assert study("--strategies", "s.toml") == 0
    assert "4 of 8 fits failed" in capsys.readouterr().out
    table = pd.read_csv("out/results.csv")
    assert set(zip(table["strategy"], table["status"], strict=True)) == {("a/b", "ok"), ("'=1+1", "failed")}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "2 failed" in page and "&lt;script&gt;" in page and "<script>" not in page


def test_one_file_and_strategies_from_flags(study, capsys):
    flags = ["--kernels", "se,se-ard", "--methods", "ml,map", "--replications", "1", "--dropna"]
    assert main(["study", "=A1.csv", "--out", "out", "--cores", "1", *flags]) == 0
    assert "at least two data sets" in capsys.readouterr().out
    stored = bg.study.load("out").squeeze()
    assert stored["strategy"].values.tolist() == ["se ml", "se map", "se-ard ml", "se-ard map"]
    assert stored["train_rows"] + stored["test_rows"] == 29
    assert stored["nle"].idxmin() == "se-ard ml"


def test_auto_is_ranked_by_test_scores_only(study, capsys):
    assert study("--kernels", "auto,se", "--starts", "1", "--replications", "1", "--train-size", "15") == 0
    table = pd.read_csv("out/results.csv")
    assert table["mse"].notna().all() and table["nle"].isna().equals(table["strategy"] == "auto")


def test_likelihoods_from_flags_and_from_toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = base_data(30)
    table = pd.DataFrame({"x": X[:, 0], "t": X[:, 1] + 1, "side": np.where(y > 0.5, "a", "b")})
    table.assign(n=np.ceil(np.exp(y))).to_csv("d.csv", index=False)
    (tmp_path / "s.toml").write_text("[strategies.a]\nlikelihood = 'poisson'\nexposure = 't'\nmethod = 'ml'")

    def nlpd(out, *flags):
        assert main(["study", "d.csv", "--replications", "1", "--cores", "1", "--out", out, *flags]) == 0
        return pd.read_csv(f"{out}/results.csv", index_col="strategy")["nlpd"].dropna()

    one = ["--kernels", "matern52-ard"]
    rate = nlpd("a", *one, "--likelihood", "poisson", "--exposure", "t")
    assert rate.item() == nlpd("b", "--strategies", "s.toml").item()
    assert len(nlpd("c", *one, "--likelihood", "bernoulli", "--target", "side")) == 1
    named = nlpd("d", "--kernels", "se", "--likelihood", "gaussian,student-t", "--transform", "none,log")
    assert list(named.index) == ["se", "se log", "se student-t"]


@pytest.mark.parametrize(
    ("flags", "toml", "message"),
    [
        (["--kernels", "sq"], "", "Unknown kernel"),
        (["--starts", "0"], "", "starts must be a whole number"),
        (["--train-size", "30"], "", "0 for testing"),
        (["--target", "<i>"], "", "'<i>' are missing .* rows 2. Pass --dropna"),
        (["--out", "=A1.csv"], "", "is a file"),
        (["--strategies", "s.toml"], "[a]", r"one \[strategies.NAME\] table"),
        (["--strategies", "s.toml"], "[strategies.a]\nkernal = 'se'", "strategy 'a'.*Did you mean 'kernel'"),
        (["--strategies", "s.toml"], "[strategies.a]\nard = 'no'", "True or False"),
        (["--strategies", "s.toml", "--kernels", "se"], "", "not both"),
        (["--scheduler", "tcp://127.0.0.1:1"], "", r"pip install 'bayesgp\[dask\]'"),
    ],
)
def test_mistakes_get_one_line(study, tmp_path, capsys, monkeypatch, flags, toml, message):
    monkeypatch.setitem(sys.modules, "distributed", None)
    (tmp_path / "s.toml").write_text(toml)
    assert study(*flags) == 2
    assert re.fullmatch(f"bayesgp: error: .*{message}.*\n", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


def test_reproduce_chapelle(tmp_path):
    assert main(["reproduce", "chapelle", "--replications", "2", "--cores", "1", "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "results.csv")
    assert len(table) == 12 and (table["ratio"] >= 1).all()
    assert (tmp_path / "criteria.png").is_file()


def test_reproduce_on_the_published_sets(tmp_path, data_dir, capsys):
    flags = ["--data", str(data_dir / "upstream"), "--replications", "1", "--cores", "1", "--sets"]
    assert main(["reproduce", "mohammed-cawley", "--out", str(tmp_path), *flags, "servo"]) == 0
    assert "SEard has the best evidence on most sets: yes" in capsys.readouterr().out
    assert main(["reproduce", "methods", "--out", str(tmp_path), *flags, "dat", "--train-sizes", "30"]) == 0
    mse = bg.study.load(tmp_path / "train-30")["mse"].squeeze()
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "against_ml.csv")["mse_ratio"], mse / mse.sel(strategy="ML")
    )
