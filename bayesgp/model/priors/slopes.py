"""The prior of a linear mean's slopes, which follows the design."""

import numpy as np

from bayesgp._types import Array
from bayesgp.data.training import Training, is_constant

# Standardized columns that agree this closely differ only by rounding to single precision.
_COLLINEAR = 1e-6
#: The prior sd of a slope that is asked about, in y's spreads per the input's; rstanarm's default. It shrinks
#: an estimate by a few percent at most, unless that is too vague to be of use.
WIDE_SLOPE = 2.5


def slope_root(data: Training, x_scale: Array, kept: np.ndarray) -> Array:
    """Return a root of the `kept` columns' slopes' covariance, in units of y's spread over each input's.

    It is the identity, widened wherever a slope of one such unit would explain little of y: along the
    contrasts of correlated inputs, as Zellner's g-prior is, and for rare categories.
    """
    encoder = data.encoder
    X, owner = encoder.indicators(data.X)[:, kept], encoder.owner[kept]
    varying = ~is_constant(X)
    sd = np.where(varying, X.std(axis=0), np.inf)
    levels = np.array([len(column.levels) for column in encoder.inputs])[owner]

    # Evenly filled levels keep their unit; the widening starts at half an even share of the rows.
    variances, rare = np.ones(len(owner)), varying & (levels > 0)
    shares = X[:, rare].mean(axis=0)
    variances[rare] += np.maximum(1 / (levels[rare] * np.minimum(shares, 1 - shares)) - 2, 0.0)

    contrasts = _contrasts((X - X.mean(axis=0)) / sd) * x_scale[owner] / sd
    upper = np.linalg.qr(np.vstack([np.diag(np.sqrt(variances)), contrasts]), mode="r")
    return upper.T * np.sign(upper.diagonal())


def _contrasts(Z: Array) -> Array:
    """Return the directions in which standardized columns vary little, each times its added prior sd.

    Chance alone takes the eigenvalues of a correlation matrix down to the edge of the Marchenko-Pastur law,
    which is 0 with as many columns as rows. Only what lies below that counts, or the slopes would fit noise.
    Directions that do not vary at all, as the sum of one-hot columns, are left alone too.
    """
    rows, width = Z.shape
    _, spreads, directions = np.linalg.svd(Z / np.sqrt(rows), full_matrices=False)
    edge = 1 - np.sqrt(width / rows)
    narrow = (spreads > _COLLINEAR) & (spreads < edge)
    # Together they explain no more than y's variance, so they share it. With under ten rows for each, they
    # would mostly fit noise, so the share fades.
    count = max(narrow.sum(), 1)
    added = (1 - (spreads[narrow] / edge) ** 2) / count * min(rows / (10 * count), 1.0) ** 3
    return directions[narrow] * (np.sqrt(added) / spreads[narrow])[:, None]
