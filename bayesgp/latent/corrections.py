"""The mean and variance of an expected count, where EP's normal has a tail that the data rule out.

A zero count is a wall: f may be anywhere below it. EP's normal has f's mean and variance, but reaches over
the wall, and eᶠ is ruled by that reach. The exact posterior is EP's normal q times Π εⱼ(fⱼ), where εⱼ is
row j's tilted distribution over its normal marginal. Taking the rows as independent given the new f gives

    p(f) ≈ q(f) Π cⱼ(f),    cⱼ(f) = ∫ q(fⱼ | f) εⱼ(fⱼ) dfⱼ

(Cseke & Heskes, 2011, EP-FACT). In standard scores, cⱼ depends on the new row only through its correlation
with row j. So it is tabulated once, and a new row costs one sparse product.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from bayesgp._types import Array, Index
from bayesgp.latent.base import Posterior, Setting
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.links import OTHER, Link
from bayesgp.solvers.threads import spans

#: With less variance of f, the normal errs by under 4% in the mean of a gamma-distributed rate.
WIDE = 0.5
#: A correction under this share of a standard deviation is within its own error, and fades out.
_NEGLIGIBLE = 0.05
#: Standard scores. Their step resolves a wall, which is about 1 wide, while f has an sd under 15.
_SCORES = np.linspace(-6.0, 6.0, 97)
#: Correlations are the cosines of these, so that their conditional sds are about as fine as the scores.
_ANGLES = np.linspace(0.0, np.pi, 33)
#: A table takes 25 kB a row. Beyond this many, evenly spaced rows stand for the others.
_MOST_ROWS = 4000


def is_corrected(likelihood: Likelihood) -> bool:
    """Whether EP's normal can mislead about the mean. It is known to be accurate for a class's chance."""
    likelihood = likelihood.uncensored
    return not (likelihood.conjugate or likelihood.linear or likelihood.classifies or likelihood.g is OTHER)


def corrected_moments(
    setting: Setting, posterior: Posterior, X: Array, mean: Array, variance: Array, own: Index | None = None
) -> Array:
    """Return the mean and variance of g⁻¹(f) at the kernel's inputs `X`; NaN where the normal's will do.

    `mean` and `variance` are EP's. With `own`, `X` holds those training rows, and each is predicted from its
    cavity, whose moments those then are.
    """
    found = np.full((2, len(X)), np.nan)
    if not is_corrected(setting.likelihood) or not (variance > WIDE).any():
        return found
    cavity, sites = posterior.cavities(), posterior.sites
    share = cavity.variance / (cavity.variance + sites.variance)
    center, sd = cavity.mean + share * (sites.value - cavity.mean), np.sqrt(share * sites.variance)
    wide = np.flatnonzero(sd**2 > WIDE)
    if not len(wide):
        return found
    used = wide[:: 1 + len(wide) // _MOST_ROWS]
    likelihood: Any = setting.placed.map(lambda value: value[used] if np.ndim(value) else value)
    f = center[used] + np.outer(_SCORES, sd[used])
    with np.errstate(over="ignore"):
        tilted = likelihood.log_density(setting.y[used], f) + _log_bell(f, *(a[used] for a in cavity[:2]))
    table = _tabulate(tilted + _SCORES[:, None] ** 2 / 2) * (len(wide) / len(used))

    # Given f at a row, its own site tells nothing about the others: a cavity has the marginal's cⱼ.
    level, spread = (mean, np.sqrt(variance)) if own is None else (center[own], sd[own])
    new = np.flatnonzero(spread**2 > WIDE)
    for block in spans(len(new), max(2**20 // max(len(sd), len(_SCORES)), 16)):
        rows = new[block]
        correlation = posterior.cross_covariance(X[rows])[:, used] / np.outer(spread[rows], sd[used])
        if own is not None:
            correlation[own[rows, None] == used] = 0.0
        f = level[rows] + np.outer(_SCORES, spread[rows])
        normal, factors = _log_bell(f, mean[rows], variance[rows]), _look_up(table, correlation)
        found[:, rows] = _mended(likelihood.g, f, normal, factors, mean[rows], variance[rows])
    return found


def _log_bell(f: Array, mean: Array, variance: Array) -> Array:
    return -0.5 * (f - mean) ** 2 / variance


@cache
def _transitions() -> Array:
    """Return q(fⱼ | f), by correlation, score of f and score of fⱼ."""
    cos, sin = np.cos(_ANGLES)[:, None, None], np.sin(_ANGLES)[:, None, None] + 1e-6
    return softmax(_log_bell(_SCORES, cos * _SCORES[:, None], sin**2), axis=-1)


def _tabulate(log_ratio: Array) -> Array:
    """Turn log εⱼ, by score and row, into log cⱼ, by row and correlation together, and by score."""
    smoothed = _transitions() @ np.exp(log_ratio - log_ratio.max(axis=0))
    return np.log(smoothed + 1e-300).transpose(2, 0, 1).reshape(-1, len(_SCORES))


def _look_up(table: Array, correlation: Array) -> Array:
    """Return Σ log cⱼ, by score and new row, interpolating between the table's correlations."""
    place = np.arccos(np.clip(correlation, -1.0, 1.0)) / _ANGLES[1]
    left, (count, width) = np.minimum(place.astype(int), len(_ANGLES) - 2), place.shape
    columns, starts = (left + len(_ANGLES) * np.arange(width)).ravel(), width * np.arange(count + 1)
    below, above = (
        csr_array((weights.ravel(), columns + side, starts), (count, len(table)))
        for side, weights in enumerate((left + 1 - place, place - left))
    )
    return (below @ table + above @ table).T


def _mended(g: Link, f: Array, normal: Array, factors: Array, mean: Array, variance: Array) -> Array:
    """Return the moments under normal × factors on the grid `f`, where the factors matter."""
    values, weights = g.inverse(np.minimum(f, 300.0)), softmax(normal + factors, axis=0)
    center, before = (np.sum(each * values, axis=0) for each in (weights, softmax(normal, axis=0)))
    spread = np.sum(weights * (values - center) ** 2, axis=0)
    share = np.clip(np.abs(center - before) / (_NEGLIGIBLE * np.sqrt(spread) + 1e-300) - 1, 0.0, 1.0)
    blend = share * np.array([center, spread]) + (1 - share) * np.array(g.moments(mean, variance))
    return np.where(share > 0, blend, np.nan)
