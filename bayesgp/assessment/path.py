"""`regularization_path`: one model across a prior's strengths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesgp._parallel.run import Run
from bayesgp.assessment.comparison import compare
from bayesgp.fits.fitting import fit
from bayesgp.fits.inference_data import SAMPLE, readable
from bayesgp.methods.table import check_method, uses_prior
from bayesgp.model.builder import build
from bayesgp.model.reading import read_model, recipe_of

#: Half-decades, from where the lengthscales are nearly tied to where they are nearly free.
_STRENGTHS = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03)


def regularization_path(
    model: Any,
    method: str = "map",
    *,
    strengths: Sequence[float] | None = None,
    folds: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Fit a model at several strengths of its prior, and score each fit fairly.

    With the shrinkage prior the path runs from an isotropic kernel to free ARD.

    Parameters
    ----------
    model : pymc.Model or callable
        From `gp_model` and unchanged since, or a function from a strength to any model.
    method : str, default "map"
        Any method of `fit` that uses the prior.
    strengths : sequence of float, optional
        Default: eight values from 100 down to 0.03.
    folds
        As for `loo`.
    seed, progressbar, cores, **options
        As for `fit`.

    Returns
    -------
    xarray.Dataset
        Along ``strength``: ``elpd``, ``se``, ``dse`` (of the difference from the best), ``elpd_plugin``,
        the three criteria, and each hyperparameter (its median, where there are draws).
    """
    check_method(method, options)
    if not uses_prior(method, options):
        raise ValueError(
            f"{method!r} ignores the prior, so its path is flat. Use 'map', 'laplace' or 'nuts'."
        )
    grid = np.asarray(_STRENGTHS if strengths is None else strengths, dtype=float)
    if grid.ndim != 1 or not 0 < len(grid) == len(set(grid)) or not np.all((grid > 0) & np.isfinite(grid)):
        raise ValueError(f"strengths must be distinct positive numbers, not {strengths!r}.")
    make = model if callable(model) else _at_strength(model)
    shared: dict[str, Any] = {"progressbar": progressbar, "cores": cores}
    seed = Run.checked(seed, cores, None).seed
    fits = {str(each): fit(make(each), method, seed=seed, **shared, **options) for each in grid.tolist()}
    table = compare(fits, folds=folds, **shared).loc[list(fits)]
    columns = ("elpd", "se", "dse", "elpd_plugin", "nle", "nlp_loo", "mse_loo")
    medians = [
        readable(each.idata["posterior"].to_dataset(), each.model, each.estimate.problem).median(SAMPLE)
        for each in fits.values()
    ]
    scores = {name: ("strength", table[name].to_numpy()) for name in columns}
    return xr.concat(medians, "strength").assign(scores).assign_coords(strength=grid)


def _at_strength(model: Any) -> Any:
    recipe = recipe_of(model)
    if recipe is None:
        raise ValueError(
            "Only an unchanged gp_model can be built again at each strength. For your own model, or one with "
            "a Potential, pm.do or other change, pass a function that takes a strength and returns the model."
        )
    data = read_model(model).process.data
    return lambda strength: build(data, **recipe | {"prior": replace(recipe["prior"], strength=strength)})
