"""Checks of simple arguments."""

import difflib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`, and suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return
    near = difflib.get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(f"Unknown {name} {value!r}. Use one of {list(choices)}.{hint}")


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}.")


def check_fraction(name: str, value: Any) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}.")
