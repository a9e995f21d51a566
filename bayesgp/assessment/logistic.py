"""The baseline of unordered classes: scikit-learn's multinomial logistic regression, with a ridge."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from bayesgp._types import Index
from bayesgp.assessment.held_out import Scores
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.likelihoods.base import Likelihood

#: The prior variances of a standardized input's coefficient, from no effect to classes that a line separates.
_VARIANCES = np.logspace(-3, 3, 7)
#: A fold's units are left out in up to this many batches, which then lack under 1% of the rows each.
_BATCHES = 30


class Logistic(NamedTuple):
    """A fitted regression. Its `rows` are those of a `Baseline`."""

    likelihood: Likelihood
    model: LogisticRegression

    @classmethod
    def of(cls, likelihood: Any, rows: Any, variance: float) -> "Logistic":
        """Fit it, with half a row of each class at the center, since a fold may hold all of a rare one."""
        count, width = likelihood.count, rows.Z.shape[1]
        Z, y = np.vstack([rows.Z, np.eye(1, width).repeat(count, axis=0)]), np.r_[rows.y, :count]
        solver = "newton-cholesky" if count * width < 200 else "newton-cg"
        # Heavier rows are a weaker ridge, whose own parameter differs between versions of scikit-learn.
        weights = variance * np.r_[np.ones(len(rows.y)), np.full(count, 0.5)]
        return cls(likelihood, LogisticRegression(solver=solver).fit(Z, y, weights))

    def score(self, rows: Any, groups: list[Index] | None = None) -> Scores:
        """Score new rows one by one, or groups of them."""
        chances = np.maximum(self.model.predict_proba(rows.Z), np.finfo(float).tiny)[None]
        predictive = Predictive([Part.of(1.0, chances, chances * (1 - chances), [self.likelihood])])
        density = predictive.log_density(rows.y)
        return Scores(np.array([density[g].sum() for g in groups]) if groups else density, predictive)


def best_variance(likelihood: Likelihood, rows: Any) -> float:
    """Choose the ridge by five-fold cross-validation."""
    # Dealt out in the order of y, so that the folds share each class.
    fold = np.argsort(np.argsort(rows.y, kind="stable")) % 5

    def score(variance: float) -> float:
        fits = {k: Logistic.of(likelihood, rows.at(fold != k), variance) for k in np.unique(fold)}
        return sum(fit.score(rows.at(fold == k)).log_density.sum() for k, fit in fits.items())

    return max(_VARIANCES, key=score) if rows.Z.shape[1] > 1 else 1.0


def score_without(likelihood: Likelihood, rows: Any, units: list[Index]) -> Scores:
    """Choose the ridge without some units, then score each given all other rows."""
    everyone, found = np.arange(len(rows.y)), []
    variance = best_variance(likelihood, rows.at(np.delete(everyone, np.concatenate(units))))
    for batch in np.array_split(range(len(units)), min(len(units), _BATCHES)):
        held, ends = np.concatenate([units[i] for i in batch]), np.cumsum([len(units[i]) for i in batch])
        fitted = Logistic.of(likelihood, rows.at(np.delete(everyone, held)), variance)
        found.append(fitted.score(rows.at(held), np.split(np.arange(len(held)), ends[:-1])))
    densities, pieces = zip(*found, strict=True)
    return Scores(np.concatenate(densities), Predictive.joined(pieces))
