"""The inputs of a mixture of GPs, whose members share their rows but need not share their columns."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._checks import check_choice
from bayesgp._types import Array, Index
from bayesgp.data.encoding import Column
from bayesgp.fits.ensemble import Ensemble
from bayesgp.model.numeric.process import Process


class Inputs:
    """Every input that any member uses, by name."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._processes = sorted(ensemble.members, key=lambda process: not process.data.encoder.named)
        self.data = self._processes[0].data
        for process in self._processes:
            if process.data.encoder.obstacle:
                raise ValueError(process.data.encoder.obstacle)
        self._own = {process: self._translate(process) for process in self._processes}
        self.names = list(dict.fromkeys(name for own in self._own.values() for name in own))

    def _translate(self, process: Process) -> dict[str, Column]:
        """Name a member's inputs. As at prediction, an array's columns match a table's by position."""
        encoder, lead = process.data.encoder, self.data.encoder
        # A pm.Data of one column goes by its name, unless the same numbers have another.
        as_data = any(source.name in encoder.names for source in getattr(encoder, "sources", ()))
        by_position = not encoder.named and len(encoder.columns) == len(lead.columns)
        by_position &= not as_data or np.array_equal(process.data.X, self.data.X)
        named = (lead if by_position else encoder).columns
        return {name.name: own for name, own in zip(named, encoder.columns, strict=True) if own.width}

    def find(self, label: Hashable) -> str:
        """Return the name of the input that the user's table labels so."""
        name = self.data.encoder.name_of(label)
        kind = {column.name: column.kind for column in self.data.encoder.columns}.get(name)
        if name not in self.names and kind:
            why = "only sets the size of each count" if kind == "known" else "is constant, and was left out"
            raise ValueError(f"Column {name!r} is no input of the model: it {why}.")
        check_choice("input", name, self.names)
        return name

    def spellings(self, names: Collection[str]) -> set[str]:
        """Return what the members call these inputs."""
        return {own[name].name for own in self._own.values() for name in names if name in own}

    def columns(self, process: Process, name: str) -> Index:
        """Return where an input lies in a member's matrix; nowhere if the member does not use it."""
        encoder, column = process.data.encoder, self._own[process].get(name)
        return np.flatnonzero(encoder.owner == (encoder.names.index(column.name) if column else -1))

    def _holder(self, name: str) -> Process:
        return next(process for process in self._processes if name in self._own[process])

    def column(self, name: str) -> Column:
        """Return how an input is encoded."""
        return self._own[self._holder(name)][name]

    def is_index(self, name: str) -> bool:
        """Whether a user's own model picks an entry by this input, so that it has no values in between."""
        return self.column(name).name in self._holder(name).data.encoder.entries

    def numbers(self, name: str) -> Array:
        """Return an input's training values, with dates as days and categories as their positions."""
        process = self._holder(name)
        part = process.data.X[:, self.columns(process, name)]
        return self.column(name).codes(part).astype(float) if self.column(name).levels else part[:, 0]

    def values(self, name: str, numbers: Array) -> pd.Series:
        """Undo `numbers`."""
        column = self.column(name)
        if column.levels:
            return pd.Series(np.array(column.levels, dtype=object)[numbers.astype(int)])
        return type(self.data.encoder)((column,), True).decode(numbers[:, None])[column.name]

    def encode(self, process: Process, name: str, values: Any) -> Array:
        """Return what values of an input put in a member's `columns`."""
        column = self._own[process].get(name)
        return column.encode(values, "Drop them from the grid.") if column else np.empty((len(values), 0))
