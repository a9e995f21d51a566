"""From whatever holds a user's rows to checked pandas objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from bayesgp._findings import Advice
from bayesgp._text import counted, listing
from bayesgp._types import Array


def as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Return the inputs as a frame with text column names, and whether the user gave those names."""
    X = to_pandas(X)
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if not isinstance(X, pd.DataFrame):
        array = _to_array(X, "X")
        if array.ndim not in (1, 2):
            raise ValueError(f"X has shape {array.shape}. Give one row per observation, (rows, inputs).")
        X = pd.DataFrame(array[:, None] if array.ndim == 1 else array)
    # A frame made from an array is unnamed, but its numbers still tell the columns apart once reordered.
    named = set(X.columns) != set(range(X.shape[1]))
    names = pd.Index([str(name) if named else f"x{name}" for name in X.columns])
    if names.has_duplicates:
        raise ValueError(
            f"X has more than one column named {listing(names[names.duplicated()])}. Rename them."
        )
    frame = X.set_axis(names, axis=1)
    for name in names[[isinstance(dtype, pd.ArrowDtype) for dtype in X.dtypes]]:
        frame[name] = _numpy_backed(frame[name])
    return frame, named


def as_column(values: Any, name: str, X: Any, rows: pd.Index) -> pd.Series:
    """Return one value for each row of `X`, whose labels are `rows`, never pairing labelled rows blindly."""
    if isinstance(X, xr.DataArray) and X.ndim == 2 and getattr(values, "dims", None) == X.dims[1:]:
        raise ValueError(
            f"{name} runs along {X.dims[1]!r}, which must be X's first dimension. Pass X.transpose()."
        )
    if isinstance(values, str):
        raise ValueError(f"{name} takes a value for each row, not a name. Pass it as table[{values!r}].")
    paired_by_label = _has_labels(values) and _has_labels(X)
    values = to_pandas(values)
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    shape = values.shape if labelled else (values := _to_array(values, name)).shape
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {shape}. Give one column, with one value per row of X.")
    if shape[0] != len(rows):
        raise ValueError(
            f"X has {counted(len(rows), 'row')} and {name} has {shape[0]:,}. The lengths must match."
        )
    if not labelled:
        return pd.Series(values.ravel(), index=rows)
    column = values.iloc[:, 0] if values.ndim == 2 else values
    if paired_by_label and not column.index.equals(rows):
        raise ValueError(
            f"The indexes of X and {name} disagree, so it is unclear which rows belong together. Pass "
            f"{name}.loc[X.index] to pair them by label, or {name}.to_numpy() to pair them by position."
        )
    return _numpy_backed(column).set_axis(rows)


def to_numbers(cells: pd.Series) -> pd.Series:
    """Convert cells to floats, with NaN for any that is no number."""
    numbers = cells if cells.dtype.kind in "biuf" else pd.to_numeric(cells.astype(object), errors="coerce")
    return numbers if numbers.dtype == float else numbers.astype(float)


def as_numbers(cells: pd.Series, label: str) -> pd.Series:
    """Convert cells to floats, with NaN for the missing, and refuse any other that is no number."""
    if cells.dtype.kind in "cmM":
        raise ValueError(f"{label} must hold real numbers, not {cells.dtype}. Convert it, or take another.")
    numbers = to_numbers(cells)
    if cells.dtype.kind not in "biuf" and len(stray := cells[numbers.isna() & cells.notna()]):
        raise ValueError(
            f"{label} must hold numbers, but has {listing(stray.unique(), 3)} in rows {listing(stray.index)}."
            " Correct those cells, or make them missing."
        )
    return numbers


def incomplete(cells: pd.Series) -> np.ndarray:
    """Mark the cells that are missing or infinite."""
    if cells.dtype.kind in "biuf":
        return ~np.isfinite(cells.to_numpy(dtype=float, na_value=np.nan))
    return (cells.isna() | cells.isin([np.inf, -np.inf])).to_numpy()


def require_complete(cells: pd.Series, label: str, remedy: str) -> pd.Series:
    """Return `cells`, or raise an error that names the rows where they are missing or infinite."""
    if (gaps := incomplete(cells)).any():
        rows = listing(cells.index[gaps])
        raise ValueError(f"{label} is missing or infinite (NaN or inf) in rows {rows}. {remedy}")
    return cells


def per_row(values: Any, name: str, X: Any, rows: pd.Index) -> Array:
    """Return one finite number for each row of `X`."""
    numbers = as_numbers(as_column(values, name, X, rows), name)
    return require_complete(numbers, name, "Drop those rows.").to_numpy(copy=True)


@contextmanager
def errors_about(source: Any) -> Iterator[None]:
    """Say which file or data set a mistake is in."""
    try:
        yield
    except ValueError as error:
        raise ValueError(
            Advice("{}: {}", source, error.args[0] if len(error.args) == 1 else error)
        ) from error


def to_pandas(data: Any) -> Any:
    """Turn another library's table or column into pandas', and leave arrays and lists as they are."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, dict):
        return pd.DataFrame(data)
    if isinstance(data, pd.Categorical | pd.CategoricalIndex):
        # NumPy would forget the categories' order, and those that no row has.
        return pd.Series(data).rename(None)
    if isinstance(data, xr.Dataset | xr.DataArray):
        if len(data.dims) > (1 if isinstance(data, xr.Dataset) else 2):
            raise ValueError(f"The data has the dimensions {list(data.dims)}. Stack them into one of rows.")
        return data.to_pandas()[list(data.data_vars)] if isinstance(data, xr.Dataset) else data.to_pandas()
    table = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise ValueError("A lazy table holds no rows yet. Call its .collect() or .compute() first.")
    if isinstance(table, nw.Series):
        # Alone, a column of Arrow's would lose its categories.
        return table.to_frame().to_pandas().iloc[:, 0].rename(table.name or None)
    # Arrow's arrays and batches, which Narwhals passes through, have this method too.
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def _numpy_backed(cells: pd.Series) -> pd.Series:
    """Give Arrow's text, times and dictionaries the dtypes that pandas has for them."""
    if not isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    return pa.array(cells).to_pandas().set_axis(cells.index).rename(cells.name)


def _has_labels(data: Any) -> bool:
    labelled = isinstance(data, pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset)
    return labelled and getattr(data, "ndim", 1) > 0


def _to_array(data: Any, name: str) -> np.ndarray:
    if hasattr(data, "toarray"):
        raise ValueError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(f"The rows of {name} have different lengths. Give a rectangular table.") from None
    if np.ma.is_masked(data):
        return data.astype(float).filled(np.nan)
    # NumPy would turn the numbers in a list of mixed rows into text.
    return np.asarray(data, dtype=object) if array.dtype.kind in "US" else array
