"""Where an effect is asked for: the values of one or two inputs, and what is differenced."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._checks import check_count
from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.population import NEW_LEVEL
from bayesgp.fits.ensemble import Ensemble
from bayesgp.model.numeric.process import Process

#: A grid of 100 by 100, which takes about a minute.
MAX_CELLS = 10_000
#: Up to this many distinct values are a grid as they stand, for the input and for `by`.
_FEW = 12, 5
#: A slope's half step, in units of the input's shortest scale, which leaves an error of about 1e-5.
_STEP = 0.005


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of the values in `axes`. The first input varies slowest."""

    inputs: Inputs
    axes: dict[str, pd.Series]
    slope: bool
    step: float

    @classmethod
    def of(
        cls, ensemble: Ensemble, inputs: Inputs, label: Hashable, by: Hashable, given: Any, slope: bool
    ) -> "Grid":
        """Check a user's arguments, and choose the values that they leave open."""
        names = [inputs.find(each) for each in ([label] if by is None else [label, by])]
        if len(set(names)) < len(names):
            raise ValueError(f"by must be another input than {names[0]!r}.")
        if not isinstance(slope, bool | np.bool_):
            raise TypeError(f"slope must be True or False, not {slope!r}.")
        if slope and inputs.is_index(names[0]):
            raise ValueError(
                f"{names[0]!r} is an index, so it has no slope. Use bg.contrast between two values."
            )
        chosen = (
            {inputs.find(k): v for k, v in given.items()} if isinstance(given, Mapping) else {names[0]: given}
        )
        if other := set(chosen).difference(names):
            raise ValueError(f"grid has values for {other.pop()!r}, which is neither the input nor by.")
        numbers, scale = inputs.numbers(names[0]), _shortest_scale(ensemble, inputs, names[0])
        least, most = (100, 1000) if len(inputs.names) == len(names) else (30, 200)
        points = int(np.clip(2 * np.ptp(numbers) / scale, least, most))
        axes = {
            name: _values(inputs, name, chosen.get(name), count, few)
            for name, count, few in zip(names, (points, None), _FEW, strict=False)
        }
        grid = cls(inputs, axes, bool(slope), _STEP * scale)
        if grid.size > MAX_CELLS:
            raise ValueError(
                f"The grid has {grid.size:,} points; the limit is {MAX_CELLS:,}. Give a smaller one."
            )
        return grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each input."""
        return tuple(len(values) for values in self.axes.values())

    @property
    def size(self) -> int:
        """The number of cells."""
        return int(np.prod(self.shape))

    def columns(self, process: Process) -> Index:
        """Return where the grid's inputs lie in a member's matrix."""
        return np.concatenate([self.inputs.columns(process, name) for name in self.axes])

    def pooled(self, process: Process) -> tuple[int, ...]:
        """Return the matrix columns of the groups whose levels the grid does not set."""
        return tuple(np.setdiff1d(np.flatnonzero(process.data.encoder.coded), self.columns(process)).tolist())

    def is_of_groups(self, name: str) -> bool:
        """Whether an input is constant within each level of a group that the grid does not set."""
        columns, numbers = self.inputs.column, pd.Series(self.inputs.numbers(name))
        groups = (
            each for each in self.inputs.names if columns(each).kind == "group" and each not in self.axes
        )
        return any(numbers.groupby(self.inputs.numbers(each)).nunique().max() == 1 for each in groups)

    def background(self, process: Process) -> Array:
        """Return the training rows with the grid's inputs blank, in a new level of each `pooled` group."""
        X = process.data.plausible.copy()
        X[:, self.columns(process)], X[:, list(self.pooled(process))] = 0.0, NEW_LEVEL
        return X

    def encode(self, process: Process) -> tuple[Index, Array, Array]:
        """Return the matrix columns to set, and by cell and end, their values and the ends' coefficients.

        A cell has one end, or two if it is a difference.
        """
        name, positions = next(iter(self.axes)), np.indices(self.shape).reshape(len(self.shape), -1)
        pairs = zip(self.axes.items(), positions, strict=True)
        first, *rest = (self.inputs.encode(process, *axis)[at] for axis, at in pairs)
        ends, signs = [first], np.ones((self.size, 1))
        if self.slope:
            ends, signs = [first, np.broadcast_to(first[0], first.shape)], signs * [1.0, -1.0]
            if self.inputs.column(name).levels:
                signs *= (first != first[0]).any(axis=1)[:, None]
        if self.slope and first.size and not self.inputs.column(name).levels:
            # No step leaves the data, outside which a user's mean may be undefined.
            numbers = self.inputs.numbers(name)
            low, high = (numbers.min(), numbers.max()) if np.ptp(numbers) else (-np.inf, np.inf)
            inside = (low <= first) & (first <= high)
            # Two values, as of a flag, show a difference and no tangent.
            step = np.where(inside & (len(np.unique(numbers)) == 2), np.inf, self.step)
            ends = [np.where(inside, end.clip(low, high), end) for end in (first + step, first - step)]
            signs = signs / (ends[0] - ends[1])
        return self.columns(process), np.stack([np.hstack([end, *rest]) for end in ends], axis=1), signs


def _values(inputs: Inputs, name: str, given: Any, points: int | None, few: int) -> pd.Series:
    """Return an input's grid. Without `points`, the default is a low, a middle and a high value."""
    column, numbers = inputs.column(name), inputs.numbers(name)
    if inputs.is_index(name) and np.ndim(given) == 0:
        given = np.unique(numbers)
    if given is not None and not isinstance(given, Integral):
        if np.ndim(given) != 1 or not len(given):
            raise ValueError(
                f"grid must be a number of points, or a list of values of {name!r}, not {given!r}."
            )
        values = pd.Series(given).reset_index(drop=True)
        encoded = column.encode(values, "Drop them from the grid.")
        return values.astype(object) if column.levels else inputs.values(name, encoded[:, 0])
    distinct = np.unique(numbers)
    if given is not None:
        check_count("grid", given, 2, MAX_CELLS)
    if column.levels or (given is None and len(distinct) <= few):
        return inputs.values(name, distinct)
    if given:
        return inputs.values(name, np.linspace(distinct[0], distinct[-1], int(given)))
    if points:
        return inputs.values(name, _spread(distinct, points))
    typical = np.unique(np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest"))
    return inputs.values(name, typical if len(typical) > 1 else np.unique([*typical, *distinct[[0, -1]]]))


def _spread(distinct: Array, points: int) -> Array:
    """Return even steps over the range, and finer ones where a skewed input crowds its values into a few."""
    even = np.linspace(distinct[0], distinct[-1], points)
    crowded = np.histogram(distinct, even)[0] > max(len(distinct) / 10, 6)
    finer = np.quantile(distinct, np.linspace(0, 1, 31)[1:-1])
    return np.union1d(even, finer[crowded[np.searchsorted(even, finer) - 1]])


def _shortest_scale(ensemble: Ensemble, inputs: Inputs, name: str) -> float:
    """Return a distance within which the function changes little along an input."""
    scales = [float(inputs.numbers(name).std()) or 1.0]
    for process, components in ensemble.members.items():
        values = process.values(np.median([component.theta for component in components], axis=0))
        for slot, value in zip(process.slots, values, strict=True):
            if slot.role.units == "x":
                columns = slot.columns or range(process.X.shape[1])
                own = np.broadcast_to(value, len(columns))[np.isin(columns, inputs.columns(process, name))]
                scales.extend(np.abs(own) / (6 if slot.role is Role.PERIOD else slot.unit))
    return min(scales)
