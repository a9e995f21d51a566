"""The one rule by which a gap between two scores is believed."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr

from bayesgp._types import Array
from bayesgp.assessment.units import standard_error

#: A gap is clear from this probability on, which is two errors of a normal. Anything less is a tie.
CLEAR = 0.975


def gap_error(
    first: Array,
    second: Array,
    optimism: Sequence[float] = (0.0, 0.0),
    scatter: Callable[[Array], float] = standard_error,
) -> float:
    """Return the error of the summed gap between two fits' fair scores, as their gap on new rows."""
    if np.array_equal(first, second):
        return 0.0
    return float(np.hypot(scatter(first - second), np.fmax(optimism, 0.0).max()))


def p_worse(
    first: Array,
    second: Array,
    optimism: Sequence[float] = (0.0, 0.0),
    scatter: Callable[[Array], float] = standard_error,
) -> float:
    """Return the probability that the first fit predicts new rows worse than the second."""
    if not (error := gap_error(first, second, optimism, scatter)):
        return 0.5
    own, other = np.fmax(optimism, 0.0)
    return float(ndtr((second.sum() - other - first.sum() + own) / error))


def judge(
    pointwise: Array, optimism: Array, fits: int, scatter: Callable[[Array], float]
) -> dict[str, Array]:
    """Return the columns dse, p_worse and recommended. Rows after the first `fits` are baselines."""
    elpd, rows = pointwise.sum(axis=1), np.arange(len(pointwise))
    top, chosen = elpd.argmax(), (elpd - np.fmax(optimism, 0.0))[:fits].argmax()
    dse = [gap_error(pointwise[i], pointwise[top], optimism[[i, top]], scatter) for i in rows]
    worse = [p_worse(pointwise[i], pointwise[chosen], optimism[[i, chosen]], scatter) for i in rows]
    return {
        "dse": np.array(dse),
        "p_worse": np.where(rows == chosen, 0.0, worse),
        "recommended": rows == chosen,
    }
