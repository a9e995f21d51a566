"""Marginalizing the hyperparameters by NUTS, and the choice among its routes to the posterior."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from bayesgp._checks import check_count, check_fraction
from bayesgp._parallel.run import Run, blas_threads
from bayesgp.methods.base import Estimate, Method
from bayesgp.methods.batches import check_room, terms_at
from bayesgp.methods.chain_diagnostics import chain_findings, chain_notes
from bayesgp.methods.nuts.direct import DRAWS, Settings, direct_gradients, sample_directly
from bayesgp.methods.nuts.mixture import has_substitutes, mixture_gradients, sample_mixture
from bayesgp.methods.nuts.surrogate.correction import sample_surrogate, surrogate_gradients
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.mode import find_mode
from bayesgp.optimize.objective import Objective

# With fewer rows, NUTS in machine code is done before a surrogate is learned.
_SURROGATE_ROWS = 80
# On ridges, NUTS takes about this many times its usual steps.
_RIDGED_STEPS = 3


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
    check_room(problem, chains * (draws or DRAWS))
    settings, objective = Settings(chains, draws, tune, target_accept), Objective(problem, penalized=True)
    direct, mixture = direct_gradients(settings), mixture_gradients(problem, settings)
    route, cost = sample_surrogate, surrogate_gradients(objective, settings)
    tried = surrogate and cost < np.inf
    if surrogate == "auto":
        # An interpolant can miss one of their regions unnoticed. Whoever tunes NUTS is given NUTS.
        if has_substitutes(problem):
            route, cost = sample_mixture, np.inf if tune or target_accept else mixture
            direct *= _RIDGED_STEPS
        tried = cost < direct and not (objective.compiled and len(problem.process.X) < _SURROGATE_ROWS)
    seconds = (cost if tried else direct) * objective.seconds
    run.expect(seconds / (tasks := run.cores if tried else chains), tasks)

    # The number of BLAS threads changes rounding, which a chain magnifies into other draws.
    with blas_threads(0.0):
        mode = find_mode(problem, starts, run)
        if tried and (estimate := route(mode, run, settings)):
            return estimate
        stats, stuck = sample_directly(mode, run, settings)
        rescue = stuck and surrogate and mixture < np.inf
        if rescue and (estimate := sample_mixture(mode, run, settings, stats["u"])):
            return estimate
        u, diagnostics = stats.pop("u"), {"surrogate_failed": 1.0} if tried else {}
        terms = terms_at(mode.objective, u, run.labelled("scoring"))
    return Estimate(
        mode.objective.problem, u, terms, mode.optima, sample_stats=stats, diagnostics=diagnostics
    )


def _notes(estimate: Estimate, table: pd.DataFrame) -> Iterator[str]:
    if efficiency := estimate.diagnostics.get("surrogate_efficiency"):
        yield f"Route: a surrogate of the evidence, corrected by exact weights ({efficiency:.0%} efficient)"
    elif efficiency := estimate.diagnostics.get("mixture_efficiency"):
        yield (
            "Route: a mixture, for regions that NUTS crosses too seldom, corrected by exact weights "
            f"({efficiency:.0%} efficient)"
        )
    else:
        failed = "surrogate_failed" in estimate.diagnostics
        yield "Route: direct" + (", because the surrogate failed its check" if failed else "")
    yield from chain_notes(estimate, table)


NUTS = Method(fit_nuts, "NUTS", "sampling", findings=chain_findings, notes=_notes)
