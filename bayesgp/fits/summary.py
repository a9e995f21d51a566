"""A fit as text and as HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp._text import counted, listing
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.methods.rivals import distinct_optima
from bayesgp.methods.table import METHODS
from bayesgp.model.numeric.process import Process
from bayesgp.model.priors.base import RAW

if TYPE_CHECKING:
    from bayesgp.fits.fit import Fit

_MOST_ROWS = 30


def _title(fit: Fit) -> str:
    data = fit.process.data
    size = f"{counted(len(data.y), 'row')}, {counted(len(data.encoder.inputs), 'input')}"
    return f"GP fitted by {METHODS[fit.method].title} to {data.target} ({size})"


def _notes(fit: Fit) -> Iterator[str]:
    process, classes = fit.process, fit.process.data.classes
    if type(process.likelihood) is not Gaussian:
        yield f"Likelihood: {process.likelihood.describe()}" + (f", for {events(process)}" if classes else "")
    if fit.integrated:
        how = "exactly" if process.likelihood.conjugate else "by expectation propagation"
        names = ", ".join(name.removesuffix(RAW) for name in fit.integrated)
        yield f"Integrated out {how}: {names}" + ("" if _shows_all(fit) else "; see .summary() and .idata")
    if "slope" + RAW in fit.integrated:
        yield "The intercept is at the inputs' means. bg.effects adds the kernel's share to a slope."
    if fit.searched:
        added = counted(len(process.X) - fit.searched, "row")
        yield f"Updated with {added}, which the hyperparameters have not seen"
    yield f"Solver: {process.solver.describe()}"
    criteria = ", ".join(f"{name} {value:.5g}" for name, value in fit.criteria.items() if np.isfinite(value))
    estimated = f" (nle is estimated, with standard error {fit.nle_se:.2g})" if fit.nle_se else ""
    yield f"Criteria: {criteria}{estimated}"
    yield from METHODS[fit.method].notes(fit.estimate, fit.table)
    if (rivals := len(distinct_optima(fit.estimate))) > 1:
        yield f"The starts reached {rivals} different optima; see .optima"
    if jitter := fit.draw_terms.jitter.max():
        yield f"Jitter of up to {jitter:.1e} was added to the covariance's diagonal"


def events(process: Process) -> str:
    """Name the classes whose probabilities are predicted."""
    classes = process.data.classes
    return listing(classes, 10) if process.likelihood.multiclass else f"{classes[1]!r} against {classes[0]!r}"


def _shows_all(fit: Fit) -> bool:
    """Whether the integrated variables are few, as slopes are and a GP's values are not."""
    integrated = fit.estimate.problem.integrated
    return not integrated or integrated.size < min(_MOST_ROWS, len(fit.process.X))


def _formats(table: pd.DataFrame) -> dict[str, Any]:
    special = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
    formatters = {column: special.get(column, "{:.4g}").format for column in table.columns}
    return {"formatters": formatters, "max_rows": _MOST_ROWS, "na_rep": ""}


def as_text(fit: Fit) -> str:
    """Write the summary for a terminal."""
    table = fit.summary() if _shows_all(fit) else fit.table
    body = table.to_string(**_formats(table)) if len(table) else "No free hyperparameters"
    return "\n".join([_title(fit), "", body, "", *_notes(fit)])


def as_html(fit: Fit) -> str:
    """Write the summary for a notebook."""
    table = fit.summary() if _shows_all(fit) else fit.table
    return page(_title(fit), table.to_html(**_formats(table), border=0), _notes(fit))


def page(title: str, table: str, notes: Iterable[str]) -> str:
    """Put an HTML table between a title and notes, which are plain text."""
    # The classes keep MathJax from reading a column name such as $x$.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong></p>'
        f"{table}<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
    )
