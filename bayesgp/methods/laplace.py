"""Importance sampling from an approximation at the mode, adapted to its own weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, softmax

from bayesgp._checks import check_count
from bayesgp._findings import Advice, Finding, Option
from bayesgp._parallel.run import Run
from bayesgp._types import Array
from bayesgp.methods.base import Estimate, Method
from bayesgp.methods.batches import TERMS_COST, VALUE_COST, check_room, terms_at, values_at
from bayesgp.methods.importance import RIVAL_NATS, effective_size, good_k, resample, smooth
from bayesgp.methods.rivals import distinct_optima
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.mode import Mode, find_mode

# A weak input's lengthscale keeps the heavy tail of its prior, which the proposal must cover.
_DEGREES = 4
# The rounds of adaptation, which together cost half as much as the final sample.
_ROUNDS = 3
# With fewer effective draws, each end of a 90% interval rests on fewer than ten.
_MIN_ESS = 200


class _Proposal(NamedTuple):
    """A multivariate t over whitened coordinates."""

    center: Array
    shape: Array

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return stats.multivariate_t(*self, df=_DEGREES).rvs(count, rng).reshape(count, -1)

    def log_density(self, z: Array) -> Array:
        return stats.multivariate_t(*self, df=_DEGREES).logpdf(z)


def fit_laplace(problem: Problem, run: Run, *, starts: int | None = None, draws: int = 1000) -> Estimate:
    """Draw from the posterior by Pareto-smoothed importance resampling."""
    check_count("draws", draws, least=100)
    check_room(problem, draws)
    run.expect((4.5 * VALUE_COST + TERMS_COST) * problem.seconds, draws)
    mode = find_mode(problem, starts, run)
    problem, best, rng = mode.objective.problem, mode.optima[0], run.rng("draws")
    size = len(best.u)

    def to_u(z: Array) -> Array:
        return best.u + z @ mode.root.T

    def log_posterior(z: Array, stage: str) -> Array:
        return -values_at(mode.objective, to_u(z), run.labelled(stage))

    proposal = _Proposal(np.zeros(size), np.eye(size))
    proposals, points, values = [], np.empty((0, size)), np.empty(0)
    for _ in range(_ROUNDS):
        z = proposal.draw(max(draws // 2, 250), rng)
        proposals.append(proposal)
        points, values = np.vstack([points, z]), np.r_[values, log_posterior(z, "adapting")]
        # Weighing against the mixture of all rounds lets every evaluation count.
        proposal = _adapt(
            proposal, points, values - logsumexp([q.log_density(points) for q in proposals], axis=0)
        )

    # A fresh sample, because Pareto k on draws that the proposal was tuned to would flatter it.
    z = proposal.draw(3 * draws, rng)
    log_weights, pareto_k = smooth(log_posterior(z, "weighing") - proposal.log_density(z))
    picks = resample(np.exp(log_weights), draws, rng)
    u = to_u(z[rng.permutation(picks)])[None]
    estimate = Estimate(problem, u, terms_at(mode.objective, u, run.labelled("scoring")), mode.optima)
    estimate.diagnostics.update(
        pareto_k=float(pareto_k),
        ess=float(min(effective_size(log_weights), draws)),
        missed_modes=_missed_modes(estimate, mode, z[picks]),
    )
    return estimate


def _adapt(proposal: _Proposal, z: Array, log_ratios: Array) -> _Proposal:
    """Move the proposal towards the weighted moments, as far as the weights can be trusted."""
    size = z.shape[1]
    for power in 0.8 ** np.arange(30):
        # Tempering keeps a few heavy draws from collapsing the covariance.
        if (effective := effective_size(power * log_ratios)) > min(5 * size, len(z) / 4):
            break
    weights = softmax(power * log_ratios)
    center = weights @ z
    covariance = (z - center).T * weights @ (z - center)
    trust = effective / (effective + size)
    return _Proposal(center, trust * covariance + (1 - trust) * proposal.shape)


def _missed_modes(estimate: Estimate, mode: Mode, z: Array) -> int:
    """Count rival modes of real weight that no draw reaches, and that Pareto k therefore cannot see."""
    best = mode.optima[0]
    missed = 0
    for rival, _ in distinct_optima(estimate, mode.root)[1:]:
        direction = np.linalg.solve(mode.root, rival.u - best.u)
        beyond = np.mean(z @ direction > 0.75 * direction @ direction)
        gap = rival.value - best.value
        missed += bool(gap < RIVAL_NATS and beyond < 0.1 * np.exp(-gap))
    return missed


def _findings(estimate: Estimate, table: pd.DataFrame) -> Iterator[Finding]:
    diagnostics, remedy = estimate.diagnostics, Advice("Use {}.", Option(method="nuts"))
    k, ess = diagnostics["pareto_k"], diagnostics["ess"]
    if not k <= good_k(3 * estimate.u.shape[1]) or ess < min(_MIN_ESS, estimate.u.shape[1] / 2):
        message = f"The Laplace approximation failed: Pareto k is {k:.2f} and the effective size {ess:.0f}."
        yield Finding("laplace-failed", message, remedy)
    elif diagnostics["missed_modes"]:
        message = (
            "The Laplace approximation failed: the posterior has another mode, which its draws do not reach."
        )
        yield Finding("laplace-failed", message, remedy)


def _notes(estimate: Estimate, table: pd.DataFrame) -> Iterator[str]:
    k, ess = estimate.diagnostics["pareto_k"], estimate.diagnostics["ess"]
    yield f"{estimate.u.shape[1]:,} importance-resampled draws: Pareto k {k:.2f}, effective size {ess:,.0f}"


LAPLACE = Method(
    fit_laplace,
    "Laplace approximation with importance sampling",
    "sampling",
    findings=_findings,
    notes=_notes,
)
