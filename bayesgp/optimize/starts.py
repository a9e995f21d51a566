"""Starting points, scaled to the data."""

import numpy as np
from scipy.stats import rankdata

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.optimize.geometry import Geometry

#: The noise to begin with, as a share of y's spread: the function must then explain nine tenths of y.
NOISE = 0.3

# Lengthscale, amplitude and noise as multiples of their typical values, and whether to guess relevance.
# These need no seed, so the order of rows and columns cannot change which optimum a default fit finds.
_PLANS = (
    (1.0, 1.0, NOISE, False),
    (1.0, 1.0, NOISE, True),
    (0.25, 1.0, 0.1, False),
    (3.0, 2.0, 0.05, False),
    (0.06, 1.0, 0.1, False),
)


def scaled_starts(
    geometry: Geometry, count: int, rng: np.random.Generator, ard: bool, periods: dict[int, Array]
) -> list[Array]:
    """Return `count` scaled hyperparameters; NaN marks an entry for which the data suggest nothing."""
    roles, plans, starts = geometry.roles, [plan for plan in _PLANS if ard or not plan[3]], []
    for index in range(count):
        lengthscale, amplitude, noise, guess = plans[index % len(plans)]
        start = np.where(roles == Role.OTHER, np.nan, 0.0)
        start[roles == Role.AMPLITUDE], start[roles == Role.NOISE] = np.log(amplitude), np.log(noise)
        start[roles == Role.PRECISION] = -2 * np.log(max(noise, NOISE))
        for term, (slot, span) in enumerate(geometry.of_role(Role.LENGTHSCALE)):
            # Equal starts would keep two terms of a sum equal for ever.
            start[span] = np.log(lengthscale * 0.3**term)
            if guess and span.stop - span.start > 1:
                start[span] += _irrelevance(geometry.inputs_of(slot), geometry.signal)
            if index >= len(plans):
                start[span] += rng.normal(size=span.stop - span.start if ard else 1)
        for _, span in geometry.of_role(Role.PERIOD):
            start[span] = periods[span.start][index % len(periods[span.start])]
        if index >= len(plans):
            start += np.isin(roles, (Role.AMPLITUDE, Role.NOISE, Role.SHAPE)) * rng.normal(size=len(start))
        starts.append(start)
    return starts


def ranked_inputs(geometry: Geometry, slot: Slot) -> Array:
    """Return a mask over a slot's entries for each input: first the one that alone explains most of y."""
    if np.size(slot.value) == 1:
        return np.ones((1, 1), dtype=bool)
    X, y, owner = geometry.inputs_of(slot), geometry.signal, geometry.owners_of(slot)
    # Ties are shuffled, or a table sorted by y would make every column with ties look relevant.
    rows = np.random.default_rng(0).permutation(np.argsort(y, kind="stable"))
    neighbors = y[rows][np.argsort(X[rows], axis=0, kind="stable")]
    # Neighbors' correlation shows a fine structure that a quartic misses. By chance it is about 1/√n.
    fine = (neighbors[1:] * neighbors[:-1]).sum(axis=0) / (y @ y + 1e-300) - 2.5 / np.sqrt(len(y))
    ranked = owner[np.argsort(-np.maximum(_explained(X, y), fine), kind="stable")]
    return np.array(list(dict.fromkeys(ranked)))[:, None] == owner


def _explained(X: Array, y: Array) -> Array:
    """Return the share of y that a quartic in each column's ranks explains."""
    basis = np.polynomial.legendre.legvander((2 * rankdata(X, axis=0).T - 1) / len(y) - 1, 4)
    moments = y @ basis
    gram = basis.mT @ basis + 1e-6 * len(y) * np.eye(5)
    return (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum(axis=1) / (y @ y + 1e-300)


def _irrelevance(X: Array, y: Array) -> Array:
    """Return how far to lengthen each column's log lengthscale, by how little it explains of y."""
    share = (_explained(X, y) + 1e-3) ** 2
    return np.minimum(-0.5 * np.log(share / share.mean()), 2.5)
