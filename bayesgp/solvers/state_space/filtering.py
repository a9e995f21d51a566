"""One pass of the filter over a system's sorted rows, and the passes that build on it."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.solvers.state_space.system import System
from bayesgp.solvers.threads import spans

#: How many numbers the states' covariances along one stretch of rows may hold, so that they stay in cache.
_CELLS = 2**17


class Smoothed(NamedTuple):
    """What the pass backwards finds. What it was not asked for is empty."""

    gr: Array
    gNg: Array
    U: Array
    #: The derivatives of nle, for `System.pull_back`.
    d_H: Array
    d_FW: Array


class Filtered:
    """Given the rows before it, each row has the error `e`, of variance `s`, of which `hg` is the function's.

    A row whose variance R is infinite is only predicted.
    """

    def __init__(self, system: System, y: Array, R: Array) -> None:
        self.system, self.y, self.R = system, y, R
        n, d = system.H.shape
        self.G, self.e, self.hg = (np.empty(shape, y.dtype) for shape in ((n, d), n, n))
        self._room, self._nothing = system.room(d + 1, y.dtype), np.empty((0, d, d + 1), y.dtype)
        #: [P m] of the state, given all rows.
        self.last = np.eye(d, d + 1, dtype=y.dtype)
        # A gradient needs every row's P. It is kept only at the start of each stretch, and found again.
        self._starts = []
        for rows in spans(n, max(_CELLS // d**2, min(d, 64))):
            self._starts.append((rows, self.last.copy()))
            self._forward(rows, self.last, self._nothing)
        self.s = self.hg + R

    def _forward(self, rows: slice, M: Array, saved: Array) -> None:
        given, found = (self.y[rows], self.R[rows]), (self.G[rows], self.e[rows], self.hg[rows])
        self.system.kalman.forward(*self.system.at(rows), *given, M, self._room, *found, saved)

    def smooth(self, gradient: bool = False, keep_u: bool = False) -> Smoothed:
        """Go back through the rows."""
        system, (n, d), kind = self.system, self.G.shape, self.y.dtype
        gr, gNg, U, d_H = (np.empty(shape, kind) for shape in (n, n, (n * keep_u, d), (n * gradient, d)))
        B, d_FW = np.zeros((d, d + 1), kind), np.zeros(system.entries, kind)
        saved = np.empty(((self._starts[0][0].stop + 1) * gradient, d, d + 1), kind)
        for rows, M in reversed(self._starts):
            if gradient:
                self._forward(rows, M.copy(), saved)
            system.kalman.backward(
                *(*system.at(rows), self.G[rows], self.e[rows], self.s[rows], B, self._room),
                *(gr[rows], gNg[rows], U[rows], saved, d_H[rows], d_FW),
            )
        vars(self)["_smoothed"] = Smoothed(gr, gNg, U, d_H[:0].copy(), d_FW)
        return Smoothed(gr, gNg, U, d_H, d_FW)

    @cached_property
    def _smoothed(self) -> Smoothed:
        return self.smooth()

    @property
    def weights(self) -> Array:
        """α."""
        return (self.e - self._smoothed.gr) / self.s

    @property
    def precision(self) -> Array:
        """The diagonal of K⁻¹."""
        return (1 + self._smoothed.gNg / self.s) / self.s

    def moments(self, rows: Index) -> tuple[Array, Array]:
        """Return the function's mean and variance at rows that are only predicted."""
        mean = self.y[rows] - self.e[rows] + self._smoothed.gr[rows]
        return mean, np.maximum(self.hg[rows] - self._smoothed.gNg[rows], 0.0)

    def solve(self, Y: Array) -> Array:
        """Overwrite other columns of y by their α."""
        system, m = self.system, np.zeros((self.G.shape[1], Y.shape[1]))
        system.kalman.innovations(*system.at(slice(None)), self.G, self.s, m, system.room(m.shape[1]), Y)
        self._back(slice(None), Y, np.arange(len(Y)), self.G[:0])
        return np.divide(Y, self.s[:, None], out=Y)

    def between(self, rows: Index) -> Array:
        """Return sᵢ sⱼ times K⁻¹ between some rows, with zeros on the diagonal.

        Between rows that are only predicted, that is minus the function's covariance.
        """
        U = self._smoothed.U if len(self._smoothed.U) else self.smooth(keep_u=True).U
        stretch = slice(rows.min(), rows.max() + 1)
        place, half = np.full(stretch.stop - stretch.start, -1), np.zeros((len(rows), len(rows)))
        place[rows - stretch.start] = np.arange(len(rows))
        self._back(stretch, half, place, U[stretch])
        return half + half.T

    def _back(self, rows: slice, E: Array, place: Index, U: Array) -> None:
        system, r = self.system, np.zeros((self.G.shape[1], E.shape[1]))
        room = system.room(E.shape[1])
        system.kalman.residuals(*system.at(rows), self.G[rows], self.s[rows], r, room, E, place, U)

    def forecasts(self, origins: list[int], places: list[Index]) -> Iterator[tuple[Array, Array]]:
        """Yield the function's mean and variance at later rows, given only those before each origin."""
        system, M, done = self.system, np.eye(*self.last.shape), 0
        for origin, at in zip(origins, places, strict=True):
            self._forward(slice(done, done := origin), M, self._nothing)
            rows = slice(origin, at.max() + 1)
            (y, e, hg), G = np.zeros((3, len(self.y[rows]))), np.empty_like(self.G[rows])
            system.kalman.forward(
                *system.at(rows), y, y + np.inf, M.copy(), self._room, G, e, hg, self._nothing
            )
            yield -e[at - origin], np.maximum(hg[at - origin], 0.0)
