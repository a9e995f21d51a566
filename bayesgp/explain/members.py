"""The few GPs of a mixture that an explanation can afford, each as the function E[y | x]."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array, Index
from bayesgp.fits.ensemble import Component, Ensemble, covariance_root
from bayesgp.latent.base import Posterior
from bayesgp.likelihoods.base import Likelihood
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.base import Conditioned
from bayesgp.solvers.exact import Exact
from bayesgp.solvers.threads import spans

#: The work that one answer may take, in entries of a kernel matrix: about two seconds.
WORK = 2e8
#: As many entries as stay in cache.
BLOCK = 2**16
_MOST_DRAWS, _NEGLIGIBLE = 200, 1e-3
_FACTORIZED_ROWS = 2000


def is_linear(process: Process) -> bool:
    """Whether the expected y is f itself."""
    return type(process.likelihood).response is Likelihood.response


def thinned(ensemble: Ensemble, work: float, least: int) -> Ensemble:
    """Keep as many evenly spaced draws as `WORK` allows, when each takes `work`. A fit keeps its weight."""
    count, kept = np.clip(WORK / work, least, _MOST_DRAWS), []
    for components in ensemble.members.values():
        weight = sum(component.weight for component in components)
        if weight > _NEGLIGIBLE / len(ensemble.members):
            size = int(np.clip(round(count * weight), 1, len(components)))
            picks = ((np.arange(size) + 0.5) * len(components) / size).astype(int)
            kept += [replace(components[i], weight=weight / size) for i in picks]
    total = sum(component.weight for component in kept)
    return Ensemble([replace(component, weight=component.weight / total) for component in kept])


def conditioned(ensemble: Ensemble) -> Iterator["Member"]:
    """Condition each component in turn, holding one factorization at a time."""
    for process, components in ensemble.members.items():
        near = None
        with blas_threads(process.seconds):
            for component in components:
                near = component.condition(near)
                yield Member(component, near)


class Member:
    """One conditioned GP. Below, `X` holds encoded inputs, and `rows` the training rows that they stand for.

    Those supply what X does not determine: the exposure, the trials, or a noise given per row.
    """

    def __init__(self, component: Component, posterior: Posterior) -> None:
        self.component, self.process, self.weight = component, component.process, component.weight
        self.function, self._posterior = posterior.function, posterior
        self.term = self.process.function_kernel(component.theta)
        self.kernel = self.term or self.process.unpack(component.theta).kernel
        self.linear = is_linear(self.process)

    def level(self, X: Array) -> Array:
        """Return the prior mean of f."""
        return self.process.mean_at(X, self.component.theta, self.component.u)

    def center(self, X: Array) -> Array:
        """Return the posterior mean of f."""
        return self.level(X) + self.mean(self.process.inputs(X), self.term)

    def mean(self, moved: Array, term: Any) -> Array:
        """Return the posterior mean of a term of the kernel, at the kernel's own inputs."""
        blocks = spans(len(moved), max(BLOCK // len(self.process.X), 64))
        return np.concatenate([self.function.mean(moved[b], term) for b in blocks])

    def covariance(self, moved: Array, term: Any) -> Array:
        """Return its covariance, which errs wide if it comes from `_factorized`."""
        return (self.function if "loo" in self.process.gives else self._factorized).covariance(moved, term)

    def _likelihood(self, X: Array, rows: Index | None) -> Likelihood:
        """Place the likelihood; without `rows`, all have the median row's exposure."""

        def pick(values: Any) -> Any:
            if not np.ndim(values):
                return values
            return float(np.quantile(values, 0.5, method="nearest")) if rows is None else values[rows]

        process, theta = self.process, self.component.theta
        placed = process.new_likelihood(X, theta, self.component.u) or process.setting(theta).placed.map(pick)
        return placed.given(None if process.data.known is None else pick(process.data.known))

    def predicted(self, X: Array, rows: Index | None = None) -> Array:
        """Return the predictive mean of y."""
        if self.linear:
            return self.center(X)

        def some(part: slice) -> Array:
            likelihood = self._likelihood(X[part], None if rows is None else rows[part])
            return likelihood.moments(*self._marginals(X[part]))[0]

        return np.concatenate([some(part) for part in spans(len(X), 2048)])

    def _marginals(self, X: Array) -> tuple[Array, Array]:
        if "loo" in self.process.gives or len(self.process.X) > _FACTORIZED_ROWS:
            return self.component.moments(self._posterior, X)
        return self.center(X), self._factorized.predict(self.process.inputs(X), self.term)[1]

    @cached_property
    def _factorized(self) -> Conditioned:
        """The exact GP of some rows, for a solver that would need a solve for each row of a covariance."""
        kernel, X, residual, variance = self.process.arguments(self.component.theta)
        rows = np.random.default_rng(0).permutation(len(X))[:_FACTORIZED_ROWS]
        return Exact().condition(kernel, X[rows], residual[rows], variance[rows])

    def joint(self, X: Array) -> tuple[Array, Array]:
        """Return the posterior mean of f, and a root of its covariance."""
        moved = self.process.inputs(X)
        direct = "loo" in self.process.gives
        covariance = self.covariance(moved, self.term)
        # Just enough to cover rounding, which is relative to the prior: Cholesky is many times faster.
        covariance[np.diag_indices(len(X))] += 1e-12 * self.kernel.diagonal(moved)[0]
        root = covariance_root(covariance)
        if not direct and len(self.process.X) > _FACTORIZED_ROWS:
            # Only the correlations come from the subset.
            root *= np.sqrt(self._marginals(X)[1] / np.maximum((root * root).sum(axis=1), 1e-300))[:, None]
        return self.center(X), root

    def expectation(self, X: Array, rows: Index | None = None) -> Callable[[Array], Array]:
        """Return E[y | f] as a function of draws of f, which have the rows last."""
        likelihood: Any = None if self.linear else self._likelihood(X, rows)
        if likelihood is None or likelihood.discrete:
            return (likelihood or self.process.likelihood).response

        fields: list[Any] = []
        likelihood.map(fields.append)
        alike = not any(map(np.ptp, fields))

        def tabulated(f: Array) -> Array:
            # Each value is an integral over the noise, and there are far too many to do them all.
            if alike:
                shared = np.linspace(f.min(), f.max(), 513)
                one = likelihood.map(lambda values: float(np.ravel(values)[0]))
                return np.interp(f, shared, one.moments(shared, 0 * shared)[0])
            low, width = f.min(axis=0), np.ptp(f, axis=0) + 1e-9
            knots = low + width * np.linspace(0, 1, 33)[:, None]
            table = likelihood.moments(knots, 0 * knots)[0]
            place = 32 * (f - low) / width
            left, columns = place.astype(int).clip(0, 31), np.arange(f.shape[1])
            return table[left, columns] + (place - left) * np.diff(table, axis=0)[left, columns]

        return tabulated if likelihood.nodes > 1 else lambda f: likelihood.moments(f, np.zeros(1))[0]

    def predicted_from(self, X: Array, rows: Index | None, mean: Array, root: Array) -> Array:
        """Return what `predicted` does, from the result of `joint`."""
        return mean if self.linear else self._likelihood(X, rows).moments(mean, (root * root).sum(axis=1))[0]
