"""Whether one value of y, usually zero, is far commoner than the likelihood allows."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayesgp._findings import Advice, Finding, Option
from bayesgp._slots import Role
from bayesgp.assessment.checks import FALSE_ALARMS
from bayesgp.assessment.checks.remedies import for_counts, has_density, has_slot
from bayesgp.fits.predictive import Predictive
from bayesgp.model.numeric.process import Process

#: A spike of less than this share of the rows moves no 90% interval out of 85 to 95%.
_LEAST_SHARE = 0.05


def spike_findings(process: Process) -> Iterator[Finding]:
    """Under a density, look for rows piled up at zero, or at the least or greatest value."""
    data, y = process.data, process.data.y[has_density(process)]
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 3:
        return
    second, first = np.sort(counts)[-2:]
    value = values[counts.argmax()]
    # Rounding ties many values, and small counts fall off step by step. A spike towers over thin ground.
    towers = stats.binomtest(first, first + second, 2 / 3, "greater").pvalue < FALSE_ALARMS
    thin = second <= max((len(y) - first) / 4, 1)
    if towers and thin and first >= _LEAST_SHARE * len(data.y) and value in (0, values[0], values[-1]):
        spike = f"{value:g}" if value else "zero"
        yield Finding(
            "spike" if value else "excess-zeros",
            f"{data.target} is exactly {spike} in {first / len(data.y):.0%} of the rows, but the "
            f"likelihood ({process.likelihood.describe()}) gives that value no probability, so intervals "
            "and densities are wrong.",
            _unless_a_code(_for_spike(process, value)),
            (data.target,),
        )


def zero_findings(process: Process, left_out: Predictive) -> Iterator[Finding]:
    """Under a likelihood of counts, test whether too many of the low counts are zeros.

    A dispersion can stretch to explain the number of zeros, but not the lack of ones and twos beside them.
    """
    y = process.data.y
    if process.likelihood.classifies or process.data.bounds.any() or y.all() or not y.any():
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
            _unless_a_code(_for_zero_counts(process)),
            (process.data.target,),
        )


def _unless_a_code(remedy: str) -> str:
    return Advice("If that is a code for a missing value, drop those rows. Otherwise {}.", remedy)


def _for_spike(process: Process, value: float) -> str:
    y = process.data.y
    if y.min() < value < y.max():
        return _two_parts()
    text = "if y stops there only because the instrument does, mark those rows with {}"
    side = "left" if value == y.min() else "right"
    mask = f"gp_model(..., censored=np.where(y == {float(value)!r}, {side!r}, 'none'))"
    bounds = Advice(text, Advice(mask, shell=f"the word {side!r} in a column, and pass --censored COLUMN"))
    if value == y.min() == 0:
        return Advice("use {}; or, {}", Option(likelihood="hurdle"), bounds)
    return Advice("{}; or, {}", _two_parts(), bounds)


def _for_zero_counts(process: Process) -> str:
    if process.likelihood.bounded or has_slot(process, Role.SHARE):
        return _two_parts()
    return for_counts(process, "zero-inflated", "ZeroInflated")


def _two_parts() -> str:
    text = "fit one model of whether y has that value, with {}, and another of y in the other rows"
    return Advice(text, Option(likelihood="bernoulli"))
