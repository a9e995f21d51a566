"""Whether the likelihood suits the target."""

from collections.abc import Iterator

import numpy as np

from bayesgp._findings import Finding
from bayesgp.results.record import Record

# Above this, a count is close enough to normal.
_SMALL_COUNT = 5


def suitability_findings(record: Record) -> Iterator[Finding]:
    """Report a y of two values, or of small counts, under a continuous likelihood."""
    data = record.process.data
    values = np.unique(data.y)
    # Without repeats, whole numbers say nothing about the kind of variable.
    if record.process.likelihood.discrete or not 2 <= len(values) <= len(data.y) / 2:
        return
    if len(values) == 2:
        yield Finding(
            "discrete-target",
            f"{data.target} is binary (only {values[0]:g} and {values[1]:g}), but the likelihood is "
            f"{record.process.likelihood.describe()}: predictions are not probabilities, and "
            "intervals and densities are wrong.",
            "Fit gp_model(..., likelihood='bernoulli').",
            (data.target,),
        )
    elif values[0] >= 0 and (values == values.round()).all() and np.median(data.y) <= _SMALL_COUNT:
        yield Finding(
            "discrete-target",
            f"{data.target} looks like small counts (whole numbers with median {np.median(data.y):g}), but "
            f"the likelihood is {record.process.likelihood.describe()}: intervals can go below 0, and ignore "
            "that noise grows with counts.",
            "Fit gp_model(..., likelihood='poisson'), or 'negative-binomial'.",
            (data.target,),
        )
