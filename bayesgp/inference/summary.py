"""A fit in tables, text and HTML."""

import html
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._text import counted
from bayesgp._types import Array
from bayesgp.inference.estimate import Estimate, Terms
from bayesgp.inference.inference_data import named_draws
from bayesgp.inference.methods import METHODS
from bayesgp.inference.mixing import mixing
from bayesgp.inference.rivals import distinct_optima

_MOST_ROWS = 30


class Facts(NamedTuple):
    """The lines above and below a fit's table."""

    title: str
    notes: list[str]


def flatten(posterior: xr.Dataset) -> dict[str, Array]:
    """Split variables into scalars, each by chain and draw, named like ``lengthscale[age]``."""
    scalars = {}
    for name, variable in posterior.items():
        labels = product(*(variable[dim].values for dim in variable.dims[2:]))
        columns = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)
        for label, values in zip(labels, columns, strict=True):
            scalars[f"{name}[{', '.join(map(str, label))}]" if label else str(name)] = values.astype(float)
    return scalars


def hyperparameter_table(posterior: xr.Dataset, chains: bool) -> pd.DataFrame:
    """One row per scalar; `chains` adds the diagnostics of Markov chains."""
    scalars = flatten(posterior)
    draws = np.reshape(
        list(scalars.values()), (len(scalars), posterior.sizes["chain"], posterior.sizes["draw"])
    )
    if draws.shape[1:] == (1, 1):
        return pd.DataFrame({"value": draws[:, 0, 0]}, index=list(scalars))
    # Quantiles, because the data bound a weak input's lengthscale from below only: it may have no mean.
    columns = dict(
        zip(("median", "5%", "95%"), np.quantile(draws, [0.5, 0.05, 0.95], axis=(1, 2)), strict=True)
    )
    if chains:
        columns |= mixing(draws)
    return pd.DataFrame(columns, index=list(scalars))


def optima_table(model: Any, estimate: Estimate) -> pd.DataFrame:
    """One row per distinct optimum."""
    optima, counts = zip(*distinct_optima(estimate), strict=True)
    u = np.array([[optimum.u for optimum in optima]])
    scalars = flatten(named_draws(model, estimate.problem, u, estimate.uses_prior))
    columns = {"excess": [max(optimum.value - optima[0].value, 0.0) for optimum in optima], "starts": counts}
    return pd.DataFrame(columns | {name: values[0] for name, values in scalars.items()})


def sampler_line(estimate: Estimate, table: pd.DataFrame) -> str | None:
    """Say in one line how well the draws represent the posterior."""
    chains, draws = estimate.u.shape[:2]
    if estimate.sample_stats:
        return (
            f"{counted(chains, 'chain')} of {draws:,} draws: "
            f"{counted(int(estimate.sample_stats['diverging'].sum()), 'divergence')}, "
            f"max R-hat {table['r_hat'].max():.3f}, min bulk ESS {table['ess_bulk'].min():,.0f}, "
            f"min tail ESS {table['ess_tail'].min():,.0f}"
        )
    if "pareto_k" in estimate.diagnostics:
        k, ess = estimate.diagnostics["pareto_k"], estimate.diagnostics["ess"]
        return f"{draws:,} importance-resampled draws: Pareto k {k:.2f}, effective size {ess:,.0f}"
    return None


def facts(
    method: str,
    estimate: Estimate,
    terms: Terms,
    criteria: dict[str, float],
    table: pd.DataFrame,
    nle_se: float,
) -> Facts:
    """Describe a fit."""
    process = estimate.problem.process
    size = f"{counted(len(process.data.y), 'row')}, {counted(len(process.data.encoder.inputs), 'input')}"
    notes = [
        f"Solver: {process.solver.describe()}",
        "Criteria: "
        + ", ".join(f"{name} {value:.5g}" for name, value in criteria.items() if np.isfinite(value)),
    ]
    if nle_se:
        notes[-1] += f" (nle is estimated, with standard error {nle_se:.2g})"
    if line := sampler_line(estimate, table):
        notes.append(line)
    if (rivals := len(distinct_optima(estimate))) > 1:
        notes.append(f"The starts reached {rivals} different optima; see .optima")
    if terms.jitter.any():
        notes.append(f"Jitter of up to {terms.jitter.max():.1e} was added to the covariance's diagonal")
    return Facts(f"GP fitted by {METHODS[method].title} to {process.data.target} ({size})", notes)


def _formats(table: pd.DataFrame) -> dict[str, Any]:
    special = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
    formatters = {column: special.get(column, "{:.4g}").format for column in table.columns}
    return {"formatters": formatters, "max_rows": _MOST_ROWS}


def as_text(facts: Facts, table: pd.DataFrame) -> str:
    """Write the summary for a terminal."""
    body = table.to_string(**_formats(table)) if len(table) else "No free hyperparameters"
    return "\n".join([facts.title, "", body, "", *facts.notes])


def as_html(facts: Facts, table: pd.DataFrame) -> str:
    """Write the summary for a notebook."""
    notes = "<br>".join(map(html.escape, facts.notes))
    body = table.to_html(**_formats(table), border=0)
    # The classes keep MathJax from reading a column name such as $x$.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(facts.title)}</strong></p>'
        f"{body}<p>{notes}</p></div>"
    )
