"""The shape of each term of the function.

Any term can take a constant from another, so a term's own band is mostly doubt about its level, which says
nothing of its shape. Here each is measured from its average over the training rows.
"""

import numpy as np
import pandas as pd

from bayesgp._types import Array
from bayesgp.explain.members import band, conditioned
from bayesgp.fits.ensemble import Ensemble


def shapes(ensemble: Ensemble, X: pd.DataFrame, rows: int, prob: float) -> tuple[float, dict[str, Array]]:
    """Return f's average over the first `rows` of X, and each term's mean, lower and upper less its own."""
    new, weights, level = ensemble.rows(X), [], 0.0
    moments = {name: np.zeros((2, len(ensemble.components), len(X))) for name in ensemble.terms}
    for i, member in enumerate(conditioned(ensemble)):
        encoded = new.encode(member.process)[0]
        moved = member.process.inputs(encoded)
        for name, kernel in member.process.terms(member.component.theta).items():
            covariance = member.covariance(moved, kernel)
            shared = covariance[:rows].mean(axis=0)
            variance = covariance.diagonal() - 2 * shared + shared[:rows].mean()
            moments[name][:, i] = member.mean(moved, kernel), np.maximum(variance, 0.0)
        moments["mean"][0, i] += member.level(encoded)
        weights.append(member.weight)
    bands = {}
    for name, (mean, variance) in moments.items():
        average = mean[:, :rows].mean(axis=1)
        level += float(average @ weights)
        centered = mean - average[:, None]
        bands[name] = np.array([weights @ centered, *band(np.array(weights), centered, variance, prob)])
    return level, bands
