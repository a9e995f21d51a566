"""Whether the likelihood suits the target."""

from collections.abc import Iterator

import numpy as np

from bayesgp.inference.convergence import Finding
from bayesgp.inference.result import Fit

# Above this, a count is close enough to normal.
_SMALL_COUNT = 5


def suitability_findings(fit: Fit) -> Iterator[Finding]:
    """Report a y of two values, or of small counts, under Gaussian noise."""
    data = fit._process.data
    values = np.unique(data.y)
    # Without repeats, whole numbers say nothing about the kind of variable.
    if not 2 <= len(values) <= len(data.y) / 2:
        return
    if len(values) == 2:
        yield Finding(
            "discrete-target",
            f"{data.target} is binary (only {values[0]:g} and {values[1]:g}), but the likelihood is "
            "Gaussian: predictions are not probabilities, and intervals and densities are wrong.",
            "Use a classifier, such as pm.gp.Latent with a Bernoulli likelihood.",
            (data.target,),
        )
    elif values[0] >= 0 and (values == values.round()).all() and np.median(data.y) <= _SMALL_COUNT:
        yield Finding(
            "discrete-target",
            f"{data.target} looks like small counts (whole numbers with median {np.median(data.y):g}), but "
            "the likelihood is Gaussian: intervals can go below 0, and ignore that noise grows with counts.",
            "Rely on the mean only, or use pm.gp.Latent with a Poisson likelihood.",
            (data.target,),
        )
