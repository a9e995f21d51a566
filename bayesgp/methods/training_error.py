"""Point fits on the training error: a sparse GP as a network of radial basis functions."""

from dataclasses import dataclass

import numpy as np

from bayesgp._parallel.run import Run
from bayesgp._slots import Role
from bayesgp.methods.base import Estimate, Method, point_estimate
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import Region, descend
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective, profiled
from bayesgp.optimize.staging import optimize

#: With fewer rows for each weight, the training error rewards fitting the noise.
ROWS_PER_BASIS_POINT = 20


@dataclass(frozen=True, eq=False)
class _TrainingError(Objective):
    def _in_nats(self, value: float) -> tuple[float, float]:
        return profiled(value, len(self.problem.process.data.y))


def fit_train_mse(problem: Problem, run: Run, *, starts: int | None = None) -> Estimate:
    """Minimize the training error, then set the amplitude and noise, which it leaves loose, by `nlp_loo`."""
    solver, rows = problem.process.solver, len(problem.process.data.y)
    most = rows // ROWS_PER_BASIS_POINT
    count = getattr(solver, "count", lambda rows: rows)
    if "training-error" not in solver.gives or count(rows) > most:
        advice = f"solver=bg.solvers.Sparse({min(most, 256)}, basis='optimized'), or " if most else ""
        raise ValueError(
            f"'train-mse' needs a sparse solver with at least {ROWS_PER_BASIS_POINT} rows per basis point; "
            f"the solver ({solver.describe()}) would fit the noise. Use {advice}method 'loo-mse'."
        )
    problem, optima = optimize(_TrainingError(problem, "mse_train"), starts, run)
    geometry = Geometry(problem)
    scales = geometry.moving(Role.AMPLITUDE, Role.FACTOR, Role.NOISE)
    region = Region(np.diag(geometry.unit)[:, scales], geometry.bounds())
    u = descend(Objective(problem, "nlp_loo"), region, optima[0].u).u
    return point_estimate(problem, u, optima, uses_prior=False)


TRAIN_MSE = Method(fit_train_mse, "the training error", needs={"squared-error"}, criterion="mse_train")
