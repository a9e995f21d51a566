"""A GP on its data, as a function of one flat vector θ of hyperparameters. Needs no PyMC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.data.training import Training
from bayesgp.kernels.base import Kernel, Slot
from bayesgp.model.means import UNKNOWN, Affine
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import Conditioned, Gradient, Solver
from bayesgp.solvers.exact import MAX_ROWS


class Values(NamedTuple):
    """The GP's parts at one θ."""

    kernel: Kernel
    #: A standard deviation, one or per row.
    noise: Any
    #: One or per row.
    mean: Any
    #: Empty, or one per matrix column.
    slope: Array


@dataclass(frozen=True, eq=False)
class Process:
    """y = mean + (X − origin) @ slope + f(X − origin) + noise, with f a zero-mean GP.

    Attributes
    ----------
    slots : tuple of Slot
        The kernel's slots, then noise, mean and slope. Each value is numeric: the fixed value or, for a
        slot in θ, a stand-in of its shape.
    learned : tuple of int
        Which slots θ holds, in order.
    rows : ndarray or None
        Which rows of the original data `data` holds, if not all; per-row slots keep their full length.
    mean_function : callable or None
        Gives the mean at new inputs from the model's free parameters, for a mean that θ holds per row.
    coords : mapping
        The labels of the model's dimensions when it was read; ``pm.set_data`` may change them later.
    """

    data: Training
    kernel: Kernel
    slots: tuple[Slot, ...]
    learned: tuple[int, ...]
    solver: Solver
    origin: Array
    rows: Index | None = None
    mean_function: Callable[[Array, Array], Array] | None = None
    coords: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def X(self) -> Array:
        """The inputs as the kernel sees them."""
        return self.data.X - self.origin

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Where each learned slot lies in θ."""
        edges = np.cumsum([0, *(np.size(self.slots[i].value) for i in self.learned)]).tolist()
        return {i: slice(edges[k], edges[k + 1]) for k, i in enumerate(self.learned)}

    @cached_property
    def _lookup(self) -> list[tuple[int, slice | int]]:
        return [(i, span if np.ndim(self.slots[i].value) else span.start) for i, span in self.spans.items()]

    @cached_property
    def _gather(self) -> Index:
        """Where θ's kernel entries lie in a kernel gradient."""
        owner = np.repeat(np.arange(len(self.slots) - 3), [np.size(slot.value) for slot in self.slots[:-3]])
        return np.flatnonzero(np.isin(owner, self.learned))

    def select(self, rows: Index) -> Self:
        """Keep some rows."""
        return replace(self, data=self.data.select(rows), rows=rows if self.rows is None else self.rows[rows])

    def like(self, other: Self) -> Self:
        """Keep these rows, with what `other` learned from its own: the origin and the prepared solver."""
        return replace(self, origin=other.origin, solver=other.solver)

    def unpack(self, theta: Array) -> Values:
        """Split θ into the GP's parts."""
        values = [slot.value for slot in self.slots]
        for position, where in self._lookup:
            values[position] = theta[where]
        noise, mean, slope = values[-3:]
        if self.rows is not None:
            noise, mean = (part[self.rows] if np.ndim(part) else part for part in (noise, mean))
        return Values(self.kernel.bind(values[:-3]), noise, mean, slope)

    def arguments(self, theta: Array) -> tuple[Kernel, Array, Array, Array]:
        """Return what a solver takes: the kernel, inputs, residuals and noise variances."""
        kernel, noise, mean, slope = self.unpack(theta)
        residual = self.data.y - mean
        if slope.size:
            residual -= self.X @ slope
        return kernel, self.X, residual, np.zeros(len(residual)) + noise * noise

    def condition(self, theta: Array) -> Conditioned:
        """Condition the GP on its data."""
        return self.solver.condition(*self.arguments(theta))

    def condition_function(self, theta: Array) -> Conditioned:
        """Condition the GP in order to predict the function, apart from any noise."""
        return self.condition(theta)

    def new_noise(self, theta: Array) -> Any:
        """Return the standard deviation of a new row's noise; an array if it is known per row only."""
        return self.unpack(theta).noise

    def simulate(self, theta: Array, z: Array) -> Array:
        """Turn standard normal numbers, with the rows on the last axis, into draws of y given θ."""
        kernel, X, residual, variance = self.arguments(theta)
        if len(X) > MAX_ROWS:
            raise ValueError(f"Simulating all rows jointly is limited to {MAX_ROWS:,} rows, not {len(X):,}.")
        factor = cholesky.factorize(lambda: np.array(kernel.block(X, X)[0], order="C").T, variance)[0]
        return self.data.y - residual + z @ np.tril(factor).T

    def pull_back(self, theta: Array, gradient: Gradient) -> Array:
        """Turn a solver's gradient into one for θ."""
        out = np.empty(len(theta))
        out[: len(self._gather)] = gradient.kernel[self._gather]
        noise, mean, slope = (self.spans.get(len(self.slots) - k) for k in (3, 2, 1))
        if noise:
            out[noise] = 2 * theta[noise] * self._by_row(gradient.variance, noise)
        if mean:
            out[mean] = -self._by_row(gradient.residual, mean)
        if slope:
            out[slope] = -gradient.residual @ self.X
        return out

    def _by_row(self, gradient: Array, span: slice) -> Any:
        size = span.stop - span.start
        if size == 1:
            return gradient.sum()
        return gradient if self.rows is None else np.bincount(self.rows, gradient, size)

    def mean_at(self, X: Array, theta: Array, u: Array) -> Array:
        """Return the prior mean at encoded inputs, for one draw θ with free parameters u."""
        _, _, mean, slope = self.unpack(theta)
        if self.mean_function is not None:
            return self.mean_function(self.data.encoder.indicators(X), u)
        if np.ndim(mean):
            if len(self.slots) - 2 in self.spans:
                raise ValueError(UNKNOWN)
            return self._fixed_mean(self.data.encoder.indicators(X))
        return np.full(len(X), mean) + ((X - self.origin) @ slope if slope.size else 0.0)

    @cached_property
    def _fixed_mean(self) -> Affine:
        """A mean given as numbers per row, which have no graph, if they are linear in X."""
        mean = self.slots[-2].value
        return Affine.through(self.data.X, mean if self.rows is None else mean[self.rows])
