"""Each row's prediction from all the others."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesgp._types import Array
from bayesgp.assessment.cross_validation import assess, find_units, loo_weights
from bayesgp.inference.result import Fit
from bayesgp.inference.running import Run


class LeftOut(NamedTuple):
    """For each row, a mixture of normals for its residual. Arrays are by row and component."""

    weights: Array
    residual: Array
    variance: Array

    def mean_residual(self) -> Array:
        """Return y less its predictive mean."""
        return (self.weights * self.residual).sum(axis=1)

    def sd(self) -> Array:
        """Return the predictive standard deviation."""
        spread = (self.residual - self.mean_residual()[:, None]) ** 2
        return np.sqrt((self.weights * (self.variance + spread)).sum(axis=1))

    def pit(self) -> Array:
        """Return the predictive probability of a value below y."""
        return (self.weights * ndtr(self.residual / np.sqrt(self.variance))).sum(axis=1)


def left_out(fit: Fit, run: Run) -> LeftOut:
    """Predict each row with hyperparameters that have not seen it: by PSIS, or by cross-fitting."""
    scores = assess(fit, find_units(fit, None)[0], None, False, run).scores
    if scores is not None:
        return LeftOut(np.ones((len(scores.residual), 1)), scores.residual[:, None], scores.variance[:, None])
    terms = fit._terms
    weights = np.exp(loo_weights(fit, fit._log_likelihood)[0])
    return LeftOut(weights, np.concatenate(terms.residual).T, np.concatenate(terms.variance).T)
