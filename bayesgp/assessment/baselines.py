"""What a GP should beat: a constant, and a linear model with a ridge whose strength the evidence sets.

A GP with a linear kernel would give the same, at a cost cubic in the rows. Here the coefficients are
integrated out instead: exactly for normal noise, and by Laplace's method for whole numbers.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from bayesgp._types import Array, Index
from bayesgp.assessment.held_out import Scores
from bayesgp.averaging.stack import Fitted
from bayesgp.data.training import is_constant
from bayesgp.fits.ensemble import NewRows
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.binomial import Bernoulli, Binomial
from bayesgp.likelihoods.counts import NegativeBinomial
from bayesgp.likelihoods.discrete import Discrete
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.base import log_normal

NAMES = ("mean", "linear")
# Two hyperparameters need no more rows than this.
_TUNING_ROWS = 5000


class Rows(NamedTuple):
    """Standardized inputs after a column of ones, targets, and any exposure or trials."""

    Z: Array
    y: Array
    known: Array | None

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return type(self)(self.Z[rows], self.y[rows], None if self.known is None else self.known[rows])


@dataclass(frozen=True, eq=False)
class Line:
    """f = center + Z @ w, with a normal distribution of w."""

    likelihood: Likelihood
    center: float
    mean: Array
    precision: Array

    def _expand(self, rows: Rows, w: Array) -> tuple[Array, Array, Array]:
        """Return log p(y | f) by row, its slope in f and minus its curvature."""
        likelihood, f = self.likelihood.given(rows.known), self.center + rows.Z @ w
        if isinstance(likelihood, Discrete):
            return likelihood.expansion(rows.y, f)
        variance = np.full(len(f), likelihood.sites(rows.y).variance)
        return log_normal(rows.y - f, variance), (rows.y - f) / variance, 1 / variance

    def given(self, rows: Rows, start: Array | None = None) -> tuple[Self, float]:
        """Condition on some rows; also return their joint log density."""

        def loss(w: Array) -> tuple[float, Array]:
            (density, slope, _), pull = self._expand(rows, w), self.precision @ (w - self.mean)
            return float(pull @ (w - self.mean) / 2 - density.sum()), pull - slope @ rows.Z

        def curvature(w: Array) -> Array:
            return self.precision + rows.Z.T * self._expand(rows, w)[2] @ rows.Z

        if self.likelihood.discrete:
            w = self.mean if start is None else start
            w = minimize(loss, w, jac=True, hess=curvature, method="trust-exact", tol=1e-3).x
        else:
            w = self.mean - np.linalg.solve(curvature(self.mean), loss(self.mean)[1])
        precision = curvature(w)
        volume = np.linalg.slogdet(self.precision)[1] - np.linalg.slogdet(precision)[1]
        return replace(self, mean=w, precision=precision), volume / 2 - loss(w)[0]

    def without(self, rows: Rows) -> Self:
        """Undo `given`, which is exact for normal noise."""
        _, slope, weight = self._expand(rows, self.mean)
        precision = self.precision - rows.Z.T * weight @ rows.Z
        return replace(self, mean=self.mean - np.linalg.solve(precision, slope @ rows.Z), precision=precision)

    def latent(self, rows: Rows) -> tuple[Array, Array]:
        """Return the mean and variance of f."""
        spread = np.einsum("ij,ji->i", rows.Z, np.linalg.solve(self.precision, rows.Z.T))
        return self.center + rows.Z @ self.mean, spread

    def scores(self, rows: Rows, mean: Array, variance: Array) -> Scores:
        """Score each row by these moments of f."""
        placed = self.likelihood.given(rows.known)
        predictive = Predictive([Part.of(1.0, mean[None], variance[None], [placed])])
        return Scores(predictive.log_density(rows.y), predictive)

    def score(self, rows: Rows, groups: list[Index] | None = None) -> Scores:
        """Score new rows one by one, or groups of them jointly."""
        scores = self.scores(rows, *self.latent(rows))
        if groups is None:
            return scores
        joint = [self.given(rows.at(g))[1] if len(g) > 1 else scores.log_density[g[0]] for g in groups]
        return scores._replace(log_density=np.array(joint))


class Baseline:
    """A linear model of the training rows of some GPs, on all their distinct columns or on none."""

    def __init__(self, processes: Sequence[Process], inputs: bool) -> None:
        self._processes = processes
        self._source = source = next((p for p in processes if p.likelihood.column), processes[0])
        X = np.hstack([p.data.encoder.indicators(p.data.X) for p in processes])
        distinct = {column.tobytes(): j for j, column in enumerate(X.T) if not is_constant(column)}
        self._columns = list(distinct.values()) if inputs else []
        self._center, self._scale = X[:, self._columns].mean(axis=0), X[:, self._columns].std(axis=0)
        self.rows = Rows(self._design(X), source.data.y, source.data.known)

    def _design(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), (X[:, self._columns] - self._center) / self._scale])

    def read(self, X: Any, y: Array) -> Rows:
        """Encode new rows."""
        new = NewRows(X, self._processes)
        matrix = np.hstack([p.data.encoder.indicators(new.encode(p)[0]) for p in self._processes])
        return Rows(self._design(matrix), y, new.known(self._source))

    def _likelihood(self, unit: float, shape: float) -> Likelihood:
        theirs = self._source.likelihood
        if not theirs.discrete:
            return Gaussian(unit * shape)
        if theirs.classifies or isinstance(theirs, Binomial):
            return Bernoulli("logit") if theirs.classifies else theirs
        # A Poisson regression of counts that vary more than it allows would be too easy to beat.
        return NegativeBinomial(10 / shape**2, theirs.column)

    def _prior(self, positions: Index) -> Line:
        """Choose the ridge, and the noise or dispersion, by the evidence of some rows."""
        rows = self.rows.at(np.random.default_rng(0).permutation(positions)[:_TUNING_ROWS])
        center, unit = self._likelihood(1.0, 1.0).given(rows.known).scales(rows.y)
        if is_constant(rows.y) and not self._source.likelihood.discrete:
            unit = float(self.rows.y.std()) or 1.0
        count, start = len(self._columns), None

        def prior(logs: Array) -> Line:
            signal, shape = np.exp(logs)
            variances = unit**2 * np.array([1 + signal**2] + [signal**2 / max(count, 1)] * count)
            return Line(self._likelihood(unit, shape), center, 0 * variances, np.diag(1 / variances))

        def loss(logs: Array) -> float:
            nonlocal start
            posterior, evidence = prior(logs).given(rows, start)
            start = posterior.mean
            # A weak prior, for where the evidence is flat.
            return float(logs @ logs) / 8 - evidence

        options = {"initial_simplex": [[0, 0], [-1, 0], [0, -1]], "xatol": 0.05, "fatol": 0.01}
        return prior(minimize(loss, [0, 0], method="Nelder-Mead", bounds=[(-9, 6)] * 2, options=options).x)

    def fit(self, positions: Index) -> Line:
        """Fit to some training rows."""
        return self._prior(positions).given(self.rows.at(positions))[0]

    def tuned_on(self, positions: Index) -> tuple[Line, Rows]:
        """Return the prior that some rows alone lead to, and all rows standardized as those are."""
        early, Z = copy(self), self.rows.Z[:, 1:]
        spread = np.where(is_constant(Z[positions]), np.inf, Z[positions].std(axis=0))
        early.rows = self.rows._replace(Z=np.c_[np.ones(len(Z)), (Z - Z[positions].mean(axis=0)) / spread])
        return early._prior(positions), early.rows

    def score_without(self, units: list[Index]) -> Scores:
        """Choose the hyperparameters without some units, then score each given all other rows."""
        everyone, held = np.arange(len(self.rows.y)), np.concatenate(units)
        prior = self._prior(np.delete(everyone, held))
        whole = prior.given(self.rows)[0]
        if len(held) == len(units) and not prior.likelihood.discrete:
            rows = self.rows.at(held)
            mean, variance = whole.latent(rows)
            slack = 1 - variance / prior.likelihood.sites(rows.y).variance
            return whole.scores(rows, rows.y - (rows.y - mean) / slack, variance / slack)
        found = []
        for unit in units:
            rows = self.rows.at(unit)
            if prior.likelihood.discrete:
                line = prior.given(self.rows.at(np.delete(everyone, unit)), whole.mean)[0]
            else:
                line = whole.without(rows)
            found.append(line.score(rows, [np.arange(len(unit))]))
        densities, pieces = zip(*found, strict=True)
        return Scores(np.concatenate(densities), Predictive.joined(pieces))


def baselines_for(subjects: Sequence[Fitted]) -> dict[str, Baseline]:
    """Return the rivals of some fits of one y."""
    processes = [process for subject in subjects for process in subject.ensemble.members]
    return {name: Baseline(processes, inputs=name == "linear") for name in NAMES}
