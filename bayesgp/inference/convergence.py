"""Whether the optimizer or sampler did its job."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._text import counted, listing
from bayesgp.inference.geometry import Geometry
from bayesgp.inference.importance import good_k
from bayesgp.inference.mixing import MAX_DIVERGING, MAX_R_HAT, MIN_ESS
from bayesgp.inference.naming import theta_names
from bayesgp.inference.result import Fit
from bayesgp.inference.search import chart_for

MIN_IMPORTANCE_ESS = 200


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a fit.

    Attributes
    ----------
    code : str
        A stable name for programs to test.
    message : str
        What was found.
    remedy : str
        What to do about it.
    subjects : tuple
        The rows, inputs or hyperparameters concerned.
    """

    code: str
    message: str
    remedy: str
    subjects: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


def convergence_findings(fit: Fit) -> Iterator[Finding]:
    """Report what makes the fit's numbers unreliable."""
    if fit._is_point:
        return _optimizer(fit)
    return _chains(fit) if fit._estimate.sample_stats else _importance(fit)


def _optimizer(fit: Fit) -> Iterator[Finding]:
    estimate = fit._estimate
    best = estimate.optima[0]
    if not best.converged:
        yield Finding(
            "not-converged",
            "The optimizer reached its limit of steps while still improving.",
            "The objective is nearly flat or unbounded; use a stronger prior with 'map' or 'nuts'.",
        )
    geometry = Geometry(estimate.problem)
    near = np.abs(chart_for(geometry, estimate.uses_prior).bounds - best.u) < 1e-6 * geometry.unit
    entries = geometry.drives[near.any(axis=0)].any(axis=0)
    # An endless lengthscale only switches its input off, which `diagnose` explains.
    entries &= ~((geometry.roles == "lengthscale") & (geometry.psi(best.u) > 0))
    if entries.any():
        names = tuple(dict.fromkeys(np.array(theta_names(fit))[entries].tolist()))
        yield Finding(
            "on-bound",
            f"The optimum lies on the bound of {listing(names)}, so that value is a limit and not an "
            "estimate.",
            "Fit with a prior ('map' or 'nuts'), or fix the value.",
            names,
        )


def _chains(fit: Fit) -> Iterator[Finding]:
    table, diverging = fit._table, fit._estimate.sample_stats["diverging"]
    if diverging.mean() > MAX_DIVERGING:
        yield Finding(
            "divergences",
            f"NUTS had {counted(int(diverging.sum()), 'divergence')} in {diverging.size:,} draws, so it may "
            "have missed part of the posterior.",
            "Raise target_accept, to 0.99 if need be, or use priors that keep the hyperparameters off zero.",
        )
    # A stuck chain has no variance, and so no R-hat.
    stuck = (np.ptp(fit._estimate.u, axis=1) == 0).any()
    if (names := tuple(table.index[table["r_hat"] > MAX_R_HAT])) or stuck:
        yield Finding(
            "r-hat",
            f"The chains disagree: R-hat is up to {table['r_hat'].max():.3f}, above {MAX_R_HAT}, for "
            f"{listing(names or table.index)}.",
            "Raise draws and tune. If that does not help, look at .optima for separate modes.",
            names,
        )
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if names := tuple(table.index[ess < MIN_ESS]):
        yield Finding(
            "ess",
            f"The effective sample size is as low as {ess.min():.0f}, under {MIN_ESS}, for {listing(names)}.",
            "Raise draws.",
            names,
        )


def _importance(fit: Fit) -> Iterator[Finding]:
    diagnostics, remedy = fit._estimate.diagnostics, "Use method 'nuts'."
    k, ess = diagnostics["pareto_k"], diagnostics["ess"]
    if not k <= good_k(3 * fit._estimate.u.shape[1]) or ess < min(
        MIN_IMPORTANCE_ESS, fit._estimate.u.shape[1] / 2
    ):
        message = f"The Laplace approximation failed: Pareto k is {k:.2f} and the effective size {ess:.0f}."
        yield Finding("laplace-failed", message, remedy)
    elif diagnostics["missed_modes"]:
        message = (
            "The Laplace approximation failed: the posterior has another mode, which its draws do not reach."
        )
        yield Finding("laplace-failed", message, remedy)
