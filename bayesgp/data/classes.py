"""The labels of two classes, as 0 and 1."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.tables import incomplete, require_finite


def _plain(label: Any) -> Any:
    """Return a label as something that a file can hold."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, bool | int | float) else str(label)


def learn_classes(column: pd.Series) -> tuple[Any, ...]:
    """Return the two labels in sorted order, or in the order of an ordered categorical."""
    present = column[~incomplete(column)].drop_duplicates()
    if getattr(column.dtype, "ordered", False):
        labels = [_plain(label) for label in present.sort_values()]
    else:
        labels = sorted(map(_plain, present), key=lambda label: (isinstance(label, str), label))
    if len(labels) < 2:
        raise ValueError(f"y has only one class ({listing(labels)}), and a classifier needs rows of both.")
    if len(labels) > 2:
        raise ValueError(
            f"The Bernoulli likelihood needs two classes, but y has {len(labels):,} values "
            f"({listing(labels)}). Use bg.GPClassifier for more classes, or bg.likelihoods.Binomial for "
            "counts of successes."
        )
    return tuple(labels)


def encode_classes(column: pd.Series, classes: tuple[Any, ...], remedy: str) -> Array:
    """Return 1 for the later class and 0 for the earlier."""
    require_finite(np.where(incomplete(column), np.nan, 0.0), "y", column.index, remedy)
    codes = np.array([{classes[0]: 0.0, classes[1]: 1.0}.get(_plain(label), np.nan) for label in column])
    if np.isnan(codes).any():
        raise ValueError(
            f"y has the label {listing(column[np.isnan(codes)].unique())}, but the model's classes are "
            f"{listing(classes)}. Correct or drop those rows."
        )
    return codes
