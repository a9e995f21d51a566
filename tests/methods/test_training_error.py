import pytest

import bayesgp as bg
from bayesgp.solvers import Sparse
from tests.helpers import base_data


def fit(solver, method="train-mse"):
    model = bg.gp_model(*base_data(800), kernel="se", solver=solver)
    return bg.fit(model, method, seed=0, progressbar=False, cores=1, starts=1)


def test_a_network_reaches_the_noise_and_has_the_least_training_error():
    solver = Sparse(6, basis="optimized", approximation="sor")
    network, evidence = (fit(solver, method) for method in ("train-mse", "ml"))
    assert network.score(*base_data(2000, seed=1))["mse"] < 0.045
    assert network.score(*base_data(800))["mse"] < evidence.score(*base_data(800))["mse"]


@pytest.mark.parametrize("approximation", ["sor", "vfe"])
def test_a_network_is_calibrated(approximation):
    network = fit(Sparse(6, basis="optimized", approximation=approximation))
    assert 0.85 < network.score(*base_data(2000, seed=1))["coverage"] < 0.95


@pytest.mark.parametrize("solver", ["exact", "cg", Sparse(100)])
def test_a_solver_that_could_interpolate_is_refused(solver):
    with pytest.raises(ValueError, match=r"Sparse\(40, basis='optimized'\)"):
        fit(solver)
