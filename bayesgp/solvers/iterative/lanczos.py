"""Preconditioned conjugate gradients, and the log determinant that their coefficients give for free."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from bayesgp._types import Array
from bayesgp.solvers.cholesky import column_dots


class IterationError(np.linalg.LinAlgError):
    """An iterative solver has no trustworthy answer at these hyperparameters."""


class Solution(NamedTuple):
    """K⁻¹B, with the step lengths and direction weights of each iteration, zero once a column is done."""

    X: Array
    steps: Array
    turns: Array


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    B: Array,
    tolerance: float,
    max_iterations: int,
    if_indefinite: str,
) -> Solution:
    """Solve for every column of B at once, so that each pass over K serves them all.

    A column is done when rᵀM⁻¹r ≤ tolerance² xᵀK x. For a preconditioner M ≤ K that bounds the relative
    error of x in K's norm, which a small residual alone does not when there is little noise.

    SciPy's `cg` takes one column and does not return the coefficients.
    """
    X, sizes = np.zeros(B.shape), np.zeros(B.shape[1])
    active = np.flatnonzero(np.linalg.norm(B, axis=0))
    R = B[:, active]
    D = precondition(R)
    energy = column_dots(R, D)
    steps: list[Array] = []
    turns: list[Array] = []
    while len(active):
        if len(steps) == max_iterations:
            worst = np.sqrt(energy / sizes[active]).max()
            raise IterationError(
                f"Conjugate gradients did not converge: after {max_iterations:,} iterations the relative "
                f"error is up to {worst:.1e}, against a tolerance of {tolerance:g}. Raise rank= or "
                "max_iterations= in bg.solvers.CG, give the model more noise, or use solver='sparse'."
            )
        KD = times(D)
        curvature = column_dots(D, KD)
        if not (curvature > 0).all():
            raise IterationError(f"The covariance matrix is not positive definite. {if_indefinite}")
        step = energy / curvature
        X[:, active] += D * step
        sizes[active] += step * energy
        R = R - KD * step
        Z = precondition(R)
        previous, energy = energy, column_dots(R, Z)
        D = Z + D * (energy / previous)
        steps.append(np.bincount(active, step, len(sizes)))
        turns.append(np.bincount(active, energy / previous, len(sizes)))
        going = energy > tolerance**2 * sizes[active]
        if not going.all():
            active, R, D, energy = active[going], R[:, going], D[:, going], energy[going]
    return Solution(X, np.reshape(steps, (-1, len(sizes))), np.reshape(turns, (-1, len(sizes))))


def log_quadrature(steps: Array, turns: Array) -> float:
    """Return e₁ᵀ log(T) e₁ for one column's Lanczos matrix T (Saad, 2003, section 6.7.3)."""
    count = np.count_nonzero(steps)
    steps, turns = steps[:count], turns[: count - 1]
    diagonal = 1 / steps
    diagonal[1:] += turns / steps[:-1]
    values, vectors = eigh_tridiagonal(diagonal, np.sqrt(turns) / steps[:-1])
    return float(vectors[0] ** 2 @ np.log(values))
