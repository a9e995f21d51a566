"""A hyperparameter's place in a model: its name, its owner and its role."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Slot:
    """One parameter of a kernel, a likelihood or a mean.

    Attributes
    ----------
    name : str
        Unique within its owner.
    role : str
        Its units: "lengthscale" and "period" those of the inputs, "amplitude" those of y, "factor" (the
        amplitude of another factor in a product), "offset" and "shape" none; "other" if they are unknown.
        Likelihoods add "noise", "degrees", "dispersion", "power" and "weights", and "units" and "center",
        which are measured on the data. The mean has "mean" and "slope".
    value : object
        A number, an array, a PyMC variable, or None if unset.
    columns : tuple or None
        The input columns it applies to; None for all.
    per_column : bool
        Whether it may hold one value per column.
    default : float
        What an unset value means where no prior is supplied.
    timed : tuple of bool
        Which entries were given as durations, and are now days; empty if none was.
    gain : float
        For an amplitude, the fixed amplitudes of other factors that it is multiplied by.
    weighs : bool
        For a factor, whether it weighs one term of a sum against another, so that it can be learned.
    owner : str
        "kernel", "likelihood" or "mean".
    per_row : bool
        Whether it may hold one value per training row.
    alone : bool
        Whether each input has a term to itself, so that distances do not grow with their number.
    """

    name: str
    role: str
    value: Any
    columns: tuple[Any, ...] | None = None
    per_column: bool = False
    default: float = 1.0
    timed: tuple[bool, ...] = ()
    gain: float = 1.0
    weighs: bool = False
    owner: str = "kernel"
    per_row: bool = False
    alone: bool = False


def is_symbolic(value: Any) -> bool:
    """Whether `value` is a graph variable rather than a number."""
    return hasattr(value, "owner") and hasattr(value, "type")


def shown(value: Any, digits: int = 4) -> str:
    """Write a parameter briefly."""
    if is_symbolic(value):
        return value.name or "<variable>"
    if isinstance(value, float | np.ndarray):
        return np.array2string(
            np.asarray(value), separator=", ", formatter={"float": f"{{:.{digits}g}}".format}
        )
    return repr(value)
