"""Column names and row labels for inputs that are tensors."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile.ops import view_op
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from bayesgp._checks import check_choice
from bayesgp.data.encoding import Encoder


class _Named(TensorVariable):
    """A matrix of encoded inputs that can also be indexed as a table is."""

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (slice(None), key)
        if isinstance(columns, str):
            places = self._places(columns)
            key = rows, places[0] if len(places) == 1 else np.array(places)
        elif isinstance(columns, list | pd.Index) and any(isinstance(name, str) for name in columns):
            key = rows, np.concatenate([self._places(name) for name in columns])
        return super().__getitem__(key)

    def _places(self, name: str) -> list[int]:
        encoder = self.tag.encoder
        check_choice("column", name, dict.fromkeys([*encoder.names, *encoder.terms]))
        if any(column.name == name and column.kind == "group" for column in encoder.inputs):
            raise ValueError(f"Column {name!r} holds the labels of a Group, which no function of X can read.")
        if name in encoder.names:
            return np.flatnonzero(encoder.owner == encoder.names.index(name)).tolist()
        return [encoder.terms.index(name)]


def with_names(X: Any, encoder: Encoder) -> Any:
    """Return the matrix for a user's function, which may ask for ``X["dose"]`` or ``X[:, 0]``."""
    named = _Named(X.type, None)
    named.tag.encoder = encoder
    Apply(view_op, [X], [named])
    return named


def coordinate(model: pm.Model, variable: Any, axis: int) -> pd.Index | None:
    """Return the labels that the model has along one axis of a named variable."""
    dims = model.named_vars_to_dims.get(getattr(variable, "name", None), ())
    labels = model.coords.get(dims[axis]) if axis < len(dims) else None
    return None if labels is None else pd.Index(labels)


def column_names(model: pm.Model, X: Any) -> pd.Index | None:
    """Return the names that the dims of a ``pm.Data`` give its columns, if they tell them apart."""
    names = coordinate(model, X, 1)
    return names if names is not None and names.is_unique else None
