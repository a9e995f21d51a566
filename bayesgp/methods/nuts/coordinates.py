"""The coordinates z that NUTS moves in. They change its speed, never the posterior of u."""

from dataclasses import dataclass

import numpy as np

from bayesgp._types import Array
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.mode import Mode

# A rival optimum within this many nats of the best gets a chain, so that R-hat can notice it.
_RIVAL_NATS = 3.0
_MANY = 20


@dataclass(frozen=True, eq=False)
class Whitened:
    """u = center + root @ z, which makes the posterior near its mode standard normal."""

    center: Array
    root: Array

    def to_u(self, z: Array) -> Array:
        """Return the free parameters."""
        return self.center + self.root @ z

    def pull_back(self, z: Array, gradient: Array) -> tuple[float, Array]:
        """Return what z's log density adds to u's, and its whole gradient, given that for u."""
        return 0.0, gradient @ self.root


@dataclass(frozen=True, eq=False)
class Expanded(Whitened):
    """Gives each block of u that shares a spread one more coordinate t, the log of that spread.

    A multivariate t in many dimensions is a family of thin shells, which NUTS crosses by a slow random walk.
    Here a block's deviations from its mean are exp(t)·ε. Weighting by |ε|ᵐ exp(−|ε|²/2), with m = size − 1,
    leaves the distribution of u as it is, and makes ε nearly standard normal. The block's level is
    measured by the mean of 1/ℓ², which the data pin down whatever the spread; that shear keeps volumes.
    """

    blocks: tuple[slice, ...]

    def to_u(self, z: Array) -> Array:
        """Return the free parameters."""
        u = self.center + self.root @ z[: len(self.center)]
        for block, t in zip(self.blocks, z[len(u) :], strict=True):
            mean = u[block].mean()
            deviations = np.exp(t) * (u[block] - mean)
            u[block] = mean + deviations - _soft_minimum(deviations)[0]
        return u

    def pull_back(self, z: Array, gradient: Array) -> tuple[float, Array]:
        """Return what z's log density adds to u's, and its whole gradient, given that for u."""
        v, gradient = self.center + self.root @ z[: len(self.center)], gradient.copy()
        extra, for_t = 0.0, []
        for block, t in zip(self.blocks, z[len(v) :], strict=True):
            epsilon, g, m = v[block] - v[block].mean(), gradient[block], block.stop - block.start - 1
            squared, spread, total = epsilon @ epsilon, np.exp(t), g.sum()
            g = g - total * _soft_minimum(spread * epsilon)[1]
            extra += m * t + (m * np.log(squared) - squared) / 2
            for_t.append(m + spread * (g @ epsilon))
            gradient[block] = total / (m + 1) + spread * g + (m / squared - 1) * epsilon
        return extra, np.concatenate([gradient @ self.root, for_t])


def _soft_minimum(logs: Array) -> tuple[float, Array]:
    """Return −½ log mean 1/ℓ² from log ℓ, and its gradient."""
    least = logs.min()
    weights = np.exp(2 * (least - logs))
    total = weights.sum()
    return least - 0.5 * np.log(total / len(logs)), weights / total


def choose_coordinates(mode: Mode, chains: int, rng: np.random.Generator) -> tuple[Whitened, Array, bool]:
    """Return the coordinates, a start for each chain, and whether the mode has set their scales."""
    problem, best = mode.objective.problem, mode.optima[0]
    noise = rng.uniform(-1, 1, size=(chains, len(best.u)))
    blocks = tuple(
        block for block in problem.prior.structure.shared_spread if block.stop - block.start >= _MANY
    )
    if blocks:
        center, root = best.u.copy(), np.diag(Geometry(problem).unit * 0.3)
        for block in blocks:
            size = block.stop - block.start
            center[block] = _soft_minimum(center[block])[0]
            root[block, block] = np.eye(size) + (0.3 * np.sqrt(size) - 1) / size
            noise[:, block] *= np.sqrt(3)
        return (
            Expanded(center, root, blocks),
            np.c_[noise, rng.uniform(-1.5, 0, (chains, len(blocks)))],
            False,
        )
    if not mode.proper:
        return Whitened(problem.prior.initial, mode.root), noise, False
    rivals = np.array([o.u for o in mode.optima if o.value < best.value + _RIVAL_NATS])
    picks = np.linspace(0, len(rivals) - 1, chains).round().astype(int)
    return Whitened(best.u, mode.root), np.linalg.solve(mode.root, (rivals[picks] - best.u).T).T + noise, True
