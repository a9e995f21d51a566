"""Grouped data, against the same GP written out with an equality matrix."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k

SUBJECT = k.Group(columns="id")
FIXED = k.SE(0.4, 1.0) + k.Group(0.8, columns="id") + k.Group(0.5, columns="id") * k.SE(0.3, 1.0)
NEW = pd.DataFrame({"id": ["s1", "new", "new", "other"], "t": [0.5, 0.2, 0.6, 0.2]})


def panel(levels=8, each=4):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(levels), each))
    X = pd.DataFrame({"id": [f"s{i}" for i in who], "t": rng.uniform(size=len(who))})
    return X, np.sin(5 * X.t.to_numpy()) + 0.8 * rng.normal(size=levels)[who] + rng.normal(0, 0.2, len(who))


def fitted(X, y, kernel, **options):
    return bg.fit(bg.gp_model(X, y, kernel=kernel, **options), "map", seed=0, cores=1, starts=1)


def covariance(A, B):
    squares = np.subtract.outer(A.t.to_numpy(), B.t.to_numpy()) ** 2
    same = np.equal.outer(A.id.to_numpy(object), B.id.to_numpy(object))
    return np.exp(-squares / 0.32) + same * (0.64 + 0.25 * np.exp(-squares / 0.18))


def conditional(X, y, new):
    solved = np.linalg.solve(covariance(X, X) + 0.04 * np.eye(len(X)), covariance(X, new))
    return solved.T @ y, covariance(new, new) - covariance(new, X) @ solved


def joint(X, y, new, target):
    mean, spread = conditional(X, y, new)
    return stats.multivariate_normal(mean, spread + 0.04 * np.eye(len(new))).logpdf(target)


X, y = panel()


@pytest.fixture(scope="module")
def fixed():
    return fitted(X, y, FIXED, noise=0.2, mean=0.0)


@pytest.fixture(scope="module")
def learned():
    return fitted(X, y, k.Matern() + SUBJECT, mean="linear", noise="varying", warp_inputs=True)


def test_seen_and_new_levels_are_predicted_and_drawn_jointly(fixed):
    mean, spread = conditional(X, y, NEW)
    found = fixed.predict(NEW, noise=False)
    np.testing.assert_allclose([found["mean"], found["sd"] ** 2], [mean, spread.diagonal()])
    assert not len(found.attrs["outside"])
    draws = fixed.sample_functions(NEW, draws=40_000, seed=0)
    np.testing.assert_allclose(np.cov(draws.T), spread, atol=0.03)


def test_groups_are_left_out_and_validated_jointly(fixed):
    left_out = [joint(X[X.id != g], y[X.id != g], X[X.id == g], y[X.id == g]) for g in X.id.unique()]
    np.testing.assert_allclose(bg.loo(fixed, groups=X.id).elpd_i, left_out)
    target = np.array([0.3, 1.5, 1.1, -0.4])
    table = bg.compare({"a": fixed}, validation=(NEW, target), groups=[0, 1, 1, 1])
    expected = joint(X, y, NEW[:1], target[:1]) + joint(X, y, NEW[1:], target[1:])
    assert table["elpd"].iloc[0] == pytest.approx(expected)


def test_leaving_out_a_group_refits_as_a_user_would():
    X, y = panel(4, 6)
    found = bg.loo(fitted(X, y, k.SE(0.4, 1.0) + SUBJECT), groups=X.id).elpd_i
    held = (X.id == X.id[0]).to_numpy()
    rest = fitted(X[~held], y[~held], k.SE(0.4, 1.0) + SUBJECT)
    table = bg.compare({"a": rest}, validation=(X[held], y[held]), groups=X.id[held])
    assert float(found[0]) == pytest.approx(table["elpd"].iloc[0], abs=0.01)


@pytest.mark.parametrize(
    ("likelihood", "target", "density"),
    [
        ("poisson", np.floor(np.exp(y)), lambda y, f: stats.poisson.pmf(y, np.exp(f))),
        ("bernoulli", y > 0, lambda y, f: stats.norm.cdf(np.where(y, f, -f))),
        (bg.likelihoods.StudentT(4, 0.7), y, lambda y, f: stats.t.pdf(y, 4, f, 0.7)),
        (
            bg.likelihoods.NegativeBinomial(3),
            np.floor(np.exp(y)),
            lambda y, f: stats.nbinom.pmf(y, 3, 3 / (3 + np.exp(f))),
        ),
    ],
)
def test_other_likelihoods_agree_with_quadrature_over_each_offset(likelihood, target, density):
    fit = fitted(X[["id"]], target, k.Group(0.8), likelihood=likelihood, mean=0.0)
    f = np.linspace(-6, 6, 601)
    weights = stats.norm.pdf(f, 0, 0.8) * 0.02
    exact = [np.log(density(target[X.id == g, None], f).prod(axis=0) @ weights) for g in X.id.unique()]
    np.testing.assert_allclose(bg.loo(fit, groups=X.id).elpd_i, exact, atol=0.02)


def test_gradients_match_differences(learned):
    record = learned
    process, theta = record.process, record.theta[0, 0] * 1.2
    slopes = [
        (process.condition(theta + step).value("nle") - process.condition(theta - step).value("nle")) / 2e-6
        for step in 1e-6 * np.eye(len(theta))
    ]
    found = process.pull_back(process.condition(theta).gradient("nle"), theta)
    measured = np.r_[*(span for i, span in process.spans.items() if process.slots[i].role == "units")]
    np.testing.assert_allclose(np.delete(found, measured), np.delete(slopes, measured), rtol=1e-4, atol=1e-5)


def test_nothing_reads_the_labels_as_numbers(learned):
    names = dict(zip(sorted(X.id.unique()), 10**17 + np.array([5, 3, 900, 1, 2, 70, 4, 6]), strict=True))
    options = {"mean": "linear", "noise": "varying", "warp_inputs": True}
    other = fitted(X.assign(id=X.id.map(names)), y, k.Matern() + SUBJECT, **options)
    expected = learned.predict(NEW).to_dataframe()
    found = other.predict(NEW.assign(id=[names["s1"], 1, 1, 2])).to_dataframe()
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    np.testing.assert_allclose(expected.iloc[1], expected.iloc[3])
    assert not any("[id" in name for name in learned.summary().index)


def test_a_saved_fit_predicts_the_same(learned, tmp_path):
    learned.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(bg.load(tmp_path / "fit.nc").predict(NEW)["sd"], learned.predict(NEW)["sd"])


def test_thousands_of_levels_take_one_column():
    X, y = panel(3000, 1)
    process = bg.gp_model(X, y, kernel=k.Matern() + SUBJECT)["y"].owner.op.specification.process
    assert process.X.shape == (3000, 2) and len(np.unique(process.X[:, 0])) == 3000


def test_several_columns_make_one_level():
    A = np.array([[0, 0, 0.0], [0, 1, 0.0], [1, 0, 0.0], [0, 0, 1.0]])
    same = np.eye(4) + np.eye(4, k=3) + np.eye(4, k=-3)
    np.testing.assert_allclose((k.Group(2, columns=[0, 1]) + k.SE())(A), 4 * same + k.SE()(A[:, 2]))


def marginal(mean, inputs=lambda: X, kernel=FIXED):
    with pm.Model() as model:
        slope = pm.Normal("slope")
        bg.Marginal("y", inputs(), y, kernel=kernel, noise=0.2, mean=lambda X: slope * mean(X))
    return bg.fit(model, "map", seed=0, cores=1, starts=1)


def test_marginal_takes_a_mean_of_the_other_columns():
    fit = marginal(lambda X: X["t"])
    slope = float(fit.idata.posterior["slope"].squeeze())
    np.testing.assert_allclose(
        fit.predict(NEW)["mean"], slope * NEW.t + conditional(X, y - slope * X.t, NEW)[0]
    )
    with pytest.raises(ValueError, match="labels of a Group"):
        marginal(lambda X: X["id"])
    with pytest.raises(ValueError, match="reads the column of a Group"):
        marginal(lambda X: X[:, 0])
    with pytest.raises(ValueError, match=r"not pm\.Data"):
        marginal(lambda X: 1.0, lambda: pm.Data("X", np.arange(32.0)[:, None] // 4), k.Group())


@pytest.mark.parametrize("solver", [bg.solvers.Sparse(), bg.solvers.CG(tolerance=1e-9, variances="solve")])
def test_other_solvers_predict_new_levels(solver, fixed):
    found = fitted(X, y, FIXED, noise=0.2, mean=0.0, solver=solver).predict(NEW).to_dataframe()
    np.testing.assert_allclose(found, fixed.predict(NEW).to_dataframe(), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": k.Group()}, "Say which column"),
        ({"kernel": k.Group(columns="who")}, "asks for column 'who'"),
        ({"kernel": SUBJECT + k.SE(columns=["id", "t"])}, "labels of a Group"),
        ({"kernel": k.Group(columns=["id", "t"]) * k.SE()}, "only columns of groups"),
        ({"kernel": k.Group(columns=["id", "t"]), "mean": "linear"}, "only columns of groups"),
        ({"solver": bg.solvers.Sparse(basis="kmeans")}, "basis='greedy'"),
        ({"solver": bg.solvers.Sparse(approximation="sor")}, "no variance"),
        ({"solver": bg.solvers.Sparse(10)}, "basis points of its own"),
        ({"solver": bg.solvers.CG("lowrank")}, "cannot take a Group"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(X, y, **{"kernel": k.SE() + SUBJECT} | options)


def test_bad_labels(fixed):
    with pytest.raises(ValueError, match=r"'id' is missing.* rows 2"):
        fixed.predict(NEW.assign(id=["a", "b", None, "c"]))
    with pytest.warns(UserWarning, match="'S1 ', which is taken as a new group"):
        fixed.predict(NEW.assign(id="S1 "))


def test_errors_about_categories_point_to_group():
    for levels in (200, 600):
        with pytest.raises(ValueError, match=r"Group\(columns='id'\)"):
            bg.gp_model(*panel(levels, 1))
    with pytest.raises(ValueError, match=r"Group\(columns='id'\)"):
        fitted(X, y, k.SE(1.0, 1.0), noise=0.2).predict(NEW)


def test_a_study_scores_new_levels_as_new():
    X, y = panel(20, 2)
    strategy = bg.study.Strategy(kernel=FIXED, method="map", options={"starts": 1})
    result = bg.study.run(
        {"a": (X, y)}, {"g": strategy}, replications=1, train_size=20, seed=0, cores=1, progressbar=False
    )
    train = np.isin(np.arange(40), np.random.default_rng([0, 0]).permutation(40)[:20])
    assert set(X.id[~train]) - set(X.id[train])
    expected = fitted(X[train], y[train], FIXED).score(X[~train], y[~train])["nlpd"]
    assert float(result["nlpd"].squeeze()) == pytest.approx(expected, abs=1e-3)
