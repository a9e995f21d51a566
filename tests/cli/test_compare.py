import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.cli import main
from tests.helpers import base_data, quick_fit

QUICK = ["--folds", "2", "--cores", "1"]


@pytest.fixture
def path(tmp_path):
    X, y = base_data(25)
    pd.DataFrame(X, columns=["<b>", "$x^$", "=A1"]).assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_the_table_is_that_of_the_library_and_is_kept(path, capsys):
    out = path.parent / "results" / "first"
    assert main(["compare", str(path), "--draws", "50", "--chains", "2", "--out", str(out), *QUICK]) == 0
    assert "nuts-ard: 2 chains of 50 draws" in capsys.readouterr().out
    table = pd.read_csv(out / "comparison.csv", index_col="method")
    assert set(table.index) == {f"{m}-{k}" for m in ("ml", "map", "nuts") for k in ("isotropic", "ard")}
    fitted = quick_fit(bg.gp_model(*base_data(25)))
    assert table.loc["map-ard", "elpd"] == pytest.approx(bg.loo(fitted, folds=2, progressbar=False).elpd)
    assert bg.load(out / "map.nc").criteria == pytest.approx(fitted.criteria)
    assert {file.stem for file in out.glob("*.png")} == {"comparison", "relevance", "prediction"}


def test_priors_join_the_grid(path):
    flags = ["--methods", "ml,map", "--priors", "weak, pc", "--ard", "--out", str(path.parent), *QUICK]
    assert main(["compare", str(path), *flags]) == 0
    assert {file.stem for file in path.parent.glob("*.nc")} == {"ml", "map-weak", "map-pc"}
    fitted = quick_fit(bg.gp_model(*base_data(25), prior="pc"))
    assert bg.load(path.parent / "map-pc.nc").criteria == pytest.approx(fitted.criteria)


def test_no_file_means_the_diabetes_table(capsys):
    assert main(["compare", "--methods", "map", "--drop", "s1,s2,s3,s4,s6", "--isotropic", *QUICK]) == 0
    assert "predicting progression from 5 inputs, 442 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--methods", "nut"], "Did you mean 'nuts'"),
        (["--kernel", "rbf"], "Unknown kernel"),
        (["--priors", "weak,sprase"], "Did you mean 'sparse'"),
        (["--folds", "1"], "--folds must be"),
        (["--methods", "map,laplace", "--draws", "50"], "--draws must be"),
        (["--solver", "cg"], "no leave-one-out"),
        (["--transform", "log"], "--transform log needs y above 0"),
        (["--likelihood", "poisson", "--noise", "varying"], "--noise needs the Gaussian"),
        (["--likelihood", "bernoulli"], "successes, use --trials COLUMN"),
        (["--likelihood", "binomial"], "--trials COLUMN"),
        (["--exposure", "<b>"], "--exposure needs"),
        (["--likelihood", "student-t", "--methods", "map,loo-mse"], "needs normal residuals"),
        (["--target", "z"], "no column 'z'"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(path, flags, message, capsys):
    assert main(["compare", str(path), *flags]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize("name", ["report.txt", "map.nc", "relevance.png"])
def test_out_is_checked_before_any_work(path, name, capsys):
    (path.parent / name).touch(0o444)
    for out, message in ((path.parent, f"{name}: it is write-protected"), (path, "is a file")):
        assert main(["compare", str(path), "--out", str(out)]) == 2
        said = capsys.readouterr()
        assert not said.out and message in said.err


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["compare", str(tmp_path / "absent.csv")]) == 2
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_ctrl_c_leaves_no_traceback(path, monkeypatch, capsys):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayesgp.fits.fitting.estimate", interrupted)
    assert main(["compare", str(path)]) == 130
    assert capsys.readouterr().err == "Interrupted.\n"


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "bayesgp", "compare", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "pandas" not in result.stderr
    assert "pymc" not in result.stderr


@pytest.mark.parametrize(
    ("target", "flags", "model"),
    [
        (
            lambda y: np.where(y > 0.5, "=yes", "no"),
            ["--likelihood", "bernoulli"],
            {"likelihood": "bernoulli"},
        ),
        (lambda y: (y > 0) * 1 + (y > 1), ["--trials", "N"], {"likelihood": bg.likelihoods.Binomial("n")}),
        (np.exp, ["--transform", "log", "--noise", "varying"], {"transform": "log", "noise": "varying"}),
    ],
    ids=["classes", "trials", "log"],
)
def test_other_kinds_of_target(target, flags, model, tmp_path):
    X, y = base_data(25)
    X, y = pd.DataFrame({"x": X[:, 0], "n": np.arange(25) % 3 + 2}), target(y)
    X.assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    command = ["compare", str(tmp_path / "d.csv"), "--methods", "map", "--ard", "--out", str(tmp_path)]
    assert main([*command, *flags, *QUICK]) == 0
    assert bg.load(tmp_path / "map.nc").criteria == pytest.approx(
        quick_fit(bg.gp_model(X, y, **model)).criteria
    )
