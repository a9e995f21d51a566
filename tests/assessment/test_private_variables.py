"""Leaving out rows that have a variable of their own."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
GROUP = np.repeat(np.arange(5), [6, 5, 4, 4, 1])
x = rng.uniform(0, 3, 20)
y = np.sin(x) + rng.normal(0, 2, 5)[GROUP] + rng.normal(0, 0.15, 20)
KERNEL = bg.kernels.SE(1.0, 0.8)
#: With every offset integrated out.
K = KERNEL(x) + 0.15**2 * np.eye(20) + 4.0 * (GROUP[:, None] == GROUP)


def panel(offsets=lambda: 2 * pm.Normal("z", shape=5), noise=lambda: 0.15):
    with pm.Model() as model:
        bg.Marginal("y", x, y, kernel=KERNEL, noise=noise(), mean=offsets()[GROUP])
    return model


def test_a_normal_offset_is_integrated_out():
    expected = []
    for g in range(5):
        held, kept = g == GROUP, g != GROUP
        # The other groups' offsets are at their mode, as in any point fit.
        offsets = 4.0 * (GROUP[:, None] == GROUP[kept]) @ np.linalg.solve(K[np.ix_(kept, kept)], y[kept])
        C = KERNEL(x) + 0.15**2 * np.eye(20) + 4.0 * np.outer(held, held)
        joint = stats.multivariate_normal(offsets, C).logpdf(y)
        expected.append(
            joint - stats.multivariate_normal(offsets[kept], C[np.ix_(kept, kept)]).logpdf(y[kept])
        )
    for model in (panel(), panel(lambda: pm.Normal("z", 0, 2, shape=5))):
        fit = quick_fit(model)
        assert_allclose(bg.loo(fit, GROUP, cores=1).elpd_i, expected, atol=0.01)
    # The last group is one row.
    assert float(bg.loo(fit, cores=1).elpd_i[-1]) == pytest.approx(expected[-1], abs=0.01)


def test_groups_in_one_fold_do_not_spoil_each_other():
    fit = quick_fit(panel())
    assert_allclose(bg.loo(fit, GROUP, folds=2, cores=1).elpd_i, bg.loo(fit, GROUP, cores=1).elpd_i, atol=1.0)


def test_a_level_of_a_linear_mean_is_integrated_out():
    table = pd.DataFrame({"x": x, "site": list(np.array(list("abcde"))[GROUP])})
    fit = quick_fit(bg.gp_model(table, y, kernel=bg.kernels.SE(columns="x"), mean="linear"))
    assert bg.loo(fit, GROUP, cores=1).elpd > -30


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (panel, "ml"),
        (lambda: panel(lambda: pm.StudentT("z", 3, sigma=2, shape=5)), "map"),
        (lambda: panel(lambda: pm.LogNormal("z", shape=5) - 3), "map"),
        (lambda: panel(noise=lambda: pm.LogNormal("sigma", -2, 1, shape=5)[GROUP]), "map"),
    ],
    ids=["no prior", "heavy tails", "nonlinear", "noise"],
)
def test_other_private_variables_are_refused(make, method):
    with pytest.raises(ValueError, match=r"no other row informs.*refit=True"):
        bg.loo(quick_fit(make(), method), GROUP, cores=1)


def test_diagnose_does_without_the_cross_fit():
    assert "overfitted" not in [finding.code for finding in bg.diagnose(quick_fit(panel(), "ml"), cores=1)]
