"""Marginalizing the hyperparameters by NUTS, from the posterior's mode."""

import numpy as np

from bayesgp._checks import check_count, check_fraction
from bayesgp._parallel.run import Run
from bayesgp.methods.base import DrawTerms, Estimate, Method
from bayesgp.methods.chain_diagnostics import (
    MAX_DIVERGING,
    MAX_R_HAT,
    MIN_ESS,
    chain_findings,
    chain_notes,
    mixing,
)
from bayesgp.methods.nuts.chain import Chain
from bayesgp.methods.nuts.coordinates import choose_coordinates
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.mode import Mode, find_mode

_DRAWS, _MORE_DRAWS = 1000, 2500
_MAX_DEPTH = 10
# With fewer rows than this per hyperparameter, the posterior is far from normal and needs shorter steps.
_ROWS_FOR_NORMALITY = 25
# Chains this far apart sit in separate modes, and more effort will not join them. Where trajectories are long
# already, a second run takes many minutes and can cure only a near miss.
_HOPELESS_R_HAT, _HOPELESS_IF_LONG = 1.5, 1.04
_LONG_STEPS = 24


def fit_nuts(
    problem: Problem,
    run: Run,
    *,
    starts: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
) -> Estimate:
    """Draw from the posterior. With no settings given, an unhealthy run is redone with more care."""
    check_count("chains", chains)
    for name, count, least in (("draws", draws, 4), ("tune", tune, 1)):
        if count is not None:
            check_count(name, count, least)
    if target_accept is not None:
        check_fraction("target_accept", target_accept)
    mode = find_mode(problem, starts, run)
    normal = len(problem.process.data.y) >= _ROWS_FOR_NORMALITY * len(problem.prior.initial)
    accept = target_accept or (0.8 if normal else 0.9)
    result = _sample(mode, run, chains, draws or _DRAWS, tune, accept)
    if (draws, tune, target_accept) != (None, None, None):
        return result
    diverged = result.sample_stats["diverging"].mean() > MAX_DIVERGING
    r_hat, ess = _worst(result)
    steps = result.sample_stats["n_steps"].mean()
    long = steps >= _LONG_STEPS
    healthy = not (diverged or r_hat > MAX_R_HAT or ess < MIN_ESS)
    if healthy or r_hat > (_HOPELESS_IF_LONG if long else _HOPELESS_R_HAT):
        return result
    accept = 0.96 if diverged or not long else accept
    # In a funnel the step can shrink without end. Trajectories four times as long bound the cost.
    depth = min(round(np.log2(steps + 1)) + 2, _MAX_DEPTH)
    return _sample(mode, run.labelled("again, longer"), chains, _MORE_DRAWS, 500, accept, depth)


def _sample(
    mode: Mode,
    run: Run,
    chains: int,
    draws: int,
    tune: int | None,
    target_accept: float,
    depth: int = _MAX_DEPTH,
) -> Estimate:
    problem = mode.objective.problem
    coordinates, initial, scaled = choose_coordinates(mode, chains, run.rng("chain starts"))
    chain = Chain(mode.objective, coordinates, draws, tune or (150 if scaled else 400), target_accept, depth)
    items = list(zip(run.rng("draws").integers(2**62, size=chains).tolist(), initial, strict=True))
    results = run.map(chain.sample, items, 8 * (draws + chain.tune) * problem.seconds)
    stacked = {name: np.stack([result[name] for result in results]) for name in results[0]}
    terms = DrawTerms(*(stacked.pop(name) for name in DrawTerms._fields))
    return Estimate(problem, stacked.pop("u"), terms, mode.optima, sample_stats=stacked)


def _worst(result: Estimate) -> tuple[float, float]:
    """Return the largest R-hat and the smallest ESS."""
    theta = np.array([[result.problem.prior.theta(u) for u in chain] for chain in result.u])
    # A slot with a value per row adds nothing to what u shows.
    draws = np.concatenate([result.u, theta[..., : 4 * result.u.shape[2]]], axis=2)
    found = mixing(np.moveaxis(draws[..., np.ptp(draws, axis=(0, 1)) > 0], 2, 0))
    return np.max(found["r_hat"], initial=1), np.min([found["ess_bulk"], found["ess_tail"]], initial=np.inf)


NUTS = Method(fit_nuts, "NUTS", "sampling", findings=chain_findings, notes=chain_notes)
