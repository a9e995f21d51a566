import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import bayesgp as bg
from tests.helpers import base_data

X, Y = base_data()
QUICK = {"options": {"starts": 1}}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([bg.GPRegressor(**QUICK), bg.GPClassifier(ard=False, **QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [bg.GPRegressor, bg.GPClassifier])
def test_column_names_are_checked_as_scikit_learn_does(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(**QUICK))


def test_it_predicts_as_the_fit_does_and_pickles():
    table = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0.5, "left", "right")})
    regressor = pickle.loads(pickle.dumps(bg.GPRegressor().fit(table, Y)))
    expected = bg.fit(bg.gp_model(table, Y), "map", seed=0, cores=1, progressbar=False).predict(table)
    mean, sd = regressor.predict(table, return_std=True)
    np.testing.assert_allclose([mean, sd], [expected["mean"], expected["sd"]])
    assert regressor.sample_y(table, 400).mean(axis=1) == pytest.approx(mean, abs=sd.max() / 4)
    assert bg.fit(regressor.fit_.model, "map", seed=0, cores=1).criteria == regressor.fit_.criteria


def test_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), bg.GPRegressor(**QUICK))
    scores = cross_val_score(pipeline, X, Y, cv=3)
    assert scores == pytest.approx(cross_val_score(bg.GPRegressor(**QUICK), X, Y, cv=3), abs=1e-4)
    assert scores.mean() > 0.7
    assert pipeline.fit(X, Y).predict(X, return_std=True)[1].shape == Y.shape
    kernels = ["poly2", bg.kernels.SE()]
    assert GridSearchCV(bg.GPRegressor(**QUICK), {"kernel": kernels}, cv=3).fit(X, Y).best_index_ == 1


def test_flags_and_random_states_in_scikit_learns_forms():
    regressor = bg.GPRegressor(**QUICK).fit(X, Y)
    np.testing.assert_array_equal(regressor.predict(X, return_std=1), regressor.predict(X, return_std=True))
    state = np.random.RandomState(0)
    first, second = (regressor.sample_y(X, random_state=state) for _ in range(2))
    np.testing.assert_array_equal(first, regressor.sample_y(X, random_state=np.random.RandomState(0)))
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ({"transform": "log", "noise": "varying"}, np.exp(3 * Y)),
        ({"likelihood": bg.likelihoods.Poisson(exposure="x2")}, np.round(X[:, 2] * np.exp(Y + 2))),
    ],
    ids=["log", "counts"],
)
def test_the_prediction_is_the_mean_of_y(model, y):
    pipeline = clone(make_pipeline(bg.GPRegressor(**QUICK).set_params(**model))).fit(X, y)
    expected = bg.fit(bg.gp_model(X, y, **model), "map", seed=0, cores=1, starts=1).predict(X)
    np.testing.assert_allclose(pipeline.predict(X), expected["mean"])
    np.testing.assert_allclose(pipeline.predict(X, return_std=True)[1], expected["sd"])
    assert not hasattr(pipeline, "transform")


def test_a_noise_per_row_still_predicts_a_mean():
    each, one = (bg.GPRegressor(noise=noise, **QUICK).fit(X, Y) for noise in (np.full(len(Y), 0.2), 0.2))
    np.testing.assert_allclose(each.predict(X), one.predict(X), atol=1e-3)


def test_labels_of_any_type_give_the_same_probabilities():
    table, high = pd.DataFrame(X, columns=list("abc")), Y > 0.5
    text = np.where(high, "yes", "no")
    expected = bg.fit(bg.gp_model(table, high, likelihood="bernoulli"), "map", seed=0, cores=1, starts=1)
    backwards = pd.Series(pd.Categorical(text, ["yes", "unused", "no"], ordered=True))
    for labels in (high, text, backwards, pd.Series(high, dtype="boolean"), high * 8 + 2):
        classifier = bg.GPClassifier(**QUICK).fit(table, labels)
        np.testing.assert_allclose(classifier.predict_proba(table)[:, 1], expected.predict(table)["mean"])
        assert classifier.score(table, labels) > 0.9


def test_more_classes_are_the_categorical_likelihood():
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [0.0, 1.0])]
    classifier = bg.GPClassifier(**QUICK).fit(X, labels)
    expected = bg.fit(bg.gp_model(X, labels, likelihood="categorical"), "map", seed=0, cores=1, starts=1)
    chances = expected.predict(X)["probability"].sel({"class": classifier.classes_})
    np.testing.assert_allclose(classifier.predict_proba(X), chances)


def test_wrong_labels_are_refused():
    table, labels = pd.DataFrame(X, columns=list("abc")), pd.Series(np.where(Y > 0.5, "a", "b"))
    for y, message in (
        (labels.mask(labels.index == 3), "missing .* rows 3"),
        (["a"] * len(Y), "only one class"),
    ):
        with pytest.raises(ValueError, match=message):
            bg.GPClassifier().fit(table, y)
    with pytest.raises(ValueError, match="GPClassifier"):
        bg.GPRegressor(likelihood="bernoulli").fit(X, Y > 0.5)
    for inputs in (X, table):
        with pytest.raises(ValueError, match=r"Use bg\.GPClassifier"):
            bg.GPRegressor().fit(inputs, np.resize(list("abc"), len(Y)))


def test_rows_are_paired_by_position():
    table, backwards = pd.DataFrame(X, columns=list("abc")), range(len(Y))[::-1]
    noise = np.linspace(0.1, 0.3, len(Y))
    found = bg.GPRegressor(noise=pd.Series(noise, backwards), **QUICK).fit(table, pd.Series(Y, backwards))
    expected = bg.GPRegressor(noise=noise, **QUICK).fit(X, Y).predict(X)
    np.testing.assert_allclose(found.predict(pa.table(table)), expected)
    assert bg.GPClassifier(**QUICK).fit(table, pd.Series(Y > 0.5, backwards)).score(table, Y > 0.5) > 0.9


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_auto_kernel_is_auto():
    x, high, quick = X[:25, :1], Y[:25] > 0.5, {"seed": 0, "cores": 1, "starts": 1, "progressbar": False}
    for y, likelihood in ((np.exp(Y[:25]), None), (5.0 * high, "gaussian")):
        expected = bg.auto(x, y, likelihood=likelihood, **quick).predict(x)["mean"]
        np.testing.assert_allclose(bg.GPRegressor("auto", **QUICK).fit(x, y).predict(x), expected)
    chances = bg.GPClassifier("auto", **QUICK).fit(x, high).predict_proba(x)
    np.testing.assert_allclose(chances[:, 1], bg.auto(x, high, **quick).predict(x)["mean"])
