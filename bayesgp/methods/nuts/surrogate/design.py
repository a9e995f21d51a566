"""The points at which the evidence and its gradient are known."""

import numpy as np
from scipy import stats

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

    def add(self, points: Array) -> None:
        """Evaluate points, and keep those that are not far too low."""
        values, gradients = gradients_at(self.evidence, points, self._run)
        prior = self.evidence.problem.prior
        # The log posterior, relative to the mode's.
        heights = np.array([prior.log_density(u)[0] for u in points]) - values - self._top
        kept = heights > -_DEEPEST * self.depth
        self.u, self.gradients = np.r_[self.u, points[kept]], np.r_[self.gradients, -gradients[kept]]
        self.values, self._heights = np.r_[self.values, -values[kept]], np.r_[self._heights, heights[kept]]
