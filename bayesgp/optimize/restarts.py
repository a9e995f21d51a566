"""Points from which a better optimum than the best so far might be reached.

Each function yields groups of scaled hyperparameters. The search evaluates them all, without gradients, and
descends from the best of each group.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.starts import NOISE, ranked_inputs

#: Scaled lengthscales that leave their input a small part of the function, and none.
LONG, OFF = 1.5, 5.0


def shorter_lengthscales(geometry: Geometry, best: Array, ard: bool) -> Iterator[list[Array]]:
    """Try a grid of lengthscales down to the rows' spacing: for all inputs, and for each likely one alone."""
    noise = best[geometry.roles == Role.NOISE]
    # The second level asks a faint but fine structure to explain most of what `best` calls noise.
    levels = [NOISE, min(0.05, NOISE * np.exp(noise.max()))] if noise.size else [NOISE]
    for slot, span in geometry.of_role(Role.LENGTHSCALE):
        grid = [np.full(span.stop - span.start, each) for each in _grid(_nearest(geometry, slot, span))]
        if ard and len(inputs := ranked_inputs(geometry, slot)) > 1:
            for own in inputs[:3]:
                grid += [np.where(own, each, LONG) for each in _grid(geometry.finest[span][own].max())[1:]]
        for level in levels:
            yield [replaced(afresh(geometry, best, level), span, lengths) for lengths in grid]


def switched_inputs(geometry: Geometry, best: Array) -> Iterator[list[Array]]:
    """Switch one input on, shorten its lengthscale, or switch it off: no gradient leads across that."""
    for slot, span in geometry.of_role(Role.LENGTHSCALE):
        if len(inputs := ranked_inputs(geometry, slot)[:12]) > 1:
            now = best[span]
            on = np.array([now[own].max() < LONG for own in inputs])
            for chosen, lengths in ((~on, 0.5), (on, now - 1.5), (on, OFF)):
                yield [replaced(best, span, np.where(own, lengths, now)) for own in inputs[chosen]]


def other_periods(geometry: Geometry, best: Array, periods: dict[int, Array]) -> Iterator[list[Array]]:
    """Try each term's `candidate_periods`: beside the other terms as they are, and with all begun anew."""
    roles = geometry.roles
    # A term with the wrong period has usually been flattened.
    least = best[roles == Role.NOISE].max(initial=np.log(0.1))
    revived = np.select([roles == Role.AMPLITUDE, roles == Role.SHAPE], [np.maximum(best, least), 0.0], best)
    for first, candidates in periods.items():
        span = slice(first, first + candidates.shape[1])
        # The present peak, to a tenth of a cycle, would be the best of its group and lead nowhere new.
        others = candidates[np.abs(np.exp(-candidates) - np.exp(-best[span])).max(axis=1) > 0.1]
        yield [replaced(revived, span, each) for each in others]
        yield [replaced(afresh(geometry, best, NOISE), span, each) for each in candidates]


def replaced(scaled: Array, span: slice, values: Array) -> Array:
    """Copy scaled hyperparameters with other values in one span."""
    return np.r_[scaled[: span.start], values, scaled[span.stop :]]


def afresh(geometry: Geometry, scaled: Array, noise: float) -> Array:
    """Keep the lengthscales and periods, and let the function explain all of y but this share of noise."""
    fresh = np.where(np.isin(geometry.roles, (Role.AMPLITUDE, Role.FACTOR, Role.SHAPE)), 0.0, scaled)
    return np.where(geometry.roles == Role.NOISE, np.log(noise), fresh)


def _grid(shortest: float) -> Array:
    """Return up to 16 scaled lengthscales from −1 down, a factor of 2.5 apart: about a basin's width."""
    depth = max(-1.0 - shortest, 0.0)
    return -1.0 - np.linspace(0.0, depth, min(int(np.ceil(depth / np.log(2.5))) + 1, 16))


def _nearest(geometry: Geometry, slot: Slot, span: slice) -> float:
    """Return the scaled lengthscale that is as short as the distance between near rows."""
    Z = np.unique(geometry.inputs_of(slot) / geometry.typical[span], axis=0)
    if len(Z) < 2:
        return 0.0
    distances = cdist(Z[:: -(-len(Z) // 200)], Z)
    return float(np.log(np.quantile(np.partition(distances, 1, axis=1)[:, 1], 0.25)))
