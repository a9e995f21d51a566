"""`Stack`: a weighted mixture of fits."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.averaging.summary import as_html, as_text, stack_table
from bayesgp.fits.ensemble import Ensemble
from bayesgp.fits.fit import Fit
from bayesgp.fits.predictive import Predictive
from bayesgp.fits.predictor import Predictor
from bayesgp.likelihoods.transformed import BoxCox, Transformed
from bayesgp.methods.procedure import Procedure
from bayesgp.model.numeric.process import Process

#: What can be scored.
type Fitted = Fit | Stack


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


@dataclass(eq=False, repr=False)
class Stack(Predictor):
    """A weighted mixture of fits, with their `predict`, `score`, `sample_functions` and `save`.

    `stack`, `auto` and `load` make one.

    Attributes
    ----------
    fits : dict
        The members, by name.
    weights : pandas.Series
        By name; they sum to 1.
    """

    fits: dict[str, Fitted]
    weights: pd.Series
    #: What made both the members and the weights. Without it or `compared`, the weights never saw y.
    procedure: Procedure | None = None
    #: Whether the weights are `compare`'s, from the training rows.
    compared: bool = False
    #: From which `auto` made the weights.
    losses: pd.Series | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def process(self) -> Process:
        """The first member's, for the y and the row labels that all share."""
        return next(iter(self.fits.values())).process

    @property
    def seed(self) -> int:
        """The first member's."""
        return next(iter(self.fits.values())).seed

    @property
    def used(self) -> pd.Series:
        """The weights that matter, summing to 1."""
        used = self.weights[self.weights > 1e-9]
        return used / used.sum()

    def left_out(self) -> Predictive:
        """Predict each row from the others, with hyperparameters and weights that have seen it."""
        return Predictive.mixed([self.fits[name].left_out() for name in self.used.index], self.used)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        return _Mixture.mixed([self.fits[name].ensemble for name in self.used.index], self.used)

    @property
    def table(self) -> pd.DataFrame:
        """Each member's ``weight``; from `auto`, also the loss behind it, and the ``call`` that fits it."""
        return stack_table(self)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)


def require_fitted(fit: Any) -> Fitted:
    """Return a fit or a stack, and refuse anything else."""
    if not isinstance(fit, Fit | Stack):
        raise TypeError(f"Expected a Fit from bg.fit, or a stack of them, not {type(fit).__name__}.")
    return fit
