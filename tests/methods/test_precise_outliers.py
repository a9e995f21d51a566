"""A Student-t fit is found from warm sites, and must predict from none."""

import re

import numpy as np
import pytest

import bayesgp as bg
from bayesgp.methods import table
from tests.helpers import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore:The optimizer stopped")


def line_with_outliers(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 60)
    y = 2 * x + noise * rng.normal(size=60)
    y[:6] += 5 * rng.normal(size=6)
    return x, y


@pytest.mark.parametrize("noise", [1e-3, 0.0])
def test_the_fit_predicts_the_line_also_when_loaded(noise, tmp_path):
    x, y = line_with_outliers(noise)
    fit = quick_fit(bg.gp_model(x, y, likelihood="student-t"))
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bg.load(tmp_path / "fit.nc")):
        assert each.predict(x)["mean"].values == pytest.approx(2 * x, abs=3e-3)


def test_a_fit_that_could_not_predict_is_refused_with_a_scale_that_works(monkeypatch):
    x, y = line_with_outliers(0.0)
    with monkeypatch.context() as patch:
        patch.setattr(table, "solver_failure", lambda *_: np.linalg.LinAlgError())
        with pytest.raises(ValueError, match="Hold its scale up") as refusal:
            quick_fit(bg.gp_model(x, y, likelihood=bg.likelihoods.StudentT(4, 1.0)), starts=1)
    scale = float(re.findall(r"scale=([\d.]+)", str(refusal.value))[0])
    fit = quick_fit(bg.gp_model(x, y, likelihood=bg.likelihoods.StudentT(scale=scale)))
    assert fit.predict(x)["mean"].values == pytest.approx(2 * x, abs=0.05)
