"""Bounds on the probabilities of unordered classes, which are found by drawing the classes' functions."""

from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.fits.ensemble import Ensemble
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
            matrix, posterior = new.encode(process, rows)[0], None
            for component in components:
                posterior, size = component.condition(posterior), int(np.ceil(_DRAWS * component.weight))
                mean, covariance = component.by_class(posterior, matrix)
                variances, axes = np.linalg.eigh(covariance)
                root = axes * np.sqrt(np.maximum(variances, 0.0))[:, None] @ axes.mT
                f = mean + np.einsum("ijk,dk->dij", root, rng.normal(size=(size, count)))
                draws.append(process.likelihood.response(f))
                weights += [component.weight / size] * size
        chances, levels = np.vstack(draws), ((1 - prob) / 2, (1 + prob) / 2, 0.5)
        variance = np.average((chances - np.average(chances, 0, weights)) ** 2, 0, weights)
        bounds = np.quantile(chances, levels, axis=0, weights=weights, method="inverted_cdf")
        found.append([np.sqrt(variance), *bounds])
    return np.hstack(found)
