"""A fit as ArviZ groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp._version import __version__
from bayesgp.data.training import Training
from bayesgp.fits.ensemble import corrected_cavities
from bayesgp.fits.predictive import Part, draw_each
from bayesgp.fits.predictor import row_coordinate
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.model.priors.base import RAW

SAMPLE = ("chain", "draw")


def standardized_names(model: Any, problem: Problem) -> list[str]:
    """Name the free variables that `gp_model` or a prior made, each the twin of one in the user's units."""
    raw = (rv for rv in model.free_RVs if rv.name.endswith(RAW))
    return [rv.name for rv in raw if problem.relative or hasattr(rv.tag, "standardized")]


def readable(draws: xr.Dataset, model: Any, problem: Problem) -> xr.Dataset:
    """Leave the standardized variables out. Only PyMC needs them, or it would draw them from the prior."""
    hidden = standardized_names(model, problem)
    return draws[[name for name in draws.data_vars if name not in hidden]].assign_coords(
        {dim: draws[dim] for dim in SAMPLE}
    )


def hyperparameter_draws(model: Any, problem: Problem, u: Array, uses_prior: bool = True) -> xr.Dataset:
    """Return the model's variables at each u, by chain and draw."""
    structure = problem.prior.structure
    reports = [[problem.prior.report(point) for point in chain] for chain in u]
    # Only the ignored prior could inform the others.
    return labelled(
        model, problem, reports, [n for n in structure.reported if uses_prior or n in structure.informed]
    )


def named_draws(model: Any, problem: Problem, u: Array, uses_prior: bool = True) -> xr.Dataset:
    """Return the variables that a user reads, at each u, by chain and draw."""
    return readable(hyperparameter_draws(model, problem, u, uses_prior), model, problem)


def labelled(
    model: Any, problem: Problem, reports: list[list[dict[str, Any]]], names: Sequence[str]
) -> xr.Dataset:
    """Gather some variables from their values by chain and draw, with the model's dimensions."""
    variables, coords = {}, {"chain": np.arange(len(reports)), "draw": np.arange(len(reports[0]))}
    for name in names:
        values = np.array([[report[name] for report in chain] for chain in reports])
        given = model.named_vars_to_dims.get(name) or [None] * (values.ndim - 2)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
        for dim, size in zip(dims, values.shape[2:], strict=True):
            labels = problem.process.coords.get(dim, model.coords.get(dim))
            coords[dim] = np.arange(size) if labels is None else np.asarray(labels)
        variables[name] = ((*SAMPLE, *dims), values)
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
    part = Part.of(1 / len(theta), mean, variance, [process.setting(point).placed for point in theta])
    return corrected_cavities(part, process, theta, np.arange(mean.shape[1]))


def leave_one_out_groups(
    name: str, process: Process, theta: Array, terms: DrawTerms, seed: int
) -> dict[str, xr.Dataset]:
    """Return the pointwise log likelihood and replicates, both from p(yᵢ | y₋ᵢ, θ)."""
    draws = draw_each(cavity_part(process, theta, terms), Run(seed).rng("pointwise replicates"))
    return {
        "log_likelihood": by_row(name, terms.log_density.copy(), process.data),
        # Under the name posterior_predictive, ArviZ would take them for in-sample replicates.
        "loo_predictive": by_row(name, draws.reshape(terms.log_density.shape), process.data),
    }


def build_tree(
    estimate: Estimate, posterior: xr.Dataset, theta: Array, terms: DrawTerms, seed: int
) -> xr.DataTree:
    """Assemble the groups."""
    process, name = estimate.problem.process, estimate.problem.process.observed
    groups = {
        "posterior": posterior.copy(deep=True),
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
    return xr.DataTree.from_dict(groups)
