"""Which new rows lie where there are no data: beyond an input's range, in a hole, or off a correlation."""

import numpy as np
from scipy.spatial import KDTree

from bayesgp._types import Array

#: A row is near if it is within this share of an input's range, as a short forecast is.
_MARGIN = 0.25
#: A hole's least radius, in standard deviations. The tails of a normal sample have smaller ones by chance.
_LEAST_HOLE = 0.5


class Region:
    """Where the training rows are.

    A row is in a hole if it is over twice as far from them as 95% of them are from their nearest neighbor.
    Distances are Mahalanobis's, so a step across a correlation counts for more than a step along it.
    """

    def __init__(self, X: Array) -> None:
        self._low, self._high = X.min(axis=0), X.max(axis=0)
        self._center, sd = X.mean(axis=0), np.where(self._high > self._low, X.std(axis=0), 1.0)
        z = (X - self._center) / sd
        variances, axes = np.linalg.eigh(z.T @ z / len(z))
        # Few rows in many columns seem thin by chance, and no sum of columns is exact beyond its rounding.
        self._whitener = axes / sd[:, None] / np.sqrt(variances + (X.shape[1] / len(X)) ** 2 + 1e-4)
        points = self._whitened(np.unique(X, axis=0))
        self._tree = KDTree(points)
        gaps = self._tree.query(points[:: 1 + len(points) // 500], k=2)[0][:, 1]
        self._radius = max(2 * np.quantile(gaps, 0.95, method="nearest"), _LEAST_HOLE)

    def _whitened(self, X: Array) -> Array:
        return (X - self._center) @ self._whitener

    def excludes(self, X: Array) -> np.ndarray:
        """Mark the rows that are far outside."""
        inside = np.clip(X, self._low, self._high)
        outside = (np.abs(X - inside) > _MARGIN * (self._high - self._low)).any(axis=1)
        points, doubtful = self._whitened(inside), np.flatnonzero(~outside)
        # Any near row clears a new one, and a rough search nearly always finds one at once.
        doubtful = doubtful[self._tree.query(points[doubtful], eps=100.0)[0] > self._radius]
        outside[doubtful] = np.isinf(self._tree.query(points[doubtful], distance_upper_bound=self._radius)[0])
        return outside
