"""What is saved of a fit, in terms that do not depend on how this release lays out its objects."""

from typing import Any

import numpy as np
import xarray as xr

from bayesgp._slots import LIKELIHOOD_SHAPES
from bayesgp._types import Array
from bayesgp.fits.fit import Fit
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.process import Process
from bayesgp.model.reading import longer_of, recipe_of
from bayesgp.storage.codec import NotStorable, encode
from bayesgp.storage.container import Contents, storable

_CHECKED_ROWS = 16
_CHECKED_DRAWS = 8


def contents_of(fit: Fit, idata: xr.DataTree) -> Contents:
    """Return what is saved of a fit."""
    estimate, process, terms = fit.estimate, fit.process, fit.draw_terms
    data, prior, optima = process.data, estimate.problem.prior, estimate.optima
    arrays = {
        "X": data.X,
        "y": data.y,
        "row": storable(data.labels),
        "theta": fit.theta,
        "unconstrained": estimate.u,
        "nle": terms.nle,
        "jitter": terms.jitter,
        "loo_mean": terms.mean,
        "loo_variance": terms.variance,
        "loo_log_density": terms.log_density,
        "optimum_theta": np.array([prior.theta(optimum.u) for optimum in optima]),
        "optimum_steps": np.concatenate([estimate.u[0, :0], *(optimum.steps for optimum in optima)]),
        "optimum_unconstrained": np.array([optimum.u for optimum in optima]),
        "check_covariance": covariance_check(process, fit.theta[0, 0]),
        "check_prior": prior_check(prior, estimate.u),
    }
    entries = {
        "method": fit.method,
        "seed": fit.seed,
        "options": fit.options,
        "uses_prior": estimate.uses_prior,
        "diagnostics": estimate.diagnostics,
        "optima": [[o.value, len(o.steps), o.converged, o.evaluations] for o in optima],
        "target": data.target,
        "known": data.known,
        "classes": data.classes,
        "censored": data.censored,
        "gaps": None if data.gaps is None else np.argwhere(data.gaps),
        "imputed": [column.name for column in data.encoder.columns if column.imputed],
        "likelihood": likelihood_check(process),
        "named": data.encoder.named,
        "columns": [[column.name, column.kind, column.levels] for column in data.encoder.columns],
        "zones": [column.zone for column in data.encoder.columns],
        "unseen": [column.unseen for column in data.encoder.columns],
        "observed": fit.observed,
        "theta": theta_layout(process),
        "integrated": fit.integrated,
        "calendar": process.calendar,
        "update": (longer := longer_of(fit.model)) and [longer.per_row, longer.own, fit.searched],
    }
    description = {name: encode(value, name, arrays) for name, value in entries.items()}
    description["model"] = _if_storable(recipe_of(fit.model), "model", arrays)
    # A solver of the user's own comes back with their model, unless the fit has changed it.
    store = _if_storable if process.solver is fit.solver else encode
    description["solver"] = store(process.solver, "solver", arrays)
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    return Contents(groups, description, arrays)


def _if_storable(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    try:
        return encode(value, name, arrays)
    except NotStorable:
        return None


def theta_layout(process: Process) -> list[list[Any]]:
    """List the name and size of each part of θ."""
    return [[process.slots[i].name, span.stop - span.start] for i, span in process.spans.items()]


def likelihood_check(process: Process) -> list[Any]:
    """Name the likelihood, and list its fixed parameters that `covariance_check` does not show."""
    slots = [process.slots[i] for i in process.places.values() if i not in process.spans]
    return [
        process.likelihood.describe(),
        *(s.value for s in slots if s.role in LIKELIHOOD_SHAPES),
    ]


def covariance_check(process: Process, theta: Array) -> Array:
    """Return the covariance of a few rows, then their noise variances, then their residuals."""
    rows = np.unique(np.linspace(0, len(process.data.y) - 1, _CHECKED_ROWS).astype(int))
    kernel, X, residual, variance = process.select(rows).arguments(theta)
    return np.vstack([kernel.block(X, X)[0], variance, residual])


def spaced(draws: Array) -> Array:
    """Pick a few of the draws, which are given by chain."""
    flat = np.concatenate(draws)
    return flat[np.unique(np.linspace(0, len(flat) - 1, _CHECKED_DRAWS).astype(int))]


def prior_check(prior: Hyperprior, u: Array) -> Array:
    """Return the log prior at a few draws."""
    with np.errstate(all="ignore"):
        return np.array([prior.log_density(point)[0] for point in spaced(u)])
