import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesgp.solvers import CG, Exact, Sparse
from bayesgp.solvers.choose import choose_solver
from tests.helpers import KERNELS, base_data, finite_difference, flat_values, with_flat_values

SOLVERS = [
    Exact(),
    CG(rank=5, tolerance=1e-12),
    *(Sparse(10, approximation=kind) for kind in ("vfe", "fitc", "sor")),
]


@pytest.mark.parametrize("loss", ["nlp", "mse"])
@pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: solver.describe())
def test_held_out_loss_is_that_of_the_predictions_and_its_gradient_is_right(solver, loss):
    kernel, (X, y), variance = KERNELS["nested"], base_data(45), np.linspace(0.05, 0.2, 45)
    along = np.random.default_rng(0).normal(size=45)

    def value(kernel=kernel, y=y, variance=variance):
        mean, spread = solver.condition(kernel, X[:30], y[:30], variance[:30]).predict(X[30:])
        if loss == "mse":
            return np.mean((y[30:] - mean) ** 2)
        return -stats.norm(mean, np.sqrt(spread + variance[30:])).logpdf(y[30:]).sum()

    gp = solver.condition(kernel, X[:30], y[:30], variance[:30])
    held = gp.held_out(X[30:], y[30:], variance[30:], loss)
    expected = [
        value(),
        *finite_difference(lambda flat: value(with_flat_values(kernel, flat)), flat_values(kernel)),
        finite_difference(lambda t: value(variance=variance + t * along), 0.0, 1e-6),
        finite_difference(lambda t: value(y=y + t * along), 0.0),
    ]
    found = [
        held.value,
        *held.gradient.kernel,
        np.r_[held.gradient.variance, held.variance] @ along,
        np.r_[held.gradient.residual, held.residual] @ along,
    ]
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6 * abs(value()))


def test_auto_is_exact_up_to_5000_rows():
    assert choose_solver("auto", KERNELS["se"], 5000, 3).describe() == "exact"
    assert choose_solver("auto", KERNELS["se"], 5001, 3).describe().startswith("sparse")
