"""The variables that were integrated out, and the way back to their posterior. Needs no PyMC."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.latent.base import Near
from bayesgp.model.numeric.hyperprior import Layout, split
from bayesgp.model.numeric.process import Process
from bayesgp.model.numeric.program import Frozen
from bayesgp.solvers.cholesky import inverse_root


@dataclass(frozen=True, eq=False)
class Integrated:
    """Normal variables of the model, as a function of `size` standard normal weights z and of u.

    Attributes
    ----------
    names : tuple of str
    reported : tuple of str
        Those, and the deterministics that depend on them.
    """

    names: tuple[str, ...]
    reported: tuple[str, ...]
    size: int
    _report: Frozen
    #: Those of z and of u.
    _layouts: tuple[Layout, Layout]
    #: From u to the covariance of f at the training rows with z; None if the kernel's term "mean" has that.
    _design: Frozen | None
    #: Whether f is its mean plus that design times z, and nothing else.
    _whole: bool

    @property
    def tied_to_rows(self) -> bool:
        """Whether the way back knows only the model's own rows."""
        return self._design is not None

    def weights(self, process: Process, theta: Array, u: Array, near: Near) -> tuple[Array, Array]:
        """Return the posterior mean and covariance of z."""
        if self._design is None:
            return process.weights(theta, process.condition(theta, near))
        (A,), setting = self._design(*split(u, self._layouts[1])), process.setting(theta)
        if not self._whole:
            return process.condition(theta, near).function.project(lambda rows: A, np.eye(self.size))
        # In the weights' own space, where a wide prior cannot round the posterior away.
        exact = setting.likelihood.conjugate
        sites = setting.placed.sites(setting.y) if exact else process.condition(theta, near).sites
        U = (A.T / sites.variance).T
        covariance = (root := inverse_root(np.eye(self.size) + A.T @ U)).T @ root
        return covariance @ ((sites.value - setting.mean) @ U), covariance

    def report(self, z: Array, u: Array) -> dict[str, Any]:
        """Return the `reported` variables."""
        values = self._report(*split(z, self._layouts[0]), *split(u, self._layouts[1]))
        return dict(zip(self.reported, values, strict=True))
