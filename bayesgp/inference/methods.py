"""The table of methods."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesgp._checks import check_choice
from bayesgp.inference.copies import counting_copies_once
from bayesgp.inference.estimate import Estimate
from bayesgp.inference.evidence import fit_map, fit_ml
from bayesgp.inference.laplace import fit_laplace
from bayesgp.inference.leave_one_out import fit_loo_mse, fit_loo_nlp
from bayesgp.inference.mixed import fit_mixed
from bayesgp.inference.nuts import fit_nuts
from bayesgp.inference.running import Run, blas_threads
from bayesgp.inference.training_error import fit_train_mse
from bayesgp.inference.validation import fit_validation
from bayesgp.model.problem import Problem


class Method(NamedTuple):
    """A treatment of the hyperparameters."""

    #: Takes a `Problem`, a `Run` and keyword options.
    function: Callable[..., Estimate]
    title: str
    needs_loo: bool = False
    #: The criterion that its optimizer descends.
    criterion: str = "nle"


METHODS = {
    "ml": Method(fit_ml, "type-II maximum likelihood"),
    "map": Method(fit_map, "MAP"),
    "loo-nlp": Method(fit_loo_nlp, "leave-one-out log predictive density", True, "nlp_loo"),
    "loo-mse": Method(fit_loo_mse, "leave-one-out squared error", True, "mse_loo"),
    "mixed": Method(fit_mixed, "evidence, then leave-one-out", needs_loo=True),
    "validation": Method(fit_validation, "the error on held-out rows", criterion="validation"),
    "train-mse": Method(fit_train_mse, "the training error", criterion="mse_train"),
    "laplace": Method(fit_laplace, "Laplace approximation with importance sampling"),
    "nuts": Method(fit_nuts, "NUTS"),
}


def check_method(method: str, options: dict[str, Any]) -> None:
    """Refuse an unknown method, or an option that it does not have."""
    check_choice("method", method, METHODS)
    for option in options:
        check_choice(
            f"{method!r} option", option, list(inspect.signature(METHODS[method].function).parameters)[2:]
        )


def estimate(problem: Problem, method: str, options: dict[str, Any], run: Run) -> Estimate:
    """Run a method."""
    solver = problem.process.solver
    if METHODS[method].needs_loo and not solver.has_loo:
        raise ValueError(
            f"{method!r} needs leave-one-out terms, which the solver ({solver.describe()}) does not have. "
            "Use 'ml', 'map' or 'validation', or solver='sparse'."
        )
    with blas_threads(problem.seconds, run.cores), np.errstate(all="ignore"):
        return counting_copies_once(lambda rows: METHODS[method].function(rows, run, **options), problem)
