"""Gathering what a model holds for each row into one matrix of inputs."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable

from bayesgp._types import Array
from bayesgp.data.encoding import Column
from bayesgp.model.numeric.model_inputs import ModelInputs, Source
from bayesgp.model.reduction.vectors import Vector
from bayesgp.model.tracing.named_inputs import column_names
from bayesgp.model.tracing.rows import Axes, Rows, Trial
from bayesgp.model.tracing.signs import operation

_AS_DATA = "Put each array that has a value per row in a pm.Data"
#: Stands for the name of the rows' own numbers, which no user can give.
_NUMBERS = ""


class Inputs:
    """The matrix of inputs. It gains columns as the graph is read, and `X` stands for any rows of it."""

    def __init__(self, model: pm.Model, count: int) -> None:
        self.model, self.count, self.X = model, count, pt.dmatrix("X")
        self.sources: dict[Any, Source] = {}
        self.indices: dict[int, range] = {}
        self._columns: list[Array] = []
        self._names: list[str] = []
        #: For each column, the name of the data that it came from; None for a plain array.
        self._owners: list[str | None] = []
        self._obstacle = ""

    @property
    def matrix(self) -> Array:
        """The training rows."""
        return np.column_stack([np.empty((self.count, 0)), *self._columns])

    def add(
        self, key: Any, name: str | None, values: np.ndarray, axis: int = 0, index: Source | None = None
    ) -> Source:
        """Place an array. PyMC copies X for each kernel, so a plain array shares the columns it equals."""
        if (key, index) in self.sources:
            return self.sources[key, index]
        table = Source(name, values, axis, ()).by_row(values)
        table = table if index is None else table[index.values.astype(int)]
        given = column_names(self.model, key) if name and values.ndim == 2 and not axis else None
        positions: list[int] = []
        for j, cells in enumerate(table.T):
            shared = (
                i
                for i, (known, owner) in enumerate(zip(self._columns, self._owners, strict=True))
                if i not in positions and None in (owner, name) and _NUMBERS not in (owner, name)
                if np.array_equal(known, cells)
            )
            positions.append(place := next(shared, len(self._columns)))
            if place == len(self._columns):
                self._columns.append(cells)
                self._names.append("")
                self._owners.append(None)
            if name is not None:
                own = f"{name}[{j}]" if table.shape[1] > 1 else name or "row_number"
                self._names[place], self._owners[place] = own if given is None else str(given[j]), name
        self.sources[key, index] = Source(name, values, axis, tuple(positions), index)
        return self.sources[key, index]

    def holds(self, values: Array) -> bool:
        """Whether a plain array, with the rows on its first axis, would add no column."""
        columns = values.reshape(len(values), -1).T
        return all(any(np.array_equal(cells, known) for known in self._columns) for cells in columns)

    def numbers(self, count: int, index: Source | None, why: str) -> int:
        """Return the column that numbers the rows, or the entries that they pick. No new row has a number."""
        if index is None or not index.name:
            self.refuse(why)
        return self.add(count, _NUMBERS, np.arange(count), 0, index).columns[0]

    def refuse(self, why: str) -> None:
        """Note why the model is unknown at new rows."""
        self._obstacle = self._obstacle or f"The model cannot predict new rows: {why}."

    def finished(self) -> tuple[pd.DataFrame, ModelInputs]:
        """Return the training table, and the encoder of new ones."""
        if not self._columns:
            self.numbers(self.count, None, "nothing in it differs from row to row")
        plain = [s for s in self.sources.values() if s.name is None and not (s.index and s.index.name)]
        unnamed = {j for source in plain for j in source.columns if self._owners[j] is None}
        whole = next((source for source in plain if len(source.columns) == len(self._columns)), None)
        if unnamed and not whole:
            self.refuse(
                "it holds several plain arrays with a value per row, and does not show how they make up X. "
                f"{_AS_DATA}, or pass the pm.gp object as bg.fit(model, ..., gp=gp)"
            )
        order = whole.columns if whole else range(len(self._columns))
        names = pd.Index([name or f"x{order.index(j)}" for j, name in enumerate(self._names)])
        names = names.where(~names.duplicated(), names + [f"_{j}" for j in range(len(names))])
        named = any(
            name != owner and "[" not in name
            for name, owner in zip(self._names, self._owners, strict=True)
            if owner
        )
        columns = tuple(Column(name, "number") for name in names)
        scalars = tuple(data.name for data in self.model.data_vars if not data.ndim)
        sources, indices = tuple(self.sources.values()), tuple(self.indices.items())
        encoder = ModelInputs(columns, named, self._obstacle, sources, indices, scalars)
        return pd.DataFrame(self.matrix, columns=names), encoder


class Use(NamedTuple):
    """A GP's values as one place in the graph uses them."""

    vector: Vector
    #: The rows of the GP itself, which may be fewer than those of y.
    rows: "InputRows"
    #: Stands for its value at each row of X.
    values: Variable


class InputRows(Rows):
    """Rebuilds a model's tensors as functions of the matrix of inputs.

    With an `index`, the tensors have one entry for each time or place, among which the rows of y pick.
    """

    def __init__(
        self,
        trial: Trial,
        inputs: Inputs,
        vectors: Collection[Vector],
        uses: list[Use] | None = None,
        count: int | None = None,
        index: Source | None = None,
    ) -> None:
        super().__init__(trial, count or inputs.count)
        self.inputs, self.index, self.uses = inputs, index, [] if uses is None else uses
        self._vectors = {vector.node: vector for vector in vectors}
        self._picked: dict[Variable, InputRows] = {}
        #: Whether a plain array that is not yet among the inputs may join them.
        self.open = True

    @property
    def picks(self) -> np.ndarray:
        """For each row of y, its own entry."""
        return np.arange(self.count) if self.index is None else self.index.values.astype(int)

    def special(self, variable: Variable, axes: Axes) -> Variable | None:
        """Stop at a GP, at data, and at a variable that has a value for each row."""
        along = [i for i, X in enumerate(axes) if X is not None]
        if (vector := self._vectors.get(variable)) and axes[along[0]] is self.inputs.X:
            self.uses.append(use := Use(vector, self, pt.dvector()))
            level = 0.0 if vector.mean is None else self.rebuild(vector.mean, *axes)
            return level + vector.scale * use.values.dimshuffle([0 if X is not None else "x" for X in axes])
        if variable in self.trial.point:
            return self.by_number(variable, axes, f"{variable.name!r} has a value of its own for each row")
        if variable.owner:
            return self._pick(variable, axes) if self.indexes(variable) else None
        if len(along) > 1:
            white = not (values := self.trial(variable))[~np.eye(self.count, dtype=bool)].any()
            why = "it holds a matrix over the training rows, which is no function of X"
            return (
                self.rebuild(pt.eye(self.count), *axes)
                if white and values.ndim == 2
                else self.by_number(variable, axes, why)
            )
        return self._data(variable, along[0], axes[along[0]])

    def _data(self, variable: Variable, axis: int, X: Any) -> Variable:
        values, name = self.trial(variable), variable.name if isinstance(variable, SharedVariable) else None
        first, *_ = moved = np.moveaxis(values, axis, 0)
        shape = (X.shape[0], *moved.shape[1:])
        if name is None and (moved == first).all():
            return pt.moveaxis(pt.broadcast_to(first, shape), 0, axis)
        if name is None and not self.open and not self.inputs.holds(moved):
            raise ValueError("It is known for the training rows only.")
        columns = list(self.inputs.add(variable, name, values, axis, self.index).columns)
        cells = X[:, columns[0]] if moved.ndim == 1 else X[:, columns].reshape(shape)
        cells = pt.specify_shape(cells, (None, *moved.shape[1:]))
        return pt.moveaxis(cells.astype(variable.dtype) if values.dtype.kind == "b" else cells, 0, axis)

    def _pick(self, variable: Variable, axes: Axes) -> Variable | None:
        """Follow ``f[index]`` into f's own inputs, if it has any."""
        if self.index or len(variable.owner.inputs) != 2:
            return None
        entries, index = variable.owner.inputs
        behind = set(ancestors([entries], blockers=self.trial.point))
        count, picks = len(self.trial(entries)), self.trial(index)
        data = (v for v in behind if isinstance(v, SharedVariable) and self.trial(v).shape[:1] == (count,))
        if (
            index.owner
            or picks.dtype == bool
            or picks.ndim > 1
            or (behind.isdisjoint(self._vectors) and next(data, None) is None)
        ):
            return None
        if not np.array_equal(self.trial(entries)[picks], self.trial(variable)):
            return None
        if index not in self._picked:
            source = Source(index.name if isinstance(index, SharedVariable) else None, picks, 0, ())
            self._picked[index] = InputRows(
                self.trial, self.inputs, self._vectors.values(), self.uses, count, source
            )
        return self._picked[index].rebuild(entries, *axes)

    def _follow(self, variable: Variable, axes: Axes) -> Variable:
        rebuilt = super()._follow(variable, axes)
        if self.indexes(variable):
            entries, *indices = variable.owner.inputs
            for size, place in zip(self.trial(entries).shape, variable.owner.op.idx_list, strict=False):
                if isinstance(place, int):
                    self._note_range(indices[place], size)
        return rebuilt

    def _note_range(self, index: Variable, size: int) -> None:
        """Bound data that are an index, or one plus a constant. NumPy would take -1 for the last entry."""
        picks = self.trial(index).ravel()
        for data in ancestors([index], blockers=self.trial.point):
            source = self.inputs.sources.get((data, self.index))
            if source and source.values.shape == picks.shape and picks.dtype != bool and picks.min() >= 0:
                first, *others = np.unique(source.values - picks)
                if not others:
                    self.inputs.indices[source.columns[0]] = range(int(first), int(first) + size)

    def by_number(self, variable: Variable, axes: Axes, why: str) -> Variable:
        """Look a tensor's entries up by the rows' numbers, which is always right on the training rows."""
        column = self.inputs.numbers(self.count, self.index, why)
        for axis, X in enumerate(axes):
            variable = variable if X is None else pt.take(variable, X[:, column].astype("int64"), axis)
        return variable


def is_centered_basis(inputs: Inputs, trial: Trial, predictor: Variable) -> bool:
    """Whether sines are taken of a plain array that has been centered, as `pm.gp.HSGP` does to lose X."""
    waves = [v for v in ancestors([predictor], blockers=trial.point) if operation(v) in ("Sin", "Cos")]
    arrays = [
        s.values for (key, _), s in inputs.sources.items() if s.name is None and key in set(ancestors(waves))
    ]
    return any(np.allclose(a.max(axis=0), -a.min(axis=0), 1e-6, 0) for a in arrays)
