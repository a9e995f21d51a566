"""A checked training set, and its scales."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesgp._types import Array, Index
from bayesgp.data.censoring import without_bounds
from bayesgp.data.encoding import Encoder
from bayesgp.data.imputation import Imputer
from bayesgp.data.response import encode_response
from bayesgp.data.tables import as_column, per_row

# A value is remote if it is this many times as far from the median as all the ordinary ones: far more than
# neighbors in a skewed tail differ, and less than a code such as -999 does.
_REMOTE = 15.0


class Scales(NamedTuple):
    """The location and spread of the data."""

    #: Per matrix column.
    x_center: Array
    #: Per input, without its remote values. A category's is 1, which puts its levels as far apart as two
    #: random standardized values.
    x_scale: Array
    y_center: float
    y_scale: float
    #: The same for each level of `Training.outputs`.
    output_center: Any = None
    output_scale: Any = None


@dataclass(frozen=True, eq=False)
class Training:
    """Encoded inputs and targets in the user's units, with the user's names."""

    X: Array
    y: Array
    encoder: Encoder
    labels: pd.Index
    target: str
    #: The column that the likelihood reads, if there is one.
    known: Array | None = None
    #: The labels that y's `codes` stand for, if it holds classes.
    classes: tuple[Any, ...] = ()
    #: Which rows of the user's table were kept, by their labels, if the incomplete were dropped.
    complete: pd.Series | None = None
    #: If any y is only a bound: by row, 1 for a lower bound, −1 for an upper one, and 0 for a value.
    censored: Array | None = None
    #: The number in y for each class: 0, 1, 2 and so on, or the labels themselves on a numbered scale.
    codes: tuple[float, ...] = ()
    #: Which cells of X were missing, and hold their expected values, if any were.
    gaps: np.ndarray | None = None
    #: The input whose levels are outputs, each with its own mean and scale.
    outputs: int | None = None

    def __post_init__(self) -> None:
        if self.classes and not self.codes:
            vars(self)["codes"] = tuple(np.unique(self.y).tolist())

    @property
    def bounds(self) -> Array:
        """`censored`, which is all zeros if no row is."""
        return np.zeros(len(self.y)) if self.censored is None else self.censored

    @property
    def values(self) -> Array:
        """y, with NaN where it is only a bound."""
        return without_bounds(self.y, self.censored)

    def select(self, rows: Index) -> Self:
        """Keep some rows."""
        by_row = {name: getattr(self, name) for name in ("X", "y", "labels", "known", "censored", "gaps")}
        return replace(self, **{name: each[rows] for name, each in by_row.items() if each is not None})

    @property
    def as_given(self) -> Array:
        """X, with NaN in its `gaps`."""
        return self.X if self.gaps is None else np.where(self.gaps, np.nan, self.X)

    @cached_property
    def imputer(self) -> Imputer:
        """What these rows say of missing cells."""
        return Imputer(self.as_given, self.encoder)

    def imputed(self, like: Self | None = None) -> Self:
        """Fill the `gaps` anew: from these rows alone, or from those of other data."""
        if self.gaps is None:
            return self
        imputer = (like or self).imputer
        filled = replace(self, X=imputer.fill(self.as_given))
        vars(filled)["imputer"] = imputer
        return filled

    @cached_property
    def plausible(self) -> Array:
        """X with its `gaps` drawn, for averages over the rows. Expected values would vary too little."""
        if self.gaps is None:
            return self.X
        versions, rows = self.imputer.completions(self.as_given), np.arange(len(self.X))
        return versions[np.random.default_rng(0).permutation(rows) % len(versions), rows]

    def gaps_in(self, inputs: Any = slice(None)) -> Array:
        """Return 1 where a row lacks an input, and else 0, for some inputs."""
        return np.isnan(self.as_given[:, np.unique(self.encoder.owner, return_index=True)[1][inputs]]) * 1.0

    def read_target(self, y: Any, X: Any, rows: pd.Index) -> Array:
        """Check and encode y for the new rows `X`."""
        return encode_response(as_column(y, "y", X, rows), self.classes, "Drop those rows.", codes=self.codes)

    def per_row(self, values: Any, name: str, X: Any) -> Array:
        """Check numbers that the user gave for each row of their table `X`, and return those of our rows."""
        if self.complete is not None:
            values, X = as_column(values, name, X, self.complete.index)[self.complete.to_numpy()], None
        return per_row(values, name, X, self.labels)

    def _by_input(self) -> Array:
        """Return one matrix column for each input."""
        return self.X[:, np.unique(self.encoder.owner, return_index=True)[1]]

    def scales(self, fallback: Scales | None = None) -> Scales:
        """Measure the data; what is constant takes its scale from `fallback`, or 1."""
        X = self._by_input()
        spread = X.std(axis=0, where=~is_remote(X))
        x_scale = np.where(is_constant(X), fallback.x_scale if fallback else 1.0, spread)
        x_scale[[bool(column.levels) for column in self.encoder.inputs]] = 1.0
        y_scale = (fallback.y_scale if fallback else 1.0) if is_constant(self.y) else self.y.std()
        x_center = self.encoder.indicators(self.X).mean(axis=0)
        return Scales(x_center, x_scale, float(self.y.mean()), float(y_scale))

    def clustering(self) -> Array:
        """Return, per input, the log of its spread over that of evenly laid values with its median gap.

        Up to 2, which a prior relative to the spread still reaches, it counts as 0: there are no clusters.
        """
        even = np.array([len(np.unique(x)) * spacing(x, 0.5) for x in self._by_input().T]) / np.sqrt(12)
        excess = np.log(np.maximum(self.scales().x_scale / even, 1.0))
        return np.where(excess > 2, excess, 0.0)


def is_constant(values: Array) -> Any:
    """Whether each column varies by no more than rounding."""
    return np.ptp(values, axis=0) <= 4 * np.finfo(float).eps * np.abs(values).max(axis=0)


def is_remote(values: Array, factor: float = _REMOTE) -> Any:
    """Mark the few cells of each column that lie far from all its others, as a code for "missing" does."""
    table = values.reshape(len(values), -1)
    distances = np.abs(table - np.median(table, axis=0))
    ranked = np.sort(distances, axis=0)
    jumps = (ranked[1:] > factor * ranked[:-1]) & (ranked[:-1] > 0)
    jumps[: len(table) // 2] = False
    remote = np.zeros(table.shape, dtype=bool)
    for row, column in zip(*np.nonzero(jumps), strict=True):
        far = distances[:, column] > ranked[row, column]
        near = table[~far, column]
        # Cells at the median say nothing of the spread. Many different far values are a cluster of their own.
        outnumbered = np.count_nonzero(ranked[: row + 1, column]) >= max(2 * far.sum(), 5)
        few = len(np.unique(table[far, column])) <= max(3, len(table) // 50)
        remote[:, column] |= far & (outnumbered and few and not is_constant(near))
    return remote.reshape(values.shape)


def spacing(values: Array, quantile: float) -> float:
    """Return a quantile of the gaps between a column's distinct values; infinity if it has only one."""
    gaps = np.diff(np.sort(values))
    # Values that differ only by rounding are not distinct.
    gaps = np.sort(gaps[gaps > 1e-12 * gaps.sum()])
    return float(gaps[int(quantile * len(gaps))]) if len(gaps) else np.inf


def require_varying(y: Array) -> None:
    """Refuse a target with nothing to explain."""
    if is_constant(y):
        raise ValueError(f"y is constant (every row is {y[0]:g}), so there is nothing to fit. Check y.")
