"""A whole objective, from u to its gradient, in one call. It declines what it does not recognize."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.compiled import box_cox, evidence, stationary
from bayesgp.optimize.compiled.layout import lay_out
from bayesgp.optimize.compiled.prior import prior_step
from bayesgp.optimize.compiled.routine import Function, difference, in_turn, padded, routine, runner
from bayesgp.optimize.compiled.writer import Unsupported
from bayesgp.solvers.base import log_normal


class Fused(Function):
    """A criterion in nats, less the log prior if `density` names one of the prior's programs.

    Raises
    ------
    Unsupported
    """

    def __init__(self, problem: Problem, criterion: str = "nle", density: str | None = None) -> None:
        self._recipe = problem, criterion, density
        process, prior, size = problem.process, problem.prior, len(problem.prior.initial)
        if not size or not process.learned:
            raise Unsupported("nothing to learn")
        if criterion == "mse_loo" and "squared-error" not in process.gives:
            raise Unsupported("a criterion that this likelihood lacks")
        a, terms = lay_out(process)
        self._arrays, self._widths = a, [term["d"] for term in terms]
        u, (found, log_prior, result) = np.zeros(size), np.zeros((3, 1 + size))
        count = sum(span.stop - span.start for span in process.spans.values())
        leave_one_out = criterion != "nle"
        a |= {"value": found[:1], "B": padded(a["n"], a["n"])} if leave_one_out else {"nle": found[:1]}
        build = in_turn([routine(stationary.write_term, t["nu"], t is terms[0]).on(**a, **t) for t in terms])
        self._factor = [
            prior_step(prior, "theta", [u], a["source"][:count]),
            *([routine(box_cox.write_transform).on(**a)] if "log_y" in a else []),
            routine(evidence.write_factor).on(
                **a, build=build.address, build_table=build.table.ctypes.data, owned=build
            ),
        ]
        self._inverse = [routine(evidence.write_inverse).on(**a)]
        self._criterion = [routine(evidence.write_leave_one_out, criterion).on(**a)] if leave_one_out else []
        gradient = [
            routine(evidence.write_gradient, leave_one_out).on(**a),
            *([routine(box_cox.write_pullback, leave_one_out).on(**a)] if "log_y" in a else []),
            *(routine(stationary.write_pullback).on(**a, **term) for term in terms),
            prior_step(prior, "pull", [u, a["pulled"][:count]], found[1:]),
        ]
        self._finish = [prior_step(prior, density, [u], log_prior)] if density else []
        self._finish.append(difference(found, log_prior, result))
        super().__init__(
            u, result, [*self._factor, *self._inverse, *self._criterion, *gradient, *self._finish]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    @property
    def seconds(self) -> float:
        """A guess at the time of one gradient, from the sizes alone."""
        n = self._arrays["n"]
        return 1e-5 + n**2 * (2e-9 + sum(2e-9 + 1.3e-10 * d for d in self._widths)) + 2.5e-11 * n**3

    @cached_property
    def _run_value(self) -> Any:
        middle = [*self._inverse, *self._criterion] if self._criterion else []
        return runner(in_turn([*self._factor, *middle, *self._finish]))

    def value(self, u: Array) -> float:
        """Evaluate without the gradient."""
        self.u[:] = u
        self._run_value()
        return float(self.result[0]) if np.isfinite(self.result[0]) else np.inf

    @cached_property
    def _run_terms(self) -> Any:
        return runner(in_turn([*self._factor, *self._inverse]))

    def terms(self, u: Array) -> tuple[float, float, Array, Array, Array]:
        """Return the negative log evidence, the jitter, and the parts of the rows' `Cavities`."""
        self.u[:] = u
        self._run_terms()
        a = self._arrays
        residual, variance, noise = (
            a["alpha"] / a["precision"],
            1 / a["precision"],
            a["source"][a["at_noise"]],
        )
        log_density = log_normal(residual, variance) + a["offset"]
        return a["nle"][0], a["jitter"][0], a["y"] - residual, variance - noise * noise, log_density
