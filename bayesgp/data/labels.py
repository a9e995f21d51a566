"""Labels as text, their spellings, and the levels of a group as one column of codes."""

import re
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesgp._text import listing
from bayesgp._types import Array


def as_text(cells: pd.Series) -> pd.Series:
    """Write each cell as its level is named."""
    # A level that was 1 must still match after a missing cell has turned its column into floats.
    return cells.astype(object).map(lambda v: str(int(v) if isinstance(v, float) and v.is_integer() else v))


def matching(cells: pd.Series, pattern: str) -> pd.Series:
    """Mark the cells that a pattern matches whole, in any letter case."""
    return cells.map(re.compile(pattern, re.IGNORECASE).fullmatch, na_action="ignore").notna()


def first_cell(cells: pd.Series) -> str:
    """Begin a message about the first of some cells."""
    return f"Column {cells.name!r} has {cells.iloc[0]!r} in row {cells.index[0]}"


def folded(text: str) -> str:
    """Return what all spellings of a label share: not its case, spacing, form of letters or final period."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def respelled(text: pd.Series, levels: Sequence[str], label: str) -> pd.Series:
    """Replace each other spelling of exactly one level by that level, and say so."""
    others = set(text.dropna()).difference(levels)
    if not others:
        return text
    by_fold = pd.Series(levels, [folded(level) for level in levels])
    by_fold = by_fold[~by_fold.index.duplicated(keep=False)]
    found = {other: by_fold[folded(other)] for other in sorted(others) if folded(other) in by_fold}
    if found:
        warnings.warn(f"{label}: reading {listing(found)} as {listing(found.values())}.", stacklevel=2)
    return text.replace(found)


def group_levels(cells: pd.Series) -> tuple[str, ...]:
    """List the distinct labels, with identifiers in numeric order."""
    found = set(as_text(cells.drop_duplicates()))
    return tuple(sorted(found, key=lambda text: (text.isdigit() * len(text), text)))


def group_codes(cells: pd.Series, levels: tuple[str, ...], label: str) -> Array:
    """Return each cell's position among the levels, or for a new level a negative code of its own."""
    where, distinct = pd.factorize(cells)
    text = as_text(pd.Series(distinct)).to_numpy(object)
    codes = pd.Index(levels).get_indexer(pd.Index(text)).astype(float)
    if (new := codes < 0).any():
        _warn_of_respelling(text[new], levels, label)
        # A hash is the same in every chunk and call. Doubles hold its 52 bits exactly.
        codes[new] = -1.0 - (pd.util.hash_array(text[new]) >> 12)
    return codes[where]


def _warn_of_respelling(new: np.ndarray, levels: tuple[str, ...], label: str) -> None:
    """A file's round trip turns "007" into 7, which would silently be predicted as a stranger."""

    def bare(text: str) -> str:
        return re.sub(r"^0+|\.0+$| 00:00:00$", "", folded(text))

    known = {bare(level): level for level in levels}
    if alike := [text for text in new if bare(text) in known]:
        warnings.warn(
            f"{label} has {alike[0]!r}, which is taken as a new group, but training had "
            f"{known[bare(alike[0])]!r}. If they are the same, write the labels as in training.",
            stacklevel=2,
        )
