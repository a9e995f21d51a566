"""ArviZ's diagnostics of Markov chains, and their limits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesgp._findings import Finding
from bayesgp._text import counted, listing
from bayesgp._types import Array
from bayesgp.methods.base import Estimate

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


def chain_findings(estimate: Estimate, table: pd.DataFrame) -> Iterator[Finding]:
    """Report divergences, disagreement and too few effective draws."""
    diverging = estimate.sample_stats["diverging"]
    if diverging.mean() > MAX_DIVERGING:
        yield Finding(
            "divergences",
            f"NUTS had {counted(int(diverging.sum()), 'divergence')} in {diverging.size:,} draws, so it may "
            "have missed part of the posterior.",
            "Raise target_accept, to 0.99 if need be, or use priors that keep the hyperparameters off zero.",
        )
    # A stuck chain has no variance, and so no R-hat.
    stuck = (np.ptp(estimate.u, axis=1) == 0).any()
    if (names := tuple(table.index[table["r_hat"] > MAX_R_HAT])) or stuck:
        yield Finding(
            "r-hat",
            f"The chains disagree: R-hat is up to {table['r_hat'].max():.3f}, above {MAX_R_HAT}, for "
            f"{listing(names or table.index)}.",
            "Raise draws and tune. If that does not help, look at .optima for separate modes.",
            names,
        )
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if names := tuple(table.index[ess < MIN_ESS]):
        yield Finding(
            "ess",
            f"The effective sample size is as low as {ess.min():.0f}, under {MIN_ESS}, for {listing(names)}.",
            "Raise draws.",
            names,
        )


def chain_notes(estimate: Estimate, table: pd.DataFrame) -> Iterator[str]:
    """Say in one line how well the draws represent the posterior."""
    chains, draws = estimate.u.shape[:2]
    yield (
        f"{counted(chains, 'chain')} of {draws:,} draws: "
        f"{counted(int(estimate.sample_stats['diverging'].sum()), 'divergence')}, "
        f"max R-hat {table['r_hat'].max():.3f}, min bulk ESS {table['ess_bulk'].min():,.0f}, "
        f"min tail ESS {table['ess_tail'].min():,.0f}"
    )
