"""From a table's columns to a matrix of floats, the same way at fitting and at prediction."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgp._findings import Advice
from bayesgp._text import counted, listing
from bayesgp._types import Array, Index
from bayesgp.data.labels import as_text, first_cell, group_codes, group_levels, respelled
from bayesgp.data.tables import as_frame, as_numbers, require_complete, to_numbers
from bayesgp.data.times import DAY, EPOCH, instants, require_zone, zone_of

#: The matrix is dense, so an identifier taken for a category would fill the memory before it was noticed.
MAX_COLUMNS, MAX_CATEGORIES = 5_000, 500
#: The kind of column for each of pandas' names of times.
_TIMES = dict.fromkeys(("datetime64", "datetime", "date", "period"), "date")
_TIMES |= dict.fromkeys(("timedelta64", "timedelta"), "duration")


@dataclass(frozen=True)
class Column:
    """How one input is encoded."""

    name: str
    #: "number", "date" (days since 1970), "duration" (days), "category" (one-hot), "group" (a code for each
    #: level), "ignored", or "known": no input, but numbers that the likelihood reads.
    kind: str
    levels: tuple[str, ...] = ()
    # The next two change no training row's encoding, and early files lack them, so equality ignores them.
    #: A date's time zone, whose clock its calendar follows: "" if it has none, and None if that is not known.
    zone: str | None = field(default=None, compare=False)
    #: The declared categories that no training row has.
    unseen: tuple[str, ...] = field(default=(), compare=False)
    #: Whether a row may lack it.
    imputed: bool = field(default=False, compare=False)

    @property
    def width(self) -> int:
        """The number of matrix columns it becomes."""
        return {"category": len(self.levels), "ignored": 0, "known": 0}.get(self.kind, 1)

    def codes(self, part: Array) -> Index:
        """Return each training row's position among the `levels`, from the input's matrix columns."""
        return part[:, 0].astype(int) if self.kind == "group" else part.argmax(axis=1)

    def encode(self, cells: pd.Series, remedy: str) -> Array:
        """Return the input's matrix columns; `remedy` ends the error for missing cells."""
        label = f"Column {self.name!r}"
        if self.kind == "group":
            return group_codes(require_complete(cells, label, remedy), self.levels, label)[:, None]
        if self.kind == "category":
            return self._one_hot(as_text(require_complete(cells, label, remedy)), label)
        numbers = self._days(cells, label) if self.kind in ("date", "duration") else as_numbers(cells, label)
        return require_complete(numbers, label, remedy).to_numpy(copy=True)[:, None]

    def with_gaps(self, cells: pd.Series, remedy: str) -> Array:
        """Return `encode`, with NaN for the missing cells if it is `imputed`."""
        if not self.imputed:
            return self.encode(cells, remedy)
        part, present = np.full((len(cells), self.width), np.nan), cells.notna().to_numpy()
        if present.any():
            part[present] = self.encode(cells[present], "Only NaN is imputed, so correct or empty those.")
        return part

    def _one_hot(self, text: pd.Series, label: str) -> Array:
        known = self.levels + self.unseen
        codes = pd.Index(known).get_indexer(respelled(text, known, label))
        if (codes < 0).any():
            template = (
                "{} has the unseen category {}. The model knows {}. Drop those rows, or fit on data that has "
                "the category."
            )
            python = " With a stationary kernel, declaring it in a categorical dtype is enough.{}"
            parts = label, listing(text[codes < 0].unique()), listing(known, 10), _if_groups(self.name)
            raise ValueError(Advice(template + python, *parts, shell=template))
        # As far from each level as they are from each other, so a new level needs no column.
        apart = np.full(self.width, (1 - np.sqrt(1 + self.width)) / self.width)
        return np.vstack([np.eye(self.width), apart])[np.minimum(codes, self.width)]

    def _days(self, cells: pd.Series, label: str) -> pd.Series:
        now = "number" if cells.dtype.kind in "biuf" else _TIMES.get(pd.api.types.infer_dtype(cells))
        if now not in (None, self.kind):
            raise ValueError(
                f"{label} held {self.kind}s at fitting, and now holds {now}s. Give {self.kind}s."
            )
        if self.kind == "duration":
            return pd.to_timedelta(cells) / DAY
        times = instants(cells)
        if len(unread := cells[times.isna() & cells.notna()]):
            raise ValueError(f"{first_cell(unread)}, which is no date. Write dates as in 2024-01-31.")
        require_zone(cells, self.zone, label)
        return (times - EPOCH) / DAY


@dataclass(frozen=True)
class Encoder:
    """The encoding of a whole table."""

    columns: tuple[Column, ...]
    #: Whether the training table had column names of its own.
    named: bool
    #: Why a model is unknown at any new rows, if it is.
    obstacle: str = ""

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        named: bool,
        known: str | None = None,
        groups: Collection[str] = (),
        outputs: Collection[str] = (),
    ) -> Self:
        """Choose each column's encoding; the likelihood reads `known`. `groups` and `outputs` hold labels."""
        _check_width(frame.shape[1])
        if known is not None and known not in frame.columns:
            raise ValueError(
                f"The likelihood reads the column {known!r}, which X lacks. It has "
                f"{listing(frame.columns, 10)}."
            )
        if known is not None and frame.shape[1] == 1:
            raise ValueError(f"The likelihood reads the column {known!r}, so X has no input. Add one.")
        if known in groups:
            raise ValueError(f"The likelihood reads the column {known!r}, so give Group a copy of it.")
        given = {name: learn_column(name, frame[name].astype("category")) for name in outputs}
        given |= {name: Column(name, "group", group_levels(frame[name])) for name in groups}
        given |= {} if known is None else {known: Column(known, "known")}
        columns = (given.get(str(n)) or learn_column(str(n), c) for n, c in frame.items())
        encoder = cls(tuple(columns), named)
        _check_width(len(encoder.owner))
        return encoder

    def ignoring(self, names: list[str]) -> Self:
        """Copy the encoder, leaving these inputs out of the matrix."""
        return replace(
            self, columns=tuple(Column(c.name, "ignored") if c.name in names else c for c in self.columns)
        )

    def with_groups(self, levels: Mapping[str, tuple[str, ...]]) -> Self:
        """Copy the encoder, with these levels for the columns that label groups."""
        columns = (replace(c, levels=levels[c.name]) if c.kind == "group" else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    def imputing(self, names: Collection[str]) -> Self:
        """Copy the encoder, letting rows lack these inputs."""
        return replace(self, columns=tuple(replace(c, imputed=c.name in names) for c in self.columns))

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that the model uses."""
        return tuple(column for column in self.columns if column.width)

    @cached_property
    def names(self) -> list[str]:
        """The names of `inputs`."""
        return [column.name for column in self.inputs]

    @cached_property
    def owner(self) -> Index:
        """For each matrix column, the position of its input."""
        return np.repeat(np.arange(len(self.inputs)), [column.width for column in self.inputs])

    @cached_property
    def terms(self) -> list[str]:
        """The names of the matrix columns."""
        return [
            term
            for c in self.inputs
            for term in ([f"{c.name}={level}" for level in c.levels] if c.kind == "category" else [c.name])
        ]

    @cached_property
    def coded(self) -> np.ndarray:
        """Mark the matrix columns that hold a group's codes, which can only be equal or not."""
        return np.array([column.kind == "group" for column in self.inputs], dtype=bool)[self.owner]

    @property
    def entries(self) -> dict[str, range]:
        """The values that each input may take by which a user's own model picks an entry of something."""
        return {}

    def positions(self) -> dict[int | str, list[int]]:
        """Map each of the table's columns, by name and by position, to its place among `inputs`."""
        place = {name: [position] for position, name in enumerate(self.names)}
        return {key: place.get(c.name, []) for i, c in enumerate(self.columns) for key in (c.name, i)}

    def name_of(self, label: Any) -> str:
        """Return the name of the column that the user's table labels so, as with a number."""
        return str(label) if self.named or isinstance(label, str) else f"x{label}"

    def indicators(self, matrix: Array) -> Array:
        """Return the matrix as quantities: with zeros for an unseen category, and for the codes of groups."""
        if self.coded.any():
            matrix = np.where(self.coded, 0.0, matrix)
        if not any(column.unseen for column in self.inputs):
            return matrix
        one_hot = np.array([bool(column.levels) for column in self.inputs])[self.owner]
        return np.where(one_hot, np.maximum(matrix, 0.0), matrix)

    def require_one_unseen(self, X: Any) -> None:
        """Refuse rows for a joint draw if they hold unseen categories that the encoding cannot tell apart."""
        for column in (column for column in self.inputs if column.unseen):
            found = sorted(set(as_text(self.match(X)[column.name])).intersection(column.unseen))
            if len(found) > 1:
                raise ValueError(
                    f"Column {column.name!r} has categories without training rows ({listing(found)}), "
                    "and a joint draw can hold only one. Draw for each in turn, or use predict."
                )

    def encode(self, frame: pd.DataFrame, remedy: str = "Drop or fill those rows.") -> Array:
        """Encode a frame that has the training columns. A cell that is to be imputed is NaN."""
        return np.ascontiguousarray(np.hstack([c.with_gaps(frame[c.name], remedy) for c in self.inputs]))

    def known(self, frame: pd.DataFrame, remedy: str = "Drop or fill those rows.") -> Array | None:
        """Return the column that the likelihood reads, if there is one."""
        return next((c.encode(frame[c.name], remedy)[:, 0] for c in self.columns if c.kind == "known"), None)

    def decode(self, matrix: Array) -> pd.DataFrame:
        """Turn a matrix back into a table of the inputs."""
        table: dict[str, Any] = {}
        for position, column in enumerate(self.inputs):
            part = matrix[:, self.owner == position]
            if column.levels:
                table[column.name] = pd.Categorical.from_codes(column.codes(part), list(column.levels))
            elif column.kind == "number":
                table[column.name] = part[:, 0]
            else:
                elapsed = pd.TimedeltaIndex(np.round(part[:, 0] * 86_400_000).astype("m8[ms]"))
                table[column.name] = elapsed + np.datetime64(0, "ms") if column.kind == "date" else elapsed
                if column.zone:
                    table[column.name] = table[column.name].tz_localize("UTC").tz_convert(column.zone)
        return pd.DataFrame(table)

    def match(self, X: Any) -> pd.DataFrame:
        """Find the training columns in new data: by name where both have names, else by position."""
        frame, named = as_frame(X)
        expected = [column.name for column in self.columns]
        if not named and isinstance(X, pd.DataFrame) and set(expected) == set(frame.columns):
            return frame
        if named and (self.named or set(self.names) <= set(frame.columns)):
            missing = [c.name for c in self.columns if c.kind != "ignored" and c.name not in frame.columns]
            if missing:
                raise ValueError(
                    f"X lacks the column {listing(missing)}. It has {listing(frame.columns, 10)}."
                )
            return frame
        if frame.shape[1] != len(expected):
            raise ValueError(
                f"X has {counted(frame.shape[1], 'column')}, but the model was fitted on {len(expected)} "
                f"({listing(expected, 10)}). Give an array of shape (rows, {len(expected)})."
            )
        return frame.set_axis(expected, axis=1)


def _check_width(width: int) -> None:
    if width == 0:
        raise ValueError("X has no columns. Give at least one input.")
    if width > MAX_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, counting one per category; the limit is {MAX_COLUMNS:,}. "
            "Select inputs, or reduce them by PCA."
        )


def _if_groups(name: str) -> Advice:
    text = " If it labels groups, such as subjects, add kernels.Group(columns={0!r}) to the kernel, "
    text += "or give auto group={0!r}."
    return Advice(text, name, shell="")


def holds_times(cells: pd.Series) -> bool:
    """Whether a column holds dates or durations."""
    return pd.api.types.infer_dtype(cells) in _TIMES


def learn_column(name: str, cells: pd.Series) -> Column:
    """Choose one column's encoding."""
    if cells.dtype.kind in "biufc":
        return Column(name, "number")
    cells, label = cells.dropna(), f"Column {name!r}"
    content = pd.api.types.infer_dtype(cells)
    if kind := _TIMES.get(content):
        return Column(name, kind, zone=zone_of(cells, label) if kind == "date" else None)
    if content.startswith("mixed") and cells.map(pd.api.types.is_list_like).any():
        raise ValueError(f"{label} has cells that hold several values. Give each value a column.")
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    numeric = np.zeros(len(cells), bool) if declared else to_numbers(cells).notna().to_numpy()
    if numeric.all() and not declared:
        return Column(name, "number")

    # Text may be numbers with a slip, or an identifier, so doubtful categories must be declared.
    declare = Advice(
        "If they really are categories, say so with X[{0!r}].astype('category').",
        name,
        shell="To leave it out, pass --drop {0!r}; if they really are categories, --categorical {0!r}.",
    )
    if numeric.any() and (numeric.mean() >= 0.5 or cells[numeric].nunique() > 10):
        text, words = "{} holds numbers, but also {} in rows {}. Correct or empty those. {}", cells[~numeric]
        raise ValueError(Advice(text, label, listing(words.unique(), 3), listing(words.index), declare))
    levels = tuple(sorted(set(as_text(cells.drop_duplicates()))))
    if len(levels) > MAX_CATEGORIES:
        text = (
            "{} has {:,} distinct values; the limit for categories is {}. Merge some, convert dates, or {}.{}"
        )
        drop = Advice("drop it", name, shell="pass --drop {!r}")
        raise ValueError(Advice(text, label, len(levels), MAX_CATEGORIES, drop, _if_groups(name)))
    # Most levels of an identifier have one row, which says nothing of other rows.
    if not declared and len(levels) > np.clip(len(cells) / 2, 9, 100):
        text = (
            "{} has {:,} distinct texts in {:,} rows, such as {!r}. Drop it if it is an identifier, or "
            "convert it if it holds dates. {}{}"
        )
        raise ValueError(Advice(text, label, len(levels), len(cells), levels[0], declare, _if_groups(name)))
    unseen = set(as_text(cells.cat.categories.to_series())).difference(levels) if declared else ()
    return Column(name, "category", levels, unseen=tuple(sorted(unseen)))
