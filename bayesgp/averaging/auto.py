"""`auto`: fit several structures, and average them."""

import inspect
import warnings
from typing import Any

import pandas as pd

from bayesgp._parallel.run import Run
from bayesgp.averaging.averaging import pose
from bayesgp.averaging.findings import member_findings
from bayesgp.averaging.seasonal import averaging_by
from bayesgp.averaging.series import series_plan
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.averaging.structures import plan_for
from bayesgp.data.tables import as_column, as_frame, incomplete
from bayesgp.fits.convergence import convergence_findings
from bayesgp.fits.fit import Fit
from bayesgp.fits.suitability import suitability_findings
from bayesgp.likelihoods.base import Likelihood
from bayesgp.methods.table import check_method
from bayesgp.model.gp_model import gp_model
from bayesgp.model.reading import read_process, recipe_of


def auto(
    X: Any,
    y: Any,
    method: str = "map",
    *,
    likelihood: str | Likelihood | None = None,
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
    **options: Any,
) -> Stack:
    """Fit several GP structures and average their predictions, with nothing to tune.

    The structures differ in smoothness, additive terms, warped inputs and, for a positive y, a Box-Cox
    transform. Their weights follow from their leave-one-out errors, softly, because picking the best
    would over-fit. Past 400 rows they are ranked on a sample, and only the best few see all rows.

    If the only input is a time, the structures are trends plus the seasons found in y, and their weights
    follow from their forecast errors.

    Parameters
    ----------
    X, y
        As for `gp_model`.
    method : str, default "map"
        As for `fit`. With "nuts" or "laplace" the structures are weighed by MAP, and those that carry weight
        are then sampled.
    likelihood : str or likelihood object, optional
        As for `gp_model`. Default: "bernoulli" if y has two values, else "gaussian".
    seed, progressbar, cores
        As for `fit`.
    **options
        The method's options, and any of `gp_model`'s but ``kernel`` and ``override``, such as ``dropna``.
        They hold for every structure: ``transform=None`` rules out Box-Cox, for example.

    Returns
    -------
    Stack
        As from `stack`. Its ``table`` lists the structures, their weights, and the call that fits each one.

    Warns
    -----
    UserWarning
        If a structure fails and is left out, and as `fit` does for those that carry weight.
    """
    for name in options.keys() & {"kernel", "override"}:
        raise TypeError(f"auto tries several kernels, so it takes no {name}=. Use bg.fit(bg.gp_model(...)).")
    shared = [n for n in inspect.signature(gp_model).parameters if n not in ("X", "y", "kernel", "override")]
    check_method(method, options, shared)
    given = {name: options.pop(name) for name in list(options) if name in shared}
    run = Run.checked(seed, cores, "auto" if progressbar else None)
    if likelihood is None and given.get("noise") is None and given.get("transform") is None:
        likelihood = "bernoulli" if _holds_classes(as_column(y, "y", X, as_frame(X)[0].index)) else None
    given |= {} if likelihood is None else {"likelihood": likelihood}

    default = gp_model(X, y, **given)
    process, recipe = read_process(default, None)[0], recipe_of(default) or {}
    process.require({"loo"}, "auto", "Use bg.fit")
    structures, weighing = series_plan(process, given) or plan_for(process.data, given)
    # The recipe has the user's arguments as `gp_model` checked them.
    recipe = {name: value for name, value in recipe.items() if name != "kernel"}
    models, problems = pose(process.data, recipe, structures)
    procedure = averaging_by(weighing)(structures, problems, recipe, method, options, run.seed, weighing)
    found = procedure.fit(run)

    members: dict[str, Fitted] = {}
    for name in found.weights.index:
        solver = problems[name].process.solver
        members[name] = Fit(models[name], method, found.options[name], run.seed, solver, found.fitted[name])
    stack = Stack(members, found.weights, procedure, losses=found.losses)
    for name, error in found.failures.items():
        warnings.warn(f"The structure {name!r} failed, and is left out. {error}", stacklevel=2)
    for finding in member_findings(stack, convergence_findings, suitability_findings):
        warnings.warn(str(finding), stacklevel=2)
    return stack


def _holds_classes(column: pd.Series) -> bool:
    """Whether y has two values that recur, or only words; Bernoulli then says what to do with too many."""
    values = column[~incomplete(column)]
    words = pd.to_numeric(values.astype(object), errors="coerce").isna().all()
    return values.nunique() == 2 < len(values) or bool(len(values) and words)
