"""A stack as a table, as text and as HTML."""

import pandas as pd

from bayesgp._text import counted
from bayesgp.methods.table import METHODS
from bayesgp.results.record import Record
from bayesgp.results.stacks.averaging import Averaging
from bayesgp.results.stacks.blend import Blend
from bayesgp.results.summary import page

_FORMATS = {"weight": "{:.3f}".format}


def stack_table(blend: Blend) -> pd.DataFrame:
    """Do the work of `Stack.table`."""
    table, procedure = blend.weights.to_frame("weight"), blend.procedure
    if not isinstance(procedure, Averaging):
        return table
    models = {structure.name: structure.call for structure in procedure.structures}
    calls = {name: _call(models[name], m) for name, m in blend.members.items() if isinstance(m, Record)}
    losses = {} if blend.losses is None else {procedure.weighing: blend.losses}
    return table.assign(**losses, call=pd.Series(calls)).rename_axis("structure")


def _call(model: str, record: Record) -> str:
    options = (f"{name}={value!r}" for name, value in (record.options | {"seed": record.seed}).items())
    return f"bg.fit({model}, {record.method!r}, {', '.join(options)})"


def _title(blend: Blend, procedure: Averaging) -> str:
    data, method = blend.process.data, METHODS[procedure.method].title
    return (
        f"Average of {counted(len(blend.members), 'GP structure')}, fitted by {method} to {data.target} "
        f"({counted(len(data.y), 'row')}, {counted(len(data.encoder.inputs), 'input')})"
    )


def _notes(blend: Blend, procedure: Averaging) -> list[str]:
    notes = []
    if blend.losses is not None:
        notes.append(
            f"{procedure.weighing} has seen the rows that it scores; bg.loo and bg.compare have not."
        )
    if (ranking := procedure.ranking(len(blend.process.data.y))) and ranking[1] == 1:
        notes.append(f"It is from the {ranking[0]} rows on which the structures were ranked.")
    if classes := blend.process.data.classes:
        notes.append(f"Predictions are the probability of {classes[1]!r} against {classes[0]!r}.")
    if others := [s.name for s in procedure.structures if s.name not in blend.members]:
        notes.append(f"Tried and left out: {'; '.join(others)}.")
    return notes


def as_text(blend: Blend) -> str:
    """Write the summary for a terminal."""
    if not isinstance(procedure := blend.procedure, Averaging):
        return f"Stack({', '.join(f'{name}: {weight:.3f}' for name, weight in blend.weights.items())})"
    table = stack_table(blend).rename_axis(None)
    body = table.drop(columns="call").to_string(formatters=_FORMATS, float_format="{:.4g}".format)
    calls = ["The calls that fit them, in that order:", *table["call"]]
    return "\n".join([_title(blend, procedure), "", body, "", *calls, "", *_notes(blend, procedure)])


def as_html(blend: Blend) -> str | None:
    """Write the summary for a notebook; None where the text will do."""
    if not isinstance(procedure := blend.procedure, Averaging):
        return None
    with pd.option_context("display.max_colwidth", None):
        body = stack_table(blend).to_html(formatters=_FORMATS, float_format="{:.4g}".format, border=0)
    return page(_title(blend, procedure), body, _notes(blend, procedure))
