"""Which way a likelihood's function is integrated out, and which solvers can do that."""

from bayesgp.latent.base import Posterior, Setting
from bayesgp.latent.conjugate import Solved
from bayesgp.latent.propagation import MAX_ROWS, Propagated
from bayesgp.likelihoods.base import Conjugate, Likelihood
from bayesgp.solvers.base import Solver

_SWEEPS = 4


def condition(setting: Setting, near: Posterior | None = None, rough: bool = False) -> Posterior:
    """Integrate the function out. The posterior at nearby hyperparameters, on the same rows, saves sweeps.

    A `rough` result errs by a small share of its distance from `near`, so a descent still ends exactly.
    """
    return Solved(setting) if isinstance(setting.likelihood, Conjugate) else Propagated(setting, near, rough)


def seconds(likelihood: Likelihood, solver: Solver, rows: int, width: int) -> float:
    """Guess the time of one gradient on one core, from the sizes alone."""
    once = solver.seconds(rows, width)
    return once if isinstance(likelihood, Conjugate) else _SWEEPS * (once + 2e-8 * rows * likelihood.nodes)


def check_rows(likelihood: Likelihood, rows: int) -> None:
    """Refuse more rows than expectation propagation takes."""
    if rows > MAX_ROWS and not isinstance(likelihood, Conjugate):
        raise ValueError(
            f"The {likelihood.describe()} likelihood takes up to {MAX_ROWS:,} rows, not {rows:,}. Fit a "
            "sample of the rows, add up counts over rows that are alike, or use Gaussian noise with "
            "transform=."
        )


def check_solver(likelihood: Likelihood, solver: Solver) -> None:
    """Refuse a solver that expectation propagation cannot use."""
    if "matrix" not in solver.gives and not isinstance(likelihood, Conjugate):
        raise ValueError(
            f"The {likelihood.describe()} likelihood needs solver='exact', not {solver.describe()}; only "
            "Gaussian noise, with or without transform=, works with every solver."
        )
