"""The posterior of the variables that were integrated out."""

from typing import Any, cast

import numpy as np
import xarray as xr
from scipy.special import ndtri
from scipy.stats import qmc

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array
from bayesgp.fits.ensemble import covariance_root
from bayesgp.fits.inference_data import labelled
from bayesgp.methods.base import Estimate
from bayesgp.model.numeric.integrated import Integrated


def latent_draws(model: Any, estimate: Estimate, theta: Array, seed: int, count: int = 1) -> xr.Dataset:
    """Draw them `count` times for each draw of θ, by chain and draw. A count of 0 takes their mean."""
    problem, rng = estimate.problem, Run(seed).rng("integrated variables")
    process, integrated, near = problem.process, cast(Integrated, problem.integrated), None
    reports: list[list[dict[str, Any]]] = [[] for _ in theta]
    with blas_threads(process.seconds):
        for chain, draw in np.ndindex(theta.shape[:2]):
            near = process.condition(theta[chain, draw], near)
            mean, covariance = integrated.weights(process, theta[chain, draw], estimate.u[chain, draw], near)
            weights = mean + _normal(count, len(mean), rng) @ covariance_root(covariance).T
            reports[chain] += [integrated.report(z, estimate.u[chain, draw]) for z in weights]
    return labelled(model, problem, reports, integrated.reported)


def _normal(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return standard normal vectors; many are spread evenly, so that their quantiles are nearly exact."""
    if count > 1:
        return ndtri(qmc.Sobol(size, rng=rng).random(count))
    return count * rng.normal(size=(1, size))
