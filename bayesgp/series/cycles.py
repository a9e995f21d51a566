"""Lines of a spectrum that stand out from their neighbors, however correlated the series is.

Here y has no trend, times run from 0 to 1, and a frequency counts the cycles in that span.
"""

import numpy as np

from bayesgp._types import Array
from bayesgp.optimize.periods import ranked_peaks, residual, waves

#: Slower cycles have too few neighbors to be told from a level that wanders.
LEAST_CYCLES = 3


def strongest_line(x: Array, y: Array, level: float) -> float | None:
    """Return the frequency of the strongest cycle that is real at this level."""
    # A search between the independent frequencies has about three chances a row.
    rarity = level / (3 * len(x))
    for line, left in zip(*ranked_peaks(x, y), strict=True):
        # Across gaps, neighboring frequencies tell less than they seem to. So white noise must be beaten too.
        if line >= LEAST_CYCLES and left ** ((len(x) - 3) / 2) < rarity and _chance(x, y, line) < rarity:
            return float(line)
    return None


def _chance(x: Array, y: Array, frequency: float) -> float:
    """Return the probability of so strong a line at this frequency, if the spectrum is smooth there."""
    rest = residual(waves(frequency * x, 1), y)
    power = max(float(y @ y - rest @ rest), 0.0) / 2
    # Up to 25 independent frequencies on each side give the background to within a fifth.
    steps = np.arange(1, min(max(int(frequency) - 1, 3), 25) + 1)
    near = frequency + np.r_[steps, -steps[steps < frequency - 0.5]]
    around = np.sort(np.abs(np.exp(2j * np.pi * np.outer(near, x)) @ rest) ** 2) / len(rest)
    # The ratio of one exponential power to the median of others has a closed form (Rohling, 1983).
    ranks = len(around) - np.arange(len(around) // 2 + 1)
    return float(np.prod(ranks / (ranks + power / max(around[len(ranks) - 1], 1e-100))))
