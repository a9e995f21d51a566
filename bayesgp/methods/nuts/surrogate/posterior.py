"""The density that NUTS samples in place of the posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.methods.nuts.surrogate.interpolant import Interpolant
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.native.routine import Routine
from bayesgp.optimize.compiled.gp import log_prior
from bayesgp.optimize.compiled.tracing import Unsupported, compose, variables


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The negative log of the exact prior times the interpolated evidence to a `power`."""

    prior: Hyperprior
    interpolant: Interpolant
    power: float

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prior, self.interpolant, self.power)

    def _routine(self, with_prior: bool) -> Routine:
        u, fitted = variables(len(self.prior.initial)), self.interpolant
        penalty = -log_prior(self.prior, u) if with_prior else 0.0
        return compose(u, fitted.routine(-self.power), fitted.warp(u[fitted.active]), penalty)

    @cached_property
    def _evidence(self) -> Routine:
        return self._routine(with_prior=False)

    @cached_property
    def compiled(self) -> Routine | None:
        """The same in machine code, if the prior has any."""
        try:
            return self._routine(with_prior=True)
        except Unsupported:
            return None

    def warm(self) -> Self:
        """Return it as it is: no evaluation depends on the last."""
        return self

    @property
    def seconds(self) -> float:
        """A guess at the time of one of NUTS's steps."""
        return self.compiled.seconds if self.compiled else 8e-5

    def __call__(self, u: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        (value, gradient), (prior, prior_gradient) = self._evidence(u), self.prior.log_density(u)
        return value - prior, gradient - prior_gradient

    def log_evidence(self, points: Array) -> Array:
        """Return the interpolant, not raised to the power, at points along the last axis."""
        values = [self._evidence.value(u) for u in points.reshape(-1, points.shape[-1])]
        return -np.reshape(values, points.shape[:-1]) / self.power
