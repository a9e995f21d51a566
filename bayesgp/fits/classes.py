"""Bounds on the probabilities of unordered classes, which are found by drawing the classes' functions."""

from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.fits.ensemble import Ensemble, paired
from bayesgp.solvers.threads import spans

#: That many put a 5% quantile within a tenth of a standard deviation.
_DRAWS = 1000


def probability_summaries(ensemble: Ensemble, X: Any, prob: float) -> Array:
    """Return the sd, lower and upper bounds and median of each class's probability, by row and class."""
    new, found = ensemble.rows(X), []
    count = len(ensemble.components[0].process.data.classes)
    for rows in spans(len(new.labels), 4000 // count):
        # Each row gets the same numbers, so its answer does not depend on the other rows.
        rng, draws, weights = np.random.default_rng(0), [], []
        for process, components in ensemble.members.items():
            posterior = None
            for component, versions in paired(components, new.completions(process, rows)):
                posterior, size = component.condition(posterior), int(np.ceil(_DRAWS * component.weight))
                z = rng.normal(size=(max(size, len(versions)), count))
                for matrix, some in zip(versions, np.array_split(z, len(versions)), strict=True):
                    mean, covariance = component.by_class(posterior, matrix)
                    variances, axes = np.linalg.eigh(covariance)
                    root = axes * np.sqrt(np.maximum(variances, 0.0))[:, None] @ axes.mT
                    draws.append(process.likelihood.response(mean + np.einsum("ijk,dk->dij", root, some)))
                weights += [component.weight / len(z)] * len(z)
        chances, levels = np.vstack(draws), ((1 - prob) / 2, (1 + prob) / 2, 0.5)
        variance = np.average((chances - np.average(chances, 0, weights)) ** 2, 0, weights)
        bounds = np.quantile(chances, levels, axis=0, weights=weights, method="inverted_cdf")
        found.append([np.sqrt(variance), *bounds])
    return np.hstack(found)
