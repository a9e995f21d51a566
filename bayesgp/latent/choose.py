"""Which way a likelihood's function is integrated out, and what that costs."""

from bayesgp.latent.base import Near, Posterior, Setting
from bayesgp.latent.conjugate import Solved
from bayesgp.latent.multinomial import Multinomial
from bayesgp.latent.propagation import Propagated
from bayesgp.likelihoods.base import Likelihood
from bayesgp.solvers.base import Solver

# From the sites of nearby hyperparameters, propagation costs about this many gradients under normal noise.
_SWEEPS = 4


def condition(setting: Setting, near: Near = None, rough: bool = False) -> Posterior:
    """Integrate the function out. The posterior at nearby hyperparameters, on the same rows, saves sweeps.

    A `rough` result errs by a small share of its distance from `near`, so a descent still ends exactly.
    """
    if setting.likelihood.nominal:
        return Multinomial(setting, near if isinstance(near, Posterior) else None, rough)
    return Solved(setting) if setting.likelihood.conjugate else Propagated(setting, near, rough)


def seconds(likelihood: Likelihood, solver: Solver, rows: int, width: int) -> float:
    """Guess the time of one gradient on one core, from the sizes alone."""
    once = solver.seconds(rows, width) * getattr(likelihood, "count", 1)
    return once if likelihood.conjugate else _SWEEPS * (once + 2e-8 * rows * likelihood.nodes)
