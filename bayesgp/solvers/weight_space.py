"""The exact solver for a kernel of m features, in O(nm²) time and O(nm) memory.

With K = A Aᵀ + diag(1/τ), the weights have the covariance S = (I + Aᵀ diag(τ) A)⁻¹ (Rasmussen & Williams,
section 2.1), and Woodbury's identity gives P = diag(τ) − U S Uᵀ for U = diag(τ) A.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cho_solve

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.solvers.base import LOG_2PI, Conditioned, FullRank, Gradient, Solver, Sums


def count_weights(kernel: Kernel) -> float:
    """Return the number of the kernel's features; infinity unless each of its terms has a `design`."""
    return sum(getattr(term, "size", np.inf) for term in Sum(kernel).parts)


@dataclass(frozen=True)
class WeightSpace(Solver):
    """The exact GP of a kernel that has `size` features, fewer than there are rows."""

    approximate: ClassVar[bool] = False

    size: int

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Factorize the weights' precision."""
        return self.conditioner(kernel, X)(residual, variance)

    def conditioner(self, kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
        """Evaluate the features once."""
        terms: Any = Sum(kernel).parts
        designs, pullbacks = zip(*(term.design(X) for term in terms), strict=True)
        A, edges = np.hstack(designs), np.cumsum([term.size for term in terms])[:-1]

        def pull(Q: Array) -> Array:
            return np.concatenate(
                [each(part) for each, part in zip(pullbacks, np.hsplit(Q, edges), strict=True)]
            )

        return lambda residual, variance: _Weights(kernel, X, A, pull, residual, variance)

    def describe(self) -> str:
        """Name the solver."""
        return f"exact, in the space of {self.size:,} weights"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Accept any number of rows."""

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient."""
        return 4e-4 + rows * self.size * (2e-8 + 2e-10 * self.size)


class _Weights(FullRank):
    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        A: Array,
        pull: Callable[[Array], Array],
        residual: Array,
        variance: Array,
    ) -> None:
        if not variance.all():
            raise np.linalg.LinAlgError("Fewer weights than rows cannot fit rows that have no noise.")
        self._kernel, self._X, self._A, self._pull, self._residual = kernel, X, A, pull, residual
        self._tau = 1 / variance
        self._U = self._tau[:, None] * A
        self._factor = np.linalg.cholesky(np.eye(A.shape[1]) + A.T @ self._U)
        self._S = cho_solve((self._factor, True), np.eye(A.shape[1]), check_finite=False)
        #: The weights' posterior mean, which is also Aᵀα.
        self._z = self._S @ (residual @ self._U)
        self.weights = self._tau * (residual - A @ self._z)

    @cached_property
    def _PA(self) -> Array:
        return self._U @ self._S

    def nle(self) -> float:
        misfit = self.weights**2 @ (1 / self._tau) + self._z @ self._z
        volume = 2 * np.log(self._factor.diagonal()).sum() - np.log(np.abs(self._tau)).sum()
        return 0.5 * float(misfit + volume + len(self._tau) * LOG_2PI)

    def nle_gradient(self) -> Gradient:
        alpha = self.weights
        return Gradient(
            self._pull(self._PA - np.outer(alpha, self._z)), (self.precision_diagonal() - alpha**2) / 2, alpha
        )

    def solve(self, B: Array) -> Array:
        return (self._tau * B.T).T - self._PA @ (self._U.T @ B)

    def pull_outer(self, left: Array, right: Array) -> Array:
        return self._pull(left @ (right.T @ self._A) + right @ (left.T @ self._A))

    def precision_diagonal(self) -> Array:
        return self._tau - np.einsum("ij,ij->i", self._PA, self._U)

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        return [np.diag(self._tau[rows]) - self._PA[rows] @ self._U[rows].T for rows in groups]

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        # With u and c the derivatives for α and for the diagonal of P, Q = −P diag(c) P − sym(P u αᵀ).
        (residual, variance), alpha, PA, tau = self.leave_one_out(), self.weights, self._PA, self._tau
        u = d_residual * variance
        c, Pu = -u * residual - d_variance * variance**2, self.solve(u)
        coupled = np.einsum("ij,ij->i", PA @ (self._U.T @ (c[:, None] * self._U)), PA)
        by_row = -(c * tau * (2 * self.precision_diagonal() - tau) + coupled) - Pu * alpha
        if not kernel:
            return Gradient(np.empty(0), by_row, Pu)
        Q = -2 * self.solve(c[:, None] * PA) - np.outer(Pu, self._z) - np.outer(alpha, u @ PA)
        return Gradient(self._pull(Q), by_row, Pu)

    def _design(self, X: Array, term: Kernel | None) -> Array:
        """Return the features of some rows, with zeros outside the `term`."""
        terms: Any = Sum(self._kernel).parts
        chosen = {part.label for part in Sum(term or self._kernel).parts}
        return np.hstack([part.design(X)[0] * (part.label in chosen) for part in terms])

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        return self._design(X, term) @ self._z

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        A = self._design(X, term)
        return A @ self._z, np.einsum("ij,ij->i", A @ self._S, A)

    # What follows avoids multiplying P by A, where a wide prior would cancel all digits.

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        return self._PA @ self._design(X, term).T

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        return (A := self._design(X, term)) @ self._S @ A.T

    def sums(self, sums: Sums, term: Kernel) -> Array:
        A = np.array([weights @ self._design(X, term) for X, weights in sums])
        return np.array([A @ self._z, np.einsum("ij,ij->i", A @ self._S, A)])

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        C, last = cross(self._X), slice(-len(prior), None)
        if np.array_equal(C, self._A[:, last]):
            return self._z[last], prior - np.eye(len(prior)) + self._S[last, last]
        return self.weights @ C, prior - C.T @ self.solve(C)
