"""What is saved of a fit, in terms that do not depend on how this release lays out its objects."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesgp._types import Array
from bayesgp.inference.storage_codec import NotStorable, encode
from bayesgp.inference.storage_file import Contents, storable, write
from bayesgp.model.adoption.parts import UnknownInputs
from bayesgp.model.hyperprior import Hyperprior
from bayesgp.model.process import Process
from bayesgp.model.reading import recipe_of

if TYPE_CHECKING:
    from bayesgp.inference.result import Fit

_CHECKED_ROWS = 16
_CHECKED_DRAWS = 8


def save(fit: "Fit", path: str | os.PathLike[str]) -> None:
    """Do the work of `Fit.save`."""
    estimate, process, terms = fit._estimate, fit._process, fit._terms
    data, prior, optima = process.data, estimate.problem.prior, estimate.optima
    arrays = {
        "X": data.X,
        "y": data.y,
        "row": storable(data.labels),
        "theta": fit._theta,
        "unconstrained": estimate.u,
        "nle": terms.nle,
        "jitter": terms.jitter,
        "loo_residual": terms.residual,
        "loo_variance": terms.variance,
        "optimum_theta": np.array([prior.theta(optimum.u) for optimum in optima]),
        "optimum_steps": np.concatenate([optimum.steps for optimum in optima]),
        "optimum_unconstrained": np.array([optimum.u for optimum in optima]),
        "check_covariance": covariance_check(process, fit._theta[0, 0]),
        "check_prior": prior_check(prior, estimate.u),
    }
    entries = {
        "method": fit.method,
        "seed": fit.seed,
        "options": fit._options,
        "uses_prior": estimate.uses_prior,
        "diagnostics": estimate.diagnostics,
        "optima": [[o.value, len(o.steps), o.converged, o.evaluations] for o in optima],
        "target": data.target,
        "named": data.encoder.named,
        "columns": [[column.name, column.kind, column.levels] for column in data.encoder.columns],
        "zones": [column.zone for column in data.encoder.columns],
        "unseen": [column.unseen for column in data.encoder.columns],
        "inputs_known": not isinstance(data.encoder, UnknownInputs),
        "theta": theta_layout(process),
    }
    description = {name: encode(value, name, arrays) for name, value in entries.items()}
    description["model"] = _if_storable(recipe_of(fit.model), "model", arrays)
    # A solver of the user's own comes back with their model, unless the fit has changed it.
    store = _if_storable if process.solver is fit._solver else encode
    description["solver"] = store(process.solver, "solver", arrays)
    groups = {name: node.to_dataset() for name, node in fit.idata.children.items()}
    write(Contents(groups, description, arrays), path)


def _if_storable(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    try:
        return encode(value, name, arrays)
    except NotStorable:
        return None


def theta_layout(process: Process) -> list[list[Any]]:
    """List the name and size of each part of θ."""
    return [[process.slots[i].name, span.stop - span.start] for i, span in process.spans.items()]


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
