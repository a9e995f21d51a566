"""`training_set`: the one way from a user's X and y to the arrays that everything else works on."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._findings import Advice
from bayesgp._text import counted, listing
from bayesgp._types import Array
from bayesgp.data.censoring import checked_sides, read_sides
from bayesgp.data.encoding import Encoder, holds_times
from bayesgp.data.response import encode_response, holds_words, learn_classes
from bayesgp.data.tables import as_column, as_frame, as_numbers, incomplete
from bayesgp.data.training import Training, is_constant, require_varying
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum, group_columns
from bayesgp.kernels.coregion import Coregion
from bayesgp.kernels.group import Group
from bayesgp.kernels.zero import Zero
from bayesgp.likelihoods.base import Likelihood

#: Gradients hold fourth powers of the data, which must stay within the range of doubles.
MAX_MAGNITUDE = 1e50


def training_set(
    X: Any,
    y: Any,
    kernel: Kernel | None = None,
    likelihood: Likelihood | None = None,
    *,
    dropna: bool | None = None,
    drop_constant: bool = False,
    event: Any = None,
    censored: Any = None,
    impute: bool = False,
) -> Training:
    """Check and encode a user's data.

    The kernel says which columns label groups. The likelihood says which column it reads and whether y holds
    classes, and y must vary and suit it; without one, y may be any numbers. `dropna` is None where the user
    has no such option, so that no error offers it.
    """
    frame, named = as_frame(X)
    target = as_column(y, "y", X, frame.index)
    sides, complete, remedy = read_sides(censored, X, frame.index), None, "Drop those rows first."
    groups, outputs = (group_columns(kernel or Zero(), frame.columns, kind) for kind in (Group, Coregion))
    read = likelihood.column if likelihood else None
    # A guessed label, exposure or date would put the row in a place where it never was.
    guessable = [
        name
        for name, cells in frame.items()
        if name not in (*groups, *outputs, read) and not holds_times(cells)
    ]
    if dropna:
        needed = frame.drop(columns=guessable) if impute else frame
        gaps = np.any([incomplete(target), *(incomplete(cells) for _, cells in needed.items())], axis=0)
        gaps |= incomplete(sides)
        complete, frame, target, sides = (
            pd.Series(~gaps, frame.index),
            frame[~gaps],
            target[~gaps],
            sides[~gaps],
        )
    elif dropna is not None:
        remedy = "Pass dropna=True to drop incomplete rows."
    if len(frame) < 2:
        found = counted(len(frame), "complete row" if dropna else "row")
        raise ValueError(f"The data has {found}. A Gaussian process needs at least 2 rows.")

    classes = classes_of(target, likelihood, event) if likelihood else ()
    likelihood = likelihood and likelihood.for_classes(classes)
    values = encode_response(target, classes, remedy, codes=likelihood.codes if likelihood else ())
    if impute and len(empty := frame.columns[frame.isna().all()]):
        raise ValueError(f"Column {empty[0]!r} is empty, so nothing can be imputed for it. Drop it.")
    encoder = Encoder.learn(frame, named, read, groups, outputs).imputing(guessable if impute else ())
    offer = dropna is not None and not impute and frame[guessable].isna().any(axis=None)
    matrix = encoder.encode(frame, remedy[:-1] + ", or missing='impute' to keep them." if offer else remedy)
    known = encoder.known(frame, remedy)
    name = "y" if target.name is None else str(target.name)
    data = Training(matrix, values, encoder, frame.index, name, known, classes, complete)
    holes = np.isnan(matrix)
    data = replace(data, censored=checked_sides(sides, remedy), gaps=holes if holes.any() else None)

    _check_magnitudes(data)
    _check_censoring(data)
    if likelihood:
        check_response(likelihood, values, known, frame.index)
    if kernel:
        _keep_from_known_column(kernel, encoder)
    return (_without_constant_inputs(data) if drop_constant else data).imputed()


def classes_of(y: pd.Series, likelihood: Likelihood, event: Any = None) -> tuple[Any, ...]:
    """Return the labels in the likelihood's order; none if it takes numbers."""
    if event is not None and (likelihood.multiclass or not likelihood.classifies):
        raise ValueError(
            f"event= names one of two classes, so it needs likelihood='bernoulli', not the "
            f"{likelihood.describe()}."
        )
    if likelihood.ordered and holds_words(y) and not getattr(y.dtype, "ordered", False):
        text = "The ordinal likelihood needs to know the order of y's labels ({}). "
        python = "Give y as pd.Categorical(y, [lowest, ..., highest], ordered=True), or as numbers."
        shell = text + "List them from lowest to highest with --levels, or number them."
        raise ValueError(Advice(text + python, listing(y.dropna().unique()), shell=shell))
    if likelihood.ordered and not getattr(y.dtype, "ordered", False):
        # Numbers that came as text would sort as text.
        as_numbers(y, "y")
        y = y if y.dtype.kind in "biuf" else pd.to_numeric(y.astype(object))
    return learn_classes(y, "y", likelihood.multiclass, event) if likelihood.classifies else ()


def check_response(likelihood: Likelihood, y: Array, known: Array | None, rows: pd.Index) -> None:
    """Refuse a y, or exposures or trials, that a likelihood cannot be fitted to."""
    if known is not None:
        likelihood.check_known(known, rows)
    likelihood.given(known).check(y, rows)
    require_varying(y)


def _check_censoring(data: Training) -> None:
    if data.censored is not None and data.classes:
        raise ValueError("censored= marks bounds on numbers, but y holds classes. Leave it out.")
    if data.censored is not None and abs(data.censored.sum()) == len(data.y):
        raise ValueError(
            "Every row is censored on the same side, so nothing limits y on the other. censored= is True "
            "where y is only a bound, not where the event was seen."
        )


def _check_magnitudes(data: Training) -> None:
    labels = ["y", *(f"Column {data.encoder.names[position]!r}" for position in data.encoder.owner)]
    for label, size in zip(labels, np.nanmax(np.abs(np.c_[data.y, data.X]), axis=0), strict=True):
        if size and not 1 / MAX_MAGNITUDE <= size <= MAX_MAGNITUDE:
            raise ValueError(
                f"{label} has values of size {size:.0e}, outside the limits of {1 / MAX_MAGNITUDE:.0e} to "
                f"{MAX_MAGNITUDE:.0e}. Rescale it, or correct a code for missing values."
            )


def _keep_from_known_column(kernel: Kernel, encoder: Encoder) -> None:
    read = {key for leaf, _ in Sum(kernel).leaves() for key in getattr(leaf, "columns", None) or ()}
    for position, column in enumerate(encoder.columns):
        if column.kind == "known" and read & {column.name, position}:
            raise ValueError(
                f"The likelihood reads the column {column.name!r}, so it is no input of the kernel. "
                "Give the kernel a copy of it under another name."
            )


def _without_constant_inputs(data: Training) -> Training:
    encoder = data.encoder
    ends = np.array([np.nanmin(data.X, axis=0), np.nanmax(data.X, axis=0)])
    kept = np.isin(encoder.owner, encoder.owner[~is_constant(ends)])
    constant = [encoder.names[position] for position in np.unique(encoder.owner[~kept])]
    if not kept.any():
        raise ValueError("Every column of X is constant, so there is nothing to predict from. Check X.")
    if not constant:
        return data
    warnings.warn(
        f"Ignoring {counted(len(constant), 'constant column')}: {listing(constant, 20)}.", stacklevel=4
    )
    X = np.ascontiguousarray(data.X[:, kept])
    gaps = np.isnan(X) if np.isnan(X).any() else None
    return replace(data, X=X, encoder=encoder.ignoring(constant), gaps=gaps)
