"""What commit 193a6ae saved opens whole, and gives the answers that it gave then."""

import json
import shutil
import warnings
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import bayesgp as bg
from tests.released.cases_1 import CASES, STUDY, answers, elpd

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "answers_1.json").read_text())
RENAMED = {"posterior_predictive": "loo_predictive"}


def assert_holds(found, recorded, where, error=1e-9):
    """Everything recorded is still there; more may have been added."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}/{key}", error)
    else:
        assert found == pytest.approx(recorded, rel=1e-6, abs=error, nan_ok=True), where


def load(path, given):
    with warnings.catch_warnings(action="error", category=UserWarning):
        return bg.load(path, **given)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_fit_opens_whole_and_can_be_saved_again(name, tmp_path):
    case, recorded = CASES[name], dict(RECORDED[name])
    recorded["idata"] = {RENAMED.get(group, group): means for group, means in recorded["idata"].items()}
    given, released_elpd = case.given(), recorded.pop("elpd")
    with ZipFile(HERE / "fits_1.zip") as archive:
        fit = load(archive.extract(f"{name}.nc", tmp_path), given)
    fit.save(tmp_path / "again.nc")
    for copy in (fit, load(tmp_path / "again.nc", given)):
        assert copy.method == case.method
        assert_holds(answers(case, copy), recorded, name)
    if case.method in ("nuts", "laplace"):
        assert elpd(fit) == pytest.approx(released_elpd, abs=0.05)
    elif case.method == "map":
        # Each fold is searched anew, and a better search may end elsewhere.
        assert elpd(fit) == pytest.approx(released_elpd, abs=2)
    elif case.has_loo:
        # Without a prior, the optimum of half the rows is too loose to hold a later search to.
        assert np.isfinite(elpd(fit))


def test_a_study_opens_and_resumes_without_fitting_again(tmp_path):
    folder = shutil.copytree(HERE / "study", tmp_path / "study")
    opened = bg.study.load(folder)
    with pytest.warns(UserWarning, match=r"begun by bayesgp 0\.1\.0"):
        resumed = bg.study.run(**STUDY, replications=3, out=folder)
    assert resumed["status"].shape == (2, 2, 3) and (resumed["status"] == "ok").all()
    # A fit that had been run again would have taken another number of seconds.
    for name, values in RECORDED["study"].items():
        np.testing.assert_array_equal(opened[name], values)
        np.testing.assert_array_equal(resumed[name][..., :2], values)
