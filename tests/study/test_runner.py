import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp.study import Strategy, fingerprint, workers
from bayesgp.study.progress import Progress
from bayesgp.study.splits import Table
from bayesgp.study.trial import Key
from tests.study.cases import DATA, STRATEGIES, assert_same, own_model, run

X, y = DATA["first"]


@pytest.fixture
def calls(monkeypatch):
    """Counts the fits that are really run, and interrupts the one numbered `stop`."""
    real, seen = workers.run_trial, {"count": 0, "stop": None}

    def counted(*arguments):
        if seen["count"] == seen["stop"]:
            raise KeyboardInterrupt
        seen["count"] += 1
        return real(*arguments)

    monkeypatch.setattr(workers, "run_trial", counted)
    return seen


def test_scores_equal_a_gp_worked_by_hand_in_the_users_units():
    strategy = Strategy(model=own_model, method="ml", standardize=True)
    found = run({"a": (X * 50 + 7, y * 30 + 100)}, {"own": strategy}, replications=1, train_size=20).squeeze()
    A, b, A_test, b_test = map(np.asarray, Table.read("a", (X * 50 + 7, y * 30 + 100), 20).split(0, 0))
    Z, Z_test = ((part - A.mean(axis=0)) / A.std(axis=0) for part in (A, A_test))
    noise = bg.fit(own_model(Z, stats.zscore(b)), "ml").summary().loc["noise"].item()

    def k(P, Q):
        return b.var() * np.exp(-0.5 * ((P[:, None] - Q) ** 2).sum(axis=-1) / 0.4**2)

    K = k(Z, Z) + b.var() * noise**2 * np.eye(20)
    weights = np.linalg.solve(K, k(Z, Z_test)).T
    mean, sd = b.mean() + weights @ (b - b.mean()), np.sqrt(K[0, 0] - (weights * k(Z_test, Z)).sum(axis=1))
    P = np.linalg.inv(K)
    residual = P @ (b - b.mean()) / np.diag(P)
    expected = {
        "mse": np.mean((b_test - mean) ** 2),
        "nlpd": -stats.norm.logpdf(b_test, mean, sd).mean(),
        "coverage": np.mean(np.abs(b_test - mean) < stats.norm.isf(0.05) * sd),
        "nle": -stats.multivariate_normal.logpdf(b - b.mean(), cov=K),
        "nlp_loo": -stats.norm.logpdf(residual, scale=np.diag(P) ** -0.5).sum(),
        "mse_loo": np.mean(residual**2),
    }
    assert {name: found[name].item() for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_result_does_not_depend_on_what_else_is_studied():
    alone = run({"second": DATA["second"]}, {"ard": STRATEGIES["ard"]})
    assert_same(run().sel(dataset=["second"], strategy=["ard"]), alone)
    assert not np.isin(run(seed=1)["mse"], alone["mse"]).any()


def test_an_interrupted_study_resumes_and_extends_without_refitting(tmp_path, calls):
    calls["stop"] = 5
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path)
    assert (bg.study.load(tmp_path)["status"] == "ok").sum() == 5
    calls["stop"] = None
    resumed = run(out=tmp_path)
    assert calls["count"] == 8
    more = STRATEGIES | {"poly": Strategy(kernel="poly2", method="ml")}
    extended = run(DATA, more, out=tmp_path, replications={"first": 3, "second": 2})
    assert calls["count"] == 15
    assert extended["status"].sel(dataset="second", replication=2).values.tolist() == ["not run"] * 3
    assert_same(resumed, run())
    assert_same(extended, run(DATA, more, replications={"first": 3, "second": 2}))
    assert_same(extended, bg.study.load(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"train_size": 0.5}, "train_size was 0.9"),
        ({"data": DATA | {"first": (X, y + 1e-12 * (np.arange(30) == 3))}}, "data set 'first' has changed"),
        ({"data": DATA | {"first": (X[::-1], y[::-1])}}, "data set 'first' has changed"),
        ({"data": {"first": (X, y)}}, "data set 'second' is now left out"),
        ({"strategies": STRATEGIES | {"ard": replace(STRATEGIES["ard"], kernel="rq")}}, "its 'kernel'"),
    ],
)
def test_a_changed_study_is_refused_and_nothing_is_lost(tmp_path, change, message):
    before = run(out=tmp_path, replications=1)
    with pytest.raises(ValueError, match=message):
        run(out=tmp_path, **change)
    assert_same(before, bg.study.load(tmp_path))


def test_a_functions_fingerprint_follows_its_code_and_the_values_it_uses():
    def closure(value):
        return lambda X, y: own_model(X, y, value)

    def defined(helper, comment=""):
        exec(f"{comment}\ndef helper(): return {helper}\ndef f(X, y): return helper()", space := {})
        return space["f"]

    def strategies():
        models = [own_model, closure(1.0), closure(2.0), defined(1), defined(2)]
        models += [partial(own_model, lengthscale=np.array([value])) for value in (1.0, 2.0)]
        kernels = [bg.kernels.SE(ls) for ls in (1.0, 2.0, pm.Gamma.dist(2, 1), pm.Gamma.dist(3, 1))]
        priors = [bg.priors.Ridge(), bg.priors.Ridge(strength=2), bg.priors.Weak()]
        fields = {"model": models, "kernel": kernels, "prior": priors}
        return [Strategy(**{name: value}) for name, values in fields.items() for value in values]

    prints = list(map(fingerprint.of_strategy, strategies()))
    assert len(set(prints)) == len(prints)
    assert prints == list(map(fingerprint.of_strategy, strategies()))
    assert fingerprint.of_strategy(Strategy(model=defined(1, "# a comment"))) == prints[3]


def test_foreign_newer_and_damaged_stores_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no study"):
        bg.study.load(tmp_path)
    run(out=tmp_path, replications=1)
    for pragma, message in (("user_version = 2", "Upgrade bayesgp"), ("application_id = 0", "not a bayesgp")):
        with closing(sqlite3.connect(tmp_path / "study.sqlite")) as connection:
            connection.execute(f"PRAGMA {pragma}")
        with pytest.raises(ValueError, match=message):
            run(out=tmp_path)
    (tmp_path / "study.sqlite").write_text("not a database at all")
    with pytest.raises(OSError, match="Cannot use"):
        run(out=tmp_path)


def test_a_failed_fit_is_recorded_reported_ranked_last_and_tried_again(tmp_path, calls):
    def fragile(X, y):
        if len(y) < 25:
            raise RuntimeError("too few")
        return own_model(X, y)

    strategies = {"fragile": Strategy(model=fragile, method="ml")} | STRATEGIES
    for count in (12, 14):
        with pytest.warns(UserWarning, match="2 of 12 fits failed.*'fragile' on 'second': RuntimeError"):
            results = run(DATA, strategies, out=tmp_path)
        assert calls["count"] == count
    assert set(results["error"].values.ravel()) == {"", "RuntimeError: too few"}
    assert bg.study.rank(results).ranks.loc["second", "fragile"] == 3


@pytest.mark.parametrize("model", [lambda X, y: own_model(X * 2, y), lambda X, y: own_model(X, y - y.mean())])
def test_a_function_that_rescales_its_rows_is_not_scored_in_the_wrong_units(model):
    with pytest.warns(UserWarning, match="standardize=True"):
        results = run(DATA, {"own": Strategy(model=model, method="ml")}, replications=1)
    assert results["mse"].isnull().all()


def test_a_fits_warning_is_recorded():
    results = run({"a": (np.c_[X, np.ones(30)], y)}, replications=1)
    assert all("constant column" in text for text in results["warning"].values.ravel())


def test_rare_categories_dates_and_gaps_fit():
    frame = pd.DataFrame(
        {"a/b": X[:, 0], "kind": list("ab" * 13 + "cdef"), "day": pd.date_range("2020", periods=30)}
    )
    results = run({"a": (frame.mask(np.eye(30, 3, dtype=bool)), y)}, train_size=0.5, replications=3)
    assert (results["status"] == "ok").all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run([(X, y)]), "datasets must be a mapping"),
        (lambda: run({"a": X}), "must be a pair"),
        (lambda: run({1: (X, y)}), "non-empty text"),
        (lambda: run({"a": (X, np.where(y > 1, np.nan, y))}), "Data set 'a': y is missing"),
        (lambda: run(DATA, {"a": "se"}), "must be a Strategy"),
        (lambda: run(train_size=24), "Data set 'second'.*0 for testing"),
        (lambda: run(train_size=1.0), "between 0 and 1"),
        (lambda: run(replications=0), "at least 1"),
        (lambda: run(replications={"first": 1}), "replications of 'second'"),
        (lambda: run(replications=10**9), "the limit is"),
        (lambda: run(client="address"), "distributed.Client"),
        (lambda: Strategy(kernel="matern5"), "Did you mean"),
        (lambda: Strategy(method="ml", options={"draws": 5}), "Unknown 'ml' option"),
        (lambda: Strategy(model=own_model, kernel="se"), "no effect with model="),
    ],
)
def test_mistakes_are_refused_before_any_fit(call, message, calls):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert calls["count"] == 0


def test_the_time_left_is_the_work_that_remains_without_warming_up():
    # Each of two workers spends 20 s more on its first fit, and 1 s on its first of each kind.
    costs = {"quick": 2.0, "middling": 6.0, "slow": 16.0}
    keys = [Key(name, strategy, i) for i in range(20) for name in costs for strategy in "abcd"]
    free, ends, compiled = [0.0, 0.0], [], set()
    for position, key in enumerate(keys):
        worker = np.argmin(free)
        seconds = costs[key.dataset] + 20 * (position < 2) + ((worker, *key[:2]) not in compiled)
        compiled.add((worker, *key[:2]))
        free[worker] += seconds
        ends.append((free[worker], key, seconds))
    progress, left, finished = Progress(keys, {}), set(keys), Counter()
    for done, (_, key, seconds) in enumerate(sorted(ends)[:-1], 1):
        progress.add(key, seconds, workers=2)
        left.remove(key)
        finished[key[:2]] += 1
        # Of three fits of a kind, one has not compiled.
        timed = [each for each in left if finished[each[:2]] >= 3]
        work = timedelta(seconds=sum(costs[each.dataset] for each in timed) / 2)
        estimate = f", {'about' if len(timed) == len(left) else 'at least'} {work} left" if timed else ""
        assert progress.describe(workers=2) == f"{done} of 240 fits{estimate}"


def test_one_long_fit_gives_an_estimate():
    keys = [Key("a", "b", i) for i in range(5)]
    assert Progress(keys[1:], {keys[0]: 1800.0}).describe(workers=2) == "1 of 5 fits, about 1:00:00 left"


def test_progress_counts_stored_fits_and_uses_their_times(capsys, tmp_path):
    run(progressbar=True, out=tmp_path)
    assert "1 of 8 fits\n" in capsys.readouterr().err
    run(progressbar=True, replications=3, out=tmp_path)
    assert "9 of 12 fits, about 0:" in capsys.readouterr().err


def test_filled_cells_are_announced():
    X = pd.DataFrame({"a": np.arange(12.0), "site": list("nsnsnsnsnsns")})
    X.loc[[2, 5], "a"], X.loc[np.random.default_rng([0, 0]).permutation(12)[-1], "site"] = np.nan, "east"
    with pytest.warns(UserWarning, match="'gappy' has 2 missing cells in 'a', filled with the median"):
        results = run({"gappy": (X, np.sin(np.arange(12.0)))}, replications=1)
    assert "No training row has 'east' in 'site'" in results["warning"].values[0, 0, 0]
