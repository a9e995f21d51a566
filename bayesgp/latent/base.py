"""The protocol between the integration of the function and the layers above it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood, Sites
from bayesgp.solvers.base import Conditioned, Solver, log_normal


class Setting(NamedTuple):
    """A GP on its rows, at given hyperparameters."""

    solver: Solver
    kernel: Kernel
    likelihood: Likelihood
    #: The centered inputs.
    X: Array
    y: Array
    #: The prior mean of f, one or per row.
    mean: Any
    #: A variance that the training rows' f has besides the kernel's, one or per row.
    nugget: Any = 0.0

    @property
    def placed(self) -> Likelihood:
        """The likelihood at these rows."""
        return self.likelihood.at(self.X)

    def as_normal(self) -> tuple[Kernel, Array, Array, Array]:
        """Return what a solver takes: the kernel, the inputs, and the sites' residuals and variances."""
        sites = self.placed.sites(self.y)
        return (
            self.kernel,
            self.X,
            sites.value - self.mean,
            np.full(len(self.y), self.nugget) + sites.variance,
        )


class Slopes(NamedTuple):
    """The derivatives of a criterion."""

    #: For the kernel's slots, flat.
    kernel: Array
    #: For each of the likelihood's slots; by row if the slot is one value, or one per row.
    likelihood: Sequence[Array]
    #: For each row's prior mean.
    mean: Array
    #: For `Solver.free`, if there is any.
    solver: Array | None = None
    #: For each row's `Setting.nugget`.
    nugget: Any = None


class Cavities(NamedTuple):
    """Each row's f given all other rows, which is normal, and the log density that this gives to its y."""

    mean: Array
    variance: Array
    log_density: Array


class Posterior(ABC):
    """The function given the rows and the hyperparameters."""

    #: The largest variance that had to be added to the diagonal.
    jitter: float = 0.0

    @property
    @abstractmethod
    def function(self) -> Conditioned:
        """The zero-mean GP given the sites, which predicts f less its prior mean."""

    @property
    @abstractmethod
    def sites(self) -> Sites:
        """The normal observations of f that stand for the rows. A variance can be negative."""

    @property
    def definite(self) -> "Posterior":
        """The nearest posterior without negative sites, which stays proper whichever rows are left out."""
        return self

    @abstractmethod
    def value(self, criterion: str) -> float:
        """Evaluate "nle", "nlp_loo" or, unless the likelihood lacks it, a squared error."""

    @abstractmethod
    def gradient(self, criterion: str) -> Slopes:
        """Differentiate `value`."""

    @abstractmethod
    def cavities(self) -> Cavities:
        """Leave each row out."""

    def offsets(self) -> Array:
        """Return how much more each row's y scores, given the other rows, than its site does."""
        return self.cavities().log_density - log_normal(*self.function.leave_one_out())

    def leave_groups_out(self, groups: Sequence[Index]) -> Array:
        """Return each group's joint log density given all other rows."""
        definite = self.definite
        offsets = definite.offsets()
        return definite.function.leave_groups_out(groups) + [offsets[rows].sum() for rows in groups]

    def cross_covariance(self, X: Array) -> Array:
        """Return the covariance of what `function` predicts at each row of `X` with each training row's f."""
        if not len(X):
            # BLAS takes no empty matrix.
            return np.empty((0, len(self.sites.variance)))
        return self.function.gains(X).T * self.sites.variance


#: What propagation can go on from: the posterior at nearby hyperparameters, or the cavities at these.
type Near = Posterior | Cavities | None
