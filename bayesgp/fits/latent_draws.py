"""The posterior of the variables that were integrated out."""

from typing import Any, cast

import numpy as np
import xarray as xr
from scipy.special import ndtri
from scipy.stats import qmc

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array
from bayesgp.fits.inference_data import labelled
from bayesgp.latent.base import Cavities
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.model.numeric.integrated import Integrated
from bayesgp.solvers.cholesky import covariance_root


def latent_draws(
    model: Any, estimate: Estimate, theta: Array, terms: DrawTerms | None, seed: int, count: int
) -> xr.Dataset:
    """Draw them `count` times for each draw of θ, by chain and draw. A count of 0 takes their mean."""
    problem, rng = estimate.problem, Run(seed).rng("integrated variables")
    process, integrated = problem.process, cast(Integrated, problem.integrated)
    reports: list[list[dict[str, Any]]] = [[] for _ in theta]
    with blas_threads(process.seconds):
        for at in np.ndindex(theta.shape[:2]):
            # From its own cavities, propagation ends in one sweep.
            near = terms and Cavities(terms.mean[at], terms.variance[at], terms.log_density[at])
            mean, covariance = integrated.weights(process, theta[at], estimate.u[at], near)
            weights = mean + _normal(count, len(mean), rng) @ covariance_root(covariance).T
            reports[at[0]] += [integrated.report(z, estimate.u[at]) for z in weights]
    return labelled(model, problem, reports, integrated.reported)


def _normal(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return standard normal vectors; many are spread evenly, so that their quantiles are nearly exact."""
    if count > 1:
        return ndtri(qmc.Sobol(size, rng=rng).random(count))
    return count * rng.normal(size=(1, size))
