"""`StateSpace`: the exact GP of a series, by the Kalman filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from bayesgp._types import Array, Index
from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import Conditioned, Solver, Stages
from bayesgp.solvers.exact import MAX_ROWS, Exact
from bayesgp.solvers.state_space.conditioned import Smoother
from bayesgp.solvers.state_space.system import System, arrange
from bayesgp.solvers.state_space.terms import Unsuited, read_terms

#: With more states, a row takes milliseconds. With more states in all rows together, a gradient takes 8 GB.
MAX_STATES, _MAX_CELLS = 1000, 2e8
# Up to this many states, the filter is never slow.
_FEW_STATES = 100
# A search takes some hundreds of gradients. Its sample has the rows that this time allows for one, and at
# least as many as the exact solver's pilot. Most lie in this many runs.
_SEARCH_SECONDS, _LEAST_SAMPLE, _RUNS = 1.5e-3, 500, 8


@dataclass(frozen=True)
class StateSpace(Solver):
    """The exact GP along one ordered input, in time and memory that are linear in the rows.

    The kernel can be any sum and product of `Matern` terms with ν = 0.5, 1.5, 2.5, … and `SE` terms, all of
    that one input; and of `Periodic`, `Polynomial`, `Group` and `Coregion` terms of any input. Times may be
    uneven, repeated and in any order. ``Group * Matern`` gives many independent series.

    A squared exponential's covariance is off by at most 1e-8 of its variance, and a periodic one's by 1e-9.
    The solver has no settings: the model fills in its two fields.
    """

    approximate: ClassVar[bool] = False
    sequential: ClassVar[bool] = True

    #: About how many numbers sum up the past.
    states: int = field(default=3, repr=False, compare=False, kw_only=True)
    #: The most by which a squared exponential's covariance is off, as a share of its variance.
    error: float = field(default=0.0, repr=False, compare=False, kw_only=True)

    def sized(self, kernel: Kernel, X: Array) -> Self:
        """Copy it for this problem, or raise `Unsuited`."""
        terms = read_terms(kernel, X)
        if reason := _too_large(terms.states, len(X)):
            raise Unsuited(f"{reason}. Each level of a Group counts, unless all Matérn terms have that Group")
        return replace(self, states=terms.states, error=terms.error)

    def condition(self, kernel: Kernel, X: Array, residual: Array, variance: Array) -> Conditioned:
        """Run the filter."""
        return self.conditioner(kernel, X)(residual, variance)

    def conditioner(self, kernel: Kernel, X: Array) -> Callable[[Array, Array], Conditioned]:
        """Lay out the system only once."""
        terms = read_terms(kernel, X)
        # A season with sharp peaks takes many harmonics. A factorization gives the same GP.
        slower = replace(self, states=terms.states).seconds(*X.shape) > Exact().seconds(*X.shape)
        if terms.states > _FEW_STATES and slower and len(X) <= MAX_ROWS / 2:
            return Exact().conditioner(kernel, X)
        if reason := _too_large(terms.states, len(X)):
            raise np.linalg.LinAlgError(
                f"The state-space solver {reason}. Fix a longer periodic lengthscale."
            )
        return partial(Smoother, kernel, X, System(terms, X))

    def forecasts(
        self,
        kernel: Kernel,
        X: Array,
        residual: Array,
        variance: Array,
        splits: Sequence[tuple[Index, Index]],
    ) -> list[tuple[Array, Array]]:
        """Take one pass, if each split's first rows are just what the filter has seen by then."""
        whole = self.condition(kernel, X, residual, variance)
        if isinstance(whole, Smoother) and (found := whole.forecasts(splits)):
            return found
        return super().forecasts(kernel, X, residual, variance, splits)

    def stages(self, rows: int, width: int) -> Stages:
        """Run the starts on a sample, unless that would spare little."""
        size = max(int(_SEARCH_SECONDS / self._seconds_per_row), _LEAST_SAMPLE)
        return Stages(direct=True) if rows <= 2 * size else Stages(sample=partial(_sample, size))

    def describe(self) -> str:
        """Name the solver."""
        close = f"to {self.error:.0e} of the kernel's variance" if self.error else "exact"
        return f"state-space ({close})"

    def check(self, kernel: Kernel, rows: int, width: int) -> None:
        """Accept what `sized` has."""

    def seconds(self, rows: int, width: int) -> float:
        """Guess the time of one gradient."""
        return 6e-4 + rows * self._seconds_per_row

    @property
    def _seconds_per_row(self) -> float:
        return 1.5e-7 + 1e-7 * self.states + 3e-9 * self.states**2


def _sample(size: int, kernel: Kernel, X: Array, rng: np.random.Generator) -> Index:
    """Take runs of consecutive rows, which show fine detail, and scattered ones, which show the rest."""
    order, length = arrange(read_terms(kernel, X), X)[0], 2 * size // 3 // _RUNS
    # One run in each stretch, so that a series whose noise or roughness changes is seen throughout.
    starts = ((np.arange(_RUNS) + rng.random(_RUNS)) * (len(X) - length) / _RUNS).astype(int)
    return order[np.union1d(starts[:, None] + np.arange(length), rng.choice(len(X), size // 3, False))]


def _too_large(states: int, rows: int) -> str | None:
    most = min(MAX_STATES, int(_MAX_CELLS / rows))
    return (
        f"takes {most:,} states on {rows:,} rows, and this kernel has {states:,}" if states > most else None
    )
