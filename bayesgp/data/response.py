"""The target as floats: numbers as they are, and the labels of classes as 0, 1, 2 and so on."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp._findings import Advice, Option
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.tables import as_numbers, incomplete, require_complete, to_numbers

#: More distinct values than this are a quantity or an identifier, and each class costs parameters.
MAX_CLASSES = 50


def holds_words(y: pd.Series) -> bool:
    """Whether y has labels, and no number."""
    return y.dtype.kind == "O" and y.notna().any() and to_numbers(y.drop_duplicates()).isna().all()


def holds_classes(y: pd.Series) -> bool:
    """Whether y is words, two labels, or 0 and 1. For two other numbers, a probability would be no mean."""
    if holds_words(y):
        return True
    if len(values := y[~incomplete(y)].drop_duplicates()) != 2:
        return False
    numbers = to_numbers(values) if values.dtype.kind == "O" else values
    return isinstance(y.dtype, pd.CategoricalDtype) or numbers.isna().any() or set(numbers) == {0, 1}


def learn_classes(y: pd.Series, label: str = "y", many: bool = False, event: Any = None) -> tuple[Any, ...]:
    """Return the labels in sorted order, or in that of an ordered categorical, but with the `event` last.

    There must be two, unless `many` are allowed.
    """
    present = y[~incomplete(y)].drop_duplicates()
    if getattr(y.dtype, "ordered", False):
        classes = [_plain(each) for each in present.sort_values()]
    else:
        classes = sorted(map(_plain, present), key=lambda each: (isinstance(each, str), each))
    if len(classes) < 2:
        raise ValueError(f"{label} has only one class ({listing(classes)}). A classifier needs rows of both.")
    if many and len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{label} has {len(classes):,} distinct values ({listing(classes)}); the limit for classes is "
            f"{MAX_CLASSES}. Merge some, or choose a likelihood for numbers."
        )
    if len(classes) > 2 and not many:
        text = "Use {}, or if they have an order, {}."
        remedy = Advice(text, Option(likelihood="categorical"), Option(likelihood="ordinal"))
        if not holds_words(y):
            how = Advice("likelihood=bg.likelihoods.Binomial(trials='n')", shell="--trials COLUMN")
            remedy = Advice("{} If these count successes, use {}.", remedy, how)
        text = "The Bernoulli likelihood needs two classes, but {} has {:,} values ({}). {}"
        raise ValueError(Advice(text, label, len(classes), listing(classes), remedy))
    if event is not None:
        # The shell gives every label as text.
        named = [each for each in classes if each == _plain(event) or str(each) == event]
        if not named:
            raise ValueError(f"The event {event!r} is no class of {label}, which has {listing(classes)}.")
        classes.sort(key=lambda each: each == named[0])
    return tuple(classes)


def encode_response(
    y: pd.Series, classes: tuple[Any, ...], remedy: str, label: str = "y", codes: tuple[float, ...] = ()
) -> Array:
    """Return y's numbers or, given `classes`, each label's code, which by default is its position."""
    require_complete(y, label, remedy)
    if not classes:
        if holds_words(y):
            text = "{} must hold numbers, but holds the classes {}. To classify, use {}."
            shell = f"{text} To predict another column, name it with --target."
            labels = learn_classes(y, label, many=True)
            suited = Option(likelihood="bernoulli" if len(labels) < 3 else "categorical")
            raise ValueError(Advice(text, label, listing(labels), suited, shell=shell))
        return require_complete(as_numbers(y, label), label, remedy).to_numpy(copy=True)
    known = dict(zip(classes, codes or range(len(classes)), strict=True))
    y = to_numbers(y).fillna(y) if codes == classes and y.dtype.kind == "O" else y
    found = np.array([known.get(_plain(each), np.nan) for each in y], dtype=float)
    if np.isnan(found).any():
        raise ValueError(
            f"{label} has the label {listing(y[np.isnan(found)].unique())}, but the model's classes are "
            f"{listing(classes)}. Correct or drop those rows, or fit again with rows of that class."
        )
    return found


def _plain(label: Any) -> Any:
    """Return a label as something that a file can hold."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, bool | int | float) else str(label)
