"""What a GP should beat: a constant, and a linear model with a ridge whose strength the evidence sets.

A GP with a linear kernel would give the same, at a cost cubic in the rows. Here the coefficients are
integrated out instead: exactly for normal noise, and by Laplace's method otherwise. A baseline may
use any transform of y that a fit has, or the GP would take the credit for it.
"""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.assessment import logistic
from bayesgp.assessment.held_out import Scores
from bayesgp.averaging.stack import Fitted
from bayesgp.data.training import is_constant
from bayesgp.fits.ensemble import NewRows
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.likelihoods.amounts import Beta, Gamma
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.censored import censor
from bayesgp.likelihoods.counts import NegativeBinomial
from bayesgp.likelihoods.distribution import Distribution
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.ordinal import Ordinal
from bayesgp.likelihoods.zeros import Hurdle, ZeroInflated
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.base import log_normal

NAMES = ("mean", "linear")
# Two hyperparameters need no more rows than this.
_TUNING_ROWS = 5000
# One Newton step leaves out a row with less leverage than this, to about its square.
_LOW_LEVERAGE = 0.1


class Rows(NamedTuple):
    """Standardized inputs after a column of ones, targets, any exposure or trials, and any censoring."""

    Z: Array
    y: Array
    known: Array | None
    sides: Array | None

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return type(self)._make(None if each is None else each[rows] for each in self)


@dataclass(frozen=True, eq=False)
class Line:
    """f = center + Z @ w, with a normal distribution of w."""

    likelihood: Any
    center: float
    mean: Array
    precision: Array
    #: The coefficients of the log odds of an extra zero.
    odds: Array | None = None

    def placed(self, rows: Rows) -> Any:
        """Return the likelihood of some rows."""
        likelihood = self.likelihood.given(rows.known)
        if self.odds is not None:
            zeros = expit(np.clip(rows.Z @ self.odds, -20.0, 20.0))
            values = [zeros if slot.role is Role.SHARE else slot.value for slot in likelihood.slots()]
            likelihood = likelihood.bind(values).at(rows.Z)
        return censor(likelihood, rows.sides)

    def _expand(self, rows: Rows, w: Array) -> tuple[Array, Array, Array]:
        """Return log p(y | f) by row, its slope in f and minus its curvature, or 0 where that is less."""
        likelihood, f = self.placed(rows), self.center + rows.Z @ w
        if not likelihood.conjugate:
            density, slope, weight = likelihood.expansion(rows.y, f)
            return density, slope, np.maximum(weight, 0.0)
        value, variance, offset = likelihood.sites(rows.y)
        return log_normal(value - f, variance) + offset, (value - f) / variance, np.ones(len(f)) / variance

    def with_shapes(self, rows: Rows) -> Self:
        """Estimate the cutpoints, or the `odds`, at their joint mode with w and any dispersion."""
        width, start = len(self.mean), np.array([slot.value for slot in self.likelihood.slots()])
        # About as for two classes: the inputs together move the log odds by 2, and none by much over 1.
        odds = [0.2] + [max((width - 1) / 4, 1.0)] * (width - 1)
        ridge = np.r_[self.precision.diagonal() / width, odds, np.full(len(start), 0.25)]

        def at(point: Array) -> Any:
            w, odds, logs = np.split(point, [width, 2 * width])
            values = start * np.exp(logs)
            if ordered := self.likelihood.ordered:
                values = np.cumsum([start[0] + logs[0], *(np.diff(start) * np.exp(logs[1:]))])
            return replace(
                self, likelihood=self.likelihood.bind(values), mean=w, odds=None if ordered else odds
            )

        def density(point: Array) -> Array:
            line = at(point)
            return line.placed(rows).log_density(rows.y, self.center + rows.Z @ line.mean)

        def loss(point: Array) -> tuple[float, Array]:
            # A step in an intercept gives each row's slope, and so the gradient for all coefficients.
            here, steps = density(point), 1e-6 * np.eye(len(point))[np.r_[0, width, 2 * width : len(point)]]
            by_row = np.array([density(point + step) - here for step in steps]) / 1e-6
            slope = np.r_[(by_row[:2] @ rows.Z).ravel(), by_row[2:].sum(axis=1)]
            return ridge @ point**2 / 2 - here.sum(), ridge * point - slope

        best = minimize(loss, 0 * ridge, jac=True, bounds=[(-20, 20)] * len(ridge), tol=1e-6)
        return replace(at(best.x), mean=self.mean)

    def given(self, rows: Rows, start: Array | None = None) -> tuple[Self, float]:
        """Condition on some rows; also return their joint log density."""

        def loss(w: Array) -> tuple[float, Array]:
            (density, slope, _), pull = self._expand(rows, w), self.precision @ (w - self.mean)
            return float(pull @ (w - self.mean) / 2 - density.sum()), pull - slope @ rows.Z

        def curvature(w: Array) -> Array:
            return self.precision + rows.Z.T * self._expand(rows, w)[2] @ rows.Z

        if not self.placed(rows).conjugate:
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
        predictive = Predictive([Part.of(1.0, mean[None], variance[None], [self.placed(rows)])])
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
        # The first supplies any exposure or trials.
        self._processes = processes = sorted(processes, key=lambda process: not process.likelihood.column)
        self._source = processes[0]
        X = np.hstack([p.data.encoder.indicators(p.data.X) for p in processes])
        distinct = {column.tobytes(): j for j, column in enumerate(X.T) if not is_constant(column)}
        self._columns = list(distinct.values()) if inputs else []
        self._center, self._scale = X[:, self._columns].mean(axis=0), X[:, self._columns].std(axis=0)
        data = self._source.data
        self.rows = Rows(self._design(X), data.y, data.known, data.censored)

    def _design(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), (X[:, self._columns] - self._center) / self._scale])

    def read(self, X: Any, y: Array, sides: Array | None) -> Rows:
        """Encode new rows."""
        new = NewRows(X, self._processes)
        matrix = np.hstack([p.data.encoder.indicators(new.encode(p)[0]) for p in self._processes])
        return Rows(self._design(matrix), y, new.known(self._source), sides)

    def _prior(self, positions: Index) -> Line:
        """Choose the transform, the ridge, and the noise or dispersion, by the evidence of some rows."""
        rows = self.rows.at(np.random.default_rng(0).permutation(positions)[:_TUNING_ROWS])
        tuned = [self._tuned(each.trained_on(rows.y), rows) for each in _likelihoods(self._processes)]
        return min(tuned, key=lambda pair: pair[1])[0]

    def _tuned(self, likelihood: Likelihood, rows: Rows) -> tuple[Line, float]:
        """Return the best prior under one likelihood, and its loss."""
        center, unit = censor(likelihood.given(rows.known), rows.sides).scales(rows.y)
        if is_constant(rows.y) and not likelihood.discrete:
            unit = likelihood.scales(self.rows.y)[1] or 1.0
        count, slots, start, shaped = len(self._columns), likelihood.slots(), None, None

        def prior(logs: Array) -> Line:
            signal, shape = np.exp(logs[:2])
            values = {Role.NOISE: unit * shape, Role.DISPERSION: 10 / shape**2, Role.CENTER: center}
            # Box-Cox's power lies between 0 and 2, and starts from the logarithm.
            values |= {Role.PRECISION: (unit * shape) ** -2, Role.POWER: np.clip(logs[-1] ** 2, 1e-3, 2)}
            bound = likelihood.bind([values.get(slot.role, slot.default) for slot in slots])
            if shaped and likelihood.ordered:
                bound = likelihood.bind([shape * slot.value for slot in shaped.likelihood.slots()])
            variances = unit**2 * np.array([1 + signal**2] + [signal**2 / max(count, 1)] * count)
            return Line(bound, center, 0 * variances, np.diag(1 / variances), shaped and shaped.odds)

        if any(slot.role in (Role.CUTPOINT, Role.SHARE) for slot in slots):
            shaped = prior(np.zeros(2)).with_shapes(rows)

        def loss(logs: Array) -> float:
            nonlocal start
            posterior, evidence = prior(logs).given(rows, start)
            start = posterior.mean
            # A weak prior, for where the evidence is flat.
            return float(logs @ logs) / 8 - evidence

        size = 2 + any(slot.role is Role.POWER for slot in slots)
        options = {"initial_simplex": -np.eye(size + 1, size, -1), "xatol": 0.05, "fatol": 0.01}
        best = minimize(loss, np.zeros(size), method="Nelder-Mead", bounds=[(-9, 6)] * size, options=options)
        return prior(best.x), best.fun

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
        exact = prior.placed(self.rows).conjugate
        if len(held) == len(units):
            rows = self.rows.at(held)
            (mean, variance), (_, slope, weight) = whole.latent(rows), whole._expand(rows, whole.mean)
            if exact or np.max(variance * weight) < _LOW_LEVERAGE:
                variance = variance / (1 - variance * weight)
                return whole.scores(rows, mean - variance * slope, variance)
        found = []
        for unit in units:
            rows = self.rows.at(unit)
            if exact:
                line = whole.without(rows)
            else:
                line = prior.given(self.rows.at(np.delete(everyone, unit)), whole.mean)[0]
            found.append(line.score(rows, [np.arange(len(unit))]))
        densities, pieces = zip(*found, strict=True)
        return Scores(np.concatenate(densities), Predictive.joined(pieces))


class ClassBaseline(Baseline):
    """The baseline of classes without an order."""

    def fit(self, positions: Index) -> Any:
        """Fit to some training rows."""
        likelihood, rows = self._source.likelihood, self.rows.at(positions)
        return logistic.Logistic.of(likelihood, rows, logistic.best_variance(likelihood, rows))

    def score_without(self, units: list[Index]) -> Scores:
        """Choose the ridge without some units, then score each given all other rows."""
        return logistic.score_without(self._source.likelihood, self.rows, units)


def _likelihoods(processes: Sequence[Process]) -> list[Likelihood]:
    """List the likelihoods that a baseline chooses from, given those of the fits."""
    theirs = [process.likelihood.uncensored for process in processes]
    first, y = theirs[0], processes[0].data.y
    if isinstance(first, Distribution) and first.discrete and set(y) == {0, 1}:
        return [Bernoulli("logit")]
    for each in theirs:
        # Its trials, exposure, bounds or zeros are known only to its own programs.
        if isinstance(each, Distribution) and (each.discrete or re.search("Censored|Hurdle", each.name)):
            raise ValueError(
                f"There is no baseline for a y that is {each.name}. Leave baselines out, and compare with a "
                "linear model that you write with the same distribution."
            )
    if isinstance(first, Hurdle):
        return [Hurdle(zeros=0.5)]
    if not first.discrete:
        linked = [each for each in theirs if each.g.support[0] == 0]
        usual = (e.with_noise(1.0) if e.conjugate else Beta() if e.bounded else Gamma() for e in linked)
        return [Gaussian(), *{each.describe(): each for each in usual}.values()]
    if any(each.ordered for each in theirs):
        return [Ordinal().for_classes(processes[0].data.codes)]
    if first.bounded:
        return [Bernoulli("logit") if first.classifies else first]
    if any(isinstance(each, ZeroInflated) for each in theirs):
        return [ZeroInflated(exposure=first.column, zeros=0.5)]
    # A Poisson regression of counts that vary more than it allows would be too easy to beat.
    return [NegativeBinomial(10.0, first.column)]


def baselines_for(fits: Sequence[Fitted]) -> dict[str, Baseline]:
    """Return the rivals of some fits of one y."""
    processes = [process for fitted in fits for process in fitted.ensemble.members]
    if nominal := [process for process in processes if process.likelihood.nominal]:
        return {name: ClassBaseline(nominal, inputs=name == "linear") for name in NAMES}
    return {name: Baseline(processes, inputs=name == "linear") for name in NAMES}
