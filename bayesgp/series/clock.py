"""Which input is the time, and how to speak of a span of it."""

from collections.abc import Hashable

import numpy as np

from bayesgp._checks import check_choice
from bayesgp._text import counted, listing
from bayesgp._types import Array, Index
from bayesgp.data.encoding import Column
from bayesgp.data.training import Training
from bayesgp.kernels.durations import MONTH, YEAR

#: In days.
CALENDAR = {
    "year": YEAR,
    "quarter": 3 * MONTH,
    "month": MONTH,
    "week": 7.0,
    "day": 1.0,
    "hour": 1 / 24,
    "minute": 1 / 1440,
}
#: The kinds of column that have an order. The others hold labels.
ORDERED = ("number", "date", "duration")


def series_of(data: Training) -> Index:
    """Number the series of a panel: rows that agree in their categories and groups are one."""
    ordered = np.array([column.kind in ORDERED for column in data.encoder.inputs])
    levels = np.c_[np.zeros(len(data.y)), data.X[:, ~ordered[data.encoder.owner]]]
    return np.unique(levels, axis=0, return_inverse=True)[1]


def times_of(data: Training, column: Column) -> Array:
    """Return a column as numbers; dates and durations are in days."""
    return data.X[:, np.flatnonzero(data.encoder.owner == data.encoder.inputs.index(column))[0]]


def evident_time(data: Training) -> Column | None:
    """Return the only column of dates or else the only one of numbers that ticks like a clock, if any."""
    if data.encoder.obstacle:
        return None
    inputs, series = data.encoder.inputs, series_of(data)
    found = [column for column in inputs if column.kind == "date"] or [
        column
        for column in inputs
        if column.kind in ORDERED and (ticks(times := times_of(data, column)) or _tick_within(times, series))
    ]
    return found[0] if len(found) == 1 else None


def ticks(values: Array) -> bool:
    """Whether the rows are in order and mostly evenly spaced, unlike a table that is merely sorted."""
    return _even(np.diff(values) * np.sign(values[-1] - values[0]))


def _tick_within(values: Array, series: Index) -> bool:
    """Whether each series of a panel ticks, however their rows are interleaved."""
    order = np.argsort(series, kind="stable")
    steps = np.diff(values[order])[np.diff(series[order]) == 0]
    return 2 * len(steps) > len(values) and _even(steps)


def _even(steps: Array) -> bool:
    """Whether most steps are alike: months differ by a tenth, and there may be gaps."""
    return bool(steps.min() > 0 and np.mean(np.abs(steps / np.median(steps) - 1) < 0.15) > 0.6)


def time_column(data: Training, along: Hashable | None) -> Column:
    """Return the column that the user means by the time."""
    encoder = data.encoder
    if encoder.obstacle:
        raise ValueError(encoder.obstacle)
    ordered = {column.name: column for column in encoder.inputs if column.kind in ORDERED}
    if along is not None:
        check_choice("time column", encoder.name_of(along), ordered)
        return ordered[encoder.name_of(along)]
    dates = [column for column in ordered.values() if column.kind == "date"]
    if len(found := dates or list(ordered.values())) == 1:
        return found[0]
    if not found:
        raise ValueError("forecast needs a time, but no input holds dates or numbers. Add one to X.")
    raise ValueError(f"Say with along= which column is the time: {listing(c.name for c in found)}.")


def span_text(span: float, column: Column) -> str:
    """Write a span of a column's values."""
    if column.kind == "number":
        return f"{span:.4g}"
    if span in (MONTH, 3 * MONTH, YEAR):
        return counted(round(span / MONTH), "month")
    return f"{24 * span:.3g} hours" if span < 0.99 else f"{span:.4g} day{'' if f'{span:.4g}' == '1' else 's'}"
