"""`Averaging`: fit several structures to one table, and weigh them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesgp._parallel.run import Report, Run, blas_threads
from bayesgp._types import Index
from bayesgp.averaging.weighing import WEIGHINGS
from bayesgp.data.training import Training
from bayesgp.methods.base import Estimate
from bayesgp.methods.procedure import Member
from bayesgp.methods.table import METHODS, estimate
from bayesgp.model.builder import build
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.reading import read_model
from bayesgp.optimize.descent import TYPICAL_EVALUATIONS
from bayesgp.solvers import Exact

#: Up to each number of rows: the size of the sample that ranks the structures, and how many see all rows.
EFFORT = ((400, None, None), (1000, 300, 4), (2000, 400, 3), (5000, 500, 2), (np.inf, 800, 1))
#: A sampling method is run on the structures with at least this share of the largest weight.
_WORTH_SAMPLING = 0.3


class Structure(NamedTuple):
    """One model of an average."""

    name: str
    #: Its own arguments for `gp_model`, with the kernel as an object.
    arguments: Mapping[str, Any]
    #: The whole call of `gp_model`, to show. It is never run.
    call: str
    #: Whether its optimizer makes the usual search for other optima, and not one descent.
    searched: bool = False


class Outcome(NamedTuple):
    """What one run of the procedure found, by the structures' names."""

    fitted: dict[str, Estimate]
    #: The method's options, as each fit had them.
    options: dict[str, dict[str, Any]]
    weights: pd.Series
    #: None if there was only one structure to try.
    losses: pd.Series | None
    failures: dict[str, Exception]


@dataclass(frozen=True, eq=False)
class Averaging:
    """The whole procedure of `auto`, from the rows to the weights.

    Attributes
    ----------
    structures : sequence of Structure
    problems : mapping from a structure's name to Problem
    recipe : mapping
        The arguments of `gp_model` that the structures share.
    weighing : str
        A key of `WEIGHINGS`.
    """

    structures: Sequence[Structure]
    problems: Mapping[str, Problem]
    recipe: Mapping[str, Any]
    method: str
    options: dict[str, Any]
    seed: int
    weighing: str

    @property
    def _samples(self) -> bool:
        return METHODS[self.method].kind == "sampling"

    @property
    def seconds(self) -> float:
        """A guess at the time of one run."""
        evaluations = 100 * TYPICAL_EVALUATIONS if self._samples else 2 * TYPICAL_EVALUATIONS
        return evaluations * sum(problem.seconds for problem in self.problems.values())

    def __call__(self, rows: Index) -> list[Member]:
        """Start afresh, as if only these rows existed."""
        found = self.fit(Run(self.seed), rows)
        return [
            Member(w, self.problems[name].process, found.fitted[name]) for name, w in found.weights.items()
        ]

    def ranking(self, rows: int) -> tuple[int, int] | None:
        """Return how many rows rank the structures, and how many of those go on; None if all do."""
        sample, kept = next((sample, kept) for most, sample, kept in EFFORT if rows <= most)
        return (sample, kept) if sample and kept and len(self.problems) > kept else None

    def fit(self, run: Run, rows: Index | None = None) -> Outcome:
        """Rank the structures on a sample if the rows are many, fit and weigh them, and perhaps sample."""
        problems = {n: p if rows is None else p.refit_on(rows) for n, p in self.problems.items()}
        count, failures = len(next(iter(problems.values())).process.data.y), dict[str, Exception]()
        method, given = ("map", {}) if self._samples else (self.method, self.options)
        options = {s.name: ({} if s.searched else {"starts": 1}) | given for s in self.structures}

        def attempt(posed: Mapping[str, Problem], run: Run) -> tuple[dict[str, Estimate], pd.Series]:
            tasks = [(problem, options[name]) for name, problem in posed.items()]
            seconds = 2 * TYPICAL_EVALUATIONS * max(problem.seconds for problem, _ in tasks)
            task = partial(_weighed_fit, method, self.weighing, Run(run.seed) if len(tasks) > 1 else run)
            found = run.map(task, tasks, seconds) if len(tasks) > 1 else [task(tasks[0], None)]
            good = _sift(dict(zip(posed, found, strict=True)), failures)
            return {n: each[0] for n, each in good.items()}, pd.Series(
                {n: each[1] for n, each in good.items()}
            )

        if len(problems) == 1:
            # It needs no weight, and scoring a long series' forecasts costs several times its fit.
            return self._best_alone(problems, None, options[self.structures[0].name], failures, run)
        if ranking := self.ranking(count):
            sample, kept = ranking
            some = np.sort(run.rng("ranking rows").permutation(count)[:sample])
            small = {name: p.refit_on(some).with_solver(Exact()) for name, p in problems.items()}
            ranked = attempt(small, run.labelled("ranking"))[1].sort_values(kind="stable")
            if kept == 1:
                return self._best_alone(problems, ranked, given, failures, run)
            problems = {name: problems[name] for name in ranked.index[:kept]}
            # All rows can show a finer scale than the sample did. An additive kernel is dear to search.
            options[min(problems, key=lambda name: _is_additive(problems[name]))] = dict(given)
        fitted, losses = attempt(problems, run)
        weights = pd.Series(WEIGHINGS[self.weighing].weights(losses.to_numpy(), count), losses.index)
        if self._samples:
            heavy = weights.index[weights >= _WORTH_SAMPLING * weights.max()]
            options = dict.fromkeys(heavy, self.options)
            drawn = {n: _fit(problems[n], self.method, self.options, run.labelled(n)) for n in heavy}
            fitted = _sift(drawn, failures)
        weights = weights[list(fitted)].sort_values(ascending=False, kind="stable")
        return Outcome(fitted, options, weights / weights.sum(), losses[weights.index], failures)

    def _best_alone(
        self,
        problems: Mapping[str, Problem],
        ranked: pd.Series | None,
        options: dict[str, Any],
        failures: dict[str, Exception],
        run: Run,
    ) -> Outcome:
        """Fit the first structure that works. It needs no weight, so the sample's loss is all it gets."""
        found, options = {}, self.options if self._samples else options
        for name in problems if ranked is None else ranked.index:
            found[name] = _fit(problems[name], self.method, options, run.labelled(name))
            if not isinstance(found[name], Exception):
                break
        losses = None if ranked is None else ranked[[name]]
        return Outcome(_sift(found, failures), {name: options}, pd.Series({name: 1.0}), losses, failures)


def pose(
    data: Training, recipe: Mapping[str, Any], structures: Sequence[Structure]
) -> tuple[dict[str, Any], dict[str, Problem]]:
    """Return each structure's PyMC model, and its problem."""
    models = {s.name: build(data, **{**recipe, **s.arguments}) for s in structures}
    return models, {name: read_model(model) for name, model in models.items()}


def _is_additive(problem: Problem) -> bool:
    return any(slot.alone for slot in problem.process.slots)


def _fit(problem: Problem, method: str, options: dict[str, Any], run: Run) -> Estimate | Exception:
    try:
        return estimate(problem, method, options, run)
    # LinAlgError is a ValueError.
    except (ValueError, ArithmeticError, RuntimeError, MemoryError) as error:
        return error


def _weighed_fit(
    method: str, weighing: str, run: Run, task: tuple[Problem, dict[str, Any]], report: Report | None
) -> tuple[Estimate, float] | Exception:
    fitted = _fit(task[0], method, task[1], run)
    if isinstance(fitted, Exception):
        return fitted
    with blas_threads(fitted.problem.seconds, run.cores), np.errstate(all="ignore"):
        loss = WEIGHINGS[weighing].loss(fitted)
    return (fitted, loss) if np.isfinite(loss) else ValueError(f"Its {weighing} is not finite.")


def _sift[T](found: Mapping[str, T | Exception], failures: dict[str, Exception]) -> dict[str, T]:
    """Move the errors to `failures`. If there is nothing else, the first is the user's to see."""
    errors = {name: each for name, each in found.items() if isinstance(each, Exception)}
    if len(errors) == len(found):
        raise next(iter(errors.values()))
    failures |= errors
    return {name: each for name, each in found.items() if not isinstance(each, Exception)}
