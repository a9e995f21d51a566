import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import bayesgp as bg
from tests.helpers import base_data

X, Y = base_data()
QUICK = {"options": {"starts": 1}}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([bg.GPRegressor(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("GPRegressor", bg.GPRegressor(**QUICK))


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
