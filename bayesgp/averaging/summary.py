"""A stack as a table, as text and as HTML."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from bayesgp._text import counted
from bayesgp.averaging.averaging import Averaging
from bayesgp.fits.fit import Fit
from bayesgp.fits.summary import page
from bayesgp.methods.table import METHODS

if TYPE_CHECKING:
    from bayesgp.averaging.stack import Stack

_FORMATS = {"weight": "{:.3f}".format}


def stack_table(stack: Stack) -> pd.DataFrame:
    """Do the work of `Stack.table`."""
    table, procedure = stack.weights.to_frame("weight"), stack.procedure
    if not isinstance(procedure, Averaging):
        return table
    models = {structure.name: structure.call for structure in procedure.structures}
    calls = {name: _call(models[name], m) for name, m in stack.fits.items() if isinstance(m, Fit)}
    losses = {} if stack.losses is None else {procedure.weighing: stack.losses}
    return table.assign(**losses, call=pd.Series(calls)).rename_axis("structure")


def _call(model: str, fit: Fit) -> str:
    options = (f"{name}={value!r}" for name, value in (fit.options | {"seed": fit.seed}).items())
    return f"bg.fit({model}, {fit.method!r}, {', '.join(options)})"


def _title(stack: Stack, procedure: Averaging) -> str:
    data, method = stack.process.data, METHODS[procedure.method].title
    return (
        f"Average of {counted(len(stack.fits), 'GP structure')}, fitted by {method} to {data.target} "
        f"({counted(len(data.y), 'row')}, {counted(len(data.encoder.inputs), 'input')})"
    )


def _notes(stack: Stack, procedure: Averaging) -> list[str]:
    notes = []
    if stack.losses is not None:
        notes.append(
            f"{procedure.weighing} has seen the rows that it scores; bg.loo and bg.compare have not."
        )
    if (ranking := procedure.ranking(len(stack.process.data.y))) and ranking[1] == 1:
        notes.append(f"It is from the {ranking[0]} rows on which the structures were ranked.")
    if classes := stack.process.data.classes:
        notes.append(f"Predictions are the probability of {classes[1]!r} against {classes[0]!r}.")
    if others := [s.name for s in procedure.structures if s.name not in stack.fits]:
        notes.append(f"Tried and left out: {'; '.join(others)}.")
    return notes


def as_text(stack: Stack) -> str:
    """Write the summary for a terminal."""
    if not isinstance(procedure := stack.procedure, Averaging):
        return f"Stack({', '.join(f'{name}: {weight:.3f}' for name, weight in stack.weights.items())})"
    table = stack_table(stack).rename_axis(None)
    body = table.drop(columns="call").to_string(formatters=_FORMATS, float_format="{:.4g}".format)
    calls = ["The calls that fit them, in that order:", *table["call"]]
    return "\n".join([_title(stack, procedure), "", body, "", *calls, "", *_notes(stack, procedure)])


def as_html(stack: Stack) -> str | None:
    """Write the summary for a notebook; None where the text will do."""
    if not isinstance(procedure := stack.procedure, Averaging):
        return None
    with pd.option_context("display.max_colwidth", None):
        body = stack_table(stack).to_html(formatters=_FORMATS, float_format="{:.4g}".format, border=0)
    return page(_title(stack, procedure), body, _notes(stack, procedure))
