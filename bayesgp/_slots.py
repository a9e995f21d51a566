"""A hyperparameter's place in a model: its name, its owner and its role."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Slot:
    name: str
    role: str
    value: Any
    columns: tuple[Any, ...] | None = None
    per_column: bool = False
    default: float = 1.0
    owner: str = "kernel"
    per_row: bool = False


def is_symbolic(value: Any) -> bool:
    """Whether `value` is a graph variable rather than a number."""
    return hasattr(value, "owner") and hasattr(value, "type")


def shown(value: Any) -> str:
    """Write a parameter briefly."""
    if is_symbolic(value):
        return value.name or "<variable>"
    if isinstance(value, float | np.ndarray):
        return np.array2string(np.asarray(value), separator=", ", formatter={"float": "{:.4g}".format})
    return repr(value)
