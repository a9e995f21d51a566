"""Kinds of data that break GP libraries."""

from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from dateutil import tz

import bayesgp as bg
from bayesgp.data.encoding import learn_column
from bayesgp.data.reading import training_set
from tests.helpers import base_data, quick_fit

X, Y = base_data()
NEW = base_data(7, seed=1)[0]
NAMES = ["a", "b", "c"]
TABLE = pd.DataFrame(X, columns=NAMES)


def predicted(X, y, new, method="map", **arguments):
    """The mean and sd, in two rows."""
    return (
        quick_fit(bg.gp_model(X, y, **arguments), method).predict(new)[["mean", "sd"]].to_dataarray().values
    )


@pytest.fixture(scope="module")
def reference():
    return predicted(X, Y, NEW)


@pytest.mark.parametrize("method", ["ml", "map"])
@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [(1e4, 0, 1, 0), (1, 1.7e9, 1, 0), (1, 0, 1, 1e6), (1, 0, 1e-6, 0), (1e-30, 0, 1e30, 0)],
)
def test_extreme_units(x_scale, x_shift, y_scale, y_shift, method):
    mean, sd = predicted(X * x_scale + x_shift, Y * y_scale + y_shift, NEW * x_scale + x_shift, method)
    expected = predicted(X, Y, NEW, method)
    np.testing.assert_allclose([(mean - y_shift) / y_scale, sd / y_scale], expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_units_row_order_and_column_order_change_no_prediction(seed):
    rng = np.random.default_rng(seed)
    X, y = base_data(30, seed)
    method, kernel = ["map", "ml"][seed % 2], ["se", "matern32", "rq"][seed % 3]
    scale, shift = rng.choice([-1, 1], 4) * 10 ** rng.uniform(-4, 4, 4), rng.normal(0, 100, 4)
    rows, columns = rng.permutation(30), rng.permutation(3)

    def moved(X):
        return ((X + shift[:3]) * scale[:3])[:, columns]

    mean, sd = predicted(moved(X)[rows], ((y + shift[3]) * scale[3])[rows], moved(NEW), method, kernel=kernel)
    expected = predicted(X, y, NEW, method, kernel=kernel)
    np.testing.assert_allclose([mean / scale[3] - shift[3], sd / abs(scale[3])], expected, atol=2e-3)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_numbers_whose_squares_overflow_are_refused(size):
    with pytest.raises(ValueError, match=r"^y .* Rescale"):
        bg.gp_model(X, Y * size)
    with pytest.raises(ValueError, match=r"'x1' .* Rescale"):
        bg.gp_model(X * [1, size, 1], Y)


def test_a_constant_column_is_named_and_ignored(reference):
    with pytest.warns(UserWarning, match="constant column: 'k'"):
        fitted = quick_fit(bg.gp_model(TABLE.assign(k=0.1), Y))
    assert not any("[k]" in name for name in fitted.summary().index)
    np.testing.assert_allclose(fitted.predict(np.c_[NEW, np.ones(7)])["mean"], reference[0])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X, np.full(40, 0.1), "y is constant"),
        (X[:0], Y[:0], "has 0 rows"),
        (X[:1], Y[:1], "has 1 row"),
        (X, Y[:-1], "40 rows and y has 39"),
        (X, np.c_[Y, Y], "Give one column"),
        (X[:, :0], Y, "no columns"),
        (X + 0j, Y, "real numbers"),
        (X[:, :, None], Y, "one row per observation"),
        ([[1, 2], [3]], [1, 2], "different lengths"),
        (X, ["high", "low"] * 20, "y must hold numbers.*likelihood='bernoulli'"),
        (TABLE.set_axis(list("aab"), axis=1), Y, "more than one column named 'a'"),
        (TABLE.assign(a=["n.d.", *X[1:, 0]]), Y, "'a' holds numbers, but also 'n.d.' in rows 0"),
        (TABLE.assign(a=[f"id{i}" for i in range(40)]), Y, "'a' has 40 distinct texts.*identifier"),
        (TABLE.assign(a=[[1], [2]] * 20), Y, "'a' has cells that hold several values"),
        (TABLE, pd.Series(Y)[::-1], "indexes of X and y disagree"),
        (TABLE[1:], pd.Series(Y[1:]), "indexes of X and y disagree"),
        (np.zeros((3, 5001)), Y[:3], "limit is 5,000"),
        ([f"id{i}" for i in range(501)], np.arange(501), "limit for categories is 500"),
        (pd.Series(range(501), dtype="category"), np.arange(501), "limit for categories is 500"),
    ],
)
def test_bad_data_is_refused_with_the_cause(X, y, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(X, y)


def test_a_sparse_matrix_is_refused():
    from scipy.sparse import csr_array

    with pytest.raises(ValueError, match="toarray"):
        bg.gp_model(csr_array(X), Y)


CONTAINERS = {
    "lists": (np.ndarray.tolist, np.ndarray.tolist),
    "column-y": (np.asfortranarray, lambda y: y[:, None]),
    "pandas": (lambda X: pd.DataFrame(X, columns=NAMES), lambda y: pd.DataFrame({"y": y})),
    "nullable": (
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda y: pd.Series(y, dtype="double[pyarrow]"),
    ),
    "polars": (lambda X: pl.DataFrame(X, NAMES, orient="row"), pl.Series),
    "arrow": (lambda X: pa.table(list(X.T), NAMES), pa.array),
    "dataarray": (
        lambda X: xr.DataArray(X, {"input": NAMES}, ("obs", "input")),
        lambda y: xr.DataArray(y, dims="obs"),
    ),
    "dataset": (lambda X: xr.Dataset({n: ("obs", x) for n, x in zip(NAMES, X.T, strict=True)}), np.asarray),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_any_container_gives_the_same_result(name, reference):
    table, column = CONTAINERS[name]
    np.testing.assert_allclose(predicted(table(X), column(Y), table(NEW)), reference)


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.float32])
def test_any_dtype_and_a_flat_x_give_the_same_result(dtype):
    x, y = (X[:, 0] > 0.5 if dtype is bool else X[:, 0] * 250).astype(dtype), (100 + 40 * Y).astype(np.uint8)
    double = x.astype(float)[:, None]
    np.testing.assert_array_equal(predicted(x, y, x), predicted(double, y.astype(float), double))


def test_polars_keeps_its_names_categories_dates_and_nulls():
    days = np.datetime64("2020-01-01") + (X[:, 0] * 900).astype(int)
    codes = np.where(X[:, 1] > 0.5, "1", np.where(X[:, 1] > 0.2, "2", "30"))
    ours = pd.DataFrame({"day": days, "code": pd.Categorical(codes)})
    theirs = pl.DataFrame({"day": days, "code": pl.Series(codes, dtype=pl.Categorical)})
    np.testing.assert_allclose(predicted(theirs, Y, theirs), predicted(ours, Y, ours))
    assert "to height" in repr(quick_fit(bg.gp_model(theirs, pl.Series("height", Y))))
    with pytest.raises(ValueError, match=r"'code' is missing .* rows 0"):
        bg.gp_model(theirs.with_columns(pl.col("code").shift()), Y)


def encoded(X, y=Y, classify=False):
    return training_set(X, y, likelihood=bg.likelihoods.Bernoulli() if classify else None)


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pa.record_batch,
        lambda table: pl.from_pandas(
            table, schema_overrides={"y": pl.Enum(["low", "high"])} if "y" in table else None
        ),
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_library_keeps_names_kinds_zones_and_the_order_of_classes(convert):
    table = pd.DataFrame(
        {
            "x": X[:, 0],
            "site": ["north", "south"] * 20,
            "code": pd.Categorical(["1", "2"] * 20),
            "time": pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Berlin"),
            "day": pd.date_range("2024", periods=40).date,
            "wait": pd.to_timedelta(range(40), "h"),
        }
    )
    labels = pd.DataFrame({"y": pd.Categorical(np.where(Y > 0.5, "high", "low"), ["low", "high"], True)})
    expected, found = encoded(table), encoded(convert(table), convert(labels)["y"], classify=True)
    assert [(c.kind, c.zone) for c in found.encoder.columns] == [
        (c.kind, c.zone) for c in expected.encoder.columns
    ]
    reordered = found.encoder.encode(found.encoder.match(convert(table.iloc[:, ::-1])))
    np.testing.assert_allclose([found.X, reordered], [expected.X] * 2, rtol=1e-15)
    np.testing.assert_array_equal(found.y, Y > 0.5)


def test_an_enum_orders_the_classes():
    labels = pl.Series(np.where(Y > 0.5, "high", "low"), dtype=pl.Enum(["low", "high"]))
    assert encoded(X, labels, classify=True).classes == ("low", "high")
    with pytest.raises(ValueError, match="collect"):
        encoded(pl.LazyFrame({"x": X[:, 0]}))


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize(
    ("zone", "name"),
    [
        ("Asia/Tokyo", "Asia/Tokyo"),
        (tz.gettz("Europe/Berlin"), "Europe/Berlin"),
        (timezone(timedelta(hours=-3.5), "NST"), "UTC-03:30"),
        (tz.tzoffset(None, 9 * 3600), "UTC+09:00"),
        (tz.tzutc(), "UTC"),
    ],
)
def test_a_zone_is_named_as_pandas_knows_it(zone, name, as_objects):
    times = pd.Series(pd.date_range("2024-01-01", periods=9, tz=zone))
    assert learn_column("t", times.astype(object) if as_objects else times).zone == name
    assert times.dt.tz_convert(name).dt.hour.eq(0).all()


def test_offsets_get_a_zone_with_the_same_clock():
    times = pd.date_range("2024-01-01", periods=400, freq="19h", tz="America/New_York")
    offsets = pd.Series([pd.Timestamp(time.isoformat()) for time in times])
    assert times.tz_convert(learn_column("t", offsets).zone).hour.equals(times.hour)


def test_another_spelling_of_one_level_is_that_level():
    encoder = encoded({"soil": ["clay", "sand", "Aa", "AA"] * 10}).encoder
    with pytest.warns(UserWarning, match="reading ' SAND', 'Clay' as 'sand', 'clay'"):
        found = encoder.encode(pd.DataFrame({"soil": ["Clay", " SAND", "Aa"]}))
    assert encoder.decode(found)["soil"].tolist() == ["clay", "sand", "Aa"]
    with pytest.raises(ValueError, match="unseen category 'aa'"):
        encoder.encode(pd.DataFrame({"soil": ["aa"]}))


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli"])
def test_the_advice_for_three_classes_can_be_followed(likelihood):
    y = np.array(["low", "mid", "high"])[np.digitize(Y, [0.0, 1.0])]
    with pytest.raises(ValueError, match="likelihood='categorical'"):
        bg.gp_model(X, y, likelihood=likelihood)
    chance = predicted(X, y, X, likelihood="categorical")[0][:, 0]
    assert chance[y == "high"].mean() > 0.5 > chance[y != "high"].mean()


def test_xarray_rows_are_paired_by_label_and_found_by_dimension():
    inputs = xr.DataArray(X, {"obs": range(40), "input": NAMES})
    with pytest.raises(ValueError, match="disagree"):
        bg.gp_model(inputs, xr.DataArray(Y, {"obs": range(40)})[::-1])
    with pytest.raises(ValueError, match="transpose"):
        bg.gp_model(inputs[:3].T, xr.DataArray(Y[:3], {"obs": range(3)}))


def test_text_and_dates_are_encoded_under_their_names():
    days = (X[:, 0] * 900).round()
    table = pd.DataFrame({"when": pd.to_datetime(days, unit="D"), "side": np.where(X[:, 1] > 0.5, "l", "r")})
    fitted = quick_fit(bg.gp_model(table, Y))
    assert list(fitted.summary().index[:2]) == ["lengthscale[when]", "lengthscale[side]"]
    numeric = table.assign(when=days)
    np.testing.assert_allclose(fitted.predict(table)["mean"], predicted(numeric, Y, numeric)[0])
    np.testing.assert_allclose(fitted.predict(table[:1])["mean"], fitted.predict(table)["mean"][:1])
    with pytest.raises(ValueError, match="'side' has the unseen category 'up'"):
        fitted.predict(table.assign(side="up"))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_missing_cells_are_named_and_can_be_dropped(bad):
    table = TABLE.copy()
    table.loc[[3, 17], "b"] = bad
    with pytest.raises(ValueError, match=r"'b' .* rows 3, 17.*dropna=True"):
        bg.gp_model(table, Y)
    with pytest.raises(ValueError, match=r"y .* rows 3, 17.*dropna=True"):
        bg.gp_model(X, table["b"])
    kept = np.delete(np.arange(40), [3, 17])
    np.testing.assert_allclose(predicted(table, Y, NEW, dropna=True), predicted(X[kept], Y[kept], NEW))


def test_columns_are_matched_by_name_at_prediction(reference):
    fitted, new = quick_fit(bg.gp_model(TABLE, Y)), pd.DataFrame(NEW, columns=NAMES)
    np.testing.assert_allclose(fitted.predict(new[["c", "a", "b"]].assign(z="?"))["mean"], reference[0])
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        fitted.predict(new[["a", "c"]])
    with pytest.raises(ValueError, match="2 columns, but the model was fitted on 3"):
        fitted.predict(NEW[:, :2])
    with pytest.raises(ValueError, match="'a' is missing"):
        fitted.predict(new.assign(a=np.nan))


def test_columns_named_by_numbers_are_matched_by_name_too(reference):
    fitted = quick_fit(bg.gp_model(pd.DataFrame(X), Y))
    np.testing.assert_allclose(fitted.predict(pd.DataFrame(NEW)[[2, 0, 1]])["mean"], reference[0])
    fitted = quick_fit(bg.gp_model(pd.DataFrame(X)[[2, 0, 1]], Y))
    np.testing.assert_allclose(fitted.predict(pd.DataFrame(NEW))["mean"], reference[0], atol=1e-3)


def test_changing_the_data_afterwards_changes_no_fit(reference):
    inputs, y = X.copy(), Y.copy()
    model = bg.gp_model(inputs, y)
    inputs[:], y[:] = 0, 0
    np.testing.assert_allclose(quick_fit(model).predict(NEW)["mean"], reference[0])


def test_column_names_stay_text(tmp_path):
    names = ["<b>", r"$\bad{$", "=A1/b"]
    fitted = quick_fit(bg.gp_model(pd.DataFrame(X, columns=names), pd.Series(Y, name="<i>$y^$")), "ml")
    for page in (fitted._repr_html_(), bg.diagnose(fitted, progressbar=False, cores=1)._repr_html_()):
        assert "<b>" not in page
        assert "<i>" not in page
    assert "lengthscale[&lt;b&gt;]" in fitted._repr_html_()
    # Matplotlib would fail to draw these names as mathematics.
    for ax in (bg.plots.relevance(fitted), bg.plots.prediction(fitted, names[1])):
        ax.figure.savefig(tmp_path / "picture.png")
    fitted.save(tmp_path / "fit.nc")
    assert list(bg.load(tmp_path / "fit.nc").idata.posterior["input"].values) == names
