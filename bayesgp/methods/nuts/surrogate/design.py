"""The points at which the evidence and its gradient are known."""

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.methods.batches import gradients_at
from bayesgp.optimize.mode import Mode
from bayesgp.optimize.objective import Objective

# In multiples of a design's depth: points lower than this are dropped.
_DEEPEST = 5


class Design:
    """Exact values and gradients of the log evidence, at points that the posterior might reach."""

    def __init__(self, mode: Mode, run: Run) -> None:
        self.evidence, self._run = Objective(mode.objective.problem), run
        size = len(mode.root)
        self._whiten = np.linalg.inv(mode.root).T
        self.u, self.gradients = np.empty((2, 0, size))
        self.values, self._heights = np.empty((2, 0))
        self._top = -mode.optima[0].value
        #: Points further below the mode are fitted loosely, or they would spoil the fit where it matters.
        self.depth = 5 + stats.chi2(size).isf(1e-3)

    def __len__(self) -> int:
        return len(self.u)

    @property
    def excess(self) -> Array:
        """How far each point lies below `depth`."""
        return np.maximum(-self._heights - self.depth, 0.0)

    def _height_of(self, points: Array, values: Array) -> Array:
        """Return the log posterior relative to the mode's, given the log evidence."""
        prior = self.evidence.problem.prior
        heights = values + np.array([prior.log_density(u)[0] for u in points]) - self._top
        return np.where(np.isfinite(heights), heights, -np.inf)

    def add(self, points: Array, retreats: int = 2) -> None:
        """Evaluate points. One that is far too low retreats towards a neighbor, to mark the cliff."""
        values, gradients = gradients_at(self.evidence, points, self._run)
        heights = self._height_of(points, -values)
        kept = heights > -_DEEPEST * self.depth
        self.u, self.gradients = np.r_[self.u, points[kept]], np.r_[self.gradients, -gradients[kept]]
        self.values, self._heights = np.r_[self.values, -values[kept]], np.r_[self._heights, heights[kept]]
        if retreats and (self.excess == 0).any() and not kept.all():
            lost = points[~kept]
            near = np.flatnonzero(self.excess == 0)
            nearest = near[cdist(lost @ self._whiten, self.u[near] @ self._whiten).argmin(axis=1)]
            above = self._heights[nearest]
            share = np.sqrt((above + self.depth) / (above - heights[~kept])).clip(0.2, 0.8)
            self.add(self.u[nearest] + share[:, None] * (lost - self.u[nearest]), retreats - 1)
