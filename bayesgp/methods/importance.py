"""Importance weights: their Pareto smoothing by ArviZ, and resampling by them."""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgp._types import Array

#: A mode this far below the best has a twentieth of its density, which is enough to move a 90% interval.
RIVAL_NATS = 3.0
# Nearly equal weights have no tail to fit, and nothing to correct.
_EVEN = np.log(1.01)


def effective_size(log_ratios: Array) -> float:
    """Return Kish's effective number of draws."""
    return float(1 / np.sum(softmax(log_ratios) ** 2))


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Return normalized log weights and Pareto k, for ratios whose last axis is the draws."""
    from arviz_stats.base import array_stats

    def one(ratios: Array) -> tuple[Array, float]:
        plain = ratios - logsumexp(ratios)
        if plain.max() + np.log(len(plain)) < _EVEN:
            return plain, 0.0
        try:
            smoothed, k = array_stats.psislw(-ratios, r_eff=efficiency, axis=-1)
        except ValueError:
            # The tail has too few draws, or too few distinct ones, to vouch for the weights.
            return plain, np.inf
        return smoothed, np.inf if np.isnan(k) else float(k)

    # An impossible draw has no weight, but its infinity would spoil the tail fit.
    log_ratios = np.maximum(log_ratios - log_ratios.max(axis=-1, keepdims=True), -700.0)
    with np.errstate(all="ignore"):
        return np.vectorize(one, signature="(n)->(n),()")(log_ratios)


def resample(weights: Array, count: int, rng: np.random.Generator) -> np.ndarray:
    """Pick positions systematically, in their order, by weights that sum to 1."""
    marks = (np.arange(count) + rng.uniform()) / count
    return np.searchsorted(np.cumsum(weights), marks).clip(max=len(weights) - 1)


def resample_chains(log_ratios: Array, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Resample each chain on its own, by raw weights, since smoothing them would bias the tails.

    Repeats are neighbors, which ESS and R-hat count as a chain that stood still.
    """
    picks = [resample(weights, count, rng) for weights in softmax(log_ratios, axis=1)]
    return np.arange(len(picks))[:, None], np.array(picks)


def good_k(draws: int) -> float:
    """Return the Pareto k above which this many draws are too few (Vehtari et al., 2024)."""
    return float(min(1 - 1 / np.log10(draws), 0.7))
