"""Whether the optimizer or sampler did its job, and what in the data may have misled it."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from bayesgp._findings import Advice, Finding, Option
from bayesgp._slots import Role
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.training import is_remote
from bayesgp.fits.fit import Fit
from bayesgp.fits.naming import theta_names
from bayesgp.methods.copies import copied_rows
from bayesgp.methods.table import METHODS
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.restarts import LONG, OFF, afresh, replaced
from bayesgp.optimize.staging import PILOT_ROWS
from bayesgp.optimize.starts import ranked_inputs
from bayesgp.solvers import Exact


def convergence_findings(fit: Fit) -> Iterator[Finding]:
    """Report what makes the fit's numbers unreliable."""
    yield from _remote_values(fit)
    yield from _copies(fit)
    if fit.is_point and fit.estimate.optima:
        yield from _optimizer(fit)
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
            Advice(
                "If the copies are not repeated measurements, drop them. If they are, use {}.",
                Option(noise=0),
            ),
            tuple(fit.process.data.labels[copies]),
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
    lower, upper = geometry.bounds(estimate.uses_prior)
    entries = geometry.drives[np.minimum(best.u - lower, upper - best.u) < 1e-6 * geometry.unit].any(axis=0)
    # An endless lengthscale only switches its input off, which `diagnose` explains.
    entries &= ~((geometry.roles == Role.LENGTHSCALE) & (geometry.scaled(best.u) > 0))
    if entries.any():
        names = tuple(dict.fromkeys(np.array(theta_names(fit))[entries].tolist()))
        yield Finding(
            "on-bound",
            f"The optimum lies on the bound of {listing(names)}, so that value is a limit and not an "
            "estimate.",
            Advice("Use the prior, with {} or 'nuts', or fix the value.", Option(method="map")),
            names,
        )
    if estimate.uses_prior and (gain := _sparser_gain(geometry, best.u)):
        yield Finding(
            "isotropic-mode",
            "The prior holds all lengthscales nearly equal at its mode, but a few of the inputs alone "
            f"explain y better, by {gain:.0f} nats.",
            Advice("Use {}, or select the inputs.", Option(prior="sparse")),
        )


def _sparser_gain(geometry: Geometry, u: Array) -> float:
    """If many lengthscales are alike at u, return the evidence that a few inputs alone would add, or 0."""
    problem, scaled, gain = geometry.problem, geometry.scaled(u), 0.0
    for slot, span in geometry.of_role(Role.LENGTHSCALE) if geometry.has_ard else ():
        # The default prior starts to hold the lengthscales together past ten inputs.
        if (width := span.stop - span.start) <= 10 or np.ptp(scaled[span]) > 1:
            continue
        sample = problem.select(np.random.default_rng(0).permutation(len(problem.process.X))[:PILOT_ROWS])
        evidence, inputs = Objective(sample.with_solver(Exact())), ranked_inputs(Geometry(sample), slot)
        here, lengths = evidence.value(u), ((-0.5, OFF), (0.7, OFF), (0.0, LONG))
        for count, (on, off), noise in product((1, 2, 3, 5, 8), lengths, (0.2, 0.6)):
            few = np.where(inputs[:count].any(axis=0), on + 0.5 * np.log(count / len(inputs)), off)
            better = here - evidence.value(
                geometry.locate(replaced(afresh(geometry, scaled, noise), span, few), u)
            )
            # Each input that is picked from many gains about log(width) by chance.
            if better > (count + 1) * np.log(width):
                gain = max(gain, better)
    return gain
