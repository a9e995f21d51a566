"""The table of methods."""

import inspect
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesgp._checks import check_choice
from bayesgp._findings import Advice, Option
from bayesgp._parallel.run import Run, blas_threads
from bayesgp.likelihoods.student_t import StudentT
from bayesgp.methods.base import Estimate, Method
from bayesgp.methods.copies import counting_copies_once
from bayesgp.methods.evidence import MAP, ML
from bayesgp.methods.laplace import LAPLACE
from bayesgp.methods.leave_one_out import LOO_MSE, LOO_NLP
from bayesgp.methods.mixed import MIXED
from bayesgp.methods.nuts.method import NUTS
from bayesgp.methods.training_error import TRAIN_MSE
from bayesgp.methods.validation import VALIDATION
from bayesgp.model.numeric.problem import Problem
from bayesgp.optimize.descent import solver_failure

METHODS: dict[str, Method] = {
    "ml": ML,
    "map": MAP,
    "loo-nlp": LOO_NLP,
    "loo-mse": LOO_MSE,
    "mixed": MIXED,
    "validation": VALIDATION,
    "train-mse": TRAIN_MSE,
    "laplace": LAPLACE,
    "nuts": NUTS,
}


def check_method(method: str, options: dict[str, Any], others: Collection[str] = ()) -> None:
    """Refuse an unknown method, or an option that it does not have; the caller also takes `others`."""
    check_choice("method", method, METHODS)
    for option in options:
        own = list(inspect.signature(METHODS[method].function).parameters)[2:]
        check_choice(f"{method!r} option", option, [*own, *others])


def uses_prior(method: str, options: dict[str, Any]) -> bool:
    """Whether the prior can change a method's result."""
    if method.startswith("loo"):
        return bool(options.get("regularize"))
    return method not in ("ml", "mixed", "validation", "train-mse")


def estimate(problem: Problem, method: str, options: dict[str, Any], run: Run) -> Estimate:
    """Run a method."""
    problem.process.require(METHODS[method].needs, repr(method), "Use 'ml', 'map' or 'validation'")
    with blas_threads(problem.seconds, run.cores), np.errstate(all="ignore"):
        found = counting_copies_once(lambda rows: METHODS[method].function(rows, run, **options), problem)
        _require_cold_start(found)
    return found


def _require_cold_start(found: Estimate) -> None:
    """Refuse a result that could not predict: a method goes on from its last sites, and a fit keeps none."""
    process = found.problem.process
    if isinstance(process.likelihood, StudentT) and (error := solver_failure(found.problem, found.u[0, 0])):
        text = "Student-t noise shrank too far for expectation propagation to settle on the outliers. "
        fix = "Hold its scale up, with likelihood=bg.likelihoods.StudentT(scale={0:.2g}), or use {1}."
        parts = 0.01 * process.likelihood.signal(process.data.y).std(), Option(likelihood="gaussian")
        raise ValueError(Advice(text + fix, *parts, shell=text + "Use {1}.")) from error
