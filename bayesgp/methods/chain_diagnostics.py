"""ArviZ's diagnostics of Markov chains, and their limits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesgp._findings import Advice, Finding
from bayesgp._text import counted, listing
from bayesgp._types import Array
from bayesgp.methods.base import Estimate
from bayesgp.optimize.geometry import Geometry

# The limits of Vehtari et al. (2021), which ArviZ and Stan use too.
MAX_R_HAT, MIN_ESS = 1.01, 400
# A rarer divergence stands for too little mass to move a 90% interval.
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


class Health(NamedTuple):
    """The worst of a run's diagnostics."""

    r_hat: float
    ess: float
    diverged: bool

    @property
    def good(self) -> bool:
        """Whether all are within their limits."""
        return not (self.diverged or self.r_hat > MAX_R_HAT or self.ess < MIN_ESS)


def health(geometry: Geometry, drawn: dict[str, np.ndarray]) -> Health:
    """Check a run's draws of u, and of the hyperparameters that depend on several of its entries."""
    draws = drawn["u"]
    # A slot with a value per row adds little to what its first values show.
    mixed = np.flatnonzero(geometry.drives[~geometry.direct].any(axis=0))[: 4 * draws.shape[2]]
    if len(mixed):
        theta = np.array([[geometry.prior.theta(u)[mixed] for u in chain] for chain in draws])
        draws = np.concatenate([draws, theta], axis=2)
    found = mixing(np.moveaxis(draws[..., np.ptp(draws, axis=(0, 1)) > 0], 2, 0))
    ess = np.min([found["ess_bulk"], found["ess_tail"]], initial=np.inf)
    return Health(np.max(found["r_hat"], initial=1), ess, drawn["diverging"].mean() > MAX_DIVERGING)


def chain_findings(estimate: Estimate, table: pd.DataFrame) -> Iterator[Finding]:
    """Report divergences, disagreement and too few effective draws."""
    diverging = estimate.sample_stats["diverging"]
    if diverging.mean() > MAX_DIVERGING:
        yield Finding(
            "divergences",
            f"NUTS had {counted(int(diverging.sum()), 'divergence')} in {diverging.size:,} draws, so it may "
            "have missed part of the posterior.",
            Advice(
                "Raise target_accept, to 0.99 if need be, or use {}.",
                "priors that keep the hyperparameters off zero",
                shell="Use {}.",
            ),
        )
    # A stuck chain has no variance, and so no R-hat.
    stuck = (np.ptp(estimate.u, axis=1) == 0).any()
    if (names := tuple(table.index[table["r_hat"] > MAX_R_HAT])) or stuck:
        yield Finding(
            "r-hat",
            f"The chains disagree: R-hat is up to {table['r_hat'].max():.3f}, above {MAX_R_HAT}, for "
            f"{listing(names or table.index)}.",
            Advice(
                "Raise draws and tune. If that does not help, look at .optima for separate modes.",
                shell="Raise --draws.",
            ),
            names,
        )
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if names := tuple(table.index[ess < MIN_ESS]):
        yield Finding(
            "ess",
            f"The effective sample size is as low as {ess.min():.0f}, under {MIN_ESS}, for {listing(names)}.",
            Advice("Raise draws.", shell="Raise --draws."),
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
