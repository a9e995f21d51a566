"""The GP that a filter gives. New rows are merged among the training rows, with infinite noise."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.features import Features
from bayesgp.solvers import threads
from bayesgp.solvers.base import LOG_2PI, Conditioned, Gradient, HeldOut, held_out_loss
from bayesgp.solvers.cholesky import FLOORS
from bayesgp.solvers.state_space.filtering import Filtered
from bayesgp.solvers.state_space.system import System
from bayesgp.solvers.state_space.terms import read_terms

# An imaginary step this small gives a derivative with no error of its own (Squire & Trapp, 1998).
_STEP = 1e-40


class Smoother(Conditioned):
    """The exact GP, in time and memory that are linear in the rows."""

    def __init__(self, kernel: Kernel, X: Array, system: System, residual: Array, variance: Array) -> None:
        self._kernel, self._X, self._residual, self._place = kernel, X, residual, system.place
        system, R = system.narrowed(residual, variance)
        y, prior = system.sort(residual), np.einsum("ij,ij->i", system.H, system.H)
        # The rule of `cholesky.factorize`, whose pivots these s are.
        for self._floor in (0.0, *FLOORS):
            self._raised = np.flatnonzero((R >= 0) & (self._floor * prior > R))
            used = R.copy()
            used[self._raised] = self._floor * prior[self._raised]
            self._filtered = Filtered(system, y, used)
            s = self._filtered.s
            # By Sylvester's law of inertia, the posterior is proper just if as many s are negative as R are.
            proper = np.count_nonzero(s < 0) == np.count_nonzero(R < 0)
            if proper and ((np.abs(s) > 0.99 * FLOORS[0] * prior) | (R < 0)).all() and np.isfinite(s.sum()):
                break
            if (FLOORS[-1] * prior < R)[R >= 0].all() or not np.isfinite(prior.sum()):
                raise _improper()
        else:
            raise _improper()
        self._variance = used[self._place] if self._floor else variance
        self.jitter = float((used - R)[self._raised].max(initial=0.0)) if self._floor else 0.0

    @cached_property
    def weights(self) -> Array:  # type: ignore[override]
        """α."""
        return self._filtered.weights[self._place]

    def nle(self) -> float:
        """Sum over the rows, each given those before it."""
        e, s, system = self._filtered.e, self._filtered.s, self._filtered.system
        # What the narrowed prior of a mean and its added rows leave of their constants.
        added = np.log(system.sds).sum() + np.log(-self._filtered.R[len(self._X) :]).sum() / 2
        return float((e @ (e / s) + np.log(np.abs(s)).sum() + len(self._X) * LOG_2PI) / 2 - added)

    def nle_gradient(self) -> Gradient:
        """Differentiate `nle`."""
        return self._gradient(self._filtered)

    def _gradient(self, filtered: Filtered, kernel: bool = True) -> Gradient:
        """Differentiate a filter's nle or, if it has taken an imaginary step, the change in that."""
        part = (lambda z: z.imag / _STEP) if np.iscomplexobj(filtered.y) else np.asarray
        system, (*_, d_H, d_FW) = filtered.system, filtered.smooth(gradient=kernel)
        alpha, place = filtered.weights, system.place[: len(self._X)]
        d_R, d_H = part(filtered.precision - alpha**2) / 2, part(d_H)
        if self.jitter:
            raised = place[np.isin(self._place, self._raised)]
            if kernel:
                d_H[raised] += 2 * self._floor * d_R[raised, None] * system.H[raised]
            d_R[raised] = 0.0
        for_kernel = system.pull_back(d_H, part(d_FW)) if kernel else np.empty(0)
        return Gradient(for_kernel, d_R[place], part(alpha)[place])

    def precision_diagonal(self) -> Array:
        """Return the diagonal of P."""
        return self._filtered.precision[self._place]

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        """Take a pass over the stretch in which each group lies."""
        filtered, diagonal, s = self._filtered, self._filtered.precision, self._filtered.s
        places = (self._place[rows] for rows in groups)
        return [filtered.between(at) / np.outer(s[at], s[at]) + np.diag(diagonal[at]) for at in places]

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        """Step R by 2c and y by 2cα + u, which changes the gradient of nle by the one that is wanted."""
        (residual, variance), filtered = self.leave_one_out(), self._filtered
        u, system = d_residual * variance, filtered.system
        c = -u * residual - d_variance * variance**2
        d_y, d_R = system.sort(2 * c * self.weights + u), system.sort(2 * c)
        stepped = Filtered(system, filtered.y + 1j * _STEP * d_y, filtered.R + 1j * _STEP * d_R)
        return self._gradient(stepped, kernel)

    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        """Score other rows. One that has the small precision τ adds τ E[(y − f)²]/2 to nle."""
        merged, at = self._merged(X, None)
        mean, spread = merged.moments(at)
        value, d_error, d_variance = held_out_loss(loss, residual - mean, spread + variance)
        tau = np.where(d_variance == 0, _STEP, 2 * d_variance)
        y, R = merged.y.astype(complex), merged.R.astype(complex)
        y[at], R[at] = mean + d_error / tau, 1 / (1j * _STEP * tau)
        return HeldOut(value, self._gradient(Filtered(merged.system, y, R)), d_variance, d_error)

    def _merged(self, X: Array, term: Kernel | None) -> tuple[Filtered, Index]:
        """Return the filter with new rows that see this term, and their places."""
        rows, count = np.vstack([self._X, X]), len(self._X)
        system = System(read_terms(self._kernel, rows), rows)
        at = system.place[count:]
        if term is not None:
            system.H[at] *= system.terms.states_of(term)
        y = np.r_[self._residual, np.zeros(len(X))]
        system, R = system.narrowed(y, np.r_[self._variance, np.full(len(X), np.inf)])
        return Filtered(system, system.sort(y), R), at

    def batch(self, cells: int) -> int:
        """Take as many new rows as there are training rows, since each call passes over those."""
        return max(len(self._X), cells // self._filtered.G.shape[1])

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the function's mean and variance."""
        merged, at = self._merged(X, term)
        return merged.moments(at)

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's mean."""
        return self.predict(X, term)[0]

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's covariance."""
        merged, at = self._merged(X, term)
        return -merged.between(at) + np.diag(merged.moments(at)[1])

    def forecasts(self, splits: Sequence[tuple[Index, Index]]) -> list[tuple[Array, Array]] | None:
        """Predict training rows from others; None unless each past is just what the filter has seen then."""
        lengths, places = [len(past) for past, _ in splits], [self._place[ahead] for _, ahead in splits]
        in_order = all(self._place[past].max() < len(past) for past, _ in splits)
        if self._filtered.system.added or not in_order or lengths != sorted(lengths):
            return None
        return list(self._filtered.forecasts(lengths, places))

    def _solve(self, B: Array) -> Array:
        def some(columns: slice) -> Array:
            return self._filtered.solve(self._filtered.system.sort(B[:, columns]))[self._place]

        return np.hstack(threads.each(some, threads.spans(B.shape[1], 32)))

    @cached_property
    def _mean_weights(self) -> tuple[Array, Array]:
        """The posterior mean and covariance of the linear mean's weights: states that never move."""
        system, last = self._filtered.system, self._filtered.last[self._filtered.system.of_mean]
        T = system.axes * system.sds if system.added else np.eye(len(last))
        return T @ last[:, -1], T @ last[:, :-1][:, system.of_mean] @ T.T

    def kernel_of(self, term: Kernel | None = None) -> Kernel:
        """Narrow the prior of a vague mean, as the exact solver does."""
        if not self._filtered.system.added:
            return term or self._kernel
        variances, axes = np.linalg.eigh(self._mean_weights[1])
        sds, parts = np.sqrt(np.abs(variances)), Sum(term or self._kernel).parts
        return Sum(*(part.narrowed(axes, sds) if isinstance(part, Features) else part for part in parts))

    @cached_property
    def _narrowed(self) -> "Smoother":
        if not self._filtered.system.added:
            return self
        kernel, X = self.kernel_of(), self._X
        return Smoother(kernel, X, System(read_terms(kernel, X), X), self._residual, self._variance)

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the derivative of `mean` for y."""
        return self._narrowed._solve(self.kernel_of(term).block(self._X, X)[0])

    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        """Return the posterior of quantities that are jointly normal with the function."""
        C, last = cross(self._X), Sum(self._kernel).parts[-1]
        if isinstance(last, Features) and np.array_equal(C, last.design(self._X)[0]):
            # The quantities are the mean's weights, and whatever is independent of the function.
            (mean, covariance), own = self._mean_weights, slice(-len(prior), None)
            return mean[own], prior - np.eye(len(prior)) + covariance[own, own]
        return self._narrowed.weights @ C, prior - C.T @ self._narrowed._solve(C)


def _improper() -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        "The covariance matrix is not positive definite, even with jitter. Check that the kernel's "
        "parameters are finite, or give the model some noise."
    )
