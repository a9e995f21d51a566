"""Units: the rows, or groups of rows, that are left out and scored together."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp._types import Array, Index
from bayesgp.data.tables import as_column

#: Each refit then has nine tenths of the rows, and so nearly the hyperparameters of the whole.
DEFAULT_FOLDS = 10


def find_units(rows: pd.Index, groups: Any) -> tuple[list[Index], pd.Index]:
    """Return the positions of each unit's rows, and the units' labels."""
    if groups is None:
        return list(np.arange(len(rows))[:, None]), rows
    # Rows without labels of their own can only be paired by position.
    unlabelled = rows.equals(pd.RangeIndex(len(rows)))
    shuffled = isinstance(groups, pd.Series) and groups.index.sort_values().equals(rows)
    table = None if unlabelled and not shuffled else rows.to_series()
    codes, labels = pd.factorize(as_column(groups, "groups", table, rows))
    if (codes < 0).any():
        raise ValueError(f"groups is missing in rows {listing(rows[codes < 0])}. Give every row a group.")
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes))[:-1]), pd.Index(labels)


def split(units: list[Index], folds: int) -> list[Index]:
    """Return the positions of each fold's units. They are the same for every fit, which pairs the scores."""
    return np.array_split(np.random.default_rng(0).permutation(len(units)), min(folds, len(units)))


def owners(units: list[Index]) -> Index:
    """Return the position of each row's unit."""
    return np.repeat(np.arange(len(units)), [len(unit) for unit in units])[np.argsort(np.concatenate(units))]


def standard_error(pointwise: Array) -> float:
    """Return the standard error of a sum, as ArviZ does."""
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1))) if len(pointwise) > 1 else np.nan
