"""The exact GP of several classes' functions, given normal observations of their differences.

Each class c has a function with the covariance K. A row observes, for each rival class, that class's function
less its own class's plus a unit noise, which its rivals share. That is the same as observing every class's
function plus an unknown offset of the row, with the value 0 and the variance 1 for its own class. With
P_c = (K + D_c)⁻¹ and L Lᵀ = Σ P_c, integrating the offsets out leaves the precision

    P[c, d] = δ P_c − H_cᵀ H_d,    H_c = L⁻¹ P_c,

so the work grows with the number of classes, not with its cube (Riihimäki, Jylänki & Vehtari, 2013).
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from scipy.linalg import blas, lapack

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel, Pullback
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import LOG_2PI, Conditioned, Gradient
from bayesgp.solvers.threads import spans

#: The prior sd of each class's intercept. It lets a class be a thousand times rarer than another.
INTERCEPT = 2.0
#: The most for classes × rows². Four arrays of that size, 3.2 GB, are held at once.
MAX_CELLS = 1e8


def no_single_function(*given: Any, **named: Any) -> NoReturn:
    """Refuse what needs one function, or a y with an order."""
    raise ValueError(
        "This needs one function, and a categorical fit has one for each class. Use the probability from "
        "predict, or effects; or fit one class against the rest with likelihood='bernoulli'."
    )


def check_size(rows: int, classes: int) -> None:
    """Refuse a table that would not fit in memory."""
    if rows > (most := int(np.sqrt(MAX_CELLS / classes))):
        raise ValueError(
            f"With {classes} classes, the categorical likelihood takes up to {most:,} rows, not {rows:,}. "
            "Fit a sample, or one class against the rest with likelihood='bernoulli', which has no limit."
        )


class Contrasts(Conditioned):
    """The conditioned functions. Its observations run through the rows, and within each through the rivals.

    `own` marks each row's class, by row and class. `nugget` is a variance of each function at each row.
    """

    predict = mean = project = gains = held_out = covariance = no_single_function

    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        block: tuple[Array, Pullback],
        own: np.ndarray,
        nugget: Any,
        residual: Array,
        variance: Array,
    ) -> None:
        self._kernel, self._X, (K, self._pullback), self._rival = kernel, X, block, ~own
        self._cells = np.nonzero(~own)
        values, variances = np.zeros(own.shape), np.ones(own.shape)
        values[~own], variances[~own] = residual, variance
        self._P, volume = np.empty((own.shape[1], *K.shape)), 0.0
        for P, diagonal in zip(self._P, variances.T + nugget, strict=True):
            factor = cholesky.factorize(lambda: (K + INTERCEPT**2).T, diagonal)[0]
            volume += 2 * np.log(factor.diagonal()).sum()
            lower = lapack.dlauum(cholesky.invert_factor(factor), lower=1, overwrite_c=1)[0]
            np.add(lower, lower.T, out=P)
            np.fill_diagonal(P, lower.diagonal())
        whitener = cholesky.inverse_root(self._P.sum(axis=0))
        #: The transposes of H, so that each row's vector is contiguous.
        self._Ht = np.array([blas.dtrmm(1.0, whitener, P.T, lower=1).T for P in self._P])
        solved = (self._P @ values.T[..., None])[..., 0]
        self._alpha = solved - self._Ht @ (whitener @ solved.sum(axis=0))
        self.weights = self._alpha.T[~own]
        volume -= 2 * np.log(whitener.diagonal()).sum()
        self._nle = float(residual @ self.weights + volume + len(residual) * LOG_2PI) / 2
        self._diagonal = np.einsum("cii->ic", self._P) - np.einsum("cij,cij->ic", self._Ht, self._Ht)

    def nle(self) -> float:
        """Return the negative log density of the observations."""
        return self._nle

    def nle_gradient(self) -> Gradient:
        """Differentiate `nle`. The classes share K, so their Q add up."""
        Q = self._P.sum(axis=0) - self._alpha.T @ self._alpha - sum(Ht @ Ht.T for Ht in self._Ht)
        return Gradient(self._pullback(Q / 2), self.by_variance()[self._rival], self.weights)

    def by_variance(self) -> Array:
        """Return the derivative of `nle` for each variance, by row and class."""
        return (self._diagonal - self._alpha.T**2) / 2

    def precision_diagonal(self) -> Array:
        """Return the diagonal of P."""
        return self._diagonal[self._rival]

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        """Return the block of P for each group of observations."""
        return [self.block(group) for group in groups]

    def block(self, places: Index) -> Array:
        """Return the blocks of P for the observations along the last axis."""
        i, c = (each[places] for each in self._cells)
        alone = self._P[c[..., None], i[..., None], i[..., None, :]] * (c[..., None] == c[..., None, :])
        return alone - (Ht := self._Ht[c, i]) @ Ht.mT

    def _cross(self, X: Array, term: Kernel | None) -> Array:
        return self.kernel_of(term).block(X, self._X)[0] + INTERCEPT**2

    def marginals(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the functions' mean by row and class, and their covariance within each row."""
        blocks = spans(len(X), max(2**22 // self._alpha.size, 64))
        means, covariances = zip(*(self._marginals(X[rows], term) for rows in blocks), strict=True)
        return np.vstack(means), np.vstack(covariances)

    def _marginals(self, X: Array, term: Kernel | None) -> tuple[Array, Array]:
        cross, prior = self._cross(X, term), self.kernel_of(term).diagonal(X)[0] + INTERCEPT**2
        shared = np.swapaxes(cross @ self._Ht, 0, 1)
        alone = np.maximum(prior - np.einsum("cij,ij->ci", cross @ self._P, cross), 0.0)
        return cross @ self._alpha.T, shared @ shared.mT + alone.T[..., None] * np.eye(len(alone))

    def draw(self, X: Array, count: int, rng: np.random.Generator, term: Kernel | None = None) -> Array:
        """Draw the functions jointly, by draw, row and class."""
        cross, prior = self._cross(X, term), self.kernel_of(term).block(X, X)[0] + INTERCEPT**2
        # Just enough to cover rounding, which is relative to the prior.
        prior += np.diag(1e-9 * prior.diagonal())
        offsets, f = rng.normal(size=(count, len(self._X))), []
        for P, Ht, alpha in zip(self._P, self._Ht, self._alpha, strict=True):
            root = cholesky.covariance_root(prior - cross @ P @ cross.T)
            f.append(cross @ alpha + offsets @ (cross @ Ht).T + rng.normal(size=(count, len(X))) @ root.T)
        return np.stack(f, axis=-1)
