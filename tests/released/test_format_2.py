"""What commit 4a9d6da saved opens whole, and gives the answers that it gave then."""

import json
from zipfile import ZipFile

import numpy as np
import pytest

import bayesgp as bg
from tests.released.make_2 import HERE, NEW, answers
from tests.released.test_format_1 import assert_holds, load

RECORDED = json.loads((HERE / "answers_2.json").read_text())
#: How far answers may move where the release's were wrong: it clipped the sites of outliers.
CORRECTED = {"student_t": 0.02}


def reopened(path, name):
    if name != "varying_noise":
        return load(path, {})
    with pytest.warns(UserWarning, match="saved under other priors"):
        return bg.load(path)


def opened(name, folder):
    with ZipFile(HERE / "fits_2.zip") as archive:
        return reopened(archive.extract(f"{name}.nc", folder), name)


@pytest.mark.parametrize("name", [name for name in RECORDED if name != "large_table"])
def test_a_saved_fit_opens_whole_and_can_be_saved_again(name, tmp_path):
    fit = opened(name, tmp_path)
    fit.save(tmp_path / "again.nc")
    for copy in (fit, bg.load(tmp_path / "again.nc")):
        assert_holds(answers(copy), RECORDED[name], name, CORRECTED.get(name, 1e-9))


def test_a_fit_on_cells_keeps_its_hyperparameters_and_predicts_as_their_exact_gp(tmp_path):
    with (
        ZipFile(HERE / "fits_2.zip") as archive,
        pytest.warns(UserWarning, match="now predicts with") as told,
    ):
        fit = bg.load(archive.extract("large_table.nc", tmp_path))
    assert told[0].filename == __file__
    fit.save(tmp_path / "again.nc")
    recorded, theta = dict(RECORDED["large_table"]), fit.theta[0, 0]
    released, rows = recorded.pop("predict"), NEW[["a", "b"]].to_numpy()
    exact = bg.solvers.Exact().condition(*fit.process.arguments(theta))
    mean, variance = exact.predict(fit.process.inputs(rows))
    for copy in (fit, load(tmp_path / "again.nc", {})):
        assert_holds(answers(copy), recorded, "large_table")
        found = copy.predict(NEW, noise=False)
        assert found["mean"].values == pytest.approx(mean + fit.process.data.y.mean(), abs=1e-3)
        assert found["sd"].values == pytest.approx(np.sqrt(variance), rel=1e-2)
        assert (np.abs(found["mean"] - released["mean"]) < 2 * np.array(released["sd"])).all()


def test_leave_one_out_draws_move_to_the_group_that_arviz_does_not_misread(tmp_path):
    fit = opened("nuts", tmp_path)
    assert fit.idata["loo_predictive"]["y"].shape == (2, 50, 32)
    assert "posterior_predictive" not in fit.idata.children
    assert np.isclose(
        bg.loo(fit).elpd, fit.idata["log_likelihood"]["y"].mean(["chain", "draw"]).sum(), atol=3
    )
