"""Draws from a posterior of several ridges or modes, which NUTS crosses too seldom to weigh.

Inputs that can stand in for each other give such a region for each choice among them. A mixture of normal
distributions learns them by adaptive multiple importance sampling (Cornuet et al., 2012), annealed from
lengthscales so varied that every choice is among them. Fresh draws from it are resampled by exact weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgp._parallel.run import Run
from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.methods.base import Estimate
from bayesgp.methods.batches import TERMS_COST, VALUE_COST, terms_at, values_at
from bayesgp.methods.importance import effective_size, resample, resample_chains
from bayesgp.methods.nuts.direct import DRAWS, Settings
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode

# The least variance of a combination of standardized inputs, below which one is a function of the others.
_REDUNDANT = 1e-3
# An input's log lengthscale is about 4 higher where another stands in for it: two of these.
_SPREAD = 2.0
# A round's new points for each parameter. With half as many, the mixture loses thin ridges.
_POINTS, _COMPONENTS = 600, 15
# The heaviest points are given equal weights, so that no component collapses onto a few.
_HEAVIEST = 200
# Annealing takes about six rounds; the mixture stops improving after as many more.
_COLD_ROUNDS, _MAX_ROUNDS = 6, 20
# The proposals for each draw, of which the weights leave a tenth to a half effective.
_PROPOSALS = 10
# A point of this many times the mean weight lies where the mixture proposes next to nothing.
_MISSED = 100
# With more parameters, annealing costs more than NUTS.
_MAX_SIZE = 16


def has_substitutes(problem: Problem) -> bool:
    """Whether one input is a linear function of others, and has a lengthscale of its own."""
    encoder, X = problem.process.data.encoder, problem.process.data.X
    numbers = X[:, [not encoder.inputs[owner].levels for owner in encoder.owner]]
    numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
    if numbers.shape[1] < 2 or not Geometry(problem).has_ard:
        return False
    return bool(np.linalg.eigvalsh(np.corrcoef(numbers.T))[0] < _REDUNDANT)


def mixture_gradients(problem: Problem, settings: Settings) -> float:
    """Guess the cost in gradients; infinite where this route does not serve."""
    # EP is quick only from the sites of a nearby point, which NUTS has and scattered points lack.
    size, draws = len(problem.prior.initial), settings.chains * (settings.draws or DRAWS)
    if size > _MAX_SIZE or not problem.process.likelihood.conjugate:
        return np.inf
    return VALUE_COST * (2 * _COLD_ROUNDS * _POINTS * size + _PROPOSALS * draws) + TERMS_COST * draws


def sample_mixture(mode: Mode, run: Run, settings: Settings, seen: Array | None = None) -> Estimate | None:
    """Return draws from the posterior; None if the weights are uneven, or miss an optimum or draws `seen`."""
    rng, run, objective = run.rng("mixture"), run.labelled("mixture"), mode.objective
    optima, chains, draws = np.array([o.u for o in mode.optima]), settings.chains, settings.draws or DRAWS
    size = optima.shape[1]
    seen = (
        optima[0] + rng.normal(size=(_POINTS, size)) @ mode.root.T if seen is None else np.vstack(list(seen))
    )
    center, spread = _wide(Geometry(objective.problem), seen)

    # In z, each parameter's heavy tail is light enough for normal components.
    def log_posterior(z: Array) -> Array:
        return np.log(np.cosh(z)).sum(axis=1) - values_at(objective, center + spread * np.sinh(z), run)

    if not (mixtures := _learn(log_posterior, size, rng)):
        return None
    count = chains * draws * _PROPOSALS
    proposed = rng.permutation(np.concatenate([mixture.sample(count)[0] for mixture in mixtures]))[:count]
    log_ratios, at_optima, at_seen = (
        log_posterior(z) - _log_density(mixtures, z)
        for z in (proposed, *(np.arcsinh((u - center) / spread) for u in (optima, seen)))
    )
    missed = max(at_optima.max(), np.quantile(at_seen, 0.98, method="lower")) - logsumexp(
        log_ratios
    ) > np.log(_MISSED / count)
    if (effective := effective_size(log_ratios)) < chains * draws / 2 or missed:
        return None
    picks = resample_chains(log_ratios.reshape(chains, -1), draws, rng)
    u = center + spread * np.sinh(proposed.reshape(chains, -1, size)[picks])
    stats = {"diverging": np.zeros((chains, draws), bool), "n_steps": np.zeros((chains, draws), int)}
    diagnostics = {"mixture_efficiency": effective / count}
    terms = terms_at(objective, u, run.labelled("scoring"))
    return Estimate(objective.problem, u, terms, mode.optima, sample_stats=stats, diagnostics=diagnostics)


def _wide(geometry: Geometry, u: Array) -> tuple[Array, Array]:
    """Return the center of some draws, and spreads that are twice theirs or let any input matter or not."""
    # Chains that never moved have no spread.
    spread = 2 * u.std(axis=0) + 1e-9 * geometry.unit
    for slot, span in geometry.slots:
        if slot.role is Role.LENGTHSCALE:
            own = geometry.drives[:, span].any(axis=1)
            spread[own] = np.hypot(u.std(axis=0), _SPREAD * geometry.unit)[own]
    return u.mean(axis=0), spread


def _learn(log_posterior: Callable[[Array], Array], size: int, rng: np.random.Generator) -> list[Any]:
    """Fit mixtures to normal^(1 − power) · posterior^power, weighing every point against all of them."""
    from sklearn.mixture import GaussianMixture

    def fitted(rows: Array, components: int) -> Any:
        numbers = np.random.RandomState(rng.integers(2**32))
        settings = {"tol": 0.01, "reg_covar": 1e-4, "init_params": "k-means++"}
        return GaussianMixture(components, random_state=numbers, **settings).fit(rows)

    count, cold = _POINTS * size, 0
    z = rng.normal(size=(count, size))
    mixtures = [fitted(z, 1)]
    logs, proposal = log_posterior(z), _log_density(mixtures, z)
    for _ in range(_MAX_ROUNDS if np.isfinite(logs).sum() > _HEAVIEST else 0):
        normal = -(z * z).sum(axis=1) / 2
        for power in 0.9 ** np.arange(150):
            log_ratios = power * logs + (1 - power) * normal - proposal
            log_ratios = np.minimum(log_ratios, np.partition(log_ratios, -_HEAVIEST)[-_HEAVIEST])
            if effective_size(log_ratios) > count / 2:
                break
        # Weights to a power above 1 draw components to what the proposals have covered worst.
        weights = softmax(log_ratios * (2 if power == 1 else 1.5))
        mixtures.append(latest := fitted(z[resample(weights, count, rng)], _COMPONENTS))
        if (cold := cold + (power == 1)) == _COLD_ROUNDS:
            # The last few err in different places, and so cover for each other.
            return mixtures[-4:]
        new = latest.sample(count)[0]
        proposal = np.r_[np.logaddexp(proposal, latest.score_samples(z)), _log_density(mixtures, new)]
        z, logs = np.r_[z, new], np.r_[logs, log_posterior(new)]
    return []


def _log_density(mixtures: list[Any], z: Array) -> Array:
    """Return the log of the sum of their densities."""
    return logsumexp([mixture.score_samples(z) for mixture in mixtures], axis=0)
