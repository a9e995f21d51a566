"""The density that NUTS samples in place of the posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.methods.nuts.surrogate.interpolant import Interpolant
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.optimize.compiled.prior import prior_step
from bayesgp.optimize.compiled.routine import Function, difference
from bayesgp.optimize.compiled.writer import Unsupported


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The negative log of the exact prior times the interpolated evidence to a `power`."""

    prior: Hyperprior
    interpolant: Interpolant
    power: float

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prior, self.interpolant, self.power)

    def _function(self, with_prior: bool) -> Function:
        size = len(self.prior.initial)
        u, (evidence, log_prior, result) = np.zeros(size), np.zeros((3, 1 + size))
        steps = [self.interpolant.step(u, evidence, -self.power)]
        steps += [prior_step(self.prior, "density", [u], log_prior)] if with_prior else []
        return Function(u, result, [*steps, difference(evidence, log_prior, result)])

    @cached_property
    def _evidence(self) -> Function:
        return self._function(with_prior=False)

    def warm(self) -> Self:
        """Return it as it is: no evaluation depends on the last."""
        return self

    def compile(self) -> Function | None:
        """Return a new copy in machine code, if the prior has any."""
        try:
            return self._function(with_prior=True)
        except Unsupported:
            return None

    @cached_property
    def seconds(self) -> float:
        """A guess at the time of one of NUTS's steps."""
        return 5e-6 if self.compile() else 8e-5

    def __call__(self, u: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        (value, gradient), (log_prior, prior_gradient) = self._evidence(u), self.prior.log_density(u)
        return value - log_prior, gradient - prior_gradient

    def log_evidence(self, points: Array) -> Array:
        """Return the interpolant, not raised to the power, at points along the last axis."""
        values = [self._evidence(u)[0] for u in points.reshape(-1, points.shape[-1])]
        return -np.reshape(values, points.shape[:-1]) / self.power
