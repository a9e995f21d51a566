from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayesgp as bg
from bayesgp.assessment.baselines import Baseline
from bayesgp.fits.fit import require_fit
from bayesgp.model.reading import read_model
from tests.helpers import base_data, quick_fit

X, y = base_data(260)
TRAIN, TEST = slice(60), slice(60, None)
WIDE = np.random.default_rng(4).normal(size=(700, 3))
Z = sm.add_constant(WIDE)


@cache
def fitted():
    return quick_fit(bg.gp_model(X[TRAIN], y[TRAIN]), starts=1)


@pytest.mark.parametrize("groups", [np.arange(60), np.arange(60) % 6])
def test_errors_agree_with_scikit_learn(groups):
    table = bg.compare({"gp": fitted()}, groups, folds=3, baselines=True, cores=1)
    assert list(table.index) == ["gp", "linear", "mean"]
    for name, inputs in {"linear": X[TRAIN], "mean": np.ones((60, 1))}.items():
        theirs = cross_val_predict(LinearRegression(), inputs, y[TRAIN], groups=groups, cv=LeaveOneGroupOut())
        assert table["rmse"][name] == pytest.approx(np.sqrt(np.mean((y[TRAIN] - theirs) ** 2)), rel=0.015)


@pytest.mark.parametrize("units", [[[3], [9]], [[3, 20, 7], [9]]])
def test_leaving_out_equals_conditioning_a_normal(units):
    baseline, units = Baseline([require_fit(fitted()).process], True), list(map(np.array, units))
    prior, Z = baseline._prior(np.delete(np.arange(60), np.concatenate(units))), baseline.rows.Z
    K = Z @ np.linalg.solve(prior.precision, Z.T) + prior.likelihood.noise**2 * np.eye(60)

    def evidence(rows):
        return stats.multivariate_normal(cov=K[np.ix_(rows, rows)]).logpdf(y[rows] - prior.center)

    expected = [evidence(np.arange(60)) - evidence(np.delete(np.arange(60), unit)) for unit in units]
    assert_allclose(baseline.score_without(units).log_density, expected, atol=1e-8)


def test_units_do_not_matter_and_inputs_are_pooled():
    frame = pd.DataFrame(X * 1e4 + 1.7e9, columns=list("abc"))
    moved = y * 1e-6 + 1e-3
    fits = {c: quick_fit(bg.gp_model(frame[list(c)][TRAIN], moved[TRAIN]), starts=1) for c in ("ab", "bc")}
    theirs = bg.compare(fits, validation=(frame[TEST], moved[TEST]), baselines=True).loc[["mean", "linear"]]
    ours = bg.compare({"gp": fitted()}, validation=(X[TEST], y[TEST]), baselines=True).loc[theirs.index]
    assert_allclose(theirs["r2"], ours["r2"], atol=1e-4)
    assert_allclose(theirs["elpd"] + 200 * np.log(1e-6), ours["elpd"], atol=0.01)


def test_classes_get_probabilities():
    labels = np.where(np.random.default_rng(1).uniform(size=260) < special.expit(8 * X[:, 1] - 5), "b", "a")
    fit = quick_fit(bg.gp_model(X[TRAIN], labels[TRAIN], likelihood="bernoulli"), starts=1)
    table = bg.compare({"gp": fit}, validation=(X[TEST], labels[TEST]), baselines=True)
    later, share = labels[TEST] == "b", np.mean(labels[TRAIN] == "b")
    theirs = LogisticRegression().fit(5 * X[TRAIN], labels[TRAIN]).predict_proba(5 * X[TEST])[:, 1]
    assert table["elpd"]["mean"] == pytest.approx(stats.bernoulli(share).logpmf(later).sum(), rel=0.01)
    assert table["elpd"]["linear"] == pytest.approx(stats.bernoulli(theirs).logpmf(later).sum(), rel=0.06)
    count = np.sum(labels[TRAIN] == "b")
    by_counting = count * np.log((count - 1) / 59) + (60 - count) * np.log((59 - count) / 59)
    left_out = bg.compare({"gp": fit}, folds=2, baselines=True, cores=1)
    assert left_out["elpd"]["mean"] == pytest.approx(by_counting, abs=0.1)


@pytest.mark.parametrize("kind", ["exposure", "trials"])
def test_counts_come_near_the_law_that_made_them(kind):
    rng = np.random.default_rng(2)
    frame, f = pd.DataFrame({"x": X[:, 0], "size": rng.integers(5, 50, 260)}), 2 * X[:, 0] - 1
    size = frame["size"].to_numpy()
    likelihood, law = {
        "exposure": (bg.likelihoods.Poisson("size"), stats.nbinom(3, 3 / (3 + size * np.exp(f)))),
        "trials": (bg.likelihoods.Binomial("size"), stats.binom(size, special.expit(f))),
    }[kind]
    counts = law.rvs(random_state=rng)
    fit = quick_fit(bg.gp_model(frame[TRAIN], counts[TRAIN], likelihood=likelihood), starts=1)
    for groups in (None, np.arange(200) // 5):
        table = bg.compare({"gp": fit}, groups, validation=(frame[TEST], counts[TEST]), baselines=True)
        assert table["elpd"]["linear"] == pytest.approx(law.logpmf(counts)[TEST].sum(), rel=0.015)


def test_baselines_take_no_part_in_stacking():
    fits = {"gp": fitted()}
    table = bg.compare(fits, folds=3, baselines=True, cores=1)
    assert bg.stack(fits, table).weights.to_dict() == bg.stack(fits, table["weight"]).weights.to_dict()
    assert bg.stack(fits, table).weights.to_dict() == {"gp": 1.0}
    with pytest.raises(ValueError, match="Rename your 'linear'"):
        bg.compare({"linear": fitted()}, baselines=True)


def test_a_class_of_one_row_does_not_flatter_the_mean():
    fit = quick_fit(bg.gp_model(X[:30], np.arange(30) == 4, likelihood="bernoulli"), starts=1)
    assert -0.07 < bg.compare({"gp": fit}, folds=2, baselines=True, cores=1)["r2"]["mean"] < 0.01


@pytest.mark.parametrize("transform", ["log", "box-cox"])
def test_the_baseline_takes_the_transform_of_the_fits(transform):
    f = 3 * X[:, 0] + X[:, 1]
    positive = np.exp(f + np.random.default_rng(3).normal(0, 0.3, 260))
    fit = quick_fit(bg.gp_model(X[TRAIN], positive[TRAIN], transform=transform), starts=1)
    law = stats.lognorm(0.3, scale=np.exp(f)).logpdf(positive)
    table = bg.compare({"gp": fit}, validation=(X[TEST], positive[TEST]), baselines=True)
    assert table["elpd"]["linear"] == pytest.approx(law[TEST].sum(), rel=0.05)
    for groups in (np.arange(60), np.arange(60) // 3) if transform == "log" else ():
        logs = cross_val_predict(
            LinearRegression(), X[TRAIN], np.log(positive[TRAIN]), groups=groups, cv=LeaveOneGroupOut()
        )
        # The noise, too, is estimated without the rows that it scores.
        noise = [np.std((np.log(positive[TRAIN]) - logs)[groups != own]) for own in groups]
        theirs = stats.lognorm(noise, scale=np.exp(logs)).logpdf(positive[TRAIN]).sum()
        table = bg.compare({"gp": fit}, groups, folds=5, baselines=True, cores=1)
        assert table["elpd"]["linear"] == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize(
    ("rows", "change", "message"),
    [
        (slice(50), np.positive, "60 and 50 rows"),
        (slice(59, None, -1), np.positive, "different orders"),
        (slice(1, 61), np.positive, "differs in rows 0, 1"),
        (TRAIN, np.exp, "logarithm"),
    ],
)
def test_fits_of_different_data_are_told_how_they_differ(rows, change, message):
    other = quick_fit(bg.gp_model(X[rows], change(y[rows])), starts=1)
    with pytest.raises(ValueError, match=message):
        bg.compare({"one": fitted(), "other": other})


def _ratings(f, rng):
    ratings = np.digitize(3 * f + rng.logistic(size=len(f)), [-2.0, -1.5, 1.0])
    theirs = OrderedModel(ratings[:400], WIDE[:400], distr="logit").fit(method="bfgs", disp=0)
    return ratings, {"likelihood": "ordinal"}, np.log(theirs.predict(WIDE)[np.arange(len(f)), ratings])


def _inflated(f, rng):
    counts = rng.negative_binomial(4, 4 / (4 + np.exp(1.5 + f))) * (
        rng.logistic(size=len(f)) > 2 * WIDE[:, 2]
    )
    theirs = ZeroInflatedNegativeBinomialP(counts[:400], Z[:400], Z[:400]).fit(maxiter=200, disp=0)
    everywhere = ZeroInflatedNegativeBinomialP(counts, Z, Z).loglikeobs(theirs.params)
    return counts, {"likelihood": "zero-inflated"}, everywhere


def _gamma_density(amounts, rows):
    mean = sm.GLM(amounts[rows], Z[rows], sm.families.Gamma(sm.families.links.Log())).fit().predict(Z)
    shape = stats.gamma.fit((amounts / mean)[rows], floc=0)[0]
    return stats.gamma.logpdf(amounts, shape, scale=mean / shape)


def _amounts(f, rng):
    amounts = rng.gamma(2.0, 50 * np.exp(f))
    return amounts, {"likelihood": "gamma"}, _gamma_density(amounts, np.arange(400))


def _hurdle(f, rng):
    amounts = rng.gamma(2.0, 50 * np.exp(f)) * (rng.logistic(size=len(f)) > 2 * WIDE[:, 2])
    zero = sm.Logit(amounts[:400] == 0, Z[:400]).fit(disp=0).predict(Z)
    above = np.log1p(-zero) + _gamma_density(amounts, np.flatnonzero(amounts[:400]))
    return amounts, {"likelihood": "hurdle"}, np.where(amounts > 0, above, np.log(zero))


def _shares(f, rng):
    shares = rng.beta(8 * special.expit(f), 8 * special.expit(-f))
    theirs = BetaModel(shares[:400], Z[:400]).fit(disp=0)
    return shares, {"likelihood": "beta"}, BetaModel(shares, Z).loglikeobs(theirs.params)


def _times(f, rng):
    logs = np.minimum(f + 0.5 * rng.normal(size=len(f)), 0.3)

    def density(p):
        law = stats.norm(Z @ p[1:], np.exp(p[0]))
        return np.where(logs < 0.3, law.logpdf(logs) - logs, law.logsf(logs))

    best = optimize.minimize(lambda p: -density(p)[:400].sum(), np.zeros(5)).x
    return np.exp(logs), {"transform": "log", "censored": logs[:400] == 0.3}, density(best)


@pytest.mark.parametrize("make", [_ratings, _inflated, _amounts, _hurdle, _shares, _times])
def test_each_kind_of_y_gets_its_usual_regression(make):
    values, options, theirs = make(WIDE @ [0.8, -0.4, 0.0], np.random.default_rng(5))
    baseline = Baseline([read_model(bg.gp_model(WIDE[:400], values[:400], **options)).process], True)
    sides = 1.0 * (values[400:] == values.max()) if "censored" in options else None
    ours = baseline.fit(np.arange(400)).score(baseline.read(WIDE[400:], values[400:], sides)).log_density
    # In nats a row. Ours has a ridge, and averages over its coefficients.
    assert np.abs(ours - theirs[400:]).mean() < 0.03
    assert ours.mean() == pytest.approx(theirs[400:].mean(), abs=0.01)
    one_step = baseline.score_without([np.array([3]), np.array([9])]).log_density
    assert_allclose(
        one_step[0], baseline.score_without([np.array([3]), np.array([9, 10])]).log_density[0], atol=0.02
    )
