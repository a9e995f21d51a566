"""Starting points, scaled to the data."""

import numpy as np
from scipy.stats import rankdata

from bayesgp._slots import Slot
from bayesgp._types import Array
from bayesgp.optimize.geometry import Geometry

# Lengthscale, amplitude and noise as multiples of their typical values, and whether to guess relevance.
# These need no seed, so the order of rows and columns cannot change which optimum a default fit finds.
_PLANS = (
    (1.0, 1.0, 0.3, False),
    (1.0, 1.0, 0.3, True),
    (0.25, 1.0, 0.1, False),
    (3.0, 2.0, 0.05, False),
    (0.06, 1.0, 0.1, False),
)


def start_targets(
    geometry: Geometry, count: int, rng: np.random.Generator, isotropic: bool, periods: dict[int, Array]
) -> list[Array]:
    """Return `count` values of ψ; NaN marks an entry for which the data suggest nothing."""
    isotropic = isotropic or not geometry.has_ard
    plans = [plan for plan in _PLANS if not (isotropic and plan[3])]
    targets = []
    for index in range(count):
        lengthscale, amplitude, noise, guess = plans[index % len(plans)]
        target = np.where(geometry.roles == "other", np.nan, 0.0)
        terms = 0
        for slot, span in geometry.slots:
            if slot.role == "lengthscale":
                # Equal starts would keep two terms of a sum equal for ever.
                target[span] = np.log(lengthscale * 0.3**terms)
                terms += 1
                if guess and span.stop - span.start > 1:
                    target[span] += _irrelevance(geometry, slot)
                if index >= len(plans):
                    target[span] += rng.normal(size=1 if isotropic else span.stop - span.start)
            elif slot.role == "period":
                target[span] = periods[span.start][index % len(periods[span.start])]
            elif slot.role in ("amplitude", "noise"):
                target[span] = np.log(amplitude if slot.role == "amplitude" else noise)
        if index >= len(plans):
            target += np.isin(geometry.roles, ("amplitude", "noise", "shape")) * rng.normal(size=len(target))
        targets.append(target)
    return targets


def relevance(geometry: Geometry, slot: Slot) -> Array:
    """Return the share of y that each of a slot's columns explains alone, at a coarse or at a fine scale."""
    X, y = geometry.inputs_of(slot), geometry.signal
    # Ties are shuffled, or a table sorted by y would make every column with ties look relevant.
    rows = np.random.default_rng(0).permutation(np.argsort(y, kind="stable"))
    neighbors = y[rows][np.argsort(X[rows], axis=0, kind="stable")]
    alike = (neighbors[1:] * neighbors[:-1]).sum(axis=0) / (y @ y + 1e-300)
    # Chance alone correlates neighbors by about 1/√n.
    return np.maximum(_explained(X, y), alike - 2.5 / np.sqrt(len(y)))


def _explained(X: Array, y: Array) -> Array:
    """Return the share of y that a quartic in each column's ranks explains."""
    basis = np.polynomial.legendre.legvander((2 * rankdata(X, axis=0).T - 1) / len(y) - 1, 4)
    moments = y @ basis
    gram = basis.mT @ basis + 1e-6 * len(y) * np.eye(5)
    return (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum(axis=1) / (y @ y + 1e-300)


def _irrelevance(geometry: Geometry, slot: Slot) -> Array:
    """Lengthen each log lengthscale by how little its column explains of y."""
    share = (_explained(geometry.inputs_of(slot), geometry.signal) + 1e-3) ** 2
    return np.minimum(-0.5 * np.log(share / share.mean()), 2.5)
