"""The curve of a population, from which the levels of a `Group` are a sample."""

import numpy as np

from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.explain.members import Member
from bayesgp.fits.ensemble import Component
from bayesgp.kernels import SE
from bayesgp.latent.choose import condition
from bayesgp.model.numeric.process import measure

#: The code of a level that no training row has.
NEW_LEVEL = -1.0


class Population(Member):
    """A GP as the expected y of a new level of the groups in the matrix columns `pooled`.

    There f = h + e, where all levels share h, and e is the level's own. The curve is E[y | h], so e enters as
    a variance under the link, and only the uncertainty of h enters the band.
    """

    def __init__(self, member: Member, pooled: tuple[int, ...], plug_in: bool) -> None:
        super().__init__(member.component, member.posterior)
        slots, process = self.kernel.slots(), self.process
        own = [not slot.per_column and not set(pooled).isdisjoint(slot.columns or ()) for slot in slots]
        self._shared = self.kernel.bind([0.0 if o else s.value for s, o in zip(slots, own, strict=True)])
        self.band_kernel = self._shared
        if plug_in:
            # The mean was estimated from these few levels. A constant with a wide prior restores its error.
            level = SE(1e100, 10 * measure(process.data, process.likelihood).y_scale)
            setting = process.setting(self.component.theta)
            self.band_gp = condition(setting._replace(kernel=setting.kernel + level)).function
            self.band_kernel = self._shared + level

    def band_covariance(self, moved: Array) -> Array:
        """Return the posterior covariance of h."""
        return self.band_gp.covariance(moved, self.band_kernel)

    def own_variance(self, moved: Array) -> Array:
        """Return the variance of e."""
        return np.maximum(self.kernel.diagonal(moved)[0] - self._shared.diagonal(moved)[0], 0.0)


def is_plug_in(components: list[Component]) -> bool:
    """Whether a fit's mean is one estimate from y: neither given, nor drawn, nor integrated out."""
    process = components[0].process
    if process.features(components[0].theta):
        return False
    spans = [span for i, span in process.spans.items() if process.slots[i].role is Role.MEAN]
    return any(not np.ptp([each.theta[span] for each in components], axis=0).any() for span in spans)
