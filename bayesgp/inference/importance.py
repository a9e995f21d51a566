"""Pareto-smoothed importance weights, by ArviZ."""

import warnings

import numpy as np

from bayesgp._types import Array


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Return normalized log weights and Pareto k, for ratios whose last axis is the draws."""
    from arviz_stats.base import array_stats

    # An impossible draw has no weight, but its infinity would spoil the tail fit.
    log_ratios = np.maximum(log_ratios - log_ratios.max(axis=-1, keepdims=True), -700.0)
    # The callers report Pareto k themselves, with a remedy.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return array_stats.psislw(-log_ratios, r_eff=efficiency, axis=-1)


def good_k(draws: int) -> float:
    """Return the Pareto k above which this many draws are too few (Vehtari et al., 2024)."""
    return float(min(1 - 1 / np.log10(draws), 0.7))
