"""What a check reports."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a fit.

    Attributes
    ----------
    code : str
        A stable name for programs to test.
    message : str
        What was found.
    remedy : str
        What to do about it.
    subjects : tuple
        The rows, inputs or hyperparameters concerned.
    """

    code: str
    message: str
    remedy: str
    subjects: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"
