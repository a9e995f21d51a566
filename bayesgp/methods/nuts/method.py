"""Marginalizing the hyperparameters by NUTS: on a surrogate where that pays and works, else directly."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from bayesgp._checks import check_count, check_fraction
from bayesgp._parallel.run import Run, blas_threads
from bayesgp.methods.base import Estimate, Method
from bayesgp.methods.batches import terms_at
from bayesgp.methods.chain_diagnostics import chain_findings, chain_notes
from bayesgp.methods.nuts.direct import Settings, direct_gradients, sample_directly
from bayesgp.methods.nuts.surrogate.correction import has_substitutes, sample_surrogate, surrogate_seconds
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.mode import find_mode
from bayesgp.optimize.objective import Objective


def fit_nuts(
    problem: Problem,
    run: Run,
    *,
    starts: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
    surrogate: bool | Literal["auto"] = "auto",
) -> Estimate:
    """Draw from the posterior. With no settings given, an unhealthy run is redone with more care."""
    check_count("chains", chains)
    for name, count, least in (("draws", draws, 4), ("tune", tune, 1)):
        if count is not None:
            check_count(name, count, least)
    if target_accept is not None:
        check_fraction("target_accept", target_accept)
    if not (isinstance(surrogate, bool | np.bool_) or (isinstance(surrogate, str) and surrogate == "auto")):
        raise ValueError(f"surrogate must be 'auto', True or False, not {surrogate!r}.")
    settings, objective = Settings(chains, draws, tune, target_accept), Objective(problem, penalized=True)
    direct, indirect = direct_gradients(settings) * objective.seconds, surrogate_seconds(objective, settings)
    if surrogate == "auto":
        surrogate = indirect < direct and not has_substitutes(problem)
    tried = surrogate and indirect < np.inf
    run.expect(*((indirect / run.cores, 1) if tried else (direct / chains, chains)))

    # The number of BLAS threads changes rounding, which a chain magnifies into other draws.
    with blas_threads(0.0):
        mode = find_mode(problem, starts, run)
        if tried and (estimate := sample_surrogate(mode, run, settings)):
            return estimate
        stats = sample_directly(mode, run, settings)
        u, diagnostics = stats.pop("u"), {"surrogate_failed": 1.0} if tried else {}
        terms = terms_at(mode.objective, u, run.labelled("scoring"))
    return Estimate(
        mode.objective.problem, u, terms, mode.optima, sample_stats=stats, diagnostics=diagnostics
    )


def _notes(estimate: Estimate, table: pd.DataFrame) -> Iterator[str]:
    if efficiency := estimate.diagnostics.get("surrogate_efficiency"):
        yield f"Route: a surrogate of the evidence, corrected by exact weights ({efficiency:.0%} efficient)"
    else:
        failed = "surrogate_failed" in estimate.diagnostics
        yield "Route: direct" + (", because the surrogate failed its check" if failed else "")
    yield from chain_notes(estimate, table)


NUTS = Method(fit_nuts, "NUTS", "sampling", findings=chain_findings, notes=_notes)
