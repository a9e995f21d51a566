"""Minimizing an objective: from several starts, and then from whatever might beat the best of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from bayesgp._parallel.run import Report, Run, worth_workers
from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.challengers import Family, ladders, other_periods, switches
from bayesgp.optimize.descent import TYPICAL_EVALUATIONS, Chart, Optimum, Patience, descend, require_finite
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from bayesgp.optimize.periods import candidate_periods
from bayesgp.optimize.starts import start_targets
from bayesgp.optimize.trails import Trails

DEFAULT_STARTS = 4
# In nats: values that are the same, and the gain that makes a challenger's optimum a new one.
_TIED, _BETTER = 1e-5, 0.05
_ROUNDS = 3
# A prior holds its mode in place, so bounds are then only a guard.
_PRIOR_WIDENING = 7.0


def chart_for(geometry: Geometry, penalized: bool, u: Array, isotropic: bool = False) -> Chart:
    """Return the region for an objective, with steps that suit the neighborhood of u."""
    directions = geometry.sharpness(u)[:, None] * geometry.directions(penalized, isotropic)
    return Chart(directions, geometry.bounds(_PRIOR_WIDENING * penalized))


def search(objective: Objective, starts: int, run: Run, whole: Problem | None = None) -> list[Optimum]:
    """Return the `starts` best ends of all descents, best first.

    If the objective sees a sample of the rows, periods are looked for in the `whole` problem.
    """
    problem = objective.problem
    geometry = Geometry(problem)
    # One start asks for speed, and meets no challengers.
    rounds = _ROUNDS if starts > 1 else 0
    free = _Search(objective, geometry, geometry if whole is None else Geometry(whole), False, rounds)
    periods = {
        first: psi + np.log(free.whole.typical / geometry.typical)[first : first + psi.shape[1]]
        for first, psi in candidate_periods(free.whole).items()
    }
    # Where the data's scales do not settle a parameter, starts lie on both sides of its initial value.
    unguided = geometry.active & ~(
        geometry.direct & geometry.drives[:, geometry.roles != "other"].any(axis=1)
    )
    points = []
    for index, target in enumerate(start_targets(geometry, starts, run.rng("starts"), False, periods)):
        offset = (-1) ** index * run.rng("start offsets", (index + 1) // 2).normal(size=len(unguided))
        points.append(geometry.locate(target, problem.prior.initial + bool(index) * unguided * offset))
    # The prior, or the author of the model, may know what the data's scales do not.
    if starts > 1 and (objective.penalized or not problem.relative):
        points[-1] = problem.prior.initial

    if not objective.penalized and geometry.has_ard:
        # Descending from the best isotropic fit guarantees that ARD is no worse than it.
        targets = _in_both_units(geometry, start_targets(geometry, starts, run.rng("starts"), True, periods))
        tied = _Search(objective, geometry, free.whole, True, rounds)
        points[0] = tied([geometry.locate(target) for target in targets], run.labelled("isotropic"))[0].u
    optima = free(points, run)
    require_finite(problem, optima[0])
    return optima


@dataclass(frozen=True, eq=False)
class _Search:
    objective: Objective
    geometry: Geometry
    whole: Geometry
    isotropic: bool
    rounds: int

    def __call__(self, points: list[Array], run: Run) -> list[Optimum]:
        """Descend from the points, then from challengers for as long as one of them wins."""
        geometry, trails = self.geometry, Trails(self.geometry)
        optima = self._descend_all(points, np.inf, trails, run)
        ard = geometry.has_ard and not self.isotropic
        # One lengthscale's ladder does not depend on the optimum, so it is climbed once.
        coupled = sum(slot.role in ("lengthscale", "period") for slot, _ in geometry.slots) > 1
        for attempt in range(self.rounds):
            best = optima[0]
            psi = geometry.psi(best.u)
            families = chain(
                ladders(geometry, psi, not ard) if coupled or not attempt else (),
                # A prior fills the flat regions in which an input gets stuck.
                switches(geometry, psi) if ard and not self.objective.penalized else (),
                other_periods(geometry, self.whole, best.u),
            )
            to_beat = best.value - _BETTER
            chosen = self._screen(families, best.u)
            found = self._descend_all(chosen, to_beat, trails, run.labelled("other scales"))
            winners = [optimum for optimum in found if optimum.value < to_beat]
            if not winners:
                break
            optima = winners + optima
        return optima[: len(points)]

    def _screen(self, families: Iterable[Family], u: Array) -> list[Array]:
        """Return each family's best member, by value alone, unless it is a known one."""
        bounds, guided = chart_for(self.geometry, self.objective.penalized, u).bounds, self.geometry.positive
        chosen, objective = [], self.objective.warm(rough=True)
        for members, known in families:
            targets = (np.where(guided, psi, np.nan) for psi in members)
            points = [np.clip(self.geometry.locate(target, u), *bounds) for target in targets]
            if len(points) > known and (best := np.argmin([*map(objective.value, points)])) >= known:
                chosen.append(points[best])
        return chosen

    def _descend(self, to_beat: float, trails: Trails | None, start: Array, report: Report) -> Optimum:
        chart = chart_for(self.geometry, self.objective.penalized, start, self.isotropic)
        patience = Patience.thorough(self.objective.problem)._replace(to_beat=to_beat)
        if trails is None:
            return descend(self.objective, chart, start, report, patience)
        return trails.finish(descend(self.objective, chart, start, report, patience, known=trails.end_from))

    def _descend_all(self, points: list[Array], to_beat: float, trails: Trails, run: Run) -> list[Optimum]:
        if not points:
            return []
        seconds = TYPICAL_EVALUATIONS * self.objective.seconds
        # Descents that may run side by side must not depend on each other, on any number of cores.
        shared = None if worth_workers(seconds * len(points)) else trails
        found = run.map(partial(self._descend, to_beat, shared), points, seconds)
        # A tie goes to the earliest start, or rounding would choose among the ends of one optimum.
        least = min(optimum.value for optimum in found) + _TIED
        return sorted(found, key=lambda optimum: max(optimum.value, least))


def _in_both_units(geometry: Geometry, targets: list[Array]) -> list[Array]:
    """Lengthscales equal in standard deviations and, where the model rescales nothing, also in raw units."""
    shift = np.zeros(len(geometry.roles))
    for slot, span in geometry.slots:
        if slot.role == "lengthscale" and not geometry.problem.relative:
            typical = geometry.typical[span]
            shift[span] = np.log(np.sqrt(np.mean(typical**2)) / typical)
    return targets + [target + shift for target in targets] if np.abs(shift).max() > 1e-9 else targets
