"""The one rule by which a gap between two scores is believed.

A fair score knows nothing of rows that the sample lacks. It is on those that tuned hyperparameters fail, so
the error of a gap grows with both fits' optimism, and a fit that integrates them starts ahead of one of
the same likelihood that does not.

docs/reference/scores.md has the formulas, and docs/measurements/verdict.md their record.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesgp._types import Array
from bayesgp.assessment.units import standard_error

#: A gap is clear from this probability on, which is two errors of a normal. Anything less is a tie.
CLEAR = 0.975
# The head start, in errors, for each unit of optimism / √rows; and the share of its optimism that may speak
# for a point fit that trails. These calibrated the benchmark's first two splits.
_HEAD_START, _UPSIDE = 0.7, 1 / 3
# Against its like, a fit that trails keeps this much optimism a row. With all, no gap could ever be clear.
_WHOLE = 0.5
# One error: the usual reach of a preference for the safer model (Breiman et al., 1984).
_NEAR = 0.84


class Entry(NamedTuple):
    """What a verdict knows of one fit."""

    #: Its fair score, by unit.
    elpd: Array
    optimism: float = 0.0
    #: With its transform. None for a stack or a baseline.
    likelihood: str | None = None
    #: Whether it has draws of its hyperparameters.
    integrated: bool = False


def gap_error(first: Entry, second: Entry, scatter: Callable[[Array], float] = standard_error) -> float:
    """Return the error of the summed gap between two fair scores, as an estimate of their gap on new rows."""
    if np.array_equal(first.elpd, second.elpd):
        return 0.0
    optimism = np.fmax([first.optimism, second.optimism], 0.0)
    return float(np.hypot.reduce([scatter(first.elpd - second.elpd), *optimism]))


def p_worse(first: Entry, second: Entry, rows: int, scatter: Callable[[Array], float]) -> float:
    """Return the probability that the first fit predicts new rows worse than the second."""
    sign = (second.integrated - first.integrated) * (first.likelihood == second.likelihood)
    gap = np.sum(second.elpd - first.elpd)
    if (sign or gap) < 0:
        return 1 - p_worse(second, first, rows, scatter)
    # The lesser optimism counts the hyperparameters that the rows leave uncertain under either fit.
    ahead = sign * _HEAD_START * np.fmax([first.optimism, second.optimism], 0.0).min() / rows**0.5
    if gap > 0:
        whole = 0.0 if sign else min(first.optimism, _WHOLE * rows)
        first = first._replace(optimism=max(_UPSIDE * first.optimism, whole))
    return float(ndtr(gap / error + ahead)) if (error := gap_error(first, second, scatter)) else 0.5


def judge(
    entries: Sequence[Entry], fits: int, rows: int, scatter: Callable[[Array], float]
) -> dict[str, Array]:
    """Return the columns dse, p_worse and recommended. Entries after the first `fits` are baselines."""
    top = max(entries, key=lambda each: each.elpd.sum())
    worse = np.array([[p_worse(each, other, rows, scatter) for other in entries[:fits]] for each in entries])
    leader = np.nan_to_num(worse[:fits], nan=0.5).max(axis=1).argmin()
    # Between likelihoods, optimism tells which one is wrong, which the scores have already said.
    alike = (i for i in range(fits) if entries[i].likelihood == entries[leader].likelihood)
    chosen = min((i for i in alike if not worse[i, leader] > _NEAR), key=lambda i: _overfit(entries[i]))
    recommended = np.arange(len(entries)) == chosen
    return {
        "dse": np.array([gap_error(each, top, scatter) for each in entries]),
        "p_worse": np.where(recommended, 0.0, worse[:, chosen]),
        "recommended": recommended,
    }


def _overfit(entry: Entry) -> tuple[float, ...]:
    """Order fits. With integrated hyperparameters, optimism is only the usual cost of learning them."""
    return not entry.integrated, 0.0 if entry.integrated else np.fmax(entry.optimism, 0.0), -entry.elpd.sum()
