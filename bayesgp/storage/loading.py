"""From a saved file back to a fit, checked against its model."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesgp._types import Array
from bayesgp.data.encoding import Column, Encoder
from bayesgp.data.training import Training
from bayesgp.fits.fit import Fit
from bayesgp.fits.inference_data import hyperparameter_draws, readable, standardized_names
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.methods.table import METHODS
from bayesgp.model.builder import build
from bayesgp.model.numeric.longer import Longer
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.reading import with_rows
from bayesgp.optimize.descent import Optimum
from bayesgp.optimize.geometry import Geometry
from bayesgp.storage.codec import decode
from bayesgp.storage.container import Contents, damaged
from bayesgp.storage.migration import (
    add_cavities,
    as_fitted,
    has_revised_prior,
    keeps_inputs,
    saved_solver,
    upgrade,
    without_cells,
)
from bayesgp.storage.saving import (
    covariance_check,
    likelihood_check,
    prior_check,
    spaced,
    theta_layout,
)


@contextmanager
def explaining(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the file in the errors of `restore`."""
    try:
        yield
    except KeyError as error:
        raise damaged(path, error) from error
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from error


def restore(contents: Contents, model: pm.Model | None, gp: Any) -> Fit:
    """Make a fit from what was saved of it."""
    stored = {name: decode(value, contents.arrays) for name, value in without_cells(contents).items()}
    if stored["method"] not in METHODS:
        raise ValueError(f"it uses the method {stored['method']!r}, which this version does not have")
    upgrade(contents := contents._replace(description=stored))
    return _restore(contents, model, gp)


def _restore(contents: Contents, model: pm.Model | None, gp: Any) -> Fit:
    groups, stored, arrays, _ = contents
    labels, classes = pd.Index(arrays["row"]), tuple(stored["classes"])
    data = Training(
        arrays["X"], arrays["y"], _encoder(stored), labels, stored["target"], stored["known"], classes
    )
    data, supplied = replace(data, censored=stored.get("censored")), model is not None
    if stored.get("gaps") is not None:
        gaps = np.zeros(data.X.shape, dtype=bool)
        gaps[tuple(stored["gaps"].T)] = True
        data = replace(data, gaps=gaps)
    if not supplied and stored["model"] is None:
        raise ValueError(
            "its model includes your own code, PyMC distributions or a change such as pm.do, which a file "
            "does not hold. Build the model again, and pass it: bg.load(path, model=model), with gp= if the "
            "fit had that."
        )
    *added, searched = stored.get("update") or [None]
    longer = Longer(data, *added) if added else None
    model = model if supplied else build(longer.first_rows() if longer else data, **stored["model"])
    model = with_rows(model, longer) if longer else model
    model, problem = as_fitted(contents, model, gp)
    problem = replace(problem, process=replace(problem.process, calendar=stored["calendar"]))
    _require_same_gp(problem, data, contents)
    if not _has_same_prior(problem, arrays):
        # Since format 3, the prior of `gp_model`'s slopes follows the design.
        revised = has_revised_prior(contents, data) or (contents.version < 3 and "slope_raw" in model)
        if supplied and stored["model"] is None and not revised:
            raise _differs("priors, or in what it computes from their variables")
        warnings.warn(
            "The fit was saved under other priors than its model has now. Its draws and predictions "
            "are as saved, but refits (as in loo of a point fit) and prior checks use the present priors.",
            stacklevel=6,
        )
    add_cavities(contents, problem.process)
    estimate = Estimate(
        problem.with_solver(saved_solver(contents, problem.process)),
        arrays["unconstrained"],
        DrawTerms(
            *(arrays[name] for name in ("nle", "jitter", "loo_mean", "loo_variance", "loo_log_density"))
        ),
        _optima(contents),
        stored["uses_prior"],
        {str(name): values.values for name, values in groups.get("sample_stats", xr.Dataset()).items()},
        stored["diagnostics"],
    )
    if not _has_same_coordinates(problem, arrays):
        estimate = _relocate(estimate, arrays)
    fit = Fit(model, stored["method"], stored["options"], stored["seed"], problem.process.solver, estimate)
    fit.searched = searched
    # These are what predictions and summaries rest on, so they are as saved whatever the priors are now.
    saved, latent = groups["posterior"], problem.integrated.reported if problem.integrated else ()
    fit.theta = arrays["theta"]
    fit.posterior = readable(saved.drop_vars(latent, errors="ignore"), model, problem).copy(deep=True)
    now = hyperparameter_draws(model, problem, estimate.u, estimate.uses_prior)
    raw = [name for name in standardized_names(model, problem) if name in now]
    fit.idata = xr.DataTree.from_dict(groups | {"posterior": saved.assign(now[raw])})
    return fit


def _encoder(stored: dict[str, Any]) -> Encoder:
    parts = zip(stored["columns"], stored["zones"], stored["unseen"], strict=True)
    columns = (
        Column(name, kind, tuple(levels), zone, tuple(unseen)) for (name, kind, levels), zone, unseen in parts
    )
    return Encoder(tuple(columns), stored["named"]).imputing(stored.get("imputed", ()))


def _differs(what: str) -> ValueError:
    return ValueError(
        f"the model differs from the one that was fitted in its {what}. Pass that one as model=."
    )


def _require_same_gp(problem: Problem, data: Training, contents: Contents) -> None:
    process, stored, arrays = problem.process, contents.description, contents.arrays
    # Inputs that a script computes may differ in their last bits on another machine.
    same_inputs = process.data.encoder.columns == data.encoder.columns and _close(
        process.data.X, data.X, 1e-13
    )
    if (not same_inputs and keeps_inputs(contents, process)) or not _close(process.data.y, data.y, 1e-13):
        raise _differs("data")
    if process.data.classes != data.classes or (
        data.known is not None and not _close(np.asarray(process.data.known), data.known)
    ):
        raise _differs("data")
    if not np.array_equal(process.data.bounds, data.bounds):
        raise _differs("censored rows")
    if likelihood_check(process) != stored["likelihood"]:
        raise _differs("likelihood")
    if theta_layout(process) != stored["theta"]:
        raise _differs("hyperparameters")
    found, saved = covariance_check(process, arrays["theta"][0, 0]), arrays["check_covariance"]
    for what, part in (("kernel", slice(-2)), ("noise", -2), ("mean", -1)):
        if not _close(found[part], saved[part]):
            raise _differs(what)


def _close(found: Array, saved: Array, tolerance: float = 1e-8) -> bool:
    scale = np.abs(saved[np.isfinite(saved)]).max(initial=0.0)
    return found.shape == saved.shape and np.allclose(found, saved, 0, tolerance * scale, equal_nan=True)


def _has_same_coordinates(problem: Problem, arrays: dict[str, Array]) -> bool:
    """Whether the saved unconstrained parameters still mean the saved hyperparameters."""
    u, theta = spaced(arrays["unconstrained"]), spaced(arrays["theta"])
    if u.shape[1] != len(problem.prior.initial):
        return False
    found = np.array([problem.prior.theta(point) for point in u])
    return np.allclose(found, theta, rtol=1e-9, atol=1e-14 * np.abs(theta).max(initial=0.0))


def _has_same_prior(problem: Problem, arrays: dict[str, Array]) -> bool:
    return _has_same_coordinates(problem, arrays) and _close(
        prior_check(problem.prior, arrays["unconstrained"]), arrays["check_prior"]
    )


def _optima(contents: Contents) -> list[Optimum]:
    rows, arrays = contents.description["optima"], contents.arrays
    paths = np.split(arrays["optimum_steps"], np.cumsum([row[1] for row in rows], dtype=int))[:-1]
    return [
        Optimum(u, value, steps, converged, evaluations)
        for u, steps, (value, _, converged, evaluations) in zip(
            arrays["optimum_unconstrained"], paths, rows, strict=True
        )
    ]


def _relocate(estimate: Estimate, arrays: dict[str, Array]) -> Estimate:
    """Find the saved hyperparameters in the coordinates of a prior that has been rewritten since."""
    geometry = Geometry(estimate.problem)

    def locate(thetas: Array) -> Array:
        return np.array([geometry.locate(geometry.measure(theta)) for theta in thetas])

    ends = zip(estimate.optima, locate(arrays["optimum_theta"]), strict=True)
    return replace(
        estimate,
        u=np.array([locate(chain) for chain in arrays["theta"]]),
        optima=[replace(optimum, u=u, steps=u[None]) for optimum, u in ends],
    )
