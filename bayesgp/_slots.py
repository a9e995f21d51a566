"""A hyperparameter's place in a model: its name, its owner and its role."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, Self

import numpy as np


class Role(StrEnum):
    """What a parameter means, from which its prior, starts and bounds follow.

    Attributes
    ----------
    units : {"x", "y", ""}
        Whether it is in the units of its inputs, in those of the function, or has none.
    positive : bool
        Whether it is a scale, and so is measured by its logarithm.
    """

    units: str
    positive: bool

    def __new__(cls, name: str, units: Literal["x", "y", ""] = "", positive: bool = False) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.units, member.positive = name, units, positive
        return member

    LENGTHSCALE = "lengthscale", "x", True
    PERIOD = "period", "x", True
    AMPLITUDE = "amplitude", "y", True
    #: The amplitude of a later factor in a product, whose first factor carries the units.
    FACTOR = "factor", "", True
    #: A polynomial's constant, which may be zero.
    OFFSET = "offset", "", True
    #: Any other positive number without units, such as a Matérn's ν.
    SHAPE = "shape", "", True
    NOISE = "noise", "y", True
    DISPERSION = "dispersion", "", True
    #: Its default over the variance of the noise on the function's scale, as a gamma's shape is.
    PRECISION = "precision", "", True
    #: A probability.
    SHARE = "share"
    #: A border between ordered classes, above the one before it.
    CUTPOINT = "cutpoint"
    #: Student-t's degrees of freedom, which are kept above 2.
    DEGREES = "degrees"
    #: Box-Cox's power.
    POWER = "power"
    #: The coefficients of a varying noise, or of a varying chance of zeros.
    WEIGHTS = "weights"
    #: How far the function at a row is from its value at the row's imputed inputs, for each input with gaps.
    IMPUTED = "imputed", "y", True
    MEAN = "mean", "y"
    SLOPE = "slope"
    #: The inputs' spreads and the function's level, which are measured on the data and never learned.
    UNITS = "units"
    CENTER = "center"
    #: A variable of the user's own, of which nothing is known.
    OTHER = "other"


#: The roles of the single numbers that shape a likelihood, other than its noise.
LIKELIHOOD_SHAPES = (Role.DEGREES, Role.DISPERSION, Role.POWER, Role.PRECISION, Role.SHARE, Role.CUTPOINT)


@dataclass(frozen=True)
class Slot:
    """One parameter of a kernel, a likelihood or a mean.

    Attributes
    ----------
    name : str
        Unique within its owner.
    role : Role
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
    distance : str or None
        For a lengthscale that its columns share, how they are measured: "euclidean" or "great-circle".
    """

    name: str
    role: Role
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
    distance: str | None = None

    @property
    def unit(self) -> float:
        """How many of its units one of its columns' is, at most: 1, or the km in a degree."""
        return 111.2 if self.distance == "great-circle" else 1.0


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
