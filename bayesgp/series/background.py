"""What a season must stand out from: a curved trend, a level that wanders, and white noise."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import linalg

from bayesgp._types import Array
from bayesgp.optimize.periods import residual

# The noise's variance over that of the level's typical step: from a pure random walk to white noise.
_NOISES = (0.0, 0.5, 3.0, 20.0, 200.0, 3e3, 1e5)
# How many rows may be whitened with a whole basis, in all: the whole grid up to 400 times.
_WORK = 28_000


@dataclass(frozen=True, eq=False)
class Background:
    """An autoregressive level, rough or smooth, plus noise. At any times it is whitened in linear time."""

    #: The weights of y[i], y[i − 1] and y[i − 2] in the level's i-th innovation.
    weights: Array
    #: The banded Cholesky factor of the covariance of those sums.
    factor: Array

    @classmethod
    def of(cls, x: Array, memory: float, noise: float, smooth: bool) -> Self:
        """Make one for increasing times. A smooth level is a rough one filtered twice."""
        kept = np.r_[0.0, np.exp(-np.diff(x) / memory)]
        w = np.array([1 + 0 * kept, -kept * (1 + smooth), smooth * kept * np.roll(kept, 1)])
        bands = noise * np.array([(w[: 3 - k] * np.roll(w[k:], -k, axis=1)).sum(axis=0) for k in range(3)])
        steps = 1 - kept**2 + 1e-12
        bands[0] += steps / np.median(steps)
        return cls(w, linalg.cholesky_banded(bands, lower=True))

    @classmethod
    def fitted(cls, x: Array, y: Array, basis: Array) -> Self:
        """Return the likeliest of a grid, for times from 0 to 1."""
        memories = np.geomspace(np.median(np.diff(x)), 1.0, 5)
        every = [cls.of(x, *each) for each in product(memories, _NOISES, (False, True))]
        if (finalists := max(_WORK // len(x), 3)) < len(every):
            # In a long series plain least squares takes the basis out nearly as well, and only once.
            rest, level = residual(basis, y), np.ones((len(x), 1))
            every = sorted(every, key=lambda each: each.misfit(rest, level))[:finalists]
        return min(every, key=lambda each: each.misfit(y, basis, restricted=True))

    def whiten(self, columns: Array) -> Array:
        """Return the innovations of each column."""
        sums = sum(w[:, None] * np.roll(columns, lag, axis=0) for lag, w in enumerate(self.weights))
        return linalg.lapack.dtbtrs(self.factor, sums, uplo="L")[0]

    def innovations(self, y: Array, basis: Array) -> Array:
        """Return those of what generalized least squares leaves of y."""
        return residual(self.whiten(basis), self.whiten(y[:, None])[:, 0])

    def misfit(self, y: Array, basis: Array, restricted: bool = False) -> float:
        """Return the negative log likelihood, up to a constant, given a basis of full rank.

        The restricted one allows for the slow variation that the basis takes away from the level.
        """
        # The last pivot is the length of what the basis leaves of y.
        pivots = np.linalg.qr(self.whiten(np.c_[basis, y]), mode="r").diagonal()
        logs = np.log(np.abs(pivots) + 1e-150)
        volume = np.log(self.factor[0]).sum() + restricted * logs[:-1].sum()
        return float((len(y) - restricted * basis.shape[1]) * logs[-1] + volume)
