"""Normal noise, on y or on a transform of it: the solver's own GP, and a Jacobian."""

import numpy as np

from bayesgp.latent.base import Cavities, Posterior, Setting, Slopes
from bayesgp.likelihoods.base import Sites
from bayesgp.solvers.base import Conditioned, Gradient, log_normal

# The criteria that count the Jacobian.
_DENSITIES = ("nle", "nlp_loo")


class Solved(Posterior):
    """The exact posterior, as far as the solver is exact."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._sites = setting, setting.placed.sites(setting.y)
        variance = np.full(len(setting.y), setting.nugget) + self._sites.variance
        residual = self._sites.value - setting.mean
        self._function = setting.solver.condition(setting.kernel, setting.X, residual, variance)
        self.jitter = self._function.jitter

    @property
    def function(self) -> Conditioned:
        """The solver's GP."""
        return self._function

    @property
    def sites(self) -> Sites:
        """The likelihood's own."""
        return self._sites

    def value(self, criterion: str) -> float:
        """Evaluate a criterion."""
        value, offset = self._function.value(criterion), self._sites.offset
        return value - offset.sum() if isinstance(offset, np.ndarray) and criterion in _DENSITIES else value

    def gradient(self, criterion: str) -> Slopes:
        """Differentiate a criterion."""
        return through_sites(self._setting, self._function.gradient(criterion), criterion in _DENSITIES)

    def cavities(self) -> Cavities:
        """Leave each row out."""
        (residual, variance), sites = self._function.leave_one_out(), self._sites
        log_density = log_normal(residual, variance) + sites.offset
        return Cavities(sites.value - residual, variance - sites.variance, log_density)


def through_sites(setting: Setting, gradient: Gradient, jacobian: bool) -> Slopes:
    """Carry a solver's gradient through a conjugate likelihood."""
    cotangent = Sites(gradient.residual, gradient.variance, -float(jacobian))
    likelihood = setting.likelihood.pull_back(setting.y, setting.X, cotangent)
    return Slopes(gradient.kernel, likelihood, -gradient.residual, gradient.solver, gradient.variance)
