"""Which columns `auto` reads as the labels of subjects, sites or batches."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from bayesgp._checks import check_choice
from bayesgp.data.tables import as_frame, to_numbers

#: Fewer levels are usually all that there are, and say little about how a new one would differ.
_LEAST_LEVELS = 10


def group_names(X: Any, group: Any, linear: Any) -> list[str]:
    """Check the columns that the user names, or find those of many repeated labels that have no slope."""
    frame, named = as_frame(X)

    def names(given: Any) -> Collection[str]:
        labels = [] if given is None else given if pd.api.types.is_list_like(given) else [given]
        return dict.fromkeys(
            str(label) if named or isinstance(label, str) else f"x{label}" for label in labels
        )

    if group is None:
        typed = any(cells.dtype.kind in "fiu" for _, cells in frame.items())
        return [n for n in frame if n not in names(linear) and _labels_groups(frame[n].dropna(), typed)]
    for name in names(group):
        check_choice("column in group", name, list(frame))
    return list(names(group))


def _labels_groups(cells: pd.Series, typed: bool) -> bool:
    """Digits are labels if they were left as text in a table whose other numbers are `typed`."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = not cells.dtype.ordered
    else:
        # Text with numbers in it may be a quantity with a slip, which the encoder reports.
        labels = pd.api.types.infer_dtype(cells) == "string" and (
            to_numbers(cells).isna().all() or (typed and cells.str.isdigit().all())
        )
    return bool(labels and _LEAST_LEVELS <= cells.nunique() <= len(cells) / 2)
