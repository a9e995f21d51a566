"""What a method declares, and what it returns: hyperparameters as draws, with what it learned on the way."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesgp._findings import Advice, Finding
from bayesgp._parallel.run import Report
from bayesgp._types import Array
from bayesgp.latent.base import Posterior
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.optimize.descent import Optimum


class DrawTerms(NamedTuple):
    """What is kept from the conditioning at each draw. Leading axes, if any, are chain and draw."""

    nle: Any
    jitter: Any
    #: Each row's `Cavities`; of length 0 if the solver has no leave-one-out terms.
    mean: Array
    variance: Array
    log_density: Array


def terms_of(process: Process, posterior: Posterior) -> DrawTerms:
    """Extract the terms of one draw."""
    cavities = posterior.cavities() if "loo" in process.gives else (np.empty(0),) * 3
    return DrawTerms(posterior.value("nle"), posterior.jitter, *cavities)


def terms_along(process: Process, theta: Array, report: Report = lambda _: None) -> DrawTerms:
    """Condition at each θ, which lie along the last axis, and return the terms with the other axes."""
    draws, found, near = theta.reshape(math.prod(theta.shape[:-1]), -1 if theta.size else 0), [], None
    for point in draws:
        near = process.condition(point, near)
        found.append(terms_of(process, near))
        report(len(found) / len(draws))
    return DrawTerms(
        *(np.reshape(part, theta.shape[:-1] + np.shape(part[0])) for part in zip(*found, strict=True))
    )


@dataclass(frozen=True, eq=False)
class Estimate:
    """A method's result.

    Attributes
    ----------
    problem : Problem
        With its solver prepared.
    u : ndarray of shape (chain, draw, free parameters)
        One draw for a point fit.
    terms : DrawTerms or None
        If the method had them at hand.
    optima : list of Optimum
        Where each start ended, best first.
    uses_prior : bool
    sample_stats : dict of ndarray of shape (chain, draw)
    diagnostics : dict of float
    """

    problem: Problem
    u: Array
    terms: DrawTerms | None = None
    optima: list[Optimum] = field(default_factory=list)
    uses_prior: bool = True
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)

    def on(self, whole: Process) -> Process:
        """Return the GP of more rows than were fitted, in which u means what it does here."""
        return whole.like(self.problem.process, self.problem.prior.theta(self.u[0, 0]))


def _nothing(estimate: Estimate, table: pd.DataFrame) -> tuple[()]:
    return ()


class Method(NamedTuple):
    """A treatment of the hyperparameters, and what the rest must know about it.

    `findings` and `notes` take the method's result and the table of `Fit.summary`.
    """

    #: Takes a `Problem`, a `Run` and keyword options.
    function: Callable[..., Estimate]
    title: str
    #: A point fit has one draw, and is assessed by cross-fitting; a sampling method by reweighting its draws.
    kind: Literal["point", "sampling"] = "point"
    #: What `Process.gives` must include.
    needs: Collection[str] = ()
    #: The criterion that its optimizer descends.
    criterion: str = "nle"
    #: Its own reasons to distrust the result, for `fit`'s warnings and `diagnose`.
    findings: Callable[[Estimate, pd.DataFrame], Iterable[Finding]] = _nothing
    #: Its own lines in the printed summary.
    notes: Callable[[Estimate, pd.DataFrame], Iterable[str]] = _nothing

    def quicker(self, options: Mapping[str, Any]) -> str:
        """Say what would save time, beyond what the user's options already do."""
        name, few, other = ("starts", 1, "") if self.kind == "point" else ("draws", 250, "method 'map', ")
        first = f"{name}={few}, " * ((options.get(name) or math.inf) > few) + other
        return Advice(
            first + "fewer rows, or solver=bg.solvers.Sparse(500)",
            shell=first.removeprefix("starts=1, ") + "fewer rows, or --solver sparse",
        )


def point_estimate(problem: Problem, u: Array, optima: list[Optimum], uses_prior: bool) -> Estimate:
    """Wrap one value of u."""
    return Estimate(problem, u[None, None], optima=optima, uses_prior=uses_prior)
