"""Whether the optimizer or sampler did its job, and what in the data may have misled it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._text import counted, listing
from bayesgp.data.training import is_remote
from bayesgp.inference.challengers import sparser_gain
from bayesgp.inference.copies import copied_rows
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
    yield from _remote_values(fit)
    yield from _copies(fit)
    if fit._is_point:
        yield from _optimizer(fit)
    else:
        yield from _chains(fit) if fit._estimate.sample_stats else _importance(fit)


def _remote_values(fit: Fit) -> Iterator[Finding]:
    data = fit._process.data
    remote = is_remote(data.X)
    for column in np.flatnonzero(remote.any(axis=0)):
        rows, name = np.flatnonzero(remote[:, column]), data.encoder.names[data.encoder.owner[column]]
        dated = data.encoder.inputs[data.encoder.owner[column]].kind != "number"
        cells = data.encoder.decode(data.X[rows])[name] if dated else data.X[rows, column]
        values = list(dict.fromkeys(str(cell) if dated else f"{cell:.12g}" for cell in cells))
        yield Finding(
            "remote-value",
            f"Column {name!r} has {', '.join(values[:3])} in {'row' if len(rows) == 1 else 'rows'} "
            f"{listing(data.labels[rows])}, far from all its other values, which alone set its scale.",
            "If that is a typing error or a code for a missing value, correct it or drop the row.",
            tuple(data.labels[rows]),
        )


def _copies(fit: Fit) -> Iterator[Finding]:
    copies, designed = copied_rows(fit._estimate.problem)
    if designed:
        yield Finding(
            "copied-rows",
            "Nearly every row has an exact copy, which the fit takes as proof that y has no noise.",
            "If the copies are not repeated measurements, drop them. If they are, fix the noise at 0.",
            tuple(fit._process.data.labels[copies]),
        )


def _optimizer(fit: Fit) -> Iterator[Finding]:
    estimate = fit._estimate
    best = estimate.optima[0]
    if not best.converged:
        yield Finding(
            "not-converged",
            "The optimizer stopped where the objective still falls, at its limit of steps or because no step "
            "could follow the slope.",
            "The objective is unbounded or rough; allow more noise, or use a stronger prior with 'map' or "
            "'nuts'.",
        )
    geometry = Geometry(estimate.problem)
    near = np.abs(chart_for(geometry, estimate.uses_prior, best.u).bounds - best.u) < 1e-6 * geometry.unit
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
    if estimate.uses_prior and (gain := sparser_gain(geometry, best.u)):
        yield Finding(
            "isotropic-mode",
            "The prior holds all lengthscales nearly equal at its mode, but a few of the inputs alone "
            f"explain y better, by {gain:.0f} nats.",
            "Use prior='sparse', or select the inputs.",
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
