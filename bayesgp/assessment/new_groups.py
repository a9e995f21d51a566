"""The joint density of groups of new rows."""

from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array, Index
from bayesgp.fits.ensemble import Ensemble
from bayesgp.kernels.base import Kernel
from bayesgp.latent.base import Setting
from bayesgp.latent.propagation import MAX_ROWS, Propagated
from bayesgp.likelihoods.base import Conjugate, Likelihood
from bayesgp.model.assembly import known_noise
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import LOG_2PI, Solver


def joint_log_density(ensemble: Ensemble, X: Any, y: Array, groups: list[Index], noise: Any = True) -> Array:
    """Return each group's log density given the training rows. Its rows share one draw of the function."""
    if (largest := max(map(len, groups))) > MAX_ROWS:
        raise ValueError(
            f"A group of validation rows is scored jointly, up to {MAX_ROWS:,} rows, not {largest:,}. Use "
            "smaller groups."
        )
    new, found, weights = ensemble.rows(X), [], []
    noise = bool(noise) if isinstance(noise, bool | np.bool_) else known_noise(noise, X, new.labels)
    for process, components in ensemble.members.items():
        (matrix, known), posterior = new.encode(process), None
        for rows in groups:
            process.data.encoder.require_one_unseen(new.frame(process).iloc[rows])
        with blas_threads(process.seconds):
            for component in components:
                posterior = component.condition(posterior)
                mean, likelihood = (
                    component.moments(posterior, matrix)[0],
                    component.likelihood(matrix, known, noise),
                )
                kernel, densities = process.function_kernel(component.theta), []
                for rows in groups:
                    covariance = posterior.function.covariance(process.inputs(matrix[rows]), kernel)
                    densities.append(_log_density(_at(likelihood, rows), y[rows], mean[rows], covariance))
                found.append(densities)
                weights.append([component.weight])
    return logsumexp(found, axis=0, b=weights)


def _at(likelihood: Likelihood, rows: Index) -> Likelihood:
    return likelihood.map(lambda value: value[rows] if np.ndim(value) else value)


class _Known(NamedTuple):
    """Stands in for a solver, where the covariance is at hand."""

    covariance: Array

    def matrix(self, kernel: Any, X: Array) -> tuple[Array, None]:
        return self.covariance, None


def _log_density(likelihood: Likelihood, y: Array, mean: Array, covariance: Array) -> float:
    """Return log p(y) for f ~ N(mean, covariance): exactly for normal noise, else by propagation."""
    alone = likelihood.log_predictive(y, mean, covariance.diagonal()).sum()
    if len(y) == 1 or alone == -np.inf:
        return alone
    if not isinstance(likelihood, Conjugate):
        solver, kernel = cast(Solver, _Known(covariance)), cast(Kernel, None)
        return -Propagated(Setting(solver, kernel, likelihood, np.empty((len(y), 0)), y, mean)).value("nle")
    sites = likelihood.sites(y)
    root = np.tril(cholesky.factorize(lambda: covariance.copy().T, np.zeros(len(y)) + sites.variance)[0])
    white = solve_triangular(root, sites.value - mean, lower=True)
    return np.sum(sites.offset) - np.log(root.diagonal()).sum() - 0.5 * (white @ white + len(y) * LOG_2PI)
