"""`Stack`, and the `Blend` behind it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cloudpickle
import pandas as pd

from bayesgp.methods.procedure import Procedure
from bayesgp.model.numeric.process import Process
from bayesgp.results.ensemble import Ensemble
from bayesgp.results.fit import Fit, record_of
from bayesgp.results.predictor import Predictor
from bayesgp.results.record import Record

#: What can be scored.
type Subject = Record | Blend


@dataclass(eq=False)
class Blend:
    """All that is known of a stack. With neither `procedure` nor `compared`, its weights never saw y.

    Attributes
    ----------
    members : dict from name to Record or Blend
    weights : pandas.Series
    procedure : Procedure or None
        What made both the members and the weights.
    compared : bool
        Whether the weights are `compare`'s, from the training rows.
    cache : dict
        As for `Record`.
    """

    members: dict[str, Subject]
    weights: pd.Series
    procedure: Procedure | None = None
    compared: bool = False
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def process(self) -> Process:
        """The first member's, for the y and the row labels that all share."""
        return next(iter(self.members.values())).process

    @property
    def seed(self) -> int:
        """The first member's."""
        return next(iter(self.members.values())).seed

    @property
    def used(self) -> pd.Series:
        """The weights that matter, summing to 1."""
        used = self.weights[self.weights > 1e-9]
        return used / used.sum()

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        return Ensemble.mixed([self.members[name].ensemble for name in self.used.index], self.used)


class Stack(Predictor):
    """A weighted mixture of fits, with their `predict`, `score` and `sample_functions`.

    Attributes
    ----------
    weights : pandas.Series
        By name; they sum to 1.
    """

    def __init__(
        self,
        fits: Mapping[str, Predictor],
        weights: pd.Series,
        procedure: Procedure | None = None,
        compared: bool = False,
    ) -> None:
        self.weights = weights
        self._blend = Blend({name: subject_of(f) for name, f in fits.items()}, weights, procedure, compared)

    @property
    def _ensemble(self) -> Ensemble:
        return self._blend.ensemble

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __repr__(self) -> str:
        return f"Stack({', '.join(f'{name}: {weight:.3f}' for name, weight in self.weights.items())})"


def subject_of(fit: Any) -> Subject:
    """Return what is behind a fit or a stack, and refuse anything else."""
    if not isinstance(fit, Fit | Stack):
        raise TypeError(f"Expected a Fit from bg.fit, or a stack of them, not {type(fit).__name__}.")
    return fit._blend if isinstance(fit, Stack) else record_of(fit)
