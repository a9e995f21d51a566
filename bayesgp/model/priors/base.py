"""What every prior provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayesgp._types import Array
from bayesgp.data.reading import training_set
from bayesgp.data.tables import as_frame, per_row
from bayesgp.data.training import require_varying
from bayesgp.model.priors.vector import NormalsRV, towards_clusters

#: Ends the names of the variables that live on the standardized scale.
RAW = "_raw"


@dataclass(frozen=True)
class Prior(ABC):
    """A recipe for hyperpriors, relative to the spread of the data.

    Pass it to `gp_model`, or call its methods inside your own model.

    Parameters
    ----------
    strength : float, default 1
        Larger values regularize the lengthscales more.
    """

    strength: float = 1.0

    #: Mean and sd of the log amplitude and log noise, for a standardized y.
    _AMPLITUDE: ClassVar[tuple[float, float]] = (0.5, 1.25)
    _NOISE: ClassVar[tuple[float, float]] = (-0.75, 1.1)

    def __post_init__(self) -> None:
        if not isinstance(self.strength, Real) or not 0 < self.strength < np.inf:
            raise ValueError(f"strength must be a positive number, not {self.strength!r}.")
        object.__setattr__(self, "strength", float(self.strength))

    def lengthscale(self, name: str, X: Any, *, ard: bool = True) -> Any:
        """Add lengthscales to the current model.

        Parameters
        ----------
        name : str
        X : array_like or table
            The inputs that the kernel will see.
        ard : bool, default True
            If False, all lengthscales are one multiple of their column's standard deviation.

        Returns
        -------
        TensorVariable
            One lengthscale per column, in that column's units.
        """
        data = training_set(X, np.zeros(len(as_frame(X)[0])))
        scale = data.scales().x_scale
        return _reported(name, scale * self._standardized(name, data.clustering(), ard, len(scale)))

    def amplitude(self, name: str, y: Any) -> Any:
        """Add the function's standard deviation, in the units of `y`, to the current model."""
        return _reported(name, _spread(y) * self._amplitude(name))

    def noise(self, name: str, y: Any) -> Any:
        """Add the noise's standard deviation, in the units of `y`, to the current model."""
        return _reported(name, _spread(y) * self._noise(name))

    @abstractmethod
    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        """Return `size` lengthscales for `width` standardized inputs."""

    def _standardized(self, name: str, clustering: Array, ard: bool, width: int) -> Any:
        """Return the lengthscales of standardized inputs, given each one's `Training.clustering`."""
        clustering = clustering if ard else clustering.max(keepdims=True)
        if clustering.any():
            return self._clustered(name, clustering, width)
        return self._lengthscale(name, len(clustering), width)

    def _clustered(self, name: str, clustering: Array, width: int) -> Any:
        """Widen the prior of each clustered input, to span both its spread and the scale within clusters."""
        center, (shift, stretch) = typical_log_lengthscale(width), towards_clusters(clustering)
        usual = pt.log(self._lengthscale(name, len(clustering), width))
        return pt.exp(center + shift / 2 + stretch * (usual - center))

    def _amplitude(self, name: str) -> Any:
        return add_log_normal(name, *self._AMPLITUDE)

    def _noise(self, name: str) -> Any:
        return add_log_normal(name, *self._NOISE)


def _reported(name: str, value: Any) -> Any:
    """Add a variable in the user's units, and mark those it is made of: a user's may end in `RAW` too."""
    for variable in ancestors([value]):
        if (variable.name or "").endswith(RAW):
            variable.tag.standardized = True
    return pm.Deterministic(name, value)


def add_log_normal(name: str, mu: float, sigma: float, shape: tuple[int, ...] = ()) -> Any:
    """Add a log-normal variable through its logarithm."""
    return pt.exp(pm.Normal(name + RAW, mu, sigma, shape=shape))


def add_log_normals(name: str, mu: float, sigma: float, clustering: Array) -> Any:
    """Add a log-normal length for each input; that of a clustered input may also be far shorter."""
    if not clustering.any():
        return add_log_normal(name, mu, sigma, clustering.shape)
    return pt.exp(NormalsRV.add(name + RAW, mu, sigma, len(clustering), clustering))


def typical_log_lengthscale(width: int) -> float:
    """Distances between rows grow as √width; lengthscales must too, or every row is alone."""
    return 0.5 * float(np.log(width)) + 0.8


def _spread(y: Any) -> float:
    values = per_row(y, "y", None, as_frame(y)[0].index)
    require_varying(values)
    return float(values.std())
