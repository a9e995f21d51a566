import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.methods.validation import HeldOutObjective
from bayesgp.model.reading import read_model
from bayesgp.solvers import CG, Exact, Sparse
from tests.helpers import base_data, finite_difference


def fit(rows=200, solver="exact", **options):
    model = bg.gp_model(*base_data(rows), kernel="se", ard=False, solver=solver)
    return bg.fit(model, "validation", seed=0, progressbar=False, cores=1, starts=2, **options)


@pytest.mark.parametrize("criterion", ["nlpd", "mse"])
def test_the_gradient_equals_finite_differences(criterion):
    problem = read_model(bg.gp_model(*base_data(), mean="linear"))
    held = np.arange(0, 40, 4)
    objective = HeldOutObjective(problem, criterion, held=held, kept=np.setdiff1d(np.arange(40), held))
    u = problem.prior.initial + 0.1
    assert_allclose(objective(u).gradient, finite_difference(objective.value, u), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("criterion", ["nlpd", "mse"])
@pytest.mark.parametrize("solver", [Exact(), Sparse(80), CG()], ids=["exact", "sparse", "cg"])
def test_predictions_are_accurate_and_calibrated(solver, criterion):
    score = fit(solver=solver, criterion=criterion, fraction=0.4).score(*base_data(1000, seed=1))
    assert score["mse"] < 0.065
    assert 0.8 < score["coverage"] < 0.97


def test_the_fit_predicts_from_all_rows():
    assert len(fit(60).process.data.y) == 60


def test_the_basis_is_chosen_without_the_held_out_rows(monkeypatch):
    sizes, real = [], Sparse.prepare
    monkeypatch.setattr(Sparse, "prepare", lambda *args: sizes.append(len(args[2])) or real(*args))
    fit(100, Sparse(10), fraction=0.3)
    assert max(sizes) == 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 1.0}, "between 0 and 1"),
        ({"fraction": 0.001}, "loo-nlp"),
        ({"criterion": "mae"}, "nlpd"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


@pytest.mark.filterwarnings("ignore:The optimum lies on the bound")
@pytest.mark.parametrize("options", [{"method": "loo-mse"}, {"method": "validation", "criterion": "mse"}])
def test_a_squared_error_gives_calibrated_intervals_with_a_linear_mean(options):
    found = bg.fit(bg.gp_model(*base_data(120), mean="linear"), seed=0, progressbar=False, **options)
    assert 0.8 < found.score(*base_data(1000, seed=1))["coverage"] < 0.97
