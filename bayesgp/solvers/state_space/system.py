"""A kernel on some rows as one linear system, and the way back from that to the kernel's gradient."""

from copy import copy
from functools import lru_cache, reduce
from typing import Any, Self

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.features import Features
from bayesgp.solvers.state_space import markov
from bayesgp.solvers.state_space.terms import Term, Terms

# A mean's prior sd this many times the function's takes four digits from the filter.
_VAGUE = 100.0


@lru_cache(2)
def _arrange(keys: bytes, rows: int, series: int) -> tuple[Index, Index, Array]:
    """Return the order by series and time, each row's place in it, and the gap before each row."""
    table = np.frombuffer(keys).reshape(rows, -1)
    order = np.lexsort(table.T[::-1]) if keys else np.arange(rows)
    steps = np.diff(table[order], axis=0)
    gaps = np.where(steps[:, :series].any(axis=1), np.inf, steps[:, series:].sum(axis=1))
    return order, np.argsort(order), np.r_[np.inf, gaps]


def arrange(terms: Terms, X: Array) -> tuple[Index, Index, Array]:
    """Sort the rows, unless that has just been done."""
    keys = X.take(terms.series + terms.time, axis=1).astype(float, copy=False)
    return _arrange(keys.tobytes(), len(X), len(terms.series))


class System:
    """What `native.kalman` reads. Row i of X lies at ``place[i]``."""

    #: The prior sds of the mean's weights in the filter, and their axes; see `narrowed`.
    sds = axes = np.empty(0)

    def __init__(self, terms: Terms, X: Array) -> None:
        # Numba is slow to import.
        from bayesgp.native import kalman

        self.kalman, self.terms = kalman, terms
        self._order, self.place, self.gaps = arrange(terms, X)
        X, self.H = X.take(self._order, axis=0), np.empty((len(X), terms.states))
        self._parts, first, at = list[_Part](), 0, 0
        for term in terms.parts:
            self._parts.append(part := _Part(term, X, first, at))
            for h, states in zip(part.process.h, part.states, strict=True):
                self.H[:, states] = h * part.phi if h else 0.0
            first, at = first + term.states, part.entries.stop
        moving = [part for part in self._parts if part.term.moving or part.term.restarts]
        series = [part.process.series.ravel() for part in moving]
        layout = [
            (p.states[0].start, p.size, p.copies, p.entries.start, start, len(p.process.series) - 1)
            for p, start in zip(moving, np.cumsum([0, *map(len, series)]), strict=False)
        ]
        self._motion = (
            np.concatenate([np.empty(0), *series]),
            np.array([part.process.rate / part.unit for part in moving], float),
            np.array(layout, np.int64).reshape(-1, 6),
        )
        #: How many numbers all A and Q have.
        self.entries = at
        #: Which states are the weights of a linear mean.
        self.of_mean = np.repeat(
            [all(isinstance(f.leaf, Features) for f in term.factors) for term in terms.parts],
            [term.states for term in terms.parts],
        )

    def room(self, columns: int, dtype: Any = float) -> Array:
        """Return the loops' work space, for matrices of this many columns."""
        return np.zeros((4, max(columns, self.H.shape[1])), dtype)

    def at(self, rows: slice) -> tuple[Any, ...]:
        """Return the first arguments of every loop."""
        return self.H[rows], self.gaps[rows], *self._motion, np.empty(self.entries)

    def sort(self, values: Array) -> Array:
        """Put values in the order of the filter, with zeros for the rows that `narrowed` adds."""
        values = values.take(self._order, axis=0)
        return (
            np.concatenate([values, np.zeros((more, *values.shape[1:]))]) if (more := self.added) else values
        )

    @property
    def added(self) -> int:
        """The number of rows that `narrowed` has added."""
        return len(self.H) - len(self.place)

    def narrowed(self, y: Array, R: Array) -> tuple[Self, Array]:
        """Give a vague mean a prior that the filter can take. Return that system, and its R in order.

        Last rows that see the mean's weights with negative variances then take the added precision away.
        """
        if not self.of_mean.any():
            return self, self.sort(R)
        A, rest, seen = self.H[:, self.of_mean], self.H[:, ~self.of_mean], np.isfinite(R)
        if not np.isfinite(A).all():
            raise np.linalg.LinAlgError("The mean's prior is not finite.")
        # A wider prior loses digits in the variances, and a narrower one in the errors of a large y.
        base = np.vdot(rest, rest) + len(A) * np.median(np.abs(R[seen]))
        wanted = (base * max(base, len(A) * np.median(y[seen] ** 2))) ** 0.25
        if not np.linalg.norm(A) > _VAGUE * wanted > 0:
            return self, self.sort(R)
        _, sizes, axes = np.linalg.svd(np.linalg.qr(A, mode="r"))
        vague, new = np.flatnonzero(sizes > 2 * wanted), copy(self)
        new.sds, new.axes = np.ones(len(axes)), axes.T
        new.sds[vague] = wanted / sizes[vague]
        new.H, new.gaps = np.pad(self.H, ((0, len(vague)), (0, 0))), np.pad(self.gaps, (0, len(vague)))
        new.H[:, self.of_mean] = np.vstack([A @ (new.axes * new.sds), np.eye(len(axes))[vague]])
        return new, np.r_[self.sort(R), 1 / (new.sds[vague] ** 2 - 1)]

    def pull_back(self, d_H: Array, d_FW: Array) -> Array:
        """Return the kernel's gradient, given those for H, the drifts F and the noises' intensities W."""
        if self.added:
            d_H = d_H[: -self.added]
            d_H[:, self.of_mean] = d_H[:, self.of_mean] @ (self.axes * self.sds).T
        by_leaf: dict[int, Any] = {}
        for part in self._parts:
            for factor, gradient in zip(part.term.factors, part.pull_back(d_H, d_FW), strict=True):
                by_leaf[factor.place] = by_leaf.get(factor.place, 0.0) + gradient
        return np.concatenate([by_leaf[place] for place in sorted(by_leaf)])


class _Part:
    """One term's states: a copy of its process for each product of its factors' features."""

    def __init__(self, term: Term, X: Array, first: int, at: int) -> None:
        lengthscales = [np.ravel(factor.leaf.lengthscale)[0] for factor in term.moving]
        self.term, self.unit = term, min(lengthscales, default=1.0)
        rates = ((f.nu, self.unit / each) for f, each in zip(term.moving, lengthscales, strict=True))
        self.process = markov.product(tuple(rates))
        self.size, self.copies = len(self.process.h), term.states // len(self.process.h)
        #: For each state of the process, where its copies lie.
        self.states = [slice(i, i + self.copies) for i in range(first, first + term.states, self.copies)]
        #: Where its A and Q lie among all.
        self.entries = slice(at, at + 2 * self.size**2 * bool(term.moving or term.restarts))
        designs, self._pullbacks = zip(*(f.design(f.leaf, X) for f in term.factors), strict=True)
        # Each factor's features lie along an axis of their own.
        axes = range(1, len(designs) + 1)
        self._others = [tuple(other for other in axes if other != axis) for axis in axes]
        self._designs = [np.expand_dims(*each) for each in zip(designs, self._others, strict=True)]

    @property
    def phi(self) -> Array:
        return reduce(np.multiply, self._designs).reshape(-1, self.copies)

    def pull_back(self, d_H: Array, d_FW: Array) -> list[Array]:
        """Return each factor's gradient."""
        drifts, gradients = iter(self.process.drifts), []
        d_phi = sum(h * d_H[:, states] for h, states in zip(self.process.h, self.states, strict=True) if h)
        d_phi = np.reshape(d_phi, (len(d_H), *(factor.size for factor in self.term.factors)))
        for i, factor in enumerate(self.term.factors):
            Q = reduce(np.multiply, self._designs[:i] + self._designs[i + 1 :], d_phi)
            gradients.append(self._pullbacks[i](Q.sum(axis=self._others[i])))
            if factor.nu:
                # The lengthscale, which is the first slot, divides its part of F and of W.
                F = next(drifts) / (self.unit * np.ravel(factor.leaf.lengthscale)[0])
                gradients[-1][0] = np.vdot(d_FW[self.entries], [-F, F + F.T])
        return gradients
