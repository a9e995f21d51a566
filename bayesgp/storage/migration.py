"""Reading saved fits of format 1, which knew Gaussian noise only."""

from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.model.adoption.parts import Adopted
from bayesgp.model.builder import build
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.model.reading import read_model, recipe_of
from bayesgp.solvers.base import log_normal
from bayesgp.storage.container import Contents
from bayesgp.storage.saving import theta_layout


def upgraded(contents: Contents) -> Contents:
    """Fill in the entries that format 1 lacks."""
    if contents.version > 1:
        return contents
    count = len(contents.description["columns"])
    added = {
        "zones": [None] * count,
        "unseen": [()] * count,
        "known": None,
        "classes": (),
        "likelihood": ["Gaussian"],
    }
    return contents._replace(description=added | contents.description)


def as_fitted(recipe: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Fix at 1 the unset amplitudes that a saved fit did not learn: in a product, format 1 learned fewer."""
    learned = [name for name, _ in stored["theta"]]
    unset = [
        s.name for s in recipe["kernel"].slots() if s.role in ("amplitude", "factor") and s.value is None
    ]
    return recipe | {"override": {name: 1.0 for name in unset if name not in learned} | recipe["override"]}


def in_present_terms(contents: Contents, model: Any, problem: Problem) -> tuple[Any, Problem]:
    """Reconcile a model that the user has built again with a θ that was laid out differently."""
    stored, arrays, prior = contents.description, contents.arrays, problem.prior
    if theta_layout(problem.process) == stored["theta"]:
        return model, problem
    if recipe := recipe_of(model):
        model = build(problem.process.data, **as_fitted(recipe, stored))
        return model, read_model(model)
    # A pm.gp covariance may now be split into other kernels. The covariance itself is checked afterwards.
    if isinstance(problem.process, Adopted) and arrays["unconstrained"].shape[-1] == len(prior.initial):
        stored["theta"] = theta_layout(problem.process)
        arrays["theta"] = np.apply_along_axis(prior.theta, -1, arrays["unconstrained"])
        arrays["optimum_theta"] = np.apply_along_axis(prior.theta, -1, arrays["optimum_unconstrained"])
    return model, problem


def add_latent_terms(arrays: dict[str, Array], process: Process) -> None:
    """Turn the leave-one-out residuals and variances of y into the moments of f."""
    residual, variance = arrays.pop("loo_residual"), arrays["loo_variance"]
    arrays |= {"loo_mean": residual, "loo_log_density": log_normal(residual, variance)}
    if residual.size:
        noise = [
            [process.setting(t).placed.sites(process.data.y).variance for t in c] for c in arrays["theta"]
        ]
        arrays["loo_mean"] = process.data.y - residual
        arrays["loo_variance"] = variance - np.reshape(noise, (*variance.shape[:2], -1))
