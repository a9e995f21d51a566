"""A study's data sets, their paired random splits, and what is learned from the training rows."""

import math
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesgp._checks import check_count, check_fraction
from bayesgp._text import counted, listing
from bayesgp.data.encoding import Column, Encoder
from bayesgp.data.reading import check_response, classes_of
from bayesgp.data.response import encode_response
from bayesgp.data.tables import as_column, as_frame, as_numbers, errors_about, incomplete
from bayesgp.data.times import instants
from bayesgp.data.training import is_constant, require_varying
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import group_columns
from bayesgp.likelihoods.base import Likelihood


class Split(NamedTuple):
    """Training and test rows, with no missing cell."""

    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    def standardized(self, likelihood: Likelihood) -> tuple["Split", float]:
        """Scale by the training rows, and return y's scale too."""
        numbers = self.X.select_dtypes("number").drop(columns=likelihood.column or [])
        center, scale = numbers.mean(), numbers.std(ddof=0).mask(is_constant(numbers.to_numpy()), 1.0)
        X, X_test = self.X.copy(), self.X_test.copy()
        for part in (X, X_test):
            part[numbers.columns] = (part[numbers.columns] - center) / scale
        if not likelihood.linear:
            return self._replace(X=X, X_test=X_test), 1.0
        require_varying(self.y.to_numpy())
        y_center, y_scale = self.y.mean(), float(self.y.std(ddof=0))
        return Split(X, (self.y - y_center) / y_scale, X_test, (self.y_test - y_center) / y_scale), y_scale


@dataclass(frozen=True, eq=False)
class Table:
    """A checked data set, whose columns hold floats, categories, dates or durations."""

    X: pd.DataFrame
    y: pd.Series
    train_rows: int
    #: The columns that a `Group` reads, whose new levels stay as they are.
    groups: Collection[str] = ()

    @classmethod
    def read(
        cls,
        name: str,
        data: Any,
        train_size: float,
        likelihoods: Sequence[Likelihood] = (),
        kernels: Sequence[Kernel] = (),
    ) -> Self:
        """Check a user's ``(X, y)``, and that each likelihood can take all its rows."""
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise TypeError(f"Data set {name!r} must be a pair (X, y), not {type(data).__name__}.")
        with errors_about(f"Data set {name!r}"):
            frame, named = as_frame(data[0])
            column = as_column(data[1], "y", data[0], frame.index)
            train_rows = _train_rows(len(frame), train_size)
            groups = {name for kernel in kernels for name in group_columns(kernel, frame.columns)}
            y = None if likelihoods else encode_response(column, (), "Drop those rows.")
            for likelihood in likelihoods:
                # Likelihoods that are ranked together code their classes alike.
                likelihood = likelihood.for_classes(classes := classes_of(column, likelihood))
                y = encode_response(column, classes, "Drop those rows.", codes=likelihood.codes)
                # An exposure is never filled in: a guess would change the rate that its row observed.
                reader = Encoder.learn(frame, named, likelihood.column, groups) if likelihood.column else None
                check_response(likelihood, y, reader.known(frame) if reader else None, frame.index)
            # Only the kind of each column is decided on all rows, so that it is the same in every split.
            kinds = Encoder.learn(frame, named, groups=groups).columns
            for labels in (column for column in kinds if column.kind == "group"):
                labels.encode(frame[labels.name], "A group is never guessed: drop those rows.")
            X = pd.DataFrame({c.name: _typed(frame[c.name].reset_index(drop=True), c) for c in kinds})
        return cls(X, pd.Series(y, name=column.name), train_rows, groups)

    def announce_gaps(self, name: str) -> None:
        """Say how many cells each split will fill."""
        if (gaps := self.X.isna().sum()).any():
            warnings.warn(
                f"Data set {name!r} has {counted(gaps.sum(), 'missing cell')} in "
                f"{listing(gaps.index[gaps > 0])}, filled with the median or the commonest category of each "
                "split's training rows.",
                stacklevel=3,
            )

    def split(self, seed: int, replication: int) -> Split:
        """Return a split that depends on nothing but the seed, the replication and the number of rows."""
        order = np.random.default_rng([seed, replication]).permutation(len(self.y))
        train, test = np.sort(order[: self.train_rows]), np.sort(order[self.train_rows :])
        X = pd.DataFrame({n: c if n in self.groups else _filled(c, train) for n, c in self.X.items()})
        return Split(X.iloc[train], self.y.iloc[train], X.iloc[test], self.y.iloc[test])


def check_train_size(train_size: Any) -> float:
    """Return a number of rows as an int, or a fraction as a float."""
    if isinstance(train_size, Integral):
        check_count("train_size", train_size, least=2)
        return int(train_size)
    check_fraction("train_size, unless it is a whole number of rows,", train_size)
    return float(train_size)


def _train_rows(rows: int, train_size: float) -> int:
    # Rounding up gives the sizes in Mohammed & Cawley's Table 1.
    train = train_size if isinstance(train_size, int) else math.ceil(round(rows * train_size, 6))
    if not 2 <= train < rows:
        raise ValueError(
            f"a training size of {train_size} leaves {min(train, rows):,} of its {rows:,} for training and "
            f"{max(rows - train, 0):,} for testing; the least is 2 and 1. Change it, or leave this set out."
        )
    return train


def _typed(cells: pd.Series, column: Column) -> pd.Series:
    if incomplete(cells).all():
        raise ValueError(f"Column {column.name!r} is empty. Drop it.")
    if column.levels:
        return cells.astype("category")
    if column.kind == "date":
        return instants(cells).dt.tz_convert(column.zone or None)
    if column.kind == "duration":
        return pd.to_timedelta(cells)
    return as_numbers(cells, f"Column {column.name!r}").replace([np.inf, -np.inf], np.nan)


def _filled(cells: pd.Series, train: np.ndarray) -> pd.Series:
    """Fill with the training rows' median or commonest category. One that they lack counts as missing."""
    seen = cells.iloc[train].dropna()
    if seen.empty:
        # The training rows say nothing about this column; made constant, it is ignored.
        return pd.Series(0.0, index=cells.index)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if len(unseen := cells[cells.notna() & ~cells.isin(seen)].unique()):
            warnings.warn(
                f"No training row has {listing(unseen)} in {cells.name!r}, so those test cells were filled "
                "with the commonest category.",
                stacklevel=2,
            )
        return cells.where(cells.isin(seen), seen.mode().iloc[0]).cat.remove_unused_categories()
    return cells.fillna(seen.median()) if cells.hasnans else cells
