"""Whether the optimizer or sampler did its job, and what in the data may have misled it."""

from collections.abc import Iterator

import numpy as np

from bayesgp._findings import Finding
from bayesgp._text import listing
from bayesgp.data.training import is_remote
from bayesgp.fits.fit import Fit
from bayesgp.fits.naming import theta_names
from bayesgp.methods.copies import copied_rows
from bayesgp.methods.table import METHODS
from bayesgp.optimize.challengers import explains_little, finer_gain, sparser_gain
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.search import chart_for

# Pure noise favors one of some tens of lengthscales by this much far less than once in a hundred times.
_DECISIVE_NATS = 7.0


def convergence_findings(fit: Fit) -> Iterator[Finding]:
    """Report what makes the fit's numbers unreliable."""
    yield from _remote_values(fit)
    yield from _copies(fit)
    if fit.is_point and fit.estimate.optima:
        yield from _optimizer(fit)
    if fit.estimate.uses_prior:
        yield from _hidden_structure(fit)
    yield from METHODS[fit.method].findings(fit.estimate, fit.table)


def _remote_values(fit: Fit) -> Iterator[Finding]:
    data = fit.process.data
    remote = is_remote(data.encoder.indicators(data.X))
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
    copies, designed = copied_rows(fit.estimate.problem)
    if designed:
        yield Finding(
            "copied-rows",
            "Nearly every row has an exact copy, which the fit takes as proof that y has no noise.",
            "If the copies are not repeated measurements, drop them. If they are, use "
            "gp_model(..., noise=0).",
            tuple(fit.process.data.labels[copies]),
        )


def _hidden_structure(fit: Fit) -> Iterator[Finding]:
    problem = fit.estimate.problem
    geometry, u = Geometry(problem), np.median(np.concatenate(fit.estimate.u), axis=0)
    if not explains_little(geometry, u):
        return
    # A copy is predicted by its twin at any short lengthscale.
    rows = np.delete(np.arange(len(problem.process.X)), copied_rows(problem)[0])
    gain, entry, length = finer_gain(geometry, u, rows)
    if gain > _DECISIVE_NATS:
        name = theta_names(fit)[entry]
        yield Finding(
            "hidden-structure",
            f"The fit takes most of y for noise, but {name} near {length:.2g} has {gain:.0f} nats more "
            "evidence. The prior all but rules out so short a value, as it does where rows lie in clusters.",
            "Use fit(model, 'ml'). Or give the lengthscale a prior around that value, with "
            "gp_model(..., override={'lengthscale': ...}).",
            (name,),
        )


def _optimizer(fit: Fit) -> Iterator[Finding]:
    estimate = fit.estimate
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
            "Use the prior, with fit(model, 'map') or 'nuts', or fix the value.",
            names,
        )
    if estimate.uses_prior and (gain := sparser_gain(geometry, best.u)):
        yield Finding(
            "isotropic-mode",
            "The prior holds all lengthscales nearly equal at its mode, but a few of the inputs alone "
            f"explain y better, by {gain:.0f} nats.",
            "Use gp_model(..., prior='sparse'), or select the inputs.",
        )
