"""A GP conditioned through basis points: the algebra of the sparse solver.

The training covariance is VᵀV + Λ, with V = L⁻¹ K_uf and Λ diagonal (Quiñonero-Candela & Rasmussen, 2005).
With A = I + V Λ⁻¹ Vᵀ = L_A L_Aᵀ, T = L_A⁻¹ L⁻¹, U = T K_uf and b = U Λ⁻¹ y, a row has three numbers: its
mean Uᵢᵀb, its spread |Uᵢ|², and its gap Kᵢᵢ − |Vᵢ|², the prior variance that the basis misses. Every
criterion is made of these. Rows are visited in blocks, so no n×k matrix is ever held.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.base import LOG_2PI, Conditioned, Gradient, HeldOut, held_out_loss, log_conditional
from bayesgp.solvers.cholesky import column_dots, inverse_root
from bayesgp.solvers.sparse.nystrom import Basis, lower_times, row_blocks, sandwich, upper_times

#: The noise variance is at least this share of the kernel's diagonal, since Λ is inverted.
NOISE_FLOOR = 1e-8


class Moments(NamedTuple):
    """Each row's mean, spread and gap; or a criterion's derivatives with respect to them."""

    mean: Array
    spread: Array
    gap: Array


class _Sums:
    """The parts of a gradient, as the sweeps add to them."""

    def __init__(self, rows: int, points: Array) -> None:
        self.kernel: Array | float = 0.0
        self.points = np.zeros_like(points)
        #: For the diagonal of Λ, and for the training residuals.
        self.noise, self.residual = np.zeros(rows), np.zeros(rows)
        #: S, such that L⁻ᵀ S L⁻¹ is part of the derivative for K_uu.
        self.white = np.zeros((len(points), len(points)))


class Projected(Conditioned):
    """SoR, DTC, FITC or the variational bound, at fixed basis points.

    Leaving rows out gives what a refit on the other rows, with the same basis, would predict.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        residual: Array,
        variance: Array,
        points: Array,
        approximation: str,
        scale: Array | None = None,
    ) -> None:
        self._kernel, self._X, self._y = kernel, X, residual
        self._kind, self._scale = approximation, scale
        self._basis = basis = Basis(kernel, points)
        self._blocks = row_blocks(len(X), len(points))
        least = NOISE_FLOOR * (prior := kernel.diagonal(X)[0])
        self._floored = np.abs(variance) < least
        self._gap, self._noise = np.empty(len(X)), np.where(self._floored, least, variance)
        self.jitter = float((self._noise - variance).max())

        def gather(rows: slice) -> tuple[Array, Array]:
            V, noise = basis.features(X[rows]), self._noise[rows]
            self._gap[rows] = np.maximum(prior[rows] - column_dots(V, V), 0.0)
            if approximation == "fitc":
                noise += self._gap[rows]
            projection = V @ (residual[rows] / noise)
            # A matrix times its own transpose takes half the time of another product.
            V *= np.abs(noise) ** -0.5
            gram, negative = V @ V.T, V[:, noise < 0]
            return gram - 2 * negative @ negative.T if negative.size else gram, projection

        self._gram, projection = threads.total(gather, self._blocks)
        self._inner = inverse_root(self._gram + np.eye(len(points)))
        self._b = self._inner @ projection
        #: The weights of the basis functions.
        self._beta = self._b @ self._inner @ basis.whitener

    @cached_property
    def _T(self) -> Array:
        return lower_times(self._inner, self._basis.whitener)

    def _cross(self, X: Array, term: Kernel | None = None) -> Array:
        return self.kernel_of(term).block(self._basis.points, X)[0]

    def _moments(self, X: Array, gap: Array | None = None, term: Kernel | None = None) -> Moments:
        T, out, kernel = self._T, np.zeros((3, len(X))), self.kernel_of(term)

        def fill(rows: slice) -> None:
            K = self._cross(X[rows], term)
            U = lower_times(T, K)
            out[:2, rows] = self._b @ U, column_dots(U, U)
            # How f splits into terms is uncertain even where the basis fixes f.
            if gap is None and (self._kind != "sor" or term):
                V = lower_times(self._basis.whitener, K)
                out[2, rows] = np.maximum(kernel.diagonal(X[rows])[0] - column_dots(V, V), 0.0)

        threads.each(fill, row_blocks(len(X), len(T)))
        return Moments(out[0], out[1], out[2] if gap is None else gap)

    @cached_property
    def _fitted(self) -> Moments:
        return self._moments(self._X, self._gap)

    @cached_property
    def _errors(self) -> Array:
        means = threads.each(lambda rows: self._beta @ self._cross(self._X[rows]), self._blocks)
        return self._y - np.concatenate(means)

    @cached_property
    def weights(self) -> Array:  # type: ignore[override]
        """α."""
        return self._errors / self._noise

    def nle(self) -> float:
        """Return −log p(y | θ), or the variational bound on it."""
        log_determinant = np.log(np.abs(self._noise)).sum() - 2 * np.log(self._inner.diagonal()).sum()
        misfit = self._y @ (self._y / self._noise) - self._b @ self._b
        trace = (self._gap / self._noise).sum() if self._kind == "vfe" else 0.0
        return 0.5 * float(misfit + log_determinant + trace + len(self._y) * LOG_2PI)

    def value(self, criterion: str) -> float:
        """Evaluate one of `CRITERIA`, or "mse_train"."""
        return float(np.mean(self._errors**2)) if criterion == "mse_train" else super().value(criterion)

    @property
    def _slack(self) -> Array:
        """One minus each row's leverage. Only another row's negative noise can take that below zero."""
        slack = 1 - self._fitted.spread / self._noise
        return np.maximum(slack, np.finfo(float).eps) if self._noise.min() > 0 else slack

    @property
    def _gap_is_extra(self) -> bool:
        """Whether predictions have the gap but the training covariance doesn't."""
        return self._kind in ("dtc", "vfe")

    def precision_diagonal(self) -> Array:
        """Return the diagonal of (VᵀV + Λ)⁻¹."""
        return self._slack / self._noise

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        """Return blocks of (VᵀV + Λ)⁻¹."""
        scaled = (lower_times(self._T, self._cross(self._X[rows])) / self._noise[rows] for rows in groups)
        return [np.diag(1 / self._noise[rows]) - U.T @ U for rows, U in zip(groups, scaled, strict=True)]

    def leave_one_out(self) -> tuple[Array, Array]:
        """Return each row's residual and variance given all other rows."""
        slack = self._slack
        return (self._y - self._fitted.mean) / slack, self._noise / slack + self._gap_is_extra * self._gap

    def leave_groups_out(self, groups: Sequence[Index]) -> Array:
        """Return each group's joint log density given all other rows."""
        densities = []
        for rows in groups:
            covariance = np.linalg.inv(self.precision_blocks([rows])[0])
            error = covariance @ self.weights[rows]
            counted = np.diag(self._gap[rows] * (self._kind == "fitc"))
            precision = np.linalg.inv(covariance + self._missed(self._X[rows]) - counted)
            densities.append(log_conditional(precision, precision @ error))
        return np.array(densities)

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the function's mean and variance."""
        mean, spread, gap = self._moments(X, term=term)
        return mean, spread + gap

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's mean."""
        return self._beta @ self._cross(X, term)

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the derivative of `mean` for y."""
        weights = upper_times(self._T, lower_times(self._T, self._cross(X, term)))
        parts = threads.each(lambda rows: self._cross(self._X[rows]).T @ weights, self._blocks)
        return np.vstack(parts) / self._noise[:, None]

    def _missed(self, X: Array, term: Kernel | None = None) -> Array | float:
        if self._kind == "sor" and not term:
            return 0.0
        V = lower_times(self._basis.whitener, self._cross(X, term))
        return self.kernel_of(term).block(X, X)[0] - V.T @ V

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        """Condition other quantities on the basis."""
        C = cross(self._basis.points)
        U, V = lower_times(self._T, C), lower_times(self._basis.whitener, C)
        return self._beta @ C, U.T @ U + (prior - V.T @ V)

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's covariance, with as much of the gap as `predict` has."""
        U = lower_times(self._T, self._cross(X, term))
        return U.T @ U + self._missed(X, term)

    def gradient(self, criterion: str) -> Gradient:
        """Differentiate one of `CRITERIA`, or "mse_train"."""
        if criterion != "mse_train":
            return super().gradient(criterion)
        sums, zeros = _Sums(len(self._X), self._basis.points), np.zeros(len(self._X))
        sums.residual += 2 * self._errors / len(zeros)
        return self._score_gradient(sums, self._X, Moments(-sums.residual, zeros, zeros))

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        """Differentiate a function of `leave_one_out`."""
        sums, error, slack = _Sums(len(self._X), self._basis.points), self.leave_one_out()[0], self._slack
        d_leverage = (d_residual * error + d_variance * self._noise / slack) / slack
        sums.residual += d_residual / slack
        sums.noise += d_variance / slack - d_leverage * (1 - slack) / self._noise
        slopes = Moments(-sums.residual, d_leverage / self._noise, self._gap_is_extra * d_variance)
        return self._score_gradient(sums, self._X, slopes)

    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        """Score other rows, and differentiate the score."""
        mean, spread = self.predict(X)
        value, d_error, d_variance = held_out_loss(loss, residual - mean, spread + variance)
        slopes = Moments(-d_error, d_variance, (self._kind != "sor") * d_variance)
        gradient = self._score_gradient(_Sums(len(self._X), self._basis.points), X, slopes)
        return HeldOut(value, gradient, d_variance, d_error)

    def _sweep(
        self, sums: _Sums, X: Array, slope: Callable[[slice, Array], tuple[Array, Array | None, list[Array]]]
    ) -> list[Array]:
        """Pull back what ``slope(rows, K_uf)`` gives: derivatives for K_uf and the gaps, and terms to sum."""
        basis = self._basis

        def work(rows: slice) -> list[Array | float]:
            K, pullback = self._kernel.block(basis.points, X[rows])
            d_cross, d_gap, terms = slope(rows, K)
            moves = np.zeros_like(basis.points)
            white: Array | float = 0.0
            gradient: Array | float = 0.0
            if d_gap is not None:
                V = lower_times(basis.whitener, K)
                weighted = V * d_gap
                white, gradient = weighted @ V.T, self._kernel.diagonal(X[rows])[1](d_gap)
                d_cross -= 2 * upper_times(basis.whitener, weighted)
            gradient = gradient + pullback(d_cross, None if self._scale is None else moves)
            return [gradient, moves, white, *terms]

        gradient, moves, white, *terms = threads.total(work, row_blocks(len(X), len(basis.points)))
        sums.kernel = sums.kernel + gradient
        sums.points += moves
        sums.white += white
        return terms

    def nle_gradient(self) -> Gradient:
        """Differentiate `nle`. The bound's trace term merges with the rest, into one k×k product per row."""
        sums, bound = _Sums(len(self._X), self._basis.points), self._kind == "vfe"
        shrink, w = self._inner.T @ self._inner - np.eye(len(self._b)), self._b @ self._inner
        prior, pull_diagonal = self._kernel.diagonal(self._X)
        M = sandwich(self._basis.whitener, shrink) if bound else self._T

        def slope(rows: slice, K: Array) -> tuple[Array, Array | None, list[Array]]:
            if not bound:
                U = lower_times(M, K)
                d_cross, variance = upper_times(M, U), column_dots(U, U)
            else:
                d_cross = M @ K
                variance = column_dots(K, d_cross) + prior[rows]
            precision = 1 / self._noise[rows]
            sums.residual[rows] = alpha = (self._y[rows] - self._beta @ K) * precision
            sums.noise[rows] = (precision - alpha**2 - variance * precision**2) / 2
            d_cross *= precision
            d_cross -= np.outer(self._beta, alpha)
            return d_cross, sums.noise[rows] if self._kind == "fitc" else None, []

        self._sweep(sums, self._X, slope)
        sums.kernel = sums.kernel + bound * pull_diagonal(0.5 / self._noise)
        sums.white += 0.5 * (shrink + np.outer(w, w) + bound * self._gram)
        return self._finish(sums)

    def _score_gradient(self, sums: _Sums, X: Array, slopes: Moments) -> Gradient:
        """Differentiate a function of the moments at `X`: first through those rows, then through the fit."""
        T, b = self._T, self._b
        uses_spread, uses_gap = slopes.spread.any(), slopes.gap.any()

        def scored(rows: slice, K: Array) -> tuple[Array, Array | None, list[Array]]:
            d_cross, terms = np.outer(self._beta, slopes.mean[rows]), [T @ (K @ slopes.mean[rows])]
            if uses_spread:
                U = lower_times(T, K)
                weighted = U * slopes.spread[rows]
                d_cross += 2 * upper_times(T, weighted)
                terms.append(weighted @ U.T)
            return d_cross, slopes.gap[rows] if uses_gap else None, terms

        # The derivatives for K_uf Λ⁻¹ y and for K_uu + K_uf Λ⁻¹ K_fu are Tᵀa and −Tᵀ(S + sym(a bᵀ))T.
        a, *S = self._sweep(sums, X, scored)
        adjoint = a @ T

        def fitted(rows: slice, K: Array) -> tuple[Array, Array | None, list[Array]]:
            precision = 1 / self._noise[rows]
            alpha, echo = (self._y[rows] - self._beta @ K) * precision, (adjoint @ K) * precision
            d_cross = np.stack([adjoint, self._beta], axis=1) @ np.stack([alpha, -echo])
            sums.residual[rows] += echo
            sums.noise[rows] -= alpha * echo
            if S:
                U = lower_times(T, K) * precision
                SU = S[0] @ U
                sums.noise[rows] += column_dots(U, SU)
                d_cross -= 2 * upper_times(T, SU)
            return d_cross, sums.noise[rows] if self._kind == "fitc" else None, []

        self._sweep(sums, self._X, fitted)
        sums.white -= sandwich(self._inner, sum(S, (np.outer(a, b) + np.outer(b, a)) / 2))
        return self._finish(sums)

    def _finish(self, sums: _Sums) -> Gradient:
        d_points = None if self._scale is None else sums.points
        gradient = sums.kernel + self._basis.pull(sandwich(self._basis.whitener, sums.white), d_points)
        if self._floored.any():
            gradient += self._kernel.diagonal(self._X)[1](NOISE_FLOOR * self._floored * sums.noise)
            sums.noise[self._floored] = 0.0
        free = None if self._scale is None else (sums.points * self._scale).ravel()
        return Gradient(gradient, sums.noise, sums.residual, free)
