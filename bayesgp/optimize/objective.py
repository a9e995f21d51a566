"""What optimizers and samplers evaluate."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.latent.base import Posterior
from bayesgp.model.numeric.problem import Problem
from bayesgp.native.routine import Routine
from bayesgp.optimize.compiled import gp


def profiled(mse: float, rows: int) -> tuple[float, float]:
    """Turn a mean squared error into nats, and return the factor that this puts on its gradient."""
    # The Gaussian log likelihood of the residuals with their variance profiled out: it has no units,
    # so tolerances and a prior weigh the same against it on any data.
    return rows / 2 * np.log(mse), rows / 2 / np.float64(mse)


class Evaluation(NamedTuple):
    """An objective at one u. The value is infinite where the GP cannot be evaluated."""

    value: float
    gradient: Array
    posterior: Posterior | None = None
    #: For the solver's own free numbers.
    solver_gradient: Array | None = None


@dataclass(frozen=True, eq=False)
class Objective:
    """A criterion in nats, to be minimized over u, less the log prior if `penalized`."""

    problem: Problem
    criterion: str = "nle"
    penalized: bool = False
    jacobian: bool = True
    #: If not None, it holds the last posterior; see `warm`.
    _last: list[Posterior] | None = field(default=None, init=False)
    _rough: bool = field(default=False, init=False)

    def on(self, problem: Problem) -> Self:
        """Pose the same objective for another problem."""
        return replace(self, problem=problem)

    def warm(self, rough: bool = False) -> Self:
        """Copy it for one run of nearby evaluations, each of which goes on from the sites of the last.

        Its values then depend, within a tolerance, on their order. So no two tasks may share a copy.
        If `rough`, the tolerance widens with each step's length, which suits a search but not a sampler.
        """
        if self.problem.process.likelihood.conjugate:
            return self
        own = replace(self)
        vars(own).update(_last=[], _rough=rough)
        return own

    @cached_property
    def compiled(self) -> Routine | None:
        """The objective in machine code, if it has any. A subclass may compute anything, so it has none."""
        if type(self) is not Objective:
            return None
        return gp.objective(self.problem, self.criterion, self.penalized, self.jacobian)

    def __getstate__(self) -> dict[str, Any]:
        # Addresses mean nothing in another process.
        return {name: value for name, value in vars(self).items() if name != "compiled"}

    @property
    def seconds(self) -> float:
        """A guess at the time of one gradient."""
        return (self.compiled or self.problem).seconds

    def _condition(self, theta: Array) -> Posterior:
        near = self._last[0] if self._last else None
        posterior = self.problem.process.condition(theta, near, self._rough)
        if self._last is not None:
            self._last[:] = [posterior]
        return posterior

    def _in_nats(self, value: float) -> tuple[float, float]:
        """Return the criterion in nats, and the factor that this puts on its gradient."""
        if self.criterion != "mse_loo":
            return value, 1.0
        return profiled(value, len(self.problem.process.data.y))

    def value(self, u: Array) -> float:
        """Evaluate without the gradient."""
        if self.compiled:
            return self.compiled.value(u)
        prior = self.problem.prior
        try:
            value = self._in_nats(self._condition(prior.theta(u)).value(self.criterion))[0]
        except np.linalg.LinAlgError:
            return np.inf
        value -= prior.log_density(u, self.jacobian)[0] if self.penalized else 0.0
        return value if np.isfinite(value) else np.inf

    def __call__(self, u: Array) -> Evaluation:
        """Evaluate with the gradient."""
        if self.compiled:
            return Evaluation(*self.compiled(u))
        process, prior = self.problem.process, self.problem.prior
        try:
            posterior = self._condition(theta := prior.theta(u))
            value, factor = self._in_nats(posterior.value(self.criterion))
            parts = posterior.gradient(self.criterion)
        except np.linalg.LinAlgError:
            return Evaluation(np.inf, np.zeros(len(u)))
        gradient = factor * prior.pull_back(u, process.pull_back(parts, theta))
        if self.penalized:
            log_prior, prior_gradient = prior.log_density(u, self.jacobian)
            value, gradient = value - log_prior, gradient - prior_gradient
        if not np.isfinite(value + gradient.sum()):
            return Evaluation(np.inf, np.zeros(len(u)))
        return Evaluation(value, gradient, posterior, None if parts.solver is None else factor * parts.solver)
