import numpy as np
import pandas as pd
import pytest

from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.study.splits import Table

# Mohammed & Cawley's Table 1.
SIZES = [
    (1353, 150),
    (1792, 199),
    (927, 103),
    (203, 22),
    (692, 76),
    (90, 10),
    (456, 50),
    (483, 53),
    (359, 39),
    (151, 16),
    (278, 30),
]


@pytest.mark.parametrize(("train", "test"), SIZES)
def test_default_sizes_are_the_papers(train, test):
    rows = np.arange(train + test)
    split = Table.read("a", (rows, rows), 0.9).split(0, 0)
    assert (len(split.y), len(split.y_test)) == (train, test)
    assert sorted([*split.y, *split.y_test]) == rows.tolist()
    assert np.array_equal(split.X["x0"], split.y)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_learned_from_the_test_rows(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=40), "kind": rng.choice(list("abc"), 40)})
    X, y = X.mask(rng.uniform(size=X.shape) < 0.3), rng.normal(size=40)
    first = Table.read("a", (X, y), 0.5).split(seed, 0)
    train, test = first.X.index, first.X_test.index
    assert (first.X_test["x"][X["x"].isna()] == np.nanmedian(X["x"][train])).all()
    X.loc[test, "x"] += 1000
    X.loc[test, "kind"] = "new"
    y[test] *= 1000
    second = Table.read("a", (X, y), 0.5).split(seed, 0)
    assert set(second.X_test["kind"]) == {X["kind"][train].mode()[0]}
    for left, right in (
        (first, second),
        (first.standardized(Gaussian())[0], second.standardized(Gaussian())[0]),
    ):
        pd.testing.assert_frame_equal(left.X, right.X)
        pd.testing.assert_series_equal(left.y, right.y)


def test_repeated_row_labels_do_not_mix_rows():
    y = pd.Series(np.arange(20.0), index=[0, 1] * 10)
    split = Table.read("a", (y.to_frame("x"), y), 0.5).split(0, 0)
    assert np.array_equal(split.X_test["x"], split.y_test)
