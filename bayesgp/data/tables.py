"""From whatever holds a user's rows to checked pandas objects."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._text import counted, listing
from bayesgp._types import Array


def as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Return the inputs as a frame with text column names, and whether the user gave those names."""
    X = _to_pandas(X)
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
    return X.set_axis(names, axis=1), named


def as_column(values: Any, name: str, X: Any, rows: pd.Index) -> pd.Series:
    """Return one value for each row of `X`, whose labels are `rows`, never pairing labelled rows blindly."""
    if isinstance(X, xr.DataArray) and X.ndim == 2 and getattr(values, "dims", None) == X.dims[1:]:
        raise ValueError(
            f"{name} runs along {X.dims[1]!r}, which must be X's first dimension. Pass X.transpose()."
        )
    if isinstance(values, str):
        raise ValueError(f"{name} takes a value for each row, not a name. Pass it as table[{values!r}].")
    paired_by_label = _has_labels(values) and _has_labels(X)
    values = _to_pandas(values)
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
    return column.set_axis(rows)


def as_numbers(column: pd.Series, name: str) -> Array:
    """Convert a column to floats, with NaN for missing cells."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {column.dtype}.")
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    stray = column[numbers.isna().to_numpy() & column.notna().to_numpy()]
    if len(stray):
        raise ValueError(
            f"{name} must hold numbers, but has {listing(stray.unique(), 3)} in rows {listing(stray.index)}. "
            "Correct those cells, or make them missing."
        )
    return numbers.to_numpy(dtype=float, na_value=np.nan)


def incomplete(column: pd.Series) -> np.ndarray:
    """Mark the cells that are missing or infinite."""
    if column.dtype.kind in "biuf":
        return ~np.isfinite(column.to_numpy(dtype=float, na_value=np.nan))
    return (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()


def require_finite(values: Array, name: str, rows: pd.Index, remedy: str) -> Array:
    """Return `values`, or raise an error that names the rows where they are missing or infinite."""
    bad = ~np.isfinite(values)
    if bad.any():
        raise ValueError(f"{name} is missing or infinite (NaN or inf) in rows {listing(rows[bad])}. {remedy}")
    return values


def per_row(values: Any, name: str, X: Any, rows: pd.Index) -> Array:
    """Return one finite number for each row of `X`."""
    return require_finite(as_numbers(as_column(values, name, X, rows), name), name, rows, "Drop those rows.")


def _has_labels(data: Any) -> bool:
    return (
        isinstance(data, pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset)
        and getattr(data, "ndim", 1) > 0
    )


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars")


def _to_pandas(data: Any) -> Any:
    if isinstance(data, xr.Dataset | xr.DataArray):
        if len(data.dims) > (1 if isinstance(data, xr.Dataset) else 2):
            raise ValueError(f"The data has the dimensions {list(data.dims)}. Stack them into one of rows.")
        return data.to_pandas()[list(data.data_vars)] if isinstance(data, xr.Dataset) else data.to_pandas()
    if _is_polars(data):
        if not hasattr(data, "to_numpy"):
            raise ValueError(f"A polars {type(data).__name__} holds no rows yet. Call .collect() first.")
        if not hasattr(data, "columns"):
            return _from_polars(data)
        return pd.DataFrame({name: _from_polars(data[name]) for name in data.columns})
    if isinstance(data, pd.Categorical | pd.CategoricalIndex):
        # NumPy would forget the categories' order, and those that no row has.
        return pd.Series(data).rename(None)
    return pd.DataFrame(data) if isinstance(data, dict) else data


def _from_polars(column: Any) -> pd.Series:
    # Polars' own to_pandas needs pyarrow.
    declared = type(column.dtype).__name__ in ("Categorical", "Enum")
    cells = pd.Series(column.to_numpy(), name=column.name or None, dtype="category" if declared else None)
    if type(column.dtype).__name__ == "Enum":
        return cells.cat.set_categories(list(column.dtype.categories))
    zone = getattr(column.dtype, "time_zone", None)
    return cells.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else cells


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
