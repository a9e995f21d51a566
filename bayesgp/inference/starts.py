"""Starting points, scaled to the data."""

import numpy as np
from scipy.signal import find_peaks, lombscargle
from scipy.stats import rankdata

from bayesgp._types import Array
from bayesgp.inference.geometry import Geometry
from bayesgp.kernels.base import Slot

# Lengthscale, amplitude and noise as multiples of their typical values, and whether to guess relevance.
# These need no seed, so the order of rows and columns cannot change which optimum a default fit finds.
_PLANS = (
    (1.0, 1.0, 0.3, False),
    (1.0, 1.0, 0.3, True),
    (0.25, 1.0, 0.1, False),
    (3.0, 2.0, 0.05, False),
    (0.06, 1.0, 0.1, False),
)


def start_targets(geometry: Geometry, count: int, rng: np.random.Generator, isotropic: bool) -> list[Array]:
    """Return `count` values of ψ; NaN marks an entry for which the data suggest nothing."""
    isotropic = isotropic or geometry.directions(False, True).shape == geometry.directions(False).shape
    plans = [plan for plan in _PLANS if not (isotropic and plan[3])]
    periods = {span.start: _periods(geometry, slot) for slot, span in geometry.slots if slot.role == "period"}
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
                candidates = periods[span.start]
                chosen = candidates[index % len(candidates)][: span.stop - span.start]
                target[span] = np.log(chosen / geometry.typical[span])
            elif slot.role in ("amplitude", "noise"):
                target[span] = np.log(amplitude if slot.role == "amplitude" else noise)
        if index >= len(plans):
            target += np.isin(geometry.roles, ("amplitude", "noise", "shape")) * rng.normal(size=len(target))
        targets.append(target)
    return targets


def _columns(geometry: Geometry, slot: Slot) -> Array:
    X = geometry.problem.process.X
    return X if slot.columns is None else X[:, slot.columns]


def _irrelevance(geometry: Geometry, slot: Slot) -> Array:
    """Lengthen each log lengthscale by how little a quartic in that column's ranks explains of y."""
    X, y = _columns(geometry, slot), geometry.problem.process.data.y
    y = y - y.mean()
    basis = np.polynomial.legendre.legvander((2 * rankdata(X, axis=0).T - 1) / len(y) - 1, 4)
    moments = y @ basis
    gram = basis.mT @ basis + 1e-6 * len(y) * np.eye(5)
    explained = (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum(axis=1) / (y @ y + 1e-300)
    share = (explained + 1e-3) ** 2
    return np.minimum(-0.5 * np.log(share / share.mean()), 2.5)


def _periods(geometry: Geometry, slot: Slot) -> Array:
    """Return candidate periods, best first, one column per input, from the Lomb-Scargle periodogram.

    Every multiple of a period fits nearly as well as the period, and each is a narrow optimum of its own,
    so a blind start finds one of those.
    """
    found = []
    for x in _columns(geometry, slot).T:
        y = geometry.problem.process.data.y
        span, distinct = np.ptp(x), len(np.unique(x))
        if distinct < 6:
            found.append(np.full(4, 2 * span or 1.0))
            continue
        rows = np.random.default_rng(0).permutation(np.argsort(x))[:2000]
        x, y = (x[rows] - x.min()) / span, y[rows]
        y = y - np.polynomial.Polynomial.fit(x, y, 2)(x)
        cycles = np.arange(0.7, min(distinct / 2, 1000), 0.1)
        power = lombscargle(x, y, 2 * np.pi * cycles)
        peaks = find_peaks(np.r_[0, power, 0])[0] - 1
        best = np.resize(cycles[peaks[np.argsort(-power[peaks])]] if len(peaks) else [1.0], 3)
        # The strongest line may be the first overtone.
        found.append(span / np.array([best[0], best[1], best[0] / 2, best[2]]))
    return np.transpose(found)
