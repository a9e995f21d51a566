"""Point fits on a held-out fraction of the rows."""

from dataclasses import dataclass, field

import numpy as np

from bayesgp._checks import check_choice, check_fraction
from bayesgp._parallel.run import Run
from bayesgp._types import Array, Index
from bayesgp.latent.conjugate import through_sites
from bayesgp.methods.base import Estimate, Method, point_estimate
from bayesgp.methods.leave_one_out import calibrate
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.objective import Evaluation, Objective, profiled
from bayesgp.optimize.staging import optimize
from bayesgp.solvers.base import Gradient

# The customary four fifths to fit, and one to score.
_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class HeldOutObjective(Objective):
    """The "nlpd" or "mse" of the `held` rows, predicted from the others; in nats, summed over rows."""

    held: Index = field(kw_only=True)
    kept: Index = field(kw_only=True)

    def value(self, u: Array) -> float:
        """Evaluate."""
        return self(u).value

    def __call__(self, u: Array) -> Evaluation:
        """Evaluate with the gradient."""
        process, prior, held, kept = self.problem.process, self.problem.prior, self.held, self.kept
        theta = prior.theta(u)
        setting = process.setting(theta)
        kernel, *data = setting.as_normal()
        try:
            conditioned = process.solver.condition(kernel, *(part[kept] for part in data))
            X, residual, variance = (part[held] for part in data)
            loss = conditioned.held_out(X, residual, variance, "mse" if self.criterion == "mse" else "nlp")
        except np.linalg.LinAlgError:
            return Evaluation(np.inf, np.zeros(len(u)))
        value, factor = (loss.value, 1.0) if self.criterion == "nlpd" else profiled(loss.value, len(held))
        by_row = np.empty((2, len(held) + len(kept)))
        by_row[:, kept] = loss.gradient.variance, loss.gradient.residual
        by_row[:, held] = loss.variance, loss.residual
        slopes = through_sites(setting, Gradient(loss.gradient.kernel, *by_row), jacobian=False)
        gradient = factor * prior.pull_back(u, process.pull_back(slopes, theta))
        if not np.isfinite(value + gradient.sum()):
            return Evaluation(np.inf, np.zeros(len(u)))
        own = loss.gradient.solver
        return Evaluation(value, gradient, None, None if own is None else factor * own)


def held_out_objective(
    problem: Problem, run: Run, fraction: float = _FRACTION, criterion: str | None = None
) -> HeldOutObjective:
    """Split the rows by the run's seed, and return the criterion on the held-out part."""
    check_fraction("fraction", fraction)
    criterion = ("nlpd" if "loo" in problem.process.gives else "mse") if criterion is None else criterion
    check_choice("criterion", criterion, ("nlpd", "mse"))
    rows = len(problem.process.data.y)
    held, kept = (
        np.sort(part)
        for part in np.split(run.rng("validation split").permutation(rows), [round(fraction * rows)])
    )
    if min(len(held), len(kept)) < 2:
        raise ValueError(
            f"Holding out {fraction:g} of {rows} rows leaves {len(held)} to score and {len(kept)} to fit, "
            "and each needs at least 2. Change fraction, or use 'loo-nlp'."
        )
    return HeldOutObjective(problem, criterion, held=held, kept=kept)


def fit_validation(
    problem: Problem,
    run: Run,
    *,
    starts: int | None = None,
    fraction: float = _FRACTION,
    criterion: str | None = None,
) -> Estimate:
    """Choose the hyperparameters that best predict a random `fraction` of the rows from the rest.

    The fit then predicts from all rows. The criterion is "nlpd", or "mse" for a solver without leave-one-out
    terms, for which each variance is a solve of its own.
    """
    objective = held_out_objective(problem, run, fraction, criterion)
    held, kept = objective.held, objective.kept
    problem, optima = optimize(objective, starts, run, kept)

    def errors(theta: Array) -> tuple[Array, Array]:
        some = run.rng("validation subset").permutation(held)[:2000]
        _, X, residual, variance = problem.process.select(some).arguments(theta)
        mean, spread = problem.process.select(kept).condition(theta).function.predict(X)
        return residual - mean, spread + variance

    # The squared error cannot see the overall scale.
    u = calibrate(problem, optima[0].u, errors) if objective.criterion == "mse" else optima[0].u
    return point_estimate(problem, u, optima, uses_prior=False)


VALIDATION = Method(
    fit_validation, "the error on held-out rows", needs={"squared-error"}, criterion="validation"
)
