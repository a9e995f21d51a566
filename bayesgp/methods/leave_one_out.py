"""Point fits on the leave-one-out criteria."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from bayesgp._parallel.run import Run
from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.kernels.combine import Sum
from bayesgp.methods.base import Estimate, Method, point_estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.staging import optimize
from bayesgp.solvers.base import NEEDS


def fit_loo_nlp(
    problem: Problem, run: Run, *, starts: int | None = None, regularize: bool = False
) -> Estimate:
    """Maximize the leave-one-out log predictive density."""
    problem, optima = optimize(Objective(problem, "nlp_loo", penalized=regularize), starts, run)
    return point_estimate(problem, optima[0].u, optima, uses_prior=regularize)


def fit_loo_mse(
    problem: Problem, run: Run, *, starts: int | None = None, regularize: bool = False
) -> Estimate:
    """Minimize the leave-one-out squared error, then set the overall scale, which it cannot see."""
    problem, optima = optimize(Objective(problem, "mse_loo", penalized=regularize), starts, run)

    def errors(theta: Array) -> tuple[Array, Array]:
        return problem.process.condition(theta).function.leave_one_out()

    return point_estimate(problem, calibrate(problem, optima[0].u, errors), optima, uses_prior=regularize)


def calibrate(problem: Problem, u: Array, errors: Callable[[Array], tuple[Array, Array]]) -> Array:
    """Scale the covariance until the residuals and variances that `errors` gives at θ agree on average."""
    # One factor is exact, unless a linear mean is integrated out: its prior stays as it is.
    for _ in range(1 if problem.integrated is None else 4):
        residual, variance = errors(problem.prior.theta(u))
        u = rescale(problem, u, float(np.mean(residual**2 / variance)))
    return u


def rescale(problem: Problem, u: Array, factor: float) -> Array:
    """Find the u at which the covariance is `factor` times what it is, or keep u if the model has none."""
    geometry, process = Geometry(problem), problem.process
    # Which parameters carry the scale is up to the model, so it is matched on a few rows.
    probe = process.select(np.unique(np.linspace(0, len(process.data.y) - 1, 24).astype(int)))
    moving = geometry.moving(Role.AMPLITUDE, Role.FACTOR, Role.NOISE, Role.OTHER)

    def describe(u: Array) -> tuple[Array, Array, Array]:
        theta = problem.prior.theta(u)
        (kernel, X, residual, variance), mean = probe.arguments(theta), probe.features(theta)
        own = kernel if mean is None else Sum(*Sum(kernel).parts[:-1])
        return own.block(X, X)[0], variance, residual

    K, variance, residual = describe(u)
    noisy = variance > 0

    def moved(step: Array) -> Array:
        return u + np.bincount(moving, step * geometry.unit[moving], len(u))

    def misfit(step: Array, log_factor: float) -> Array:
        new_K, new_variance, new_residual = describe(moved(step))
        parts = [
            (new_K * np.exp(-log_factor) - K) / K.diagonal().mean(),
            np.log(new_variance[noisy] / variance[noisy]) - log_factor,
            (new_residual - residual) / problem.scales.y_scale,
        ]
        return np.nan_to_num(np.concatenate(parts, axis=None))

    if not len(moving) or not 0 < factor < np.inf:
        return u
    step = np.zeros(len(moving))
    # The factor can be huge, and each stage must start near its solution.
    for log_factor in np.linspace(0, np.log(factor), 2 + int(abs(np.log(factor)) / 2))[1:]:
        step = least_squares(misfit, step, args=(log_factor,), gtol=1e-14, xtol=1e-14, max_nfev=30).x
    # The search's bounds do not hold here: stopping at one would leave the intervals too narrow.
    return moved(step) if np.abs(misfit(step, np.log(factor))).max() < 1e-6 else u


LOO_NLP = Method(
    fit_loo_nlp, "leave-one-out log predictive density", needs=NEEDS["nlp_loo"], criterion="nlp_loo"
)
LOO_MSE = Method(fit_loo_mse, "leave-one-out squared error", needs=NEEDS["mse_loo"], criterion="mse_loo")
