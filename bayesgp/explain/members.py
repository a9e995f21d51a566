"""The few GPs of a mixture that an explanation can afford, each as the function E[y | x]."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesgp._parallel.run import blas_threads
from bayesgp._types import Array, Index
from bayesgp.fits.ensemble import Component, Ensemble, covariance_root
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.latent.base import Posterior
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.solvers.base import BLOCK, Conditioned
from bayesgp.solvers.exact import Exact
from bayesgp.solvers.threads import spans

#: The work that one answer may take, in entries of a kernel matrix: about two seconds.
WORK = 2e8
#: More draws, or fits with less weight in all, change no printed digit of a band.
_MOST_DRAWS, _NEGLIGIBLE = 200, 1e-3
#: As many rows as are factorized in a fraction of a second.
_FACTORIZED_ROWS = 2000


def thinned(ensemble: Ensemble, work: float, least: int, most: int = _MOST_DRAWS) -> Ensemble:
    """Keep as many evenly spaced draws as `WORK` allows, when each takes `work`. A fit keeps its weight."""
    count, kept = np.clip(WORK / work, least, most), []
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


def mixture(weights: Array, mean: Array, variance: Array) -> Predictive:
    """Return a mixture of normals, given by component and cell."""
    return Predictive([Part(weights[:, None], mean, variance, Gaussian(0.0)).broadcast()])


def band(weights: Array, mean: Array, variance: Array, prob: float) -> list[Array]:
    """Return the ends of a `mixture`'s central interval."""
    return [mixture(weights, mean, variance).quantile((1 + side * prob) / 2) for side in (-1, 1)]


class Member:
    """One conditioned GP. Below, `X` holds encoded inputs, and `rows` the training rows that they stand for.

    Those supply what X does not determine: the exposure, the trials, or a noise given per row.
    """

    def __init__(self, component: Component, posterior: Posterior) -> None:
        self.component, self.process, self.weight = component, component.process, component.weight
        self.function, self.posterior = posterior.function, posterior
        self.term = self.process.function_kernel(component.theta)
        self.kernel = self.term or self.process.unpack(component.theta).kernel
        self.linear = self.process.likelihood.linear
        #: The GP, and the term of its kernel, whose uncertainty a band shows.
        self.band_gp, self.band_kernel = self.function, self.kernel

    def level(self, X: Array) -> Array:
        """Return the prior mean of f."""
        return self.process.mean_at(X, self.component.theta, self.component.u)

    def center(self, X: Array) -> Array:
        """Return the posterior mean of f."""
        return self.level(X) + self.mean(self.process.inputs(X), self.term)

    def mean(self, moved: Array, term: Any) -> Array:
        """Return the posterior mean of a term of the kernel, at the kernel's own inputs."""
        blocks = spans(len(moved), max(self.function.batch(BLOCK), 64))
        return np.concatenate([self.function.mean(moved[b], term) for b in blocks])

    def covariance(self, moved: Array, term: Any) -> Array:
        """Return its covariance."""
        if "loo" in self.process.gives:
            return self.function.covariance(moved, term)
        covariance = self._factorized.covariance(moved, term)
        if len(self.process.X) <= _FACTORIZED_ROWS:
            return covariance
        # Only the correlations come from the subset.
        ratio = np.sqrt(self.function.predict(moved, term)[1] / np.maximum(covariance.diagonal(), 1e-300))
        return covariance * np.outer(ratio, ratio)

    def band_covariance(self, moved: Array) -> Array:
        """Return the posterior covariance of f."""
        return self.covariance(moved, self.term)

    def own_variance(self, moved: Array) -> Array:
        """Return the variance of f that is averaged over, as the noise is, and so stays out of a band."""
        return np.zeros(len(moved))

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
            if "loo" in self.process.gives or len(self.process.X) > _FACTORIZED_ROWS:
                return self.component.predictive(self.posterior, X[part], likelihood).moments()[0]
            variance = self._factorized.predict(self.process.inputs(X[part]), self.term)[1]
            return _mean_of_y(likelihood, self.center(X[part]), variance)

        return np.concatenate([some(part) for part in spans(len(X), 2048)])

    @cached_property
    def _factorized(self) -> Conditioned:
        """The exact GP of some rows, for a solver that would need a solve for each row of a covariance."""
        kernel, X, residual, variance = self.process.arguments(self.component.theta)
        rows = np.random.default_rng(0).permutation(len(X))[:_FACTORIZED_ROWS]
        return Exact().condition(kernel, X[rows], residual[rows], variance[rows])

    def joint(self, X: Array) -> tuple[Array, Array]:
        """Return the posterior mean of f, and a root of its `band_covariance`."""
        moved = self.process.inputs(X)
        # Just enough to cover rounding, which is relative to the prior: Cholesky is many times faster.
        jitter = np.diag(1e-12 * self.band_gp.kernel_of(self.band_kernel).diagonal(moved)[0])
        return self.center(X), covariance_root(self.band_covariance(moved) + jitter)

    def expectation(self, X: Array, rows: Index | None = None) -> Callable[[Array], Array]:
        """Return E[y | f] as a function of draws of f, which have the rows last."""
        if self.linear:
            return lambda f: f
        likelihood, variance = self._likelihood(X, rows), self.own_variance(self.process.inputs(X))
        if likelihood.discrete and not variance.any():
            return likelihood.response
        fields = [variance]
        likelihood.map(fields.append)
        if any(map(np.ptp, fields)):
            return lambda f: _interpolated(likelihood, variance, f, 32)
        one = likelihood.map(lambda values: float(np.ravel(values)[0]))
        return lambda f: _interpolated(one, variance[0], f.reshape(-1, 1), 512).reshape(f.shape)


def _mean_of_y(likelihood: Likelihood, mean: Array, variance: Any) -> Array:
    """Return it as `predict` would, for each normal f."""
    cells = Part.of(1.0, mean.reshape(-1, mean.shape[-1]), variance, [likelihood]).map(
        lambda a: a.reshape(1, -1)
    )
    return Predictive([cells]).moments()[0].reshape(mean.shape)


def _interpolated(likelihood: Likelihood, variance: Any, f: Array, steps: int) -> Array:
    """Return the mean of y from a table for each column of f, since each value would take an integral."""
    low, width = f.min(axis=0), np.ptp(f, axis=0) + 1e-9
    knots = low + width * np.linspace(0, 1, steps + 1)[:, None]
    table, place = _mean_of_y(likelihood, knots, variance), steps * (f - low) / width
    left, columns = place.astype(int).clip(0, steps - 1), np.arange(f.shape[1])
    return table[left, columns] + (place - left) * np.diff(table, axis=0)[left, columns]
