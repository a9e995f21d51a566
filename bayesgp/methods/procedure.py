"""`Procedure`: all that was done to get from data to predictions, so that it can be done to fewer rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from bayesgp._parallel.run import Run
from bayesgp._types import Index
from bayesgp.methods.base import Estimate
from bayesgp.methods.table import estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process


class Member(NamedTuple):
    """One of the models that a procedure ends with."""

    weight: float
    #: The model on all rows, those that the procedure was not given too.
    whole: Process
    #: Its fit to the given rows.
    fitted: Estimate


class Procedure(Protocol):
    """A way to fit, choose and weigh models. It is sent to worker processes."""

    @property
    def seconds(self) -> float:
        """A guess at the time of one call."""

    def __call__(self, rows: Index) -> Sequence[Member]:
        """Start afresh, as if only these rows existed. The weights sum to 1."""


@dataclass(frozen=True, eq=False)
class Refit:
    """The procedure of one model and one method."""

    problem: Problem
    method: str
    options: dict[str, Any]
    seed: int
    seconds: float = 0.0
    searched: int | None = None

    def __call__(self, rows: Index) -> Sequence[Member]:
        """Fit from cold starts."""
        fitted = estimate(
            self.problem.refit_on(first(rows, self.searched)), self.method, self.options, Run(self.seed)
        )
        return [Member(1.0, self.problem.process, fitted)]


def first(rows: Index, searched: int | None) -> Index:
    """Leave out the rows that `update` added after a search on the first `searched`."""
    if searched is not None and len(rows := rows[rows < searched]) < 2:
        raise ValueError("That leaves out the rows that the search saw before update. Fit on all rows first.")
    return rows
