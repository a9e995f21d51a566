import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import boxcox, logsumexp

import bayesgp as bg
from bayesgp.averaging import averaging, large
from tests.helpers import base_data, quick_fit

QUIET = {"seed": 0, "cores": 1, "progressbar": False}


def skewed(rows, seed=0):
    X, y = base_data(rows, seed)
    return pd.DataFrame(X ** [1, 4, 1], columns=["a", "b", "<c>"]), pd.Series(np.exp(y), name="size")


X, y = skewed(30)
NEW, TRUTH = skewed(20, seed=1)


@pytest.fixture(scope="module")
def best():
    return bg.auto(X, y, **QUIET)


def numbers(predictor, new=NEW):
    return predictor.predict(new).to_dataarray().values


def test_the_printed_calls_rebuild_the_average(best):
    assert all(call in repr(best) for call in best.table["call"])
    fits = {name: eval(call, {"bg": bg, "X": X, "y": y}) for name, call in best.table["call"].items()}
    assert len(fits) > 5
    assert_allclose(numbers(bg.stack(fits, best.weights)), numbers(best), rtol=1e-9)
    errors = [np.abs(y - fit.left_out().moments()[0]).mean() for fit in fits.values()]
    positive = [np.log1p(-fit.left_out().cdf(np.zeros(len(y)))).sum() for fit in fits.values()]
    assert_allclose(errors, best.table["mae_loo"], rtol=1e-9)
    gaps = np.log(errors / np.min(errors))
    assert np.ptp(np.log(best.weights) + 0.04 * len(y) * gaps + (gaps / 0.29) ** 2 / 2 - positive) < 1e-6
    assert "&lt;" in bg.auto(X[["a"]], y.rename("<y>"), **QUIET)._repr_html_()


def test_an_additive_function_puts_the_weight_on_additive_terms():
    X = base_data(260)[0]
    y = np.sin(9 * X).sum(axis=1)
    result = bg.auto(X[:60], y[:60] + np.random.default_rng(0).normal(0, 0.1, 60), **QUIET)
    assert result.weights.filter(like="additive").sum() > 0.9
    assert result.score(X[60:], y[60:])["mse"] < 0.1 * result.fits["se"].score(X[60:], y[60:])["mse"]
    assert result.weights.sum() == pytest.approx(1)


def test_other_units_give_the_same_predictions(best):
    moved = bg.auto(X * 1e4 + 1.7e9, y * 1e-6, **QUIET)
    assert_allclose(numbers(moved, NEW * 1e4 + 1.7e9) * 1e6, numbers(best), rtol=5e-3, atol=5e-3)


def test_far_outside_the_data_predictions_are_wide_and_grow_no_faster_than_a_line(best):
    places = np.array([-1e6, -30, 30, 1e6])
    far = best.predict(pd.DataFrame(np.outer(places, [1, 1, 1]), columns=X.columns))
    assert (np.abs(far["mean"] - y.mean()) < far["sd"]).all()
    # The inputs span about 1, so this is a line across y's range in each of the three.
    assert ((np.ptp(y) < far["sd"]) & (far["sd"] < 3 * np.ptp(y) * np.abs(places))).all()


def test_far_outside_the_data_box_cox_grows_as_f_does_and_not_as_its_exponential():
    steep = np.exp(12 * X["a"])
    fit = quick_fit(bg.gp_model(X, steep, transform="box-cox"))
    amplitude, noise, power = fit.summary().loc[["amplitude", "noise", "power"], "value"]
    # The transform as documented, on a grid: a power up to three times the largest y, and its tangent above.
    center, top = np.log(steep).mean(), 3 * steep.max()
    grid = np.r_[0.0, np.geomspace(1e-40, top, 20_000)]
    g = center + boxcox(grid / np.exp(center), power)
    # So far out, g(y) has its prior.
    f = stats.norm.ppf((np.arange(400_000) + 0.5) / 400_000, center, np.hypot(amplitude, noise))
    expected = np.interp(f, g, grid) + np.maximum(f - g[-1], 0) * top / (top / np.exp(center)) ** power
    far = fit.predict(1e6 * NEW[:1])
    assert np.mean(f > g[-1]) > 0.1
    assert far["median"].item() == pytest.approx(np.median(expected), rel=0.01)
    # The mean counts for at most three times its value with y stopped at the largest training row.
    assert far["mean"].item() == pytest.approx(3 * np.minimum(expected, steep.max()).mean(), rel=0.01)
    assert far["upper"].item() == pytest.approx(np.quantile(expected, 0.95), rel=0.01)


def test_the_interval_of_a_positive_skewed_y_is_above_zero_and_covers():
    rng = np.random.default_rng(3)
    X = rng.uniform(size=(350, 2))
    y = rng.gamma(2, np.exp(2 * X[:, 0] - X[:, 1]))
    result = bg.auto(X[:50], y[:50], **QUIET)
    assert (result.fits["se"].predict(X[50:])["lower"] < 0).mean() > 0.3
    assert (result.predict(X[50:])["lower"] >= 0).all()
    plain = result.fits["se"].score(X[50:], y[50:])
    assert result.score(X[50:], y[50:])["mse"] < plain["mse"]
    assert 0.84 < result.score(X[50:], y[50:])["coverage"] < 0.96


@pytest.mark.filterwarnings("ignore:.*is binary")
@pytest.mark.parametrize("values", [(2.5, 3.5), (-1, 1), (0.001, 2)])
def test_the_mean_of_two_numbers_is_in_their_units(values):
    x = np.random.default_rng(0).uniform(size=30)
    result = bg.auto(x, np.where(x > 0.5, values[1], values[0]), **QUIET)
    assert_allclose(result.predict([0.15, 0.85])["mean"], values, atol=0.1 * np.ptp(values))


def test_a_given_noise_needs_one_scale(best):
    with pytest.raises(ValueError, match="differ in transform"):
        best.predict(NEW, noise=0.3)
    plain = bg.stack({name: best.fits[name] for name in ("se", "linear")}, {"se": 1, "linear": 1})
    assert_allclose(plain.predict(NEW, noise=0.3)["sd"] ** 2, plain.predict(NEW, False)["sd"] ** 2 + 0.09)


def test_three_words_are_too_many():
    with pytest.raises(ValueError, match="categorical"):
        bg.auto(X, list("uvw") * 10, **QUIET)


def test_twins_do_not_leak_into_the_weights():
    twice = bg.auto(pd.concat([X, X]), pd.concat([y, y]), noise=0.3, **QUIET)
    assert twice.table["mae_loo"].min() > 0.1**0.5


def test_the_fair_elpd_repeats_everything_without_the_fold():
    result, groups = bg.auto(X, y, transform=None, **QUIET), np.arange(30) < 29
    held = bg.loo(result, groups=np.where(groups, np.arange(30) % 2, 2), cores=1, progressbar=False)
    without = bg.auto(X[:29], y[:29], transform=None, **QUIET)
    assert held.elpd_i.sel(group=2) == pytest.approx(-without.score(X[29:], y[29:])["nlpd"], abs=1e-4)
    fixed = logsumexp([-fit.score(X[29:], y[29:])["nlpd"] for fit in result.fits.values()], b=result.weights)
    assert fixed > held.elpd_i.sel(group=2)


@pytest.mark.slow
def test_it_saves_loads_and_pickles(best, tmp_path):
    best.save(tmp_path / "best.nc")
    loaded = bg.load(tmp_path / "best.nc")
    for copy in (loaded, pickle.loads(pickle.dumps(best))):
        assert_allclose(numbers(copy), numbers(best), rtol=1e-12)
        assert repr(copy) == repr(best)
    elpds = [bg.loo(each, folds=2, cores=1, progressbar=False).elpd for each in (best, loaded)]
    assert elpds[0] == pytest.approx(elpds[1])


def test_a_stack_with_a_model_of_ones_own_needs_that_model_to_load(tmp_path):
    own = bg.gp_model(X, y, override={"noise": pm.HalfNormal.dist(1)})
    inner = bg.stack(
        {"own": quick_fit(own), "se": quick_fit(bg.gp_model(X, y, kernel="se"))}, {"own": 1, "se": 2}
    )
    outer = bg.stack({"inner": inner, "se": inner.fits["se"]}, {"se": 1, "inner": 3})
    outer.save(tmp_path / "stack.nc")
    with pytest.raises(ValueError, match="member 'own'"):
        bg.load(tmp_path / "stack.nc")
    with pytest.raises(ValueError, match="by those names"):
        bg.load(tmp_path / "stack.nc", own)
    assert_allclose(numbers(bg.load(tmp_path / "stack.nc", {"inner": {"own": own}})), numbers(outer))


def test_two_classes_get_probabilities_unless_told_otherwise():
    labels = pd.Series(np.where(y > y.median(), "high", "low"))
    result = bg.auto(X, labels, **QUIET)
    assert result.score(NEW, np.where(y.median() < TRUTH, "high", "low"))["mse"] < 0.2
    assert result.table["call"].str.contains("bernoulli").all()
    with pytest.warns(UserWarning, match="is binary") as caught:
        bg.auto(X, 1.0 * (labels == "low"), likelihood="gaussian", **QUIET)
    assert sum("is binary" in str(each.message) for each in caught) == 1


def test_the_users_arguments_hold_for_every_structure():
    gappy = X.assign(kind=list("uvw") * 10, a=X["a"].mask(X.index == 3))
    result = bg.auto(gappy, y, dropna=True, noise=np.linspace(0.3, 0.6, 30), warp_inputs=False, **QUIET)
    assert not result.table.index.str.contains("logs|box-cox").any()
    assert result.table["call"].str.contains("dropna=True, noise=noise").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "se"}, "no kernel="),
        ({"drawz": 3}, "drawz"),
        ({"starts": 0}, "starts"),
        ({"tranform": "log"}, "Did you mean 'transform'"),
        ({"solver": "cg"}, "leave-one-out"),
        ({"likelihood": "poisson"}, "whole"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bg.auto(X, y, **QUIET, **arguments)


@pytest.mark.filterwarnings("ignore:.*sqrt. failed")
def test_a_structure_that_fails_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="box-cox' failed, and is left out.*fixed scale"):
        result = bg.auto(X, y, "loo-mse", regularize=True, **QUIET)
    assert not result.table.index.str.contains("box-cox").any()
    assert result.weights.sum() == pytest.approx(1)


def test_many_rows_go_only_to_the_best_on_a_sample(monkeypatch):
    monkeypatch.setattr(large, "EFFORT", ((np.inf, 40, 2),))
    result = bg.auto(*skewed(80), **QUIET)
    # The best two are transformed, so the best of the others joins them.
    assert result.table.index.str.contains("box-cox|sqrt").tolist() == [True, True, False]
    assert "Tried and left out" in repr(result)
    assert all(fit.idata.observed_data.sizes["row"] == 80 for fit in result.fits.values())


def test_the_most_rows_get_one_fit_or_the_next_if_that_fails(monkeypatch):
    monkeypatch.setattr(large, "EFFORT", ((np.inf, 40, 1),))
    (X, y), estimate, whole = skewed(80), averaging.estimate, []

    def failing_once(problem, *arguments):
        if len(problem.process.X) == 80:
            whole.append(problem)
            if len(whole) == 1:
                raise MemoryError("No room.")
        return estimate(problem, *arguments)

    monkeypatch.setattr(averaging, "estimate", failing_once)
    with pytest.warns(UserWarning, match="left out. No room"):
        result = bg.auto(X, y, **QUIET)
    assert len(whole) == 2 and "40 rows on which" in repr(result)
    assert_allclose(numbers(eval(result.table["call"].item(), {"bg": bg, "X": X, "y": y})), numbers(result))


@pytest.mark.filterwarnings("ignore:.*Laplace approximation failed")
def test_a_sampling_method_samples_the_structures_that_carry_weight(best):
    result = bg.auto(X, y, "laplace", draws=100, **QUIET)
    heavy = best.weights[best.weights >= 0.3 * best.weights.max()]
    assert_allclose(result.weights[heavy.index], heavy / heavy.sum())
    assert {fit.idata.posterior.sizes["draw"] for fit in result.fits.values()} == {100}


def test_diagnose_passes_clean_data_and_names_an_outlier():
    X, y = base_data(60)
    assert not bg.diagnose(bg.auto(X[:, 0], y, **QUIET), cores=1, progressbar=False)
    y[7] += 20
    fits = {kernel: quick_fit(bg.gp_model(X, y, kernel=kernel), starts=1) for kernel in ("se", "matern32")}
    found = bg.diagnose(bg.stack(fits, {"se": 1, "matern32": 1}), cores=1, progressbar=False)
    assert [finding.subjects for finding in found if finding.code == "outliers"] == [(7,)]


def test_diagnose_says_which_member_is_at_fault():
    X, y = base_data(20)
    fits = {"fine": quick_fit(bg.gp_model(X, y), starts=1), "free": quick_fit(bg.gp_model(X, y), "ml")}
    found = [bg.diagnose(bg.stack(fits, {"fine": 1, "free": w}), cores=1, progressbar=False) for w in (1, 0)]
    assert "[unidentified] In 'free'" in repr(found[0])
    assert "unidentified" not in repr(found[1])


@pytest.mark.parametrize("rows", [120, 410])
def test_a_y_that_was_positive_by_chance_may_be_zero_in_new_rows(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, rows)
    average = bg.auto(x, np.exp(2 * np.sin(x) + rng.normal(size=rows)), **QUIET)
    plain = average.weights[~average.weights.index.str.contains("box-cox|sqrt")]
    assert plain.max() == pytest.approx(1e-3)
    assert average.weights.sum() == pytest.approx(1)
    assert np.isfinite(average.score([1.0, 4.0], [0.0, -0.1])["nlpd"])


@pytest.mark.parametrize("kind", ["number", "table", "dates"])
def test_a_signal_in_bursts_is_found_on_a_steep_trend(kind):
    rng = np.random.default_rng(3)
    t = np.add.outer(rng.uniform(0, 1e5, 6), np.linspace(0, 6, 14)).ravel() + rng.uniform(0, 0.2, 84)
    y = np.cos(1.5 * t) + 100 * (t / 1e5 - 0.5) + rng.normal(0, 0.1, 84)
    X = pd.DataFrame({"t": pd.Timestamp("2021") + pd.to_timedelta(t, "h") if kind == "dates" else t})
    X = X.assign(other=rng.normal(size=84)) if kind == "table" else X
    new = np.arange(84) % 4 == 2
    average = bg.auto(X[~new], y[~new], **QUIET)
    # Calling the signal noise costs 0.7.
    assert average.score(X[new], y[new])["mse"] ** 0.5 < 0.35


@pytest.mark.slow
def test_one_slip_in_y_does_not_ruin_the_average():
    A, b = base_data(250)
    slipped = 10 + b[:50] + 20 * (np.arange(50) == 7)
    assert bg.auto(A[:50], slipped, **QUIET).score(A[50:], 10 + b[50:])["mse"] < 0.1


@pytest.mark.slow
def test_a_date_does_not_cost_a_skewed_input_its_logarithm():
    rng = np.random.default_rng(0)
    sold = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, 260), "D")
    A = pd.DataFrame({"sold": sold, "area": rng.lognormal(4, 1.2, 260)})
    b = 10 * np.log(A["area"]) + rng.normal(size=260)
    tables = A, A.assign(sold=(sold - sold[0]).days)
    dated, numbered = (bg.auto(B[:60], b[:60], **QUIET).score(B[60:], b[60:])["mse"] for B in tables)
    assert dated < 1.1 * numbered


def test_two_numbers_as_text_are_no_classes():
    x = np.linspace(0, 1, 20)
    with pytest.warns(UserWarning, match="is binary"):
        found = bg.auto(x, np.where(x > 0.5, "10.5", "2.5"), **QUIET).predict([0.1, 0.9])
    assert_allclose(found["mean"], [2.5, 10.5], atol=0.5)
