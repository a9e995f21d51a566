"""Minimizing an objective: from several starts, and then from whatever might beat the best of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesgp._parallel.run import Report, Run, worth_workers
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import TYPICAL_EVALUATIONS, Optimum, Region, Tolerances, descend, require_finite
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.paths import Paths
from bayesgp.optimize.periods import candidate_periods
from bayesgp.optimize.restarts import other_periods, shorter_lengthscales, switched_inputs
from bayesgp.optimize.starts import scaled_starts

# In nats: what rounding leaves between two ends of one optimum, and a gain beyond the descents' tolerance.
_TIED, _BETTER = 1e-5, 0.05


def search(objective: Objective, starts: int, run: Run, whole: Problem | None = None) -> list[Optimum]:
    """Return the `starts` best ends of all descents, best first.

    If the objective sees a sample of the rows, periods are looked for in the `whole` problem.
    """
    problem = objective.problem
    geometry, initial = Geometry(problem), problem.prior.initial
    everything = geometry if whole is None else Geometry(whole)
    periods, ard = candidate_periods(geometry, everything), geometry.has_ard
    points, unguided = [], geometry.active & ~geometry.guided
    for index, start in enumerate(scaled_starts(geometry, starts, run.rng("starts"), ard, periods)):
        # Where the data's scales do not settle a parameter, starts lie on both sides of its initial value.
        offset = (-1) ** index * run.rng("start offsets", (index + 1) // 2).normal(size=len(initial))
        points.append(geometry.locate(start, initial + bool(index) * unguided * offset))
    # The prior, or the author of the model, may know what the data's scales do not.
    if starts > 1 and (objective.penalized or not problem.relative):
        points[-1] = initial
    if ard and not objective.penalized:
        # Descending from the best isotropic fit guarantees that ARD is no worse than it.
        tied = [*map(geometry.locate, scaled_starts(geometry, starts, run.rng("starts"), False, periods))]
        points[0] = _Search(objective, geometry, everything, False)(tied, run.labelled("isotropic"))[0].u
    optima = _Search(objective, geometry, everything, ard)(points, run)
    require_finite(problem, optima[0])
    return optima


@dataclass(frozen=True, eq=False)
class _Search:
    objective: Objective
    geometry: Geometry
    whole: Geometry
    ard: bool

    def __call__(self, points: list[Array], run: Run) -> list[Optimum]:
        """Descend from the points, and then from the restarts that their best end suggests."""
        paths = Paths(self.geometry)
        optima = self._descend_all(points, np.inf, paths, run)
        # One start asks for speed. But no start lies at the scale within clusters of rows.
        if len(points) == 1 and not self.objective.problem.process.data.clustering().any():
            return optima
        to_beat = optima[0].value - _BETTER
        found = self._descend_all(self._restarts(optima[0].u), to_beat, paths, run.labelled("other scales"))
        return ([optimum for optimum in found if optimum.value < to_beat] + optima)[: len(points)]

    def _restarts(self, u: Array) -> list[Array]:
        """Return the point of least value in each group of restarts."""
        geometry, objective = self.geometry, self.objective.warm(rough=True)
        best, bounds = geometry.scaled(u), geometry.bounds(objective.penalized)
        periods = candidate_periods(geometry, self.whole, geometry.prior.theta(u))
        groups = [*shorter_lengthscales(geometry, best, self.ard), *other_periods(geometry, best, periods)]
        # A prior fills the flat regions in which an input gets stuck.
        if self.ard and not objective.penalized:
            groups += switched_inputs(geometry, best)

        def locate(scaled: Array) -> Array:
            return np.clip(geometry.locate(np.where(geometry.positive, scaled, np.nan), u), *bounds)

        return [min(map(locate, group), key=objective.value) for group in groups if group]

    def _descend_all(self, points: list[Array], to_beat: float, paths: Paths, run: Run) -> list[Optimum]:
        if not points:
            return []
        # Most restarts give up after a few steps.
        seconds = TYPICAL_EVALUATIONS * self.objective.seconds / (1 if to_beat == np.inf else 5)
        # Descents that may run side by side must not depend on each other, on any number of cores.
        shared = None if worth_workers(seconds * len(points)) else paths
        found = run.map(partial(self._descend, to_beat, shared), points, seconds)
        # A tie goes to the earliest start, or rounding would choose among the ends of one optimum.
        least = min(optimum.value for optimum in found) + _TIED
        return sorted(found, key=lambda optimum: max(optimum.value, least))

    def _descend(self, to_beat: float, paths: Paths | None, start: Array, report: Report) -> Optimum:
        region = Region.around(start, self.geometry, self.objective.penalized, self.ard)
        tolerances = Tolerances.tight(self.objective.problem)._replace(to_beat=to_beat)
        if self.whole is not self.geometry:
            # The end on a sample is only a start on all rows.
            tolerances = tolerances._replace(gain=_BETTER, window=3)
        if paths is None:
            return descend(self.objective, region, start, report, tolerances)
        return paths.add(descend(self.objective, region, start, report, tolerances, known=paths.end_from))
