"""`Blend`: all that is known of one stack, as `Record` is of one fit."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.likelihoods.transformed import BoxCox, Transformed
from bayesgp.methods.procedure import Procedure
from bayesgp.model.numeric.process import Process
from bayesgp.results.ensemble import Ensemble
from bayesgp.results.predictive import Predictive
from bayesgp.results.record import Record

#: What can be scored.
type Subject = Record | Blend


class _Mixture(Ensemble):
    """An ensemble whose members may each measure noise on a scale of their own."""

    def predictives(
        self, X: Any, noise: Any = True, term: str | None = None
    ) -> Iterator[tuple[slice, Predictive]]:
        # Each fit of Box-Cox has its own power.
        scales = {
            process if isinstance(law, BoxCox) else type(law) if isinstance(law, Transformed) else None
            for process in self.members
            for law in [process.likelihood]
        }
        if len(scales) > 1 and not isinstance(noise, bool | np.bool_) and np.any(noise):
            raise ValueError(
                "The stacked fits differ in transform, so one noise would mean something else to each. Pass "
                "noise=True or False, or leave transforms out, as auto(X, y, transform=None) does."
            )
        return super().predictives(X, noise, term)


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
    losses : pandas.Series or None
        From which `auto` made the weights.
    cache : dict
        As for `Record`.
    """

    members: dict[str, Subject]
    weights: pd.Series
    procedure: Procedure | None = None
    compared: bool = False
    losses: pd.Series | None = None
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

    def left_out(self) -> Predictive:
        """Predict each row from the others, with hyperparameters and weights that have seen it."""
        return Predictive.mixed([self.members[name].left_out() for name in self.used.index], self.used)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        return _Mixture.mixed([self.members[name].ensemble for name in self.used.index], self.used)
