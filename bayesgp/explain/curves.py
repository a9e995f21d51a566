"""`effects`: the expected y along an input."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._checks import check_fraction
from bayesgp._types import Array, Index
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.explain.averages import Average, Rows, average
from bayesgp.explain.classes import class_average
from bayesgp.explain.grids import Grid
from bayesgp.explain.inference import for_inference
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.members import band, conditioned, thinned
from bayesgp.explain.population import Population
from bayesgp.fits.ensemble import Ensemble, is_plug_in

#: The least number of draws of the hyperparameters, and how many functions are drawn in all. That many put
#: a band's ends within a tenth of a standard deviation.
_DRAWS, _FUNCTIONS = 10, 600
#: The most rows to average over, and the most from which those are chosen. The cost grows with their square.
_ROWS, _POOL = 1000, 20_000
#: Both are divided by this where each new row costs a factorization.
_LOCAL = 8


def effects(
    fit: Fitted,
    input: Hashable,
    by: Hashable | None = None,
    grid: Any = None,
    slope: bool = False,
    prob: float = 0.9,
) -> xr.Dataset:
    """Return the expected y along an input, averaged over the training rows' other inputs.

    Parameters
    ----------
    fit : Fit or the result of `stack`
    input : column label
        As your table labels it; for an array, its position.
    by : column label, optional
        A second input, with a curve for each of its values: its categories, its values if it has up to five,
        or else its 10%, 50% and 90% points.
    grid : array_like, int or mapping, optional
        The input's values, which may reach past the data, or how many to spread over its range. A mapping
        from labels to either sets those of `by` too. Up to 10,000 points in all.
    slope : bool, default False
        Return the change of y per unit of the input; for dates, per day. For categories, return each one's
        difference from the first in the grid. An input with two values, such as a flag, gets the slope of the
        line between them.
    prob : float, default 0.9
        The probability between ``lower`` and ``upper``, with equal tails.

    Returns
    -------
    xarray.Dataset
        ``mean``, ``lower`` and ``upper`` in y's units, along dimensions named as the inputs are. For classes
        they are the later one's probability; for counts, each row keeps its exposure or trials. The band
        holds the uncertainty of the function and the hyperparameters, not the noise of a new row.
        With `kernels.Group`, curve and band are the population's: the average over all levels that there
        could be, unless `input` or `by` names the group. An input that is constant within each level is
        estimated as in `contrast`, since the levels' offsets would take its effect over. A categorical fit
        adds the dimension ``class``, and gives each one's probability.
    """
    check_fraction("prob", prob)
    ensemble = require_fitted(fit).ensemble
    return curves(fit, [Grid.of(ensemble, Inputs(ensemble), input, by, grid, slope)], prob)[0]


def curves(fit: Fitted, grids: Sequence[Grid], prob: float) -> list[xr.Dataset]:
    """Find several effects. An input of whole groups is freed, or their offsets would take its effect."""
    freed = [list(filter(grid.is_of_groups, grid.axes)) for grid in grids]
    plain = [grid for grid, names in zip(grids, freed, strict=True) if not names]
    found = iter(_curves(fit.ensemble, plain, prob) if plain else ())

    def free(grid: Grid, names: list[str]) -> xr.Dataset:
        ensemble = for_inference(fit, grid.inputs.spellings(names))
        return _curves(ensemble, [replace(grid, inputs=Inputs(ensemble))], prob)[0]

    return [free(grid, names) if names else next(found) for grid, names in zip(grids, freed, strict=True)]


def _curves(ensemble: Ensemble, grids: Sequence[Grid], prob: float) -> list[xr.Dataset]:
    """Condition each GP once for all grids."""
    rows = [_rows(ensemble, grid, several=len(grids) > 2) for grid in grids]
    linear = all(process.likelihood.linear for process in ensemble.members)
    training = len(grids[0].inputs.data.y)
    work = 5e7 * max(process.seconds for process in ensemble.members)
    for grid, (positions, _) in zip(grids, rows, strict=True):
        points = len(positions) * (1 + grid.slope)
        work += grid.size * (points * training + 1e4 if linear else 4 * points * (training + points) + 1e5)
    rng, weights, found = np.random.default_rng(0), [], []
    for member in conditioned(thinned(ensemble, 2 * work, _DRAWS)):
        draws = max(round(_FUNCTIONS * member.weight), 100)
        plug_in = is_plug_in(ensemble.members[member.process])
        pooled = [grid.pooled(member.process) for grid in grids]
        gps = {groups: Population(member, groups, plug_in) if groups else member for groups in set(pooled)}
        asked = zip(pooled, grids, rows, strict=True)
        of = class_average if member.process.likelihood.nominal else average
        found.append([of(gps[groups], grid, own, draws, rng) for groups, grid, own in asked])
        weights.append(member.weight)
    by_grid = zip(grids, zip(*found, strict=True), strict=True)
    return [_summarize(grid, averages, np.array(weights), prob) for grid, averages in by_grid]


def residuals(ensemble: Ensemble, rows: Index) -> Array:
    """Return y less its predictive mean, at some training rows."""
    data = ensemble.components[0].process.data
    work = 3 * len(rows) * len(data.y) + 5e7 * max(process.seconds for process in ensemble.members)
    members = conditioned(thinned(ensemble, 4 * work, _DRAWS))
    return data.y[rows] - sum(
        each.weight * each.predicted(each.process.data.X[rows], rows) for each in members
    )


def _rows(ensemble: Ensemble, grid: Grid, several: bool) -> Rows:
    """Choose the rows to average over. Those that agree outside the grid's inputs count as one."""
    count = len(grid.inputs.data.y)
    curved = [process for process in ensemble.members if not process.likelihood.linear]
    drawn = sum(len(ensemble.members[process]) for process in curved)
    # Under a link each cell factorizes its rows' covariance, for each GP and each effect.
    most = _ROWS // (2 * (1 + (drawn > 1)) * (1 + several)) if drawn else _ROWS
    # Drawing the probabilities of several classes takes an integral for each.
    local = any(process.solver.local or process.likelihood.nominal for process in ensemble.members)
    most = min(most, _ROWS // _LOCAL) if local else most
    sizes = [process.data.known for process in curved if process.data.known is not None]
    sizes += [np.arange(count, dtype=float) for process in curved if process.is_per_row("noise")]
    table = np.column_stack([*map(grid.background, ensemble.members), *sizes])

    def distinct(positions: Index) -> Rows:
        _, first, repeats = np.unique(table[positions], axis=0, return_index=True, return_counts=True)
        return Rows(positions[first], repeats / len(positions))

    rows = distinct(np.arange(count))
    if len(rows.positions) <= most:
        return rows
    # Evenly through the rows in the order of their predictions, which keeps the average's level.
    pool = np.random.default_rng(0).permutation(count)[: _POOL // _LOCAL if local else _POOL]
    member = next(conditioned(Ensemble([max(ensemble.components, key=lambda each: each.weight)])))
    (columns, ends, _), X = grid.encode(member.process), grid.background(member.process)[pool]
    X[:, columns] = ends[len(ends) // 2, 0]
    if member.process.likelihood.nominal:
        order = pool[np.lexsort(((chances := member.predicted(X)).max(axis=1), chances.argmax(axis=1)))]
    else:
        order = pool[np.argsort(member.expectation(X, pool)(member.center(X)[None])[0])]
    return distinct(order[((np.arange(most) + 0.5) * len(order) / most).astype(int)])


def _summarize(grid: Grid, averages: Sequence[Average], weights: Array, prob: float) -> xr.Dataset:
    centers = np.vstack([each.centers for each in averages])
    counts = np.array([len(each.centers) for each in averages])
    variance = np.repeat([each.variance for each in averages], counts, axis=0)
    lower, upper = band(np.repeat(weights / counts, counts), centers, variance, prob)
    variables = {"mean": weights @ [each.mean for each in averages], "lower": lower, "upper": upper}
    # A Dataset cannot have a dimension and a variable of one name.
    coords = {
        name + "_" * (name in variables): pd.Index(values, name=None) for name, values in grid.axes.items()
    }
    if len(lower) > grid.size:
        coords["class" + "_" * ("class" in coords)] = pd.Index(grid.inputs.data.classes)
    shape = [len(index) for index in coords.values()]
    return xr.Dataset(
        {name: (list(coords), values.reshape(shape)) for name, values in variables.items()},
        coords={name: (name, index) for name, index in coords.items()},
        attrs={"prob": prob},
    )
