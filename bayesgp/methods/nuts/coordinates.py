"""The coordinates z that NUTS moves in. They change its speed, never the posterior of u."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.methods.importance import RIVAL_NATS
from bayesgp.native.routine import Routine
from bayesgp.optimize.compiled.tracing import compose, variables
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode

# From this many lengthscales on, the shells of `Coordinates.expand` are too thin for plain NUTS.
_MANY = 20

#: The start and stop of each part of u.
type Blocks = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """u = expand(center + root @ z), which makes the posterior nearly standard normal."""

    center: Array
    root: Array
    blocks: Blocks = ()

    def to_u(self, z: Array) -> Array:
        """Return the free parameters, for z on the last axis."""
        return self.expand(self.center + z @ self.root.T)[0]

    def around(self, target: Routine) -> Routine:
        """Turn the negative log density of u into that of root @ z."""
        offset = variables(len(self.center))
        u, log_weight = self.expand(self.center + offset)
        return compose(offset, target, u, -log_weight)

    def expand(self, v: Array) -> tuple[Array, Any]:
        """Return u, and what v's log density has beyond u's.

        A multivariate t in many dimensions is a family of thin shells, which NUTS crosses by a slow random
        walk. So each block of u that shares a spread has one more coordinate t, and its deviations from
        its mean are exp(t)·ε. Weighting by |ε|ᵐ exp(−|ε|²/2), with m = size − 1, leaves the distribution of
        u as it is, and makes ε nearly standard normal. The block's level is measured by the mean of 1/ℓ²,
        which the data pin down whatever the spread; that shear keeps volumes.
        """
        size, log_weight = v.shape[-1] - len(self.blocks), 0.0
        u = v[..., :size]
        for position, (start, stop) in enumerate(self.blocks, size):
            t, m, mean = v[..., position : position + 1], stop - start - 1, _mean(u[..., start:stop])
            epsilon = u[..., start:stop] - mean
            squared, deviations = (m + 1) * _mean(epsilon * epsilon), np.exp(t) * epsilon
            log_weight = log_weight + m * t + (m * np.log(squared) - squared) / 2
            u[..., start:stop] = mean + deviations - _soft_minimum(deviations)
        return u, log_weight


def _mean(values: Array) -> Array:
    return values.sum(axis=-1, keepdims=True) / values.shape[-1]


def _soft_minimum(logs: Array) -> Array:
    """Return −½ log mean 1/ℓ² from log ℓ."""
    least = logs.min(axis=-1, keepdims=True)
    return least - 0.5 * np.log(_mean(np.exp(2 * (least - logs))))


def choose_coordinates(
    mode: Mode, chains: int, rng: np.random.Generator, whiten: bool = True
) -> tuple[Coordinates, Array, bool]:
    """Return the coordinates, a start for each chain, and whether the mode has set their scales."""
    problem, best = mode.objective.problem, mode.optima[0]
    noise = rng.uniform(-1, 1, size=(chains, len(best.u)))
    shared = problem.prior.structure.shared_spread
    blocks = tuple((block.start, block.stop) for block in shared if block.stop - block.start >= _MANY)
    if blocks:
        center = np.r_[best.u, np.zeros(len(blocks))]
        root = np.diag(np.r_[Geometry(problem).unit * 0.3, np.ones(len(blocks))])
        for start, stop in blocks:
            block, size = slice(start, stop), stop - start
            center[block] = _soft_minimum(center[block])
            root[block, block] = np.eye(size) + (0.3 * np.sqrt(size) - 1) / size
            noise[:, block] *= np.sqrt(3)
        spreads = rng.uniform(-1.5, 0, (chains, len(blocks)))
        return Coordinates(center, root, blocks), np.c_[noise, spreads], False
    if not mode.proper:
        return Coordinates(problem.prior.initial, mode.root), noise, False
    # Each rival optimum gets a chain, so that R-hat can notice it.
    rivals = np.array([o.u for o in mode.optima if o.value < best.value + RIVAL_NATS])
    picks = np.linspace(0, len(rivals) - 1, chains).round().astype(int)
    root = mode.root if whiten else np.diag(Geometry(problem).unit)
    starts = np.linalg.solve(root, (rivals[picks] - best.u + noise @ mode.root.T).T).T
    return Coordinates(best.u, root), starts, whiten
