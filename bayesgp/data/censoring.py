"""Which rows' y is only a bound."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.tables import as_column

#: By what a cell may hold, in lower case: 1 for a lower bound, −1 for an upper one, and 0 for a value.
_SIDES = {True: 1.0, "true": 1.0, "right": 1.0, "left": -1.0, False: 0.0, "false": 0.0, "none": 0.0, "": 0.0}


def read_sides(censored: Any, X: Any, rows: pd.Index) -> pd.Series:
    """Return each row's side, or NaN where a mask has no entry. Among words, an empty cell is a value."""
    if censored is None or censored is False:
        return pd.Series(0.0, rows)
    if not np.ndim(censored):
        raise ValueError(
            f"censored needs an entry for each row, not {censored!r}. For a detection limit, pass "
            "censored=np.where(y <= limit, 'left', 'none')."
        )
    cells = as_column(censored, "censored", X, rows).astype(object)
    cells = cells.map(lambda cell: cell.strip().lower() if isinstance(cell, str) else cell)
    sides = cells.map(lambda cell: np.nan if pd.isna(cell) else _SIDES.get(cell, np.nan)).astype(float)
    if len(stray := cells[sides.isna() & cells.notna()]):
        raise ValueError(
            f"censored has {listing(stray.unique(), 3)} in rows {listing(stray.index)}. It takes True or "
            "'right' where y is a lower bound, 'left' where it is an upper bound, and False or 'none' where "
            "it is a value. A status that is 1 for an event goes in as censored=status == 0."
        )
    return sides.fillna(0.0) if cells.isin(["left", "right"]).any() else sides


def checked_sides(sides: pd.Series, remedy: str) -> Array | None:
    """Return the sides as an array; None if no row is censored."""
    if sides.isna().any():
        raise ValueError(f"censored is missing in rows {listing(sides.index[sides.isna()])}. {remedy}")
    return sides.to_numpy(copy=True) if sides.any() else None


def without_bounds(y: Array, sides: Array | None) -> Array:
    """Return y with NaN for each bound, so that no error or residual can take it for a value."""
    return y if sides is None else np.where(sides, np.nan, y)
