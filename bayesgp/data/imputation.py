"""Missing inputs: what the other inputs say of each cell, and how far off that may be."""

import warnings

import numpy as np
from scipy.stats import qmc

from bayesgp._types import Array
from bayesgp.data.encoding import Encoder

#: How many ways a row is completed. Evenly spread, they give its prediction's sd to about a tenth.
COMPLETIONS = 16
# Rows that measure an imputation's error, to a twentieth; and that are searched for like categories.
_DONORS, _POOL = 200, 5000
# These many neighbors give a level's share to about a tenth.
_NEIGHBORS = 15
# Chained regressions have mostly settled after a few rounds, and their cost grows with the predictors.
_ROUNDS, _PREDICTORS = 4, 30


class Imputer:
    """scikit-learn's imputers, fitted to an encoded matrix with NaN for its missing cells. It never sees y.

    A category gets the shares of its levels among the nearest rows, and a number a chained ridge regression.
    """

    def __init__(self, X: Array, encoder: Encoder) -> None:
        # They are slow to import, and most tables need none.
        with warnings.catch_warnings(action="ignore"):
            # Needed before scikit-learn 1.10, which warns of it.
            from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.impute import IterativeImputer, KNNImputer

        self._used = ~encoder.coded
        self._owner = encoder.owner[self._used]
        self._one_hot = np.array([bool(column.levels) for column in encoder.inputs])[self._owner]
        # Sorted first, so that the order of the rows changes nothing.
        X = X[:, self._used]
        X = X[np.lexsort(X.T)[np.random.default_rng(0).permutation(len(X))[:_POOL]]]
        # A fold may hold every value of a column, which then has no spread in the other rows.
        X[:, np.isnan(X).all(axis=0)] = 0.0
        spread = np.nanstd(X, axis=0) * (np.nanmax(X, axis=0) > np.nanmin(X, axis=0))
        self._center, self._scale = np.nanmean(X, axis=0), np.where(self._one_hot | (spread == 0), 1, spread)
        Z = (X - self._center) / self._scale
        self._donors, self._neighbors = Z[:_DONORS], KNNImputer(n_neighbors=_NEIGHBORS).fit(Z)
        nearest = _PREDICTORS if Z.shape[1] > _PREDICTORS else None
        seen, predictors = np.isfinite(Z).sum(axis=0), nearest or Z.shape[1]
        self._optimism = (seen + predictors) / np.maximum(seen - predictors, predictors)
        self._chain = IterativeImputer(max_iter=_ROUNDS, n_nearest_features=nearest, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._chain.fit(self._with_categories(Z))

    def _with_categories(self, Z: Array) -> Array:
        if len(rows := np.flatnonzero(np.isnan(Z[:, self._one_hot]).any(axis=1))):
            Z = Z.copy()
            Z[rows] = np.where(self._one_hot, self._neighbors.transform(Z[rows]), Z[rows])
        return Z

    def _expected(self, Z: Array) -> Array:
        return self._chain.transform(self._with_categories(Z))

    def fill(self, X: Array) -> Array:
        """Put each missing cell at its expected value."""
        filled = X.copy()
        if len(rows := np.flatnonzero(np.isnan(X).any(axis=1))):
            own = X[cells := np.ix_(rows, self._used)]
            expected = self._center + self._scale * self._expected((own - self._center) / self._scale)
            filled[cells] = np.where(np.isnan(own), expected, own)
        return filled

    def completions(self, X: Array) -> Array:
        """Return plausible values of some rows, by completion, row and matrix column."""
        filled = self.fill(X)
        patterns, which = np.unique(np.isnan(X[:, self._used]), axis=0, return_inverse=True)
        batches = np.array_split(patterns, -(-patterns.size * _DONORS // 2**21))
        errors = np.concatenate([self._errors(batch & ~self._one_hot, batch) for batch in batches])
        own = filled[:, self._used] + self._scale * errors[which].swapaxes(0, 1)
        for position in np.unique(self._owner[self._one_hot]):
            columns = np.flatnonzero(self._owner == position)
            rows = np.flatnonzero(patterns[which, columns[0]])
            levels = qmc.LatinHypercube(1, scramble=False, rng=int(position)).random(COMPLETIONS)
            drawn = (own[0][np.ix_(rows, columns)].cumsum(axis=1)[:, :-1] < levels[..., None]).sum(axis=2)
            own[:, rows[:, None], columns] = np.eye(len(columns))[drawn]
        whole = np.repeat(filled[None], COMPLETIONS, axis=0)
        whole[..., self._used] = own
        return whole

    def _errors(self, numbers: np.ndarray, patterns: np.ndarray) -> Array:
        """Hide each pattern's cells in training rows, and return a few of the errors of imputing them.

        So they have the skew and the correlations of real errors. By pattern, completion and column.
        """
        hidden = np.where(patterns[:, None], np.nan, self._donors)
        expected = self._expected(np.concatenate(hidden)).reshape(hidden.shape)
        errors = np.ma.masked_invalid(self._donors - expected) * numbers[:, None]
        # The regressions were fitted to these rows, so new rows miss by more: about (n + p) / (n − p).
        errors *= np.sqrt(np.maximum(self._optimism, 1.0))
        sd, errors = np.sqrt((errors**2).mean(axis=1)).filled(1.0) * numbers, errors.filled(np.nan)
        # Evenly through the rows that have all the cells, in the order of their errors; NaN sorts last.
        total = np.where(numbers[:, None], errors, 0.0).sum(axis=2)
        count = np.isfinite(total).sum(axis=1, keepdims=True)
        # Any run of completions takes low and high ranks alike.
        shares = qmc.Sobol(1, scramble=False).random(COMPLETIONS)[:, 0] + 0.5 / COMPLETIONS
        ranks = shares * np.where(count < COMPLETIONS / 2, total.shape[1], count)
        picks = np.take_along_axis(np.argsort(total, axis=1), ranks.astype(int), axis=1)
        few = np.nan_to_num(np.take_along_axis(errors, picks[..., None], axis=1))
        # A cell that no such row has still gets its spread.
        few = np.where(np.ptp(few, axis=1, keepdims=True) > 0, few, shares[:, None])
        few -= few.mean(axis=1, keepdims=True)
        return few * (sd / np.maximum(few.std(axis=1), 1e-12))[:, None]
