import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayesgp as bg
from tests.helpers import quick_fit
from tests.likelihoods.cases import APPROXIMATED, CASES

KERNEL = bg.kernels.SE(0.5, 1.0)
x, new = np.array([0.0, 0.3, 0.6]), np.array([1.0, 1.1, 1.2, 1.05, 0.4])
GROUPS = ["u", "v", "u", "u", "w"]


def fixed_fit(y, **options):
    with pm.Model() as model:
        bg.Marginal("y", x, y, kernel=KERNEL, **options)
    return quick_fit(model)


def test_normal_noise_equals_a_ratio_of_evidences():
    y, noise = np.sin(3 * np.r_[x, new]), np.linspace(0.1, 0.3, 8)
    K = KERNEL(np.r_[x, new]) + np.diag(noise**2)

    def evidence(*held):
        rows = [0, 1, 2, *held]
        return stats.multivariate_normal(cov=K[np.ix_(rows, rows)]).logpdf(y[rows])

    expected = np.array([evidence(3, 5, 6), evidence(4), evidence(7)]) - evidence()
    fits = {"gp": fixed_fit(y[:3], noise=noise[:3])}
    row = bg.compare(fits, GROUPS, validation=(new, y[3:], noise[3:])).iloc[0]
    assert row["elpd"] == pytest.approx(expected.sum())
    assert row["se"] == pytest.approx(np.sqrt(3) * expected.std(ddof=1))
    assert row["rmse"] ** 2 == pytest.approx(fits["gp"].score(new, y[3:], noise[3:])["mse"])


@pytest.mark.parametrize("name", APPROXIMATED)
def test_other_likelihoods_agree_with_simulation(name):
    case = CASES[name]
    y = np.array(case.y, dtype=float)[[1, 0, 1, 1, 1, 1, 1, 1]]
    if name == "zero-inflated":
        y = np.array([2.0, 0, 2, 2, 2, 2, 2, 2])
    if name == "ordinal":
        # Three rows can hold three classes, and so two cutpoints.
        cuts, y = np.array([-np.inf, -1.0, 0.2, np.inf]), np.array([1, 0, 2, 2, 2, 2, 2, 2])
        case = case._replace(
            likelihood=bg.likelihoods.Ordinal(cuts[1:3]),
            log_density=lambda y, f: np.log(expit(cuts[y + 1] - f) - expit(cuts[y] - f)),
        )
    prior = stats.multivariate_normal(cov=KERNEL(np.r_[x, new]), allow_singular=True)
    each = case.log_density(y, prior.rvs(200_000, random_state=0))
    joint = logsumexp(each.sum(axis=1)) - logsumexp(each[:, :3].sum(axis=1))
    fits = {"gp": fixed_fit(y[:3], likelihood=case.likelihood)}
    together, apart = (bg.compare(fits, g, validation=(new, y[3:]))["elpd"].item() for g in ([0] * 5, None))
    assert together == pytest.approx(joint, abs=0.06)
    assert abs(together - apart) > 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0, 1, 2]}, "lengths must match"),
        ({"groups": pd.Series(GROUPS, np.arange(5)[::-1])}, "indexes"),
        ({"groups": [0, 0, 1, 1, None]}, "missing"),
        ({"folds": 2}, "Omit them"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bg.compare({"gp": fixed_fit(x, noise=0.1)}, validation=(new, new), **options)
