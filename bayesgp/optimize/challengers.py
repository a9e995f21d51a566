"""Points from which a better optimum than the best so far might be reached.

They come in families of values of ψ. The search evaluates each member, and descends from a family's best.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Slot
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.periods import candidate_periods
from bayesgp.optimize.starts import relevance
from bayesgp.solvers import Exact


class Family(NamedTuple):
    """Values of ψ that compete for one descent."""

    members: list[Array]
    #: This many of the first lie where the starts have been: if one of them is best, there is nothing new.
    known: int = 0


_RUNG, _MOST_RUNGS = np.log(2.5), 16
# With the second, a faint but fine structure must be explained too.
_NOISES = (0.3, 0.05)
_LADDERED_INPUTS, _SWITCHED_INPUTS, _MANY_INPUTS = 3, 12, 10
# In ψ: a lengthscale that leaves its input a small part, and one that leaves it none.
_LONG, _OFF = 1.5, 5.0
_SAMPLED_ROWS, _NEAR_ROWS = 500, 300
# In ψ: a noise above this, or an amplitude below it, explains little; priors resist a lengthscale below that.
_MOSTLY_NOISE, _UNEXPECTED = np.log(0.7), -3.0


def ladders(geometry: Geometry, psi: Array, isotropic: bool) -> Iterator[Family]:
    """Try lengthscales from the spread of the rows down to their spacing: all together, and one by one."""
    for slot, span in geometry.slots:
        if slot.role != "lengthscale":
            continue
        together = [np.full(span.stop - span.start, r) for r in _rungs(-1.0, _nearest(geometry, slot, span))]
        alone, several = [], []
        if not isotropic and len(inputs := _ranked_inputs(geometry, slot, span)) > 1:
            for member in inputs[:_LADDERED_INPUTS]:
                rungs = _rungs(-1.0, geometry.finest[span][member].max())
                alone += [np.where(member, rung, _LONG) for rung in rungs[1:]]
            several = _few_inputs(geometry, slot, span)
        for noise in _NOISES if "noise" in geometry.roles else _NOISES[:1]:
            base = _afresh(geometry, psi, noise)
            yield Family([_with(base, span, value) for value in together + alone], known=1)
        yield Family([_with(_afresh(geometry, psi, _NOISES[0]), span, value) for value in several])


def _few_inputs(geometry: Geometry, slot: Slot, span: slice) -> list[Array]:
    """Among many inputs, return lengthscales that keep only the few that seem to matter most."""
    inputs = _ranked_inputs(geometry, slot, span)
    if len(inputs) <= _MANY_INPUTS:
        return []
    return [
        np.where(inputs[:count].any(axis=0), 0.5 * np.log(count / len(inputs)) + length, off)
        for count in (1, 2, 3, 5, 8)
        for length, off in ((-0.5, _OFF), (0.7, _OFF), (0.0, _LONG))
    ]


def switches(geometry: Geometry, psi: Array) -> Iterator[Family]:
    """Shorten one input's lengthscale, or switch one input off: no gradient leads across such a change."""
    for slot, span in geometry.slots:
        if slot.role == "lengthscale" and len(inputs := _ranked_inputs(geometry, slot, span)) > 1:
            now, inputs = psi[span], inputs[:_SWITCHED_INPUTS]
            on = [m for m in inputs if now[m].max() < _LONG]
            off = [m for m in inputs if now[m].max() >= _LONG]
            yield Family([_with(psi, span, np.where(m, 0.5, now)) for m in off])
            yield Family([_with(psi, span, np.where(m, now - 1.5, now)) for m in on])
            yield Family([_with(psi, span, np.where(m, _OFF, now)) for m in on])


def other_periods(geometry: Geometry, whole: Geometry, u: Array) -> Iterator[Family]:
    """Try each term's other periods, which `whole` finds in all the rows."""
    psi, roles = geometry.psi(u), geometry.roles
    # A term with the wrong period has usually been flattened.
    least = psi[roles == "noise"].max(initial=np.log(0.1))
    revived = np.where(roles == "amplitude", np.maximum(psi, least), np.where(roles == "shape", 0.0, psi))
    for first, candidates in candidate_periods(whole, geometry.prior.theta(u)).items():
        span = slice(first, first + candidates.shape[1])
        candidates = candidates + np.log(whole.typical[span] / geometry.typical[span])
        # The present optimum's own peak would win the screening, and lead nowhere new.
        cycles = np.exp(-candidates) - np.exp(-psi[span])
        others = candidates[np.abs(cycles).max(axis=1) > 0.1]
        yield Family([_with(revived, span, value) for value in others])
        yield Family([_with(_afresh(geometry, psi, _NOISES[0]), span, value) for value in candidates])


def sparser_gain(geometry: Geometry, u: Array) -> float:
    """If many lengthscales are alike at u, return the evidence that a few inputs alone would add, or 0."""
    problem, psi, gain = geometry.problem, geometry.psi(u), 0.0
    for slot, span in geometry.slots if geometry.has_ard else ():
        inputs = span.stop - span.start
        if slot.role != "lengthscale" or inputs <= _MANY_INPUTS or np.ptp(psi[span]) > 1:
            continue
        rows = np.random.default_rng(0).permutation(len(problem.process.X))[:_SAMPLED_ROWS]
        sample = problem.select(rows).with_solver(Exact())
        evidence = Objective(sample)
        here = evidence.value(u)
        for value in _few_inputs(Geometry(sample), slot, span):
            targets = (_with(_afresh(geometry, psi, noise), span, value) for noise in (0.2, 0.6))
            better = here - min(evidence.value(geometry.locate(target, u)) for target in targets)
            # Each input that is picked from many gains about log(inputs) by chance.
            if better > (np.sum(value < _LONG) + 1) * np.log(inputs):
                gain = max(gain, better)
    return gain


def explains_little(geometry: Geometry, u: Array) -> bool:
    """Whether u takes most of y for noise."""
    psi, roles = geometry.psi(u), geometry.roles
    if "noise" in roles:
        return psi[roles == "noise"].max() > _MOSTLY_NOISE
    return "amplitude" in roles and psi[roles == "amplitude"].max() < _MOSTLY_NOISE


def finer_gain(geometry: Geometry, u: Array, rows: Index) -> tuple[float, int, float]:
    """Try lengthscales too short for a prior that is relative to the inputs' spread.

    Return the most evidence that one adds to u's on these rows, or 0, with its position in θ and its value.
    """
    # Neighbors stay together: a random sample would thin out the structure that is looked for.
    X = geometry.problem.process.X[rows] / geometry.column_scales
    rows = rows[np.argsort(np.abs(X - X[len(X) // 2]).sum(axis=1), kind="stable")[:_NEAR_ROWS]]
    sample = geometry.problem.select(np.sort(rows)).with_solver(Exact())
    evidence, near, best = Objective(sample).warm(), Geometry(sample), (0.0, 0, 0.0)
    psi, here = near.psi(u), evidence.value(u)
    for target in next(ladders(near, psi, not near.has_ard), Family([])).members:
        entry = int(np.argmin(np.where(near.roles == "lengthscale", target, np.inf)))
        if target[entry] < min(_UNEXPECTED, psi[entry] - _RUNG):
            point = near.locate(np.where(near.positive, target, np.nan), u)
            best = max(best, (here - evidence.value(point), entry, abs(near.prior.theta(point)[entry])))
    return best if np.isfinite(here) else (0.0, 0, 0.0)


def _with(psi: Array, span: slice, value: Array) -> Array:
    return np.r_[psi[: span.start], value, psi[span.stop :]]


def _afresh(geometry: Geometry, psi: Array, noise: float) -> Array:
    """Keep the lengthscales and periods, and let the function explain y anew."""
    roles = geometry.roles
    fresh = np.where(np.isin(roles, ("amplitude", "factor", "shape")), 0.0, psi)
    return np.where(roles == "noise", np.log(noise), fresh)


def _rungs(top: float, bottom: float) -> Array:
    bottom = min(bottom, top)
    return np.linspace(top, bottom, min(int(np.ceil((top - bottom) / _RUNG)) + 1, _MOST_RUNGS))


def _nearest(geometry: Geometry, slot: Slot, span: slice) -> float:
    """Return the ψ of a lengthscale as short as the distance between near rows."""
    Z = np.unique(geometry.inputs_of(slot) / geometry.typical[span], axis=0)
    if len(Z) < 2:
        return 0.0
    distances = cdist(Z[:: -(-len(Z) // 200)], Z)
    return float(np.log(np.quantile(np.partition(distances, 1, axis=1)[:, 1], 0.25)))


def _ranked_inputs(geometry: Geometry, slot: Slot, span: slice) -> Array:
    """Return a mask over the slot's entries for each input, the most relevant first."""
    if span.stop - span.start == 1:
        return np.ones((1, 1), dtype=bool)
    owner = geometry.owners_of(slot)
    ranked = owner[np.argsort(-relevance(geometry, slot), kind="stable")]
    return np.array(list(dict.fromkeys(ranked)))[:, None] == owner
