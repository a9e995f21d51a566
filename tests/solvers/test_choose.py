import numpy as np
import pytest

from bayesgp import kernels as k
from bayesgp.solvers import CG, Sparse
from bayesgp.solvers.choose import choose_solver

SMOOTH = k.Matern(1.0, 1.0, columns=[1, 2])
OFFSETS, CURVES = SMOOTH + k.Group(1.0, columns=0), SMOOTH + k.Group(1.0, columns=0) * SMOOTH
CROSSED = OFFSETS + k.Group(1.0, columns=3) + k.Group(1.0, columns=4)


def table(rows):
    index = np.arange(rows)
    return np.column_stack([index % 100, index, index**0.5, index % 1201, index % 1301])


@pytest.mark.parametrize(
    ("kernel", "rows", "marginals", "expected"),
    [
        (SMOOTH, 5000, True, "exact"),
        (SMOOTH, 5001, False, "Vecchia"),
        (SMOOTH, 5001, True, "Vecchia"),
        (OFFSETS, 5001, True, "Vecchia"),
        (CURVES + k.Group(1.0, columns=3), 10_001, False, "Vecchia"),
        (CROSSED, 10_000, False, "exact"),
        (CROSSED, 10_001, False, "conjugate gradients"),
        (CROSSED, 10_001, True, "exact"),
    ],
)
def test_auto_follows_the_rows_the_levels_and_the_need_for_marginals(kernel, rows, marginals, expected):
    assert choose_solver("auto", kernel, table(rows), marginals).describe().startswith(expected)


@pytest.mark.parametrize(
    ("solver", "kernel", "marginals", "message"),
    [
        ("cg", SMOOTH, True, "posterior variance.*'sparse'"),
        (CG("tree"), OFFSETS, False, "Group kernel"),
        (Sparse(basis="random"), OFFSETS, False, "basis='greedy' or 'pivoted'"),
        (Sparse(399), OFFSETS, False, "400 in all"),
    ],
)
def test_a_solver_that_cannot_take_the_problem_is_refused(solver, kernel, marginals, message):
    with pytest.raises(ValueError, match=message):
        choose_solver(solver, kernel, table(1000), marginals)
