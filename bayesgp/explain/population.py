"""The curve of a population, from which the levels of a `Group` are a sample."""

import numpy as np

from bayesgp._types import Array
from bayesgp.explain.members import Member
from bayesgp.kernels.combine import without_groups

#: The code of a level that no training row has.
NEW_LEVEL = -1.0


class Population(Member):
    """A GP as the expected y of a new level of the groups in the matrix columns `pooled`.

    There f = h + e, where all levels share h, and e is the level's own. The curve is E[y | h], so e enters as
    a variance under the link, and only the uncertainty of h enters the band.
    """

    def __init__(self, member: Member, pooled: tuple[int, ...], plug_in: bool) -> None:
        super().__init__(member.component, member.posterior)
        self.band_kernel = self._shared = without_groups(self.kernel, pooled)
        if plug_in:
            # The mean was estimated from these few levels.
            self.band_gp, level = self.component.with_free_level()
            self.band_kernel = self._shared + level

    def band_covariance(self, moved: Array) -> Array:
        """Return the posterior covariance of h."""
        return self.band_gp.covariance(moved, self.band_kernel)

    def own_variance(self, moved: Array) -> Array:
        """Return the variance of e."""
        return np.maximum(self.kernel.diagonal(moved)[0] - self._shared.diagonal(moved)[0], 0.0)
