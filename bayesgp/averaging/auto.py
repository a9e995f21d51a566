"""`auto`: fit several structures, and average them."""

import inspect
import warnings
from typing import Any

import pandas as pd

from bayesgp._parallel.run import Run
from bayesgp.averaging.averaging import Averaging, pose
from bayesgp.averaging.findings import member_findings
from bayesgp.averaging.groups import group_names
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.averaging.tables import plain_kernel, plan
from bayesgp.data.response import holds_classes
from bayesgp.data.tables import as_column, as_frame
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
    group: Any = None,
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
    **options: Any,
) -> Stack:
    """Fit several GP structures and average their predictions, with nothing to tune.

    The structures range from a line to a rough function, and differ in additive terms, logarithms of skewed
    inputs and, for a positive y, Box-Cox transforms. Their weights follow from their leave-one-out errors,
    softly, because picking the best would over-fit. One that expects negative values of a positive y loses
    weight. Past 400 rows they are ranked on a sample, and only the best few see all rows.

    If one input holds dates, or the only one is a time, the structures are trends plus the seasons found in
    y and the effects of any other inputs, and their weights follow from their forecast errors.

    Parameters
    ----------
    X, y
        As for `gp_model`.
    method : str, default "map"
        As for `fit`. With "nuts" or "laplace" the structures are weighed by MAP, and those that carry weight
        are then sampled.
    likelihood : str or likelihood object, optional
        As for `gp_model`. Default: "bernoulli" if y is text, categories, booleans, or 0 and 1, else
        "gaussian".
    group : column label or list of them, optional
        Columns that label subjects, sites or batches. Each gets a `kernels.Group`, so a new label can be
        predicted. Default: those with ten or more unordered labels, and at least twice as many rows.
        ``[]`` names none.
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
        likelihood = "bernoulli" if holds_classes(as_column(y, "y", X, as_frame(X)[0].index)) else None
    given |= {} if likelihood is None else {"likelihood": likelihood}

    groups = group_names(X, group, given.get("linear"))
    default = gp_model(X, y, kernel=plain_kernel(groups, as_frame(X)[0].shape[1]), **given)
    process, recipe = read_process(default, None)[0], recipe_of(default) or {}
    process.require({"loo"}, "auto", "Use bg.fit")
    structures, weighing = plan(process, given, recipe.get("linear", ()))
    # The recipe has the user's arguments as `gp_model` checked them.
    recipe = {name: value for name, value in recipe.items() if name != "kernel"}
    models, problems = pose(process.data, recipe, structures)
    procedure = Averaging(structures, problems, recipe, method, options, run.seed, weighing)
    found = procedure.fit(run)

    fits: dict[str, Fitted] = {
        name: Fit(models[name], method, found.options[name], run.seed, problems[name].process.solver, fitted)
        for name, fitted in found.fitted.items()
    }
    losses = pd.Series({name: found.scores[name].loss for name in fits}) if found.scores else None
    stack = Stack(fits, found.weights, procedure, losses=losses)
    for name, error in found.failures.items():
        warnings.warn(f"The structure {name!r} failed, and is left out. {error}", stacklevel=2)
    for finding in member_findings(stack, convergence_findings, suitability_findings):
        warnings.warn(str(finding), stacklevel=2)
    return stack
