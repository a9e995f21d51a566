"""The joint density of groups of new rows."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array, Index
from bayesgp.fits.ensemble import Ensemble
from bayesgp.kernels.base import Leaf
from bayesgp.latent.base import Setting
from bayesgp.latent.choose import condition
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.censored import censor
from bayesgp.model.assembly import known_noise
from bayesgp.solvers.exact import Exact

#: A group's covariance is factorized for each draw, and under EP in each sweep.
_MOST_ROWS = 5000


def joint_log_density(
    ensemble: Ensemble, X: Any, y: Array, sides: Array | None, groups: list[Index], noise: Any = True
) -> Array:
    """Return each group's log density given the training rows. Its rows share one draw of the function."""
    if (largest := max(map(len, groups))) > _MOST_ROWS:
        raise ValueError(
            f"A group of validation rows is scored jointly, up to {_MOST_ROWS:,} rows, not {largest:,}. Use "
            "smaller groups."
        )
    new, found, weights = ensemble.rows(X), [], []
    noise = bool(noise) if isinstance(noise, bool | np.bool_) else known_noise(noise, X, new.labels)
    for process, components in ensemble.members.items():
        (matrix, known), posterior = new.complete(process), None
        for rows in groups:
            process.data.encoder.require_one_unseen(new.frame(process).iloc[rows])
        with blas_threads(process.seconds):
            for component in components:
                posterior = component.condition(posterior)
                mean = component.moments(posterior, matrix)[0]
                likelihood = censor(component.likelihood(matrix, known, noise), sides)
                kernel, densities = process.function_kernel(component.theta), []
                for rows in groups:
                    covariance = posterior.function.covariance(process.inputs(matrix[rows]), kernel)
                    own = likelihood.map(lambda value, rows=rows: value[rows] if np.ndim(value) else value)
                    densities.append(_evidence(own, y[rows], mean[rows], covariance))
                found.append(densities)
                weights.append([component.weight])
    return logsumexp(found, axis=0, b=weights)


class _Table(Leaf):
    """A given covariance, as a kernel of the rows' positions."""

    def __init__(self, covariance: Array) -> None:
        super().__init__(None, {"covariance": covariance})

    def _block(self, A: Array, B: Array) -> Any:
        return self._settings["covariance"][A.astype(int), B.T.astype(int)], None

    def _diagonal(self, A: Array) -> Any:
        return self._settings["covariance"].diagonal()[A[:, 0].astype(int)], None


def _evidence(likelihood: Likelihood, y: Array, mean: Array, covariance: Array) -> float:
    """Return log p(y) for f ~ N(mean, covariance), which is the evidence of a GP with that prior."""
    alone = likelihood.log_predictive(y, mean, covariance.diagonal()).sum()
    if len(y) == 1 or alone == -np.inf:
        return alone
    positions = np.arange(len(y), dtype=float)[:, None]
    return -condition(Setting(Exact(), _Table(covariance), likelihood, positions, y, mean)).value("nle")
