"""What a method returns: hyperparameters as draws, with what was learned on the way."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.inference.descent import Optimum
from bayesgp.model.problem import Problem
from bayesgp.solvers.base import Conditioned


class Terms(NamedTuple):
    """What is kept from the factorization at each draw. Leading axes, if any, are chain and draw."""

    nle: Any
    jitter: Any
    #: Each row's residual and variance given the other rows; of length 0 if the solver has none.
    residual: Array
    variance: Array


def terms_of(conditioned: Conditioned, has_loo: bool) -> Terms:
    """Extract the terms of one draw."""
    residual, variance = conditioned.leave_one_out() if has_loo else (np.empty(0), np.empty(0))
    return Terms(conditioned.nle(), conditioned.jitter, residual, variance)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A method's result.

    Attributes
    ----------
    problem : Problem
        With its solver prepared.
    u : ndarray of shape (chain, draw, free parameters)
        One draw for a point fit.
    terms : Terms or None
        If the method had them at hand.
    optima : list of Optimum
        Where each start ended, best first.
    uses_prior : bool
    sample_stats : dict of ndarray of shape (chain, draw)
    diagnostics : dict of float
    """

    problem: Problem
    u: Array
    terms: Terms | None = None
    optima: list[Optimum] = field(default_factory=list)
    uses_prior: bool = True
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)


def point_estimate(problem: Problem, u: Array, optima: list[Optimum], uses_prior: bool) -> Estimate:
    """Wrap one value of u."""
    return Estimate(problem, u[None, None], optima=optima, uses_prior=uses_prior)
