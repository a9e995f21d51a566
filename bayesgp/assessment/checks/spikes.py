"""Whether one value of y, usually zero, is far commoner than the likelihood allows."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayesgp._findings import Advice, Finding, Option
from bayesgp.assessment.checks import FALSE_ALARMS
from bayesgp.fits.predictive import Predictive
from bayesgp.model.numeric.process import Process

#: A spike of less than this share of the rows moves no 90% interval out of 85 to 95%.
_LEAST_SHARE = 0.05


def spike_findings(process: Process) -> Iterator[Finding]:
    """Under a density, look for rows piled up at zero, or at the least or greatest value."""
    data = process.data
    values, counts = np.unique(data.y, return_counts=True)
    if process.likelihood.discrete or len(values) < 3:
        return
    second, first = np.sort(counts)[-2:]
    value = values[counts.argmax()]
    # Rounding ties many values, and small counts fall off step by step. A spike towers over thin ground.
    towers = stats.binomtest(first, first + second, 2 / 3, "greater").pvalue < FALSE_ALARMS
    thin = second <= max((len(data.y) - first) / 4, 1)
    if towers and thin and first >= _LEAST_SHARE * len(data.y) and value in (0, values[0], values[-1]):
        shown = f"{value:g}" if value else "zero"
        positive = (data.y[data.y != value] > 0).all() and value <= 0
        yield Finding(
            "spike" if value else "excess-zeros",
            f"{data.target} is exactly {shown} in {first / len(data.y):.0%} of the rows, but the likelihood "
            f"({process.likelihood.describe()}) gives no single value any probability, so intervals and "
            "densities are wrong.",
            _two_parts(
                shown,
                Advice(
                    "y in the other rows{}", Advice(", with {}", Option(transform="log")) if positive else ""
                ),
            ),
            (data.target,),
        )


def zero_findings(process: Process, left_out: Predictive) -> Iterator[Finding]:
    """Under a likelihood of counts, test whether too many of the low counts are zeros.

    A dispersion can stretch to explain the number of zeros, but not the lack of ones and twos beside them.
    """
    y = process.data.y
    if process.likelihood.classifies or y.all() or not y.any():
        return
    # A low count is one up to about the median of those above zero.
    cut = np.maximum(left_out.quantile((1 + np.mean(y == 0)) / 2), 1.0)
    low = y <= cut
    chance = (left_out.cdf(np.zeros(len(y))) / left_out.cdf(cut))[low].clip(0, 1)
    zeros, expected = np.sum(y == 0), chance.sum()
    by_luck = stats.norm.isf(FALSE_ALARMS) * np.sqrt(chance @ (1 - chance))
    if zeros - expected > max(by_luck, _LEAST_SHARE * len(y)):
        yield Finding(
            "excess-zeros",
            f"{process.data.target} has too many zeros: of its {low.sum():,} low counts {zeros:,} are zero, "
            f"where the {process.likelihood.describe()} likelihood expects {expected:,.0f}.",
            _two_parts("zero", "the counts in the other rows"),
            (process.data.target,),
        )


def _two_parts(value: str, rest: str) -> str:
    return Advice(
        "If that is a code for a missing value, drop those rows. Otherwise fit two models: whether y is {}, "
        "with {}, and {}. Weigh their predictions by that probability.",
        value,
        Option(likelihood="bernoulli"),
        rest,
    )
