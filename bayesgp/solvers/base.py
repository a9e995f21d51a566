"""The protocol between a solver and the layers above it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers import threads

CRITERIA = ("nle", "nlp_loo", "mse_loo")
#: What a model must give for each criterion; see `Solver.gives`.
NEEDS: dict[str, set[str]] = {"nle": set(), "nlp_loo": {"loo"}, "mse_loo": {"loo", "squared-error"}}
#: As many entries of a kernel matrix as stay in cache.
BLOCK = 2**16
#: Pairs of rows and their weights.
type Sums = Sequence[tuple[Array, Array]]

LOG_2PI = float(np.log(2 * np.pi))
_NO_LOO = (
    "This solver has no leave-one-out terms. Use solver='sparse', or hold rows out: "
    "fit(model, 'validation') and compare(fits, validation=(X, y))."
)


class Gradient(NamedTuple):
    """The derivatives of a criterion."""

    #: For the kernel's slots, flat.
    kernel: Array
    #: For each row's noise variance.
    variance: Array
    #: For each row's residual y − m.
    residual: Array
    #: For `Solver.free`, if there is any.
    solver: Array | None = None


class HeldOut(NamedTuple):
    """A loss on rows that the GP was not given, with its derivatives."""

    value: float
    #: For the kernel and the training rows.
    gradient: Gradient
    #: For each held-out row's noise variance.
    variance: Array
    #: For each held-out row's residual.
    residual: Array


class Conditioned(ABC):
    """A zero-mean GP with Gaussian noise, given its training rows and hyperparameters.

    Below, K includes the noise, P = K⁻¹ and α = P (y − m). A solver writes the abstract methods and, if it
    gives "loo", the three that refuse. The rest follow from those.

    A row's noise variance can be negative, as that of a site in expectation propagation. The row then widens
    the posterior, P is indefinite, and densities take the absolute value of a variance or determinant.
    """

    #: α.
    weights: Array
    #: The largest variance that had to be added to the diagonal.
    jitter: float = 0.0
    #: The standard error of `nle`, where that is a stochastic estimate.
    nle_se: float = 0.0

    _kernel: Kernel
    _X: Array

    @abstractmethod
    def nle(self) -> float:
        """Return −log p(y | θ)."""

    @abstractmethod
    def nle_gradient(self) -> Gradient:
        """Differentiate `nle`."""

    @abstractmethod
    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the mean and variance of the function, or of one term of its kernel, at a few rows."""

    @abstractmethod
    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the mean of `predict`, without the cost of its variance."""

    @abstractmethod
    def project(self, cross: Callable[[Array], Array], prior: Array) -> tuple[Array, Array]:
        """Return the posterior mean and covariance of quantities that are jointly normal with the function.

        ``cross(X)`` is their prior covariance with it, one row for each of X, and `prior` their own. Where
        those come from a kernel, it must be that of `kernel_of`.
        """

    @abstractmethod
    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the derivative of `mean` for y: a row for each training row, and a column for each of X."""

    @abstractmethod
    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        """Score other rows by `held_out_loss`, and differentiate the score."""

    def precision_diagonal(self) -> Array:
        """Return the diagonal of P."""
        raise ValueError(_NO_LOO)

    def precision_blocks(self, groups: Sequence[Index]) -> list[Array]:
        """Return the block of P for each group of rows."""
        raise ValueError(_NO_LOO)

    def pull_leave_one_out(self, d_residual: Array, d_variance: Array, kernel: bool = True) -> Gradient:
        """Differentiate a function of `leave_one_out`, given its derivatives for those two arrays.

        Without `kernel`, only the parts for the rows are wanted, which may be far cheaper.
        """
        raise ValueError(_NO_LOO)

    def batch(self, cells: int) -> int:
        """Return how many new rows to predict at once, if an array for them may hold this many numbers."""
        return cells // len(self._X)

    def kernel_of(self, term: Kernel | None = None) -> Kernel:
        """Return the kernel with which the function, or one of its terms, is predicted."""
        return term or self._kernel

    def covariance(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the covariance between the rows of `X` of what `predict` predicts."""
        kernel = self.kernel_of(term)
        return self.project(lambda rows: kernel.block(rows, X)[0], kernel.block(X, X)[0])[1]

    def sums(self, sums: Sums, term: Kernel) -> Array:
        """Return the mean and variance of ``weights @ f(X)``, for each pair of X and weights."""
        kernel, last, prior = self.kernel_of(term), None, []

        def against(X: Array, weights: Array, other: Array) -> Array:
            blocks = threads.spans(len(X), max(BLOCK // len(other), 32))
            return np.sum([weights[b] @ kernel.block(X[b], other)[0] for b in blocks], axis=0)

        for X, weights in sums:
            # Under a stationary kernel the prior variances repeat, which a few rows show.
            few = np.linspace(0, len(X) - 1, min(len(X), 16)).astype(int)
            probe = kernel.block(X[few], X[few])[0] * np.outer(weights[few], weights[few])
            if last is None or np.abs(probe - last).max() > 1e-13 * np.abs(probe).max():
                last, variance = probe, against(X, weights, X) @ weights
            prior.append(variance)
        mean, covariance = self.project(
            lambda rows: np.transpose([against(*each, rows) for each in sums]), np.diag(prior)
        )
        return np.array([mean, covariance.diagonal()])

    def leave_one_out(self) -> tuple[Array, Array]:
        """Return each row's residual and variance given all other rows (Rasmussen & Williams, eq. 5.12)."""
        variance = 1 / self.precision_diagonal()
        return self.weights * variance, variance

    def leave_groups_out(self, groups: Sequence[Index]) -> Array:
        """Return each group's joint log density given all other rows."""
        blocks = zip(self.precision_blocks(groups), groups, strict=True)
        return np.array([log_conditional(block, self.weights[rows]) for block, rows in blocks])

    def value(self, criterion: str) -> float:
        """Evaluate one of `CRITERIA`."""
        return self.nle() if criterion == "nle" else self._loo_loss(criterion)[0]

    def gradient(self, criterion: str) -> Gradient:
        """Differentiate one of `CRITERIA`."""
        if criterion == "nle":
            return self.nle_gradient()
        return self.pull_leave_one_out(*self._loo_loss(criterion)[1:])

    def _loo_loss(self, criterion: str) -> tuple[float, Array, Array]:
        return held_out_loss(criterion.removesuffix("_loo"), *self.leave_one_out())


class FullRank(Conditioned):
    """A GP that predicts with the kernel itself, so that much follows from solving with K."""

    @abstractmethod
    def solve(self, B: Array) -> Array:
        """Return P B."""

    @abstractmethod
    def pull_outer(self, left: Array, right: Array) -> Array:
        """Return the kernel's gradient of the trace of leftᵀ K right."""

    def mean(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the function's mean."""
        return (term or self._kernel).block(X, self._X)[0] @ self.weights

    def gains(self, X: Array, term: Kernel | None = None) -> Array:
        """Return the derivative of `mean` for y."""
        return self.solve((term or self._kernel).block(self._X, X)[0])

    def held_out(self, X: Array, residual: Array, variance: Array, loss: str) -> HeldOut:
        """Score other rows, and differentiate the score."""
        alpha, blocks = self.weights, threads.spans(len(X), max(2**20 // len(self._X), 16))
        spread, gains = np.zeros(len(X)), None
        if loss == "nlp":
            cross = self._kernel.block(self._X, X)[0]
            gains = self.solve(cross)
            mean = alpha @ cross
            spread = np.maximum(self._kernel.diagonal(X)[0] - np.einsum("ij,ij->j", cross, gains), 0.0)
        else:
            mean = np.concatenate(threads.each(lambda rows: self.mean(X[rows]), blocks))
        value, d_error, d_variance = held_out_loss(loss, residual - mean, spread + variance)

        def work(rows: slice) -> list[Array]:
            cross, pullback = self._kernel.block(X[rows], self._X)
            Q = np.outer(-d_error[rows], alpha)
            if gains is not None:
                Q -= 2 * (gains[:, rows] * d_variance[rows]).T
            return [pullback(Q), -d_error[rows] @ cross]

        direct, d_weights = threads.total(work, blocks)
        adjoint = self.solve(d_weights[:, None])
        left, right = -adjoint, alpha[:, None]
        if gains is not None:
            left, right = np.hstack([left, gains * d_variance]), np.hstack([right, gains])
        kernel = direct + self.pull_outer(left, right) + self._kernel.diagonal(X)[1](d_variance)
        gradient = Gradient(kernel, np.einsum("ij,ij->i", left, right), adjoint[:, 0])
        return HeldOut(value, gradient, d_variance, d_error)


class Stages(NamedTuple):
    """How to optimize with a solver. By default: starts on a sample of rows, then one descent on all."""

    #: Run every start on all rows, with the solver as it is. No other field then applies.
    direct: bool = False
    #: Chooses rows of X, on which the starts run with the solver itself. It is quick enough to descend on
    #: all rows to the very optimum.
    sample: Callable[[Kernel, Array, np.random.Generator], Index] | None = None
    #: A number of rows and a smaller solver, with which to go on from the sample's optimum.
    smaller: "tuple[int, Solver] | None" = None
    #: Whether it has a basis: one that suits the lengthscales, and leaves a part of y to the noise.
    low_rank: bool = False
    #: Whether to run every start again with the prepared solver.
    restart: bool = False
    #: About how many gradients may move `Solver.free`.
    own_steps: int = 0


class Solver(ABC):
    """A way to do a GP's linear algebra. Solvers are frozen dataclasses."""

    #: What it can give besides the evidence and predictions: "loo" (leave-one-out terms, which expectation
    #: propagation needs too) and "training-error" (the criterion "mse_train").
    gives: ClassVar[frozenset[str]] = frozenset({"loo"})
    #: Whether it works on neighbors. A sample for it must then hold some, each new row costs a small
    #: factorization, and sums over new rows come from `Conditioned.covariance`, not from `project`.
    local: ClassVar[bool] = False
    #: Whether its GP may differ from the kernel's by more than rounding.
    approximate: ClassVar[bool] = True
    #: Whether it takes the rows in order, so that `forecasts` from many origins cost about as much as one.
    sequential: ClassVar[bool] = False

    @property
    def exact(self) -> bool:
        """Whether it is just a Cholesky factorization of K, so that other code for that may stand in."""
        return False

    @abstractmethod
    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Condition on `residual` = y − m, observed at `X` with one noise `variance` per row.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the covariance cannot be factorized at these hyperparameters, or negative variances leave the
            posterior improper.
        """

    def conditioner(self, kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
        """Return `condition` for many residuals and variances, between which a solver may share work."""
        return partial(self.condition, kernel, X)

    @abstractmethod
    def describe(self) -> str:
        """Name the solver and its settings in a few words, for a fit's summary."""

    @abstractmethod
    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Raise ValueError, naming what would work, if the solver cannot take this problem."""

    @abstractmethod
    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient on one core, from the sizes alone, for planning work."""

    def stages(self, rows: int, width: int) -> Stages:
        """Say how to optimize a problem of this size."""
        return Stages()

    def prepare(
        self, kernel: Kernel, X: Array, residual: Array, variance: Array, rng: np.random.Generator
    ) -> Self:
        """Copy the solver with its data-dependent choices made, given rough hyperparameters."""
        return self

    def extended(self, kernel: Kernel, X: Array) -> Self:
        """Copy a solver that was prepared on some of these rows, so that it serves them all."""
        return self

    def as_given(self, width: int) -> Self:
        """Copy the solver as a user made it, with any settings in the units of X checked."""
        return self

    def placed(self, inputs: Callable[[Array], Array]) -> Self:
        """Copy it with those settings passed through the map from X to what the kernel sees."""
        return self

    def forecasts(
        self,
        kernel: Kernel,
        X: Array,
        residual: Array,
        variance: Array,
        splits: Sequence[tuple[Index, Index]],
    ) -> list[tuple[Array, Array]]:
        """Predict the function at each split's second rows from its first."""
        return [self.condition(kernel, X[i], residual[i], variance[i]).predict(X[j]) for i, j in splits]

    def require_marginals(self) -> None:
        """Refuse a likelihood under which every evaluation needs leave-one-out terms, if there are none."""
        if "loo" not in self.gives:
            raise ValueError(
                f"This likelihood needs each row's posterior variance, which the solver ({self.describe()}) "
                "does not have: use solver='auto', 'exact' or 'sparse'."
            )

    @property
    def free(self) -> Array:
        """Numbers of the solver's own, on a unit scale, to optimize together with the hyperparameters."""
        return np.empty(0)

    def with_free(self, free: Array) -> Self:
        """Copy the solver with other values of `free`."""
        return self


def log_normal(residual: Array, variance: Array) -> Array:
    """Return the log density of N(0, variance) at `residual`, elementwise."""
    return -0.5 * (residual**2 / variance + np.log(np.abs(variance)) + LOG_2PI)


def log_conditional(block: Array, weights: Array) -> float:
    """Return the log density of some rows given the others, from their block of P and their α."""
    root = np.linalg.cholesky(block)
    white = np.linalg.solve(root, weights)
    return np.log(root.diagonal()).sum() - 0.5 * (white @ white + len(weights) * LOG_2PI)


def held_out_loss(loss: str, error: Array, variance: Array) -> tuple[float, Array, Array]:
    """Return the "mse" or the summed "nlp" of predictions, and its derivatives for both arguments."""
    if loss == "mse":
        return float(np.mean(error**2)), 2 * error / len(error), np.zeros(len(error))
    slope = error / variance
    return -float(log_normal(error, variance).sum()), slope, 0.5 * (1 / variance - slope**2)
