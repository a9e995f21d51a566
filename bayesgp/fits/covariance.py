"""The covariance between rows of what a mixture of GPs predicts without noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from scipy.special import factorial

from bayesgp._types import Array
from bayesgp.fits.ensemble import Ensemble

#: These many terms hold all but a thousandth of the variance of eᶠ while f's sd is under 4, and all but a
#: hundredth of a probability's while it is under 10.
_TERMS = 32


def function_covariance(ensemble: Ensemble, X: Any, term: str | None = None) -> Array:
    """Return it in y's units, or for one term in f's. Its diagonal is the square of `predict`'s ``sd``."""
    encoded, total, means = ensemble.jointly(X, term), np.zeros(()), []
    for component in ensemble.components:
        matrix, known = encoded[component.process]
        mean, covariance = component.joint(matrix, term, ensemble.frees(component.process, term))
        if not (term or component.process.likelihood.linear):
            mean, covariance = _through(component.likelihood(matrix, known, False).response, mean, covariance)
        total = total + component.weight * covariance
        means.append(mean)
    weights = np.array([component.weight for component in ensemble.components])
    apart = means - weights @ means
    total = total + (weights * apart.T) @ apart
    # The sd follows rules of its own for tails, so only the correlations are taken from here.
    sd = np.concatenate([each.moments()[1] for _, each in ensemble.predictives(X, False, term)])
    ratio = sd / np.sqrt(np.maximum(total.diagonal(), 1e-300))
    return total * ratio * ratio[:, None]


def _through(response: Callable[[Array], Array], mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the mean and covariance of response(f) for a normal f, by Mehler's formula.

    With aₖ each row's coefficients in orthonormal Hermite polynomials, the covariance is Σ aₖ aₖᵀ ∘ ρᵏ.
    """
    z, weights = hermegauss(3 * _TERMS)
    basis = hermevander(z, _TERMS) / np.sqrt(factorial(np.arange(_TERMS + 1)))
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    # The values will be squared.
    with np.errstate(over="ignore"):
        values = np.minimum(response(mean + sd * z[:, None]), 1e150)
    first, *others = (weights / weights.sum() * basis.T) @ values
    correlation, total = np.clip(covariance / sd / sd[:, None], -1, 1), np.zeros(covariance.shape)
    for each in reversed(others):
        total = (total + np.outer(each, each)) * correlation
    return first, total
