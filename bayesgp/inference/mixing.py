"""ArviZ's diagnostics of Markov chains, and their limits."""

import numpy as np

from bayesgp._types import Array

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DIVERGING = 0.005


def mixing(draws: Array) -> dict[str, Array]:
    """Return bulk ESS, tail ESS and R-hat for draws by variable, chain and draw."""
    from arviz_stats.base import array_stats

    # ArviZ gives no R-hat for one chain; its halves still show drift.
    half = draws.shape[2] // 2
    several = draws if draws.shape[1] > 1 else draws[:, 0, : 2 * half].reshape(len(draws), 2, half)
    with np.errstate(all="ignore"):
        return {
            "ess_bulk": array_stats.ess(draws, method="bulk"),
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(several),
        }
