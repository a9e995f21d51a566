"""The inputs of a user's PyMC model, as the columns of one matrix. Needs no PyMC."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp.data.encoding import Encoder


@dataclass(frozen=True, eq=False)
class Source:
    """An array of the model that has an entry for each row.

    Attributes
    ----------
    name : str or None
        That of its ``pm.Data``; None for a plain array.
    values : ndarray
        As the model holds them.
    axis : int
        Along which the rows run.
    columns : tuple of int
        Where its other axes, flattened, lie in the matrix.
    index : Source or None
        If the rows pick among its entries, as in ``f[time]``, what says which.
    """

    name: str | None
    values: np.ndarray
    axis: int
    columns: tuple[int, ...]
    index: "Source | None" = None

    def by_row(self, values: Any) -> np.ndarray:
        """Check values like its own, and return them with one row for each entry."""
        own, array = np.delete(self.values.shape, self.axis), np.asarray(values, dtype=float)
        array = np.moveaxis(array, self.axis, 0) if array.ndim == self.values.ndim else np.atleast_1d(array)
        if array.shape[1:] != tuple(own) and (array.size != len(array) or own.prod() != 1):
            raise ValueError(
                f"{self.name!r} has shape {self.values.shape} in the model, not {np.shape(values)}. "
                "Only the number of rows may change."
            )
        if self.values.dtype.kind in "iub" and (array != np.round(array)).any():
            raise ValueError(f"{self.name!r} holds whole numbers in the model, so give it whole numbers.")
        return array.reshape(len(array), -1)

    def rows(self, given: Mapping[Any, Any]) -> np.ndarray | None:
        """Return its columns for new rows; None if they are not `given`."""
        if self.index is None or self.index.name not in given:
            return self.by_row(given[self.name]) if self.name in given else None
        entries, picks = (
            self.by_row(given.get(self.name, self.values)),
            self.index.by_row(given[self.index.name]),
        )
        if not (0 <= picks.min(initial=0) <= picks.max(initial=0) < len(entries)):
            raise ValueError(f"{self.index.name!r} must lie between 0 and {len(entries) - 1}.")
        return entries[picks[:, 0].astype(int)]


@dataclass(frozen=True)
class ModelInputs(Encoder):
    """Takes new rows of the model's one input matrix, or new values by the names of its ``pm.Data``."""

    sources: tuple[Source, ...] = ()
    #: The columns that pick an entry of something, each with the values that have one.
    indices: tuple[tuple[int, range], ...] = ()
    #: The names of the ``pm.Data`` that hold one value for all rows.
    scalars: tuple[str, ...] = ()

    def match(self, X: Any) -> pd.DataFrame:
        """Return the matrix's columns for new data."""
        if self.obstacle:
            raise ValueError(self.obstacle)
        return self._within_range(self._columns_of(X))

    @property
    def entries(self) -> dict[str, range]:
        """Name the `indices`."""
        return {self.names[column]: values for column, values in self.indices}

    def _within_range(self, table: pd.DataFrame) -> pd.DataFrame:
        for name, values in self.entries.items():
            if not table[name].isin(values).all():
                raise ValueError(
                    f"{name!r} must lie between {values[0]} and {values[-1]}, in whole numbers: the model "
                    f"has {len(values)} entries. For a new group, give it a spare entry that no row uses."
                )
        return table

    def _columns_of(self, X: Any) -> pd.DataFrame:
        keys = set(X) if isinstance(X, Mapping | pd.DataFrame) else set()
        if fixed := keys.intersection(self.scalars):
            raise ValueError(
                f"{listing(fixed)} is one value in the model, which a prediction cannot change. Leave it "
                "out, or fit the model with a pm.Data that has a value for each row."
            )
        whole = [s for s in self.sources if len(s.columns) == len(self.columns)]
        picks = any(
            source.index and source.index.name in keys.difference(self.names) for source in self.sources
        )
        if isinstance(X, pd.DataFrame) and keys >= set(self.names) and not picks:
            return X
        if isinstance(X, Mapping) or keys & set(self._data_names):
            return self._from_data(X)
        if not whole:
            raise self._lacks(range(len(self.columns)))
        return Encoder(tuple(self.columns[j] for j in whole[0].columns), self.named).match(X)

    @property
    def _data_names(self) -> list[str]:
        names = (each.name for source in self.sources for each in (source, source.index) if each)
        return list(dict.fromkeys(name for name in names if name))

    def _from_data(self, given: Any) -> pd.DataFrame:
        if isinstance(given, Mapping) and (odd := [name for name in given if name not in self._data_names]):
            known = (
                f"The inputs are {listing(self._data_names, 10)}."
                if self._data_names
                else "Give X as an array."
            )
            raise ValueError(
                f"{listing(odd)} is no input of the prediction. {known} A known noise goes in as noise=. "
                "For several models at once, give a DataFrame, of which each takes its own columns."
            )
        # Once some of an index's entries are new, all must be.
        renewed = {source.index for source in self.sources if source.index and source.name in given}
        usable = (source for source in self.sources if source.name in given or source.index not in renewed)
        found = {source: rows for source in usable if (rows := source.rows(given)) is not None}
        columns = {j: cells for s, rows in found.items() for j, cells in zip(s.columns, rows.T, strict=True)}
        if missing := [j for j in range(len(self.columns)) if j not in columns]:
            raise self._lacks(missing, renewed)
        if len({len(rows) for rows in found.values()}) > 1:
            lengths = ", ".join(f"{source.name!r} {len(rows):,}" for source, rows in found.items())
            raise ValueError(f"The new values must have one length, but they have: {lengths}.")
        labels = given.index if isinstance(given, pd.DataFrame) else None
        return pd.DataFrame({self.names[j]: cells for j, cells in columns.items()}, index=labels)

    def _lacks(self, columns: Any, renewed: Collection[Source] = ()) -> ValueError:
        sources = (source for source in self.sources if set(source.columns).intersection(columns))
        wanted = (s.name if s.index in renewed else (s.index and s.index.name) or s.name for s in sources)
        names = list(dict.fromkeys(filter(None, wanted)))
        if not names:
            return ValueError(
                "The model knows its other inputs only for the entries that it has. Put each in a pm.Data."
                if renewed
                else "The model's inputs are a plain array, so give new rows of it, not a dictionary."
            )
        return ValueError(
            f"The prediction also needs new values of {listing(names, 10)}. Give a dictionary with an "
            f"entry for each of {listing(self._data_names, 10)}."
        )
