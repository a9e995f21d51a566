"""All that is needed to read files of earlier formats. docs/file-formats.md lists how they differ."""

import warnings
from typing import Any

import numpy as np

from bayesgp._slots import Role
from bayesgp.data.training import Training
from bayesgp.model.builder import build
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.model.numeric.reduced import Reduced
from bayesgp.model.reading import read_model, recipe_of
from bayesgp.solvers.base import Solver, log_normal
from bayesgp.solvers.vecchia.solver import Vecchia
from bayesgp.storage.container import Contents
from bayesgp.storage.saving import theta_layout


def without_cells(contents: Contents) -> dict[str, Any]:
    """Return the description, still encoded, with a mark in place of a solver that no longer exists."""
    description = contents.description
    retired = contents.version < 3 and (description["solver"] or {}).get("class") == "solvers.Local"
    return description | {"solver": "cells"} if retired else description


def saved_solver(contents: Contents, process: Process) -> Solver:
    """Return the fit's solver. Cells approximated the exact GP's evidence, so their θ suits Vecchia's too."""
    if (solver := contents.description["solver"]) != "cells":
        return solver or process.solver
    warnings.warn(
        "The fit was saved with the earlier default solver for large tables. Its hyperparameters and "
        "criteria are as saved, but it now predicts with the Vecchia solver, so its predictions can differ.",
        stacklevel=6,
    )
    return Vecchia().prepare(*process.arguments(contents.arrays["theta"][0, 0]), np.random.default_rng(0))


def upgrade(contents: Contents) -> None:
    """Bring the description and the groups up to the present format, as far as that needs no model."""
    groups, stored, _, version = contents
    if version < 2:
        count = len(stored["columns"])
        stored |= {"zones": [None] * count, "unseen": [()] * count, "known": None, "classes": ()}
        stored["likelihood"] = ["Gaussian"]
    if version < 3:
        # "UTC" was also written for a file's naive times, and for zones without a name.
        stored["zones"] = [None if zone == "UTC" else zone for zone in stored["zones"]]
        stored |= {"integrated": [], "observed": None, "calendar": False}
        replicates = groups.get("posterior_predictive")
        if replicates is not None and replicates.attrs.get("inference_library") == "bayesgp":
            groups["loo_predictive"] = groups.pop("posterior_predictive")


def as_fitted(contents: Contents, model: Any, gp: Any) -> tuple[Any, Problem]:
    """Read a model that has been built again, with fixed whatever the saved fit did not learn."""
    _, stored, arrays, version = contents
    problem = read_model(model, gp, stored["observed"], stored["integrated"])
    averaged = version < 3 and "slope" in dict(stored["theta"]) and not problem.process.likelihood.discrete
    if averaged and recipe_of(model):
        _drop_level(contents)
    if theta_layout(problem.process) == stored["theta"]:
        return model, problem
    learned, prior = dict(stored["theta"]), problem.prior
    if recipe := recipe_of(model):
        # Format 1 learned fewer amplitudes in a product.
        scales = (s for s in recipe["kernel"].slots() if s.role in (Role.AMPLITUDE, Role.FACTOR))
        fixed = {s.name: 1.0 for s in scales if s.value is None and s.name not in learned}
        if recipe["mean"] == "linear" and "mean" not in learned:
            fixed["intercept"] = problem.scales.y_center
        model = build(problem.process.data, **recipe | {"override": fixed | recipe["override"]})
        return model, read_model(model, integrate=stored["integrated"])
    # A pm.gp covariance may now be split into other kernels. The covariance itself is checked afterwards.
    if isinstance(problem.process, Reduced) and arrays["unconstrained"].shape[-1] == len(prior.initial):
        stored["theta"] = theta_layout(problem.process)
        arrays["theta"] = np.apply_along_axis(prior.theta, -1, arrays["unconstrained"])
        arrays["optimum_theta"] = np.apply_along_axis(prior.theta, -1, arrays["optimum_unconstrained"])
    return model, problem


def _drop_level(contents: Contents) -> None:
    """Before format 3, θ held the average of y as a linear mean's level. It becomes a fixed intercept."""
    layout, arrays = contents.description["theta"], contents.arrays
    place = [name for name, _ in layout].index("mean")
    for name in ("theta", "optimum_theta"):
        arrays[name] = np.delete(arrays[name], sum(size for _, size in layout[:place]), axis=-1)
    del layout[place]


def keeps_inputs(contents: Contents, process: Process) -> bool:
    """Whether the inputs are laid out as they were saved. A pm.gp model's changed in format 3."""
    return contents.version > 2 or not isinstance(process, Reduced)


def has_revised_prior(contents: Contents, data: Training) -> bool:
    """Whether the library's priors for these rows have changed since: since format 3 they follow clusters."""
    return contents.version < 3 and bool(data.clustering().any())


def add_cavities(contents: Contents, process: Process) -> None:
    """Format 1 held the leave-one-out residuals and variances of y. Turn them into the moments of f."""
    arrays = contents.arrays
    if contents.version > 1:
        return
    residual, variance = arrays.pop("loo_residual"), arrays["loo_variance"]
    arrays |= {"loo_mean": residual, "loo_log_density": log_normal(residual, variance)}
    if residual.size:
        noise = [
            [process.setting(t).placed.sites(process.data.y).variance for t in c] for c in arrays["theta"]
        ]
        arrays["loo_mean"] = process.data.y - residual
        arrays["loo_variance"] = variance - np.reshape(noise, (*variance.shape[:2], -1))
