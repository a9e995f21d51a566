"""No command overwrites a file that it reads."""

import os
from pathlib import Path

import pytest

from bayesgp.cli import main

TABLE = "x,y\n" + "".join(f"{i},{i % 3}\n" for i in range(12))
SOURCES = {
    "d.csv": TABLE,
    "s.toml": "[strategies.a]\nmodel = 'm.py:model'\n",
    "m.py": "def model(X, y): ...\n",
    "servo.csv": TABLE,
    "m.nc": "",
}


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    ("command", "source", "written"),
    [
        ("fit d.csv --out out/m.nc", "d.csv", "m.nc"),
        ("fit d.csv --out ~/out/../out/m.nc", "d.csv", "m.nc"),
        ("predict m.nc ~/d.csv --out out/p.csv", "d.csv", "p.csv"),
        ("compare d.csv --out out", "d.csv", "comparison.csv"),
        ("compare d.csv --out absent/../out", "d.csv", "nuts.nc"),
        ("study d.csv --out out", "d.csv", "results.csv"),
        ("study d.csv --out ~/out", "d.csv", "ranks_nle.png"),
        ("study d.csv --out out --strategies s.toml", "s.toml", "report.html"),
        ("study d.csv --out out --strategies s.toml", "m.py", "study.sqlite"),
        ("reproduce mohammed-cawley --data . --sets servo --out out", "servo.csv", "results.csv"),
        ("reproduce methods --data . --sets servo --out out", "servo.csv", "against_ml.csv"),
        ("reproduce methods --data . --sets servo --out out", "servo.csv", "train-150/results.csv"),
    ],
)
def test_under_any_name(command, source, written, link, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, text in SOURCES.items():
        Path(name).write_text(text)
    Path("out", written).parent.mkdir(parents=True)
    link(tmp_path / source, Path("out", written))
    assert main(command.split()) == 2
    assert "which this command reads" in capsys.readouterr().err
    assert Path(source).read_text() == SOURCES[source]
