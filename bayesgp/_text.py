"""Keeping users' text as text, and wording shared by messages."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

_SIGNED = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")


def plot_label(text: Any) -> str:
    """Escape what Matplotlib would read as mathematics, or as a label to hide."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """Prefix an apostrophe to every cell and label that a spreadsheet would run as a formula."""

    def guard(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _SIGNED.fullmatch(cell)
        return f"'{cell}" if risky else cell

    return frame.map(guard).rename(index=guard, columns=guard)


def listing(items: Iterable[Any], most: int = 5) -> str:
    """Join a few items for a message, and count the rest."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(count: int, noun: str) -> str:
    """Write "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
