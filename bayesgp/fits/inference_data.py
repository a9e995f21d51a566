"""A fit as ArviZ groups."""

from typing import Any

import numpy as np
import xarray as xr

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp._version import __version__
from bayesgp.data.training import Training
from bayesgp.fits.guarded_group import LeaveOneOutGroup
from bayesgp.fits.predictive import Part, draw_each
from bayesgp.fits.predictor import row_coordinate
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.model.priors.base import RAW

SAMPLE = ("chain", "draw")


def standardized_names(model: Any, problem: Problem) -> list[str]:
    """Name the free variables that `gp_model` or a prior made, each the twin of one in the user's units."""
    raw = (name for name in problem.prior.structure.free if name.endswith(RAW))
    return [name for name in raw if problem.relative or hasattr(model[name].tag, "standardized")]


def named_draws(model: Any, problem: Problem, u: Array, uses_prior: bool = True) -> xr.Dataset:
    """Return the variables that a user reads, at each u, by chain and draw."""
    hidden = standardized_names(model, problem)
    return _draws(
        model, problem, u, uses_prior, [n for n in problem.prior.structure.reported if n not in hidden]
    )


def with_free_variables(posterior: xr.Dataset, model: Any, estimate: Estimate) -> xr.Dataset:
    """Add the standardized variables. Without them, PyMC would draw them from the prior."""
    names = standardized_names(model, estimate.problem)
    return posterior.assign(_draws(model, estimate.problem, estimate.u, estimate.uses_prior, names))


def without_free_variables(posterior: xr.Dataset, model: Any, problem: Problem) -> xr.Dataset:
    """Undo `with_free_variables`."""
    hidden = standardized_names(model, problem)
    shown = posterior.drop_vars(hidden, errors="ignore")
    return shown.drop_dims([dim for dim in shown.dims if str(dim).rpartition("_dim_")[0] in hidden])


def _draws(model: Any, problem: Problem, u: Array, uses_prior: bool, names: list[str]) -> xr.Dataset:
    structure = problem.prior.structure
    reports = [problem.prior.report(point) for chain in u for point in chain]
    variables, coords = {}, {"chain": np.arange(u.shape[0]), "draw": np.arange(u.shape[1])}
    for name in names:
        # Only the ignored prior could inform such a variable.
        if not (uses_prior or name in structure.informed):
            continue
        values = np.array([report[name] for report in reports])
        given = model.named_vars_to_dims.get(name) or [None] * (values.ndim - 1)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
        for dim, size in zip(dims, values.shape[1:], strict=True):
            labels = problem.process.coords.get(dim, model.coords.get(dim))
            coords[dim] = np.arange(size) if labels is None else np.asarray(labels)
        variables[name] = ((*SAMPLE, *dims), values.reshape(u.shape[:2] + values.shape[1:]))
    return xr.Dataset(variables, coords=coords)


def by_row(name: str, values: Array, data: Training) -> xr.Dataset:
    """Label one value per training row, by chain and draw if it has those axes."""
    # ArviZ aligns on this coordinate, so it must be unique.
    coords = {"row": row_coordinate(data.labels) if data.labels.is_unique else np.arange(len(data.y))}
    coords |= {dim: np.arange(size) for dim, size in zip(SAMPLE, values.shape[:-1], strict=False)}
    return xr.Dataset({name: ((*SAMPLE[: values.ndim - 1], "row"), values)}, coords=coords)


def cavity_part(process: Process, theta: Array, terms: DrawTerms, picks: Any = slice(None)) -> Part:
    """Return p(yᵢ | y₋ᵢ, θ) for some of all chains' draws, with equal weights."""
    theta, mean, variance = (np.concatenate(draws)[picks] for draws in (theta, terms.mean, terms.variance))
    return Part.of(1 / len(theta), mean, variance, [process.setting(point).placed for point in theta])


def leave_one_out_groups(
    name: str, process: Process, theta: Array, terms: DrawTerms, seed: int
) -> dict[str, xr.Dataset]:
    """Return the pointwise log likelihood and replicates, both from p(yᵢ | y₋ᵢ, θ)."""
    draws = draw_each(cavity_part(process, theta, terms), Run(seed).rng("pointwise replicates"))
    return {
        "log_likelihood": by_row(name, terms.log_density.copy(), process.data),
        "posterior_predictive": by_row(name, draws.reshape(terms.mean.shape), process.data),
    }


def build_tree(
    model: Any, estimate: Estimate, posterior: xr.Dataset, theta: Array, terms: DrawTerms, seed: int
) -> xr.DataTree:
    """Assemble the groups."""
    process, name = estimate.problem.process, model.observed_RVs[0].name
    groups = {
        "posterior": with_free_variables(posterior.copy(deep=True), model, estimate),
        "observed_data": by_row(name, process.data.y.copy(), process.data),
    }
    if estimate.sample_stats:
        stats = {key: (SAMPLE, values) for key, values in estimate.sample_stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, coords={dim: posterior[dim] for dim in SAMPLE})
    # A point fit's terms have seen the rows that they score; with them, ArviZ would report a flattering elpd.
    if terms.nle.size > 1 and "loo" in process.gives:
        groups |= leave_one_out_groups(name, process, theta, terms, seed)
    for group in groups.values():
        group.attrs.update(inference_library="bayesgp", inference_library_version=__version__)
    return as_tree(groups)


def as_tree(groups: dict[str, xr.Dataset]) -> xr.DataTree:
    """Join a fit's groups, guarding those that hold leave-one-out terms."""
    tree = xr.DataTree.from_dict(groups)
    for name in ("log_likelihood", "posterior_predictive"):
        # What PyMC has since put in their place is joint, and has PyMC's name on it.
        if name in groups and groups[name].attrs.get("inference_library") == "bayesgp":
            tree[name] = LeaveOneOutGroup(groups[name])
    return tree
