"""`Stack`: a weighted mixture of fits."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayesgp._text import counted, listing
from bayesgp.averaging.averaging import Averaging
from bayesgp.fits.ensemble import Ensemble
from bayesgp.fits.fit import Fit
from bayesgp.fits.predictive import Predictive
from bayesgp.fits.predictor import Predictor
from bayesgp.fits.summary import events, page
from bayesgp.methods.table import METHODS
from bayesgp.model.numeric.longer import Longer
from bayesgp.model.numeric.process import Process
from bayesgp.model.reading import longer_of

#: What can be scored.
type Fitted = Fit | Stack
_FORMATS: dict[str, Any] = {"formatters": {"weight": "{:.3f}".format}, "float_format": "{:.4g}".format}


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
    procedure: Averaging | None = None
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

    @property
    def longer(self) -> Longer | None:
        """The rows of `auto`'s members, if `update` has added to them."""
        member = next(iter(self.fits.values()))
        return longer_of(member.model) if isinstance(member, Fit) else None

    def _updated(self, X: Any, y: Any, noise: Any, censored: Any) -> "Stack":
        fits = {name: fit.update(X, y, noise=noise, censored=censored) for name, fit in self.fits.items()}
        found = replace(self, fits=fits, cache={})
        if self.procedure and found.longer:
            found.procedure = self.procedure.lengthened(found.longer)
        return found

    def left_out(self) -> Predictive:
        """Predict each row from the others, with hyperparameters and weights that have seen it."""
        return Predictive.mixed([self.fits[name].left_out() for name in self.used.index], self.used)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""
        return Ensemble.mixed([self.fits[name].ensemble for name in self.used.index], self.used)

    @property
    def table(self) -> pd.DataFrame:
        """Each member's ``weight``; from `auto`, also the loss behind it, and the ``call`` that fits it."""
        table = self.weights.to_frame("weight")
        if self.procedure is None:
            return table
        calls = {
            s.name: _call(s.call, self.fits[s.name]) for s in self.procedure.structures if s.name in self.fits
        }
        losses = {} if self.losses is None else {self.procedure.weighing: self.losses}
        return table.assign(**losses, call=pd.Series(calls)).rename_axis("structure")

    def __repr__(self) -> str:
        if self.procedure is None:
            return f"Stack({', '.join(f'{name}: {weight:.3f}' for name, weight in self.weights.items())})"
        table, (title, *notes) = self.table.rename_axis(None), self._captions(self.procedure)
        body = table.drop(columns="call").to_string(**_FORMATS)
        return "\n".join(
            [title, "", body, "", "The calls that fit them, in that order:", *table["call"], "", *notes]
        )

    def _repr_html_(self) -> str | None:
        if self.procedure is None:
            return None
        title, *notes = self._captions(self.procedure)
        with pd.option_context("display.max_colwidth", None):
            return page(title, self.table.to_html(border=0, **_FORMATS), notes)

    def _captions(self, procedure: Averaging) -> Iterator[str]:
        """Yield the title of `auto`'s table, and then the notes below it."""
        data, method = self.process.data, METHODS[procedure.method].title
        yield (
            f"Average of {counted(len(self.fits), 'GP structure')}, fitted by {method} to {data.target} "
            f"({counted(len(data.y), 'row')}, {counted(len(data.encoder.inputs), 'input')})"
        )
        if self.losses is not None:
            yield f"{procedure.weighing} has seen the rows that it scores; bg.loo and bg.compare have not."
        if (ranking := procedure.ranking(len(data.y))) and ranking[1] == 1:
            yield f"It is from the {ranking[0]} rows on which the structures were ranked."
        if groups := [column.name for column in data.encoder.inputs if column.kind == "group"]:
            yield f"Groups, of which new ones can be predicted: {listing(groups)}."
        if data.classes:
            yield f"Predictions are the probability of {events(self.process)}."
        if others := [s.name for s in procedure.structures if s.name not in self.fits]:
            yield f"Tried and left out: {'; '.join(others)}."


def _call(model: str, fit: Any) -> str:
    options = (f"{name}={value!r}" for name, value in (fit.options | {"seed": fit.seed}).items())
    return f"bg.fit({model}, {fit.method!r}, {', '.join(options)})"


def require_fitted(fit: Any) -> Fitted:
    """Return a fit or a stack, and refuse anything else."""
    if not isinstance(fit, Fit | Stack):
        raise TypeError(f"Expected a Fit from bg.fit, or a stack of them, not {type(fit).__name__}.")
    return fit
