"""A fit as text and as HTML."""

import html
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._text import counted
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.methods.rivals import distinct_optima
from bayesgp.methods.table import METHODS
from bayesgp.results.record import Record

_MOST_ROWS = 30


def _title(record: Record) -> str:
    data = record.process.data
    size = f"{counted(len(data.y), 'row')}, {counted(len(data.encoder.inputs), 'input')}"
    return f"GP fitted by {METHODS[record.method].title} to {data.target} ({size})"


def _notes(record: Record) -> Iterator[str]:
    process, classes = record.process, record.process.data.classes
    if type(process.likelihood) is not Gaussian:
        yield f"Likelihood: {process.likelihood.describe()}" + (
            f", for {classes[1]!r} against {classes[0]!r}" if classes else ""
        )
    yield f"Solver: {process.solver.describe()}"
    criteria = ", ".join(
        f"{name} {value:.5g}" for name, value in record.criteria.items() if np.isfinite(value)
    )
    estimated = f" (nle is estimated, with standard error {record.nle_se:.2g})" if record.nle_se else ""
    yield f"Criteria: {criteria}{estimated}"
    yield from METHODS[record.method].notes(record.estimate, record.table)
    if (rivals := len(distinct_optima(record.estimate))) > 1:
        yield f"The starts reached {rivals} different optima; see .optima"
    if jitter := record.terms.jitter.max():
        yield f"Jitter of up to {jitter:.1e} was added to the covariance's diagonal"


def _formats(table: pd.DataFrame) -> dict[str, Any]:
    special = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
    formatters = {column: special.get(column, "{:.4g}").format for column in table.columns}
    return {"formatters": formatters, "max_rows": _MOST_ROWS}


def as_text(record: Record) -> str:
    """Write the summary for a terminal."""
    table = record.table
    body = table.to_string(**_formats(table)) if len(table) else "No free hyperparameters"
    return "\n".join([_title(record), "", body, "", *_notes(record)])


def as_html(record: Record) -> str:
    """Write the summary for a notebook."""
    return page(_title(record), record.table.to_html(**_formats(record.table), border=0), _notes(record))


def page(title: str, table: str, notes: Iterable[str]) -> str:
    """Put an HTML table between a title and notes, which are plain text."""
    # The classes keep MathJax from reading a column name such as $x$.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong></p>'
        f"{table}<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
    )
