"""Classes without an order, by nested expectation propagation (Riihimäki, Jylänki & Vehtari, 2013).

A row's class beats each of its rivals. Given the winner's noise, those are independent probit events, so the
model is a GP classifier with one observation for each row and rival. `Propagated` fits that as any other, and
`Contrasts` does its linear algebra. The posterior keeps all covariances between classes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.latent.base import Cavities, Posterior, Setting, Slopes
from bayesgp.latent.propagation import Propagated
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.categorical import Categorical, indicator_moments, indicators
from bayesgp.solvers.base import Conditioned, Solver, log_normal
from bayesgp.solvers.contrasts import Contrasts


class _Rivals(NamedTuple):
    """What `Propagated` asks of a solver."""

    X: Array
    own: np.ndarray
    nugget: Any
    local: bool = False

    def conditioner(self, kernel: Kernel, repeated: Array) -> Callable[[Array, Array], Conditioned]:
        return partial(Contrasts, kernel, self.X, kernel.block(self.X, self.X), self.own, self.nugget)


class Multinomial(Propagated):
    """The posterior of all classes' functions. Its `Cavities` hold `indicator_moments`, by row and class."""

    def __init__(self, setting: Setting, near: Posterior | None = None, rough: bool = False) -> None:
        count = cast(Categorical, setting.likelihood).count
        self._own = indicators(setting.y, count)
        #: Where each row's observations lie.
        self._places = np.arange(len(setting.y) * (count - 1)).reshape(-1, count - 1)
        solver = cast(Solver, _Rivals(setting.X, self._own, setting.nugget))
        X = np.repeat(setting.X, count - 1, axis=0)
        super().__init__(Setting(solver, setting.kernel, Bernoulli(), X, np.zeros(len(X)), 0.0), near, rough)

    def offsets(self) -> Array:
        """Return how much more each observation scores, given the others, than its site does."""
        return super().cavities().log_density - log_normal(*self.function.leave_one_out())

    def value(self, criterion: str) -> float:
        """Evaluate "nle" or "nlp_loo"."""
        return super().value(criterion) if criterion == "nle" else -float(self.cavities().log_density.sum())

    def gradient(self, criterion: str) -> Slopes:
        """Differentiate "nle", which is stationary in the sites."""
        if criterion != "nle":
            raise ValueError(
                "A categorical fit needs the evidence as its criterion. Use 'map', 'ml', 'laplace' or 'nuts'."
            )
        nugget = cast(Contrasts, self.function).by_variance().sum(axis=1)
        return Slopes(self.function.nle_gradient().kernel, [], np.zeros(len(nugget)), nugget=nugget)

    def cavities(self) -> Cavities:
        """Leave out all the sites of each row."""
        chances, spreads = indicator_moments(*self._left_out(np.c_[: len(self._own)]))
        return Cavities(chances, spreads, np.log(chances[self._own]))

    def leave_groups_out(self, groups: Sequence[Index]) -> Array:
        """Return each group's joint log probability given all other rows."""
        return super().leave_groups_out([self._places[rows].ravel() for rows in groups])

    def without(self, groups: Sequence[Index]) -> Cavities:
        """Return the moments of each row without its group, and the groups' joint log probabilities."""
        means, covariances = zip(*(self._left_out(rows[None]) for rows in groups), strict=True)
        chances, spreads = indicator_moments(np.vstack(means), np.vstack(covariances))
        return Cavities(chances, spreads, self.leave_groups_out(groups))

    def _left_out(self, groups: Index) -> tuple[Array, Array]:
        """Return each row's mean and covariance of the functions less its own class's, without its group."""
        own, width = self._own[groups.ravel()], self._places.shape[1]
        at, (value, variance, _) = self._places[groups].reshape(len(groups), -1), self.sites
        spread = np.linalg.inv(cast(Contrasts, self.function).block(at))
        mean, covariance = np.zeros(own.shape), np.zeros((*own.shape, width + 1))
        mean[~own] = (value[at] - np.einsum("gij,gj->gi", spread, self.function.weights[at])).ravel()
        # Less the sites' noise and the winner's, this is the covariance of the differences.
        spread -= variance[at][..., None] * np.eye(at.shape[1]) + 1
        by_row = np.einsum("gijik->gijk", spread.reshape(*groups.shape, width, -1, width))
        covariance[~own[:, None] & ~own[..., None]] = by_row.ravel()
        return mean, covariance
