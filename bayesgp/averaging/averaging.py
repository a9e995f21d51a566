"""`Averaging`: fit several structures to one table, and weigh them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesgp._parallel.run import Report, Run, blas_threads
from bayesgp._types import Index
from bayesgp.averaging.large import effort
from bayesgp.averaging.series import for_series
from bayesgp.averaging.structures import Structure
from bayesgp.averaging.weighing import Score, against_best, score
from bayesgp.data.training import Training
from bayesgp.methods.base import Estimate
from bayesgp.methods.procedure import Member, first
from bayesgp.methods.table import METHODS, estimate
from bayesgp.model.builder import build
from bayesgp.model.numeric.longer import Longer
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.reading import read_model
from bayesgp.optimize.descent import TYPICAL_EVALUATIONS
from bayesgp.series.seasons import seasons_of
from bayesgp.solvers import Exact

#: Sampling is slow, so it goes only to the structures with at least this share of the largest weight.
_WORTH_SAMPLING = 0.3
#: y may be positive by chance, and no transformed structure gives zero a density. So the best untransformed
#: one keeps this weight, which is too little to move a mean or an interval.
_LEAST_UNTRANSFORMED = 1e-3


@dataclass
class Outcome:
    """What one run of the procedure has found, by the structures' names."""

    #: The method's options, as each fit had them.
    options: dict[str, dict[str, Any]]
    untransformed: Collection[str]
    fitted: dict[str, Estimate] = field(default_factory=dict)
    #: Best first. Empty if there was only one structure to try.
    scores: dict[str, Score] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    @property
    def weights(self) -> pd.Series:
        """Those of the fitted structures."""
        logs = [self.scores[name].log_weight if self.scores else 0.0 for name in self.fitted]
        weights = pd.Series(softmax(logs), list(self.fitted))
        if (plain := self._best_untransformed(self.fitted)) and weights[plain] < _LEAST_UNTRANSFORMED:
            weights *= (1 - _LEAST_UNTRANSFORMED) / (1 - weights[plain])
            weights[plain] = _LEAST_UNTRANSFORMED
        return weights

    def _best_untransformed(self, names: Collection[str]) -> str | None:
        return next((name for name in self.scores if name in names and name in self.untransformed), None)

    def with_untransformed(self, names: Collection[str]) -> list[str]:
        """Add the best untransformed structure to some that are scored, unless it is among them."""
        return [
            name for name in self.scores if name in names or name == self._best_untransformed(self.scores)
        ]

    def sift[T](self, found: Mapping[str, T | Exception]) -> dict[str, T]:
        """Move the errors to `failures`. If there is nothing else, the first is the user's to see."""
        errors = {name: each for name, each in found.items() if isinstance(each, Exception)}
        if len(errors) == len(found):
            raise next(iter(errors.values()))
        self.failures |= errors
        return {name: each for name, each in found.items() if not isinstance(each, Exception)}


@dataclass(frozen=True, eq=False)
class Averaging:
    """The whole procedure of `auto`, from the rows to the weights."""

    structures: Sequence[Structure]
    #: By the structures' names.
    problems: Mapping[str, Problem]
    #: The arguments of `gp_model` that the structures share.
    recipe: Mapping[str, Any]
    method: str
    options: dict[str, Any]
    seed: int
    #: One of `WEIGHINGS`.
    weighing: str
    #: After `Stack.update`, how many rows the procedure has seen.
    searched: int | None = None

    @property
    def _samples(self) -> bool:
        return METHODS[self.method].kind == "sampling"

    @property
    def _box_cox(self) -> bool:
        """Whether some structures are transformed, so that y is positive."""
        return any("transform" in structure.arguments for structure in self.structures)

    @property
    def seconds(self) -> float:
        """A guess at the time of one run."""
        evaluations = 100 * TYPICAL_EVALUATIONS if self._samples else 2 * TYPICAL_EVALUATIONS
        return evaluations * sum(problem.seconds for problem in self.problems.values())

    def __call__(self, rows: Index) -> list[Member]:
        """Start afresh, as if only these rows existed. In a series, that begins with finding its seasons."""
        fresh, rows = self, first(rows, self.searched)
        if self.weighing == "mse_forecast":
            whole = self.problems[self.structures[0].name].process
            part = whole.select(rows)
            used = {change for structure in self.structures for change in structure.name.split(", ")[1:]}
            structures = for_series(part.data, seasons_of(part), used)
            fresh = replace(
                self, structures=structures, problems=pose(whole.data, self.recipe, structures)[1]
            )
        found = fresh.fit(Run(self.seed), rows)
        return [Member(w, fresh.problems[n].process, found.fitted[n]) for n, w in found.weights.items()]

    def lengthened(self, longer: Longer) -> "Averaging":
        """Give the structures the rows of an update, which they predict with but are not fitted to."""
        problems = {name: replace(p, process=longer.extend(p.process)) for name, p in self.problems.items()}
        searched = self.searched or len(next(iter(self.problems.values())).process.X)
        return replace(self, problems=problems, searched=searched)

    def ranking(self, rows: int) -> tuple[int, int] | None:
        """Return how many rows rank the structures, and how many of those go on; None if all do."""
        sample, kept = effort(rows)
        return (sample, kept) if sample and kept and len(self.problems) > kept else None

    def fit(self, run: Run, rows: Index | None = None) -> Outcome:
        """Rank the structures on a sample if the rows are many, fit and weigh them, and perhaps sample."""
        problems = {n: p if rows is None else p.refit_on(rows) for n, p in self.problems.items()}
        count, kept = len(next(iter(problems.values())).process.data.y), len(problems)
        given = {} if self._samples else self.options
        outcome = Outcome(
            {s.name: ({} if s.searched else {"starts": 1}) | given for s in self.structures},
            {s.name for s in self.structures if "transform" not in s.arguments},
        )
        if ranking := self.ranking(count):
            sample, kept = ranking
            some = np.sort(run.rng("ranking rows").permutation(count)[:sample])
            small = {name: problem.refit_on(some).with_solver(Exact()) for name, problem in problems.items()}
            self._weigh(small, outcome, run.labelled("ranking"))
            best = list(outcome.scores)[: kept if kept > 1 else None]
            problems = {name: problems[name] for name in outcome.with_untransformed(best)}
            # All rows can show a finer scale than the sample did. An additive kernel is slow to search, and a
            # line has one optimum.
            searched = (
                problems
                if kept == 1
                else [min(problems, key=lambda name: ("additive" in name, name.startswith("linear")))]
            )
            outcome.options |= dict.fromkeys(searched, given)
        if kept > 1:
            self._weigh(problems, outcome, run)
            if not self._samples:
                return outcome
            weights = outcome.weights
            best = list(weights.index[weights >= _WORTH_SAMPLING * weights.max()])
            problems = {name: problems[name] for name in outcome.with_untransformed(best)}
        if self._samples:
            outcome.options = dict.fromkeys(problems, self.options)
        # A lone structure needs no score, which can cost more than its fit. If it fails, the next is tried.
        found = {}
        for name, problem in problems.items():
            found[name] = _fit(problem, self.method, outcome.options[name], run.labelled(name))
            if kept == 1 and not isinstance(found[name], Exception):
                break
        outcome.fitted = outcome.sift(found)
        return outcome

    def _weigh(self, problems: Mapping[str, Problem], outcome: Outcome, run: Run) -> None:
        """Fit each problem to a point, and put the fits and their scores into `outcome`."""
        method = "map" if self._samples else self.method
        tasks = [(problem, outcome.options[name]) for name, problem in problems.items()]
        task = partial(_scored_fit, method, self.weighing, self._box_cox, Run(run.seed))
        seconds = 2 * TYPICAL_EVALUATIONS * max(problem.seconds for problem in problems.values())
        found = outcome.sift(dict(zip(problems, run.map(task, tasks, seconds), strict=True)))
        outcome.scores = against_best({name: each[1] for name, each in found.items()}, self.weighing)
        outcome.fitted = {name: found[name][0] for name in outcome.scores}


def pose(
    data: Training, recipe: Mapping[str, Any], structures: Sequence[Structure]
) -> tuple[dict[str, Any], dict[str, Problem]]:
    """Return each structure's PyMC model, and its problem."""
    models = {s.name: build(data, **{**recipe, **s.arguments}) for s in structures}
    return models, {name: read_model(model) for name, model in models.items()}


def _fit(problem: Problem, method: str, options: dict[str, Any], run: Run) -> Estimate | Exception:
    try:
        return estimate(problem, method, options, run)
    # LinAlgError is a ValueError.
    except (ValueError, ArithmeticError, RuntimeError, MemoryError) as error:
        return error


def _scored_fit(
    method: str, weighing: str, positive: bool, run: Run, task: tuple[Problem, dict[str, Any]], report: Report
) -> tuple[Estimate, Score] | Exception:
    fitted = _fit(task[0], method, task[1], run)
    if isinstance(fitted, Exception):
        return fitted
    with blas_threads(fitted.problem.seconds, run.cores), np.errstate(all="ignore"):
        found = score(fitted, weighing, positive)
    return (fitted, found) if np.isfinite(found).all() else ValueError(f"Its {weighing} is not finite.")
