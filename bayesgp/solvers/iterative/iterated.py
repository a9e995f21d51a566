"""A GP conditioned by conjugate gradients, with its evidence by stochastic Lanczos quadrature.

The preconditioner M = VᵀV + Λ is also a control variate: its log determinant and that one's gradient are
exact, and random probes z ~ (0, M) estimate only what K adds (Wenger et al., 2022).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads
from bayesgp.solvers.base import LOG_2PI, FullRank, Gradient
from bayesgp.solvers.cholesky import column_dots, inverse_root
from bayesgp.solvers.iterative import lanczos
from bayesgp.solvers.iterative.products import LowRank, Multiplier
from bayesgp.solvers.sparse.nystrom import lower_times, row_blocks
from bayesgp.solvers.sparse.projected import NOISE_FLOOR

#: The most that an approximate product may move the fitted values, as a share of y: less than a plot shows.
_MAX_DRIFT = 0.01
#: For the bound on a variance: a factorization of this size takes about a millisecond for each new row.
_NEIGHBORS = 256
#: Up to this many rows, a solve for each new row costs not much more than that bound.
_SOLVED_ROWS = 2000


class Iterated(FullRank):
    """Solves for y and the probes together, in one run of conjugate gradients."""

    def __init__(
        self,
        settings: Any,
        product: Multiplier,
        points: Array,
        kernel: Kernel,
        X: Array,
        residual: Array,
        variance: Array,
    ) -> None:
        self._settings, self._product, self._kernel, self._X = settings, product, kernel, X
        self._noise = noise = np.maximum(variance, NOISE_FLOOR * kernel.diagonal(X)[0])
        self._floored, self.jitter = noise > variance, float((noise - variance).max())
        self._low_rank = LowRank(kernel, X, points)
        V = self._low_rank.V

        def gram(rows: slice) -> list[Array]:
            scaled = V[:, rows] / np.sqrt(noise[rows])
            return [scaled @ scaled.T]

        self._inner = inverse_root(np.eye(len(V)) + threads.total(gram, row_blocks(len(X), len(V)))[0])
        signs = np.random.default_rng(settings.seed).choice([-1.0, 1.0], (len(V) + len(X), settings.probes))
        probes = V.T @ signs[: len(V)] + np.sqrt(noise)[:, None] * signs[len(V) :]
        solved, steps, turns = self._iterate(np.column_stack([residual, probes]))
        self.weights, self._solved, self._rough = solved[:, 0], solved[:, 1:], self._precondition(probes)
        self.iterations = len(steps)
        if settings.product != "dense":
            self._check_drift(residual)
        logs = [lanczos.log_quadrature(*column) for column in zip(steps.T[1:], turns.T[1:], strict=True)]
        samples = column_dots(probes, self._rough) * logs
        log_determinant = np.log(noise).sum() - 2 * np.log(self._inner.diagonal()).sum() + samples.mean()
        self._nle = 0.5 * float(residual @ self.weights + log_determinant + len(X) * LOG_2PI)
        self.nle_se = 0.5 * float(samples.std(ddof=1) / np.sqrt(len(samples)))

    def _times(self, B: Array) -> Array:
        return self._product.times(B) + self._noise[:, None] * B

    def _precondition(self, B: Array) -> Array:
        V, noise = self._low_rank.V, self._noise[:, None]
        return (B - V.T @ (self._inner.T @ (self._inner @ (V @ (B / noise))))) / noise

    @property
    def _remedy(self) -> str:
        if self._settings.product == "dense":
            return "Check that the kernel is a valid covariance, or give the model more noise."
        return (
            f"The {self._settings.product!r} product's threshold of {self._settings.threshold:g} is too "
            "coarse for this noise. Lower threshold= in bg.solvers.CG, use product='dense', or use a "
            "Wendland kernel, which is sparse without thresholding."
        )

    def _iterate(self, B: Array) -> lanczos.Solution:
        limits = self._settings.tolerance, self._settings.max_iterations
        return lanczos.conjugate_gradients(self._times, self._precondition, B, *limits, self._remedy)

    def _check_drift(self, residual: Array) -> None:
        """Predictions use the true kernel, so weights fitted to a coarse product can be far off."""
        rows = np.random.default_rng(0).choice(len(residual), min(len(residual), 32), replace=False)
        true = self._kernel.block(self._X[rows], self._X)[0] @ self.weights
        drift = np.mean((true - self._product.times(self.weights[:, None])[rows, 0]) ** 2)
        if drift > _MAX_DRIFT**2 * np.mean(residual**2):
            share = np.sqrt(drift / np.mean(residual**2))
            raise lanczos.IterationError(f"Predictions would be off by {share:.0%} of y. {self._remedy}")

    def solve(self, B: Array) -> Array:
        """Return P B."""
        return np.hstack([self._iterate(B[:, some]).X for some in threads.spans(B.shape[1], 256)])

    def pull_outer(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""
        return self._product.pull(left, right)

    def nle(self) -> float:
        """Return the estimate of −log p(y | θ)."""
        return self._nle

    def nle_gradient(self) -> Gradient:
        """Estimate the evidence's gradient."""
        # ∂nle = ½ [tr(M⁻¹ ∂M) + mean((Pz)ᵀ ∂K M⁻¹z − (M⁻¹z)ᵀ ∂M M⁻¹z) − αᵀ ∂K α].
        solved, rough, alpha = self._solved, self._rough, self.weights
        count, V, noise = rough.shape[1], self._low_rank.V, self._noise
        left, right = np.column_stack([solved / count, -alpha]) / 2, np.column_stack([rough, alpha])
        gradient = self._product.pull(left, right) - self._low_rank.pull(rough / (2 * count), rough)
        U = lower_times(self._inner, V)
        U /= noise
        gradient += self._low_rank.pull_factor(self._inner.T, U)
        d_noise = (1 / noise - column_dots(U, U) + ((solved - rough) * rough).mean(axis=1) - alpha**2) / 2
        if self.jitter:
            gradient += self._kernel.diagonal(self._X)[1](NOISE_FLOOR * self._floored * d_noise)
            d_noise[self._floored] = 0.0
        return Gradient(gradient, d_noise, alpha)

    def _explained(self, cross: Array) -> tuple[Array, Array]:
        """Return S ≈ P cross and 2 cross − K S. Sᵀ times that errs by the square of the error in S."""
        gains = self.solve(cross)
        return gains, 2 * cross - self._times(gains)

    @cached_property
    def _summaries(self) -> tuple[Array, Array]:
        """S and K S, for the combinations Sᵀy that the preconditioner sees, scaled so that SᵀK S = I."""
        S = lower_times(self._inner, self._low_rank.V).T / self._noise[:, None]
        KS = self._times(S)
        values, vectors = np.linalg.eigh(S.T @ KS)
        kept = values > 1e-6 * values[-1]
        vectors = vectors[:, kept] / np.sqrt(values[kept])
        return S @ vectors, KS @ vectors

    def _explained_nearby(self, cross: Array) -> Array:
        """Return the variance that Sᵀy and each new row's neighbors explain: never more than all y does."""
        S, KS = self._summaries
        shared, count = cross @ S, min(_NEIGHBORS, len(S))

        def local(i: int) -> float:
            near = np.argpartition(np.abs(cross[i]), -count)[-count:]
            points, seen = self._X[near], KS[near]
            # A little extra noise keeps this definite where Sᵀy already pins a neighbor down.
            C = self._kernel.block(points, points)[0] - seen @ seen.T + np.diag(1.01 * self._noise[near])
            try:
                root = np.linalg.cholesky(C)
            except np.linalg.LinAlgError:
                return 0.0
            white = solve_triangular(root, cross[i, near] - seen @ shared[i], lower=True, check_finite=False)
            return float(white @ white)

        return (shared**2).sum(axis=1) + threads.each(local, range(len(cross)))

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the function's mean and variance."""
        choice, kernel = self._settings.variances, term or self._kernel
        by_solving = choice == "solve" or (choice == "auto" and len(self._X) <= _SOLVED_ROWS)
        mean, explained = np.empty(len(X)), np.empty(len(X))
        for rows in threads.spans(len(X), 256):
            cross = kernel.block(X[rows], self._X)[0]
            mean[rows] = cross @ self.weights
            explained[rows] = (
                column_dots(*self._explained(cross.T)) if by_solving else self._explained_nearby(cross)
            )
        return mean, np.maximum(kernel.diagonal(X)[0] - explained, 0.0)

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        """Condition other quantities, by one solve for each."""
        gains, other = self._explained(C := cross(self._X))
        explained = gains.T @ other
        return self.weights @ C, prior - (explained + explained.T) / 2
