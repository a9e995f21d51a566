"""`sensitivity` reports what fits under a narrower and a wider prior give."""

import numpy as np
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

QUIET = {"progressbar": False, "cores": 1}
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 5, (30, 2))
Y = np.sin(X[:, 0]) + 0.2 * RNG.normal(size=30)


def fitted(median, sigma):
    with pm.Model() as model:
        noise = pm.LogNormal("noise", np.log(median), sigma)
        bg.Marginal("y", X, Y, kernel=k.SE([1.5, 9.0], 1.0), noise=noise)
    return quick_fit(model, "laplace", starts=1)


@pytest.mark.slow
def test_the_changes_are_those_of_models_written_with_those_priors():
    fit = fitted(1.0, 0.1)
    found, own = bg.sensitivity(fit, **QUIET), bg.loo(fit).elpd
    for column, sigma in (("narrower", 0.05), ("wider", 0.2)):
        expected = bg.loo(fitted(1.0, sigma)).elpd - own
        assert found.table.loc["elpd", column] == pytest.approx(expected, rel=0.1)
    assert found.table.loc[["intervals", "elpd"], "matters"].all()
    assert "The prior matters for" in repr(found)


@pytest.mark.slow
def test_a_prior_that_the_rows_overrule_does_not_matter():
    found = bg.sensitivity(fitted(0.3, 1.0), **QUIET)
    assert not found.table["matters"].any()
    assert "hardly changes" in found._repr_html_()


@pytest.mark.slow
def test_a_prior_with_hard_bounds_is_not_cleared():
    fit = quick_fit(bg.gp_model(X, Y, override={"noise": pm.Uniform.dist(2, 3)}), "laplace", starts=1)
    assert "hard bounds on 'noise'" in repr(bg.sensitivity(fit, **QUIET))
