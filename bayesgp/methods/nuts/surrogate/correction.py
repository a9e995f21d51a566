"""Turning draws from the surrogate into draws from the posterior, or finding that they will not do."""

import numpy as np
from scipy.special import softmax

from bayesgp._parallel.run import Run
from bayesgp.methods.base import DrawTerms, Estimate
from bayesgp.methods.batches import TERMS_COST, terms_at
from bayesgp.methods.chain_diagnostics import health
from bayesgp.methods.importance import good_k, resample_chains, smooth
from bayesgp.methods.nuts.chain import Chain
from bayesgp.methods.nuts.coordinates import choose_coordinates
from bayesgp.methods.nuts.direct import DRAWS, Settings
from bayesgp.methods.nuts.surrogate.learning import Learner, learning_gradients
from bayesgp.methods.nuts.surrogate.posterior import Surrogate
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode
from bayesgp.optimize.objective import Objective

# The share of the draws that their weights must leave effective.
_LEAST_EFFICIENCY = 0.4
# Below this, the weights are so even that the shape of their tail is of no account.
_SLIGHT_WEIGHT = 4.0
# Steps on the surrogate cost next to nothing, so only draws this far apart get an exact evaluation.
_THIN = 3
# An attempt costs a small part of direct NUTS, and shows where to mend the surrogate.
_ATTEMPTS, _HOPEFUL_EFFICIENCY = 4, 0.05


def surrogate_gradients(objective: Objective, settings: Settings) -> float:
    """Guess the cost in gradients; infinite if there are too many hyperparameters to interpolate."""
    return learning_gradients(objective) + TERMS_COST * settings.chains * (settings.draws or DRAWS)


def sample_surrogate(mode: Mode, run: Run, settings: Settings) -> Estimate | None:
    """Return draws from the posterior, or None if the surrogate keeps failing its check when mended."""
    try:
        return _sample(mode, run, settings)
    # A draw with no exact weight cannot be corrected. Direct NUTS reports such places as divergences.
    except np.linalg.LinAlgError:
        return None


def _sample(mode: Mode, run: Run, settings: Settings) -> Estimate | None:
    problem, learner = mode.objective.problem, Learner(mode, run)
    geometry, efficiency = Geometry(problem), 0.0
    for _ in range(_ATTEMPTS):
        surrogate, foretold = learner.learn()
        if max(foretold, efficiency) < _HOPEFUL_EFFICIENCY:
            break
        drawn = _propose(surrogate, mode, run, settings)
        terms, guess = (
            terms_at(mode.objective, drawn["u"], run.labelled("weighing")),
            surrogate.log_evidence(drawn["u"]),
        )
        ratios = -terms.nle - surrogate.power * guess
        weights = softmax(ratios, axis=1)
        efficiency = 1 / np.mean((weights.shape[1] * weights) ** 2)
        even = weights.shape[1] * weights.max() < _SLIGHT_WEIGHT
        if efficiency >= _LEAST_EFFICIENCY and (even or smooth(ratios.ravel())[1] <= good_k(ratios.size)):
            picks = resample_chains(ratios, ratios.shape[1], run.rng("resampling"))
            kept = {name: x[picks] for name, x in drawn.items()}
            # Where the chains themselves do not mix, direct ones would do no better.
            if not settings.automatic or health(geometry, kept).good or not health(geometry, drawn).good:
                u, terms = kept.pop("u"), DrawTerms(*(part[picks] for part in terms))
                diagnostics = {"surrogate_efficiency": float(efficiency)}
                return Estimate(problem, u, terms, mode.optima, sample_stats=kept, diagnostics=diagnostics)
        learner.mend(surrogate, np.concatenate(drawn["u"]), (-terms.nle - guess).ravel())
    return None


def _propose(surrogate: Surrogate, mode: Mode, run: Run, settings: Settings) -> dict[str, np.ndarray]:
    coordinates, initial, _ = choose_coordinates(mode, settings.chains, run.rng("chain starts"), False)
    draws, tune = _THIN * (settings.draws or DRAWS), settings.tune or 300
    chain = Chain(surrogate, coordinates, draws, tune, settings.target_accept or 0.85, 7, low_rank=True)
    return {name: x[:, ::_THIN] for name, x in chain.run(initial, run.rng("draws"), run).items()}
