"""What each input does to y, and how much it matters."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesgp._checks import check_fraction
from bayesgp._text import plot_label
from bayesgp._types import Array, Index
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.explain import shares
from bayesgp.explain.curves import curves, residuals
from bayesgp.explain.grids import Grid
from bayesgp.explain.inputs import Inputs
from bayesgp.plots.canvas import MOST_BANDS, label_levels, legend_above, level_colors, rows_of, target_label

#: As many as a reader can tell apart in one picture.
_MOST_BARS, _MOST_PANELS, _MOST_TICKS, _MOST_POINTS = 20, 6, 16, 1500
#: A smaller share is a flat line on the y axis that all panels have in common.
_NOTABLE = 0.005
#: The data are thin where fewer than this many rows, or 1% of them, lie within 7% of the input's range.
_THIN = 3


def importance(fit: Fitted | pd.DataFrame, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """Plot the shares of the fitted function's variance, for the 20 most important inputs.

    Parameters
    ----------
    fit : Fit, Stack, or the table from `bayesgp.importance`
    prob : float, default 0.9
        The probability inside the intervals, unless a table is given.
    ax : matplotlib Axes, optional
    """
    given = isinstance(fit, pd.DataFrame) and "correlated_with" in fit
    table: Any = fit if given else shares.importance(fit, prob=prob)
    shown = table[:_MOST_BARS]
    tied = shown["correlated_with"].astype(bool)
    ax, places = rows_of(ax, [f"{name} *" if mark else name for name, mark in tied.items()], 0.28)
    ax.barh(places, shown["main"], 0.7, color="C0", label="alone")
    ax.barh(places, shown["total"], 0.7, color="C0", alpha=0.35, label="with interactions")
    interval = f"{table.attrs.get('prob', prob):.0%} interval"
    ax.hlines(places, shown["lower"], shown["upper"], color="0.1", label=interval)
    label = "share of the function's variance"
    label += f", top {len(shown)} of {len(table)}" if len(table) > len(shown) else ""
    label += "\n* correlated inputs: their shares cannot be told apart" if tied.any() else ""
    # Long names push the axes right, where a centered note would leave the figure.
    ax.set_xlabel(label, loc="right" if tied.any() else "center")
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    legend_above(ax)
    return ax


def effects(
    fit: Fitted,
    inputs: Any = None,
    *,
    by: Hashable | None = None,
    grid: Any = None,
    slope: bool = False,
    prob: float = 0.9,
    ax: Any = None,
) -> np.ndarray:
    """Plot `bayesgp.effects` for several inputs, on one y axis.

    The points are partial residuals: the curve plus each row's error of fit. For classes and counts they are
    averaged in bins. Ticks mark the rows, and the curve is dotted where few lie near. There it may leave the
    picture, unless you give `grid`. Many levels are put in the order of their effects, and with `by` they
    are drawn without bands.

    Parameters
    ----------
    fit : Fit or Stack
    inputs : column label or list of them, optional
        Default: the six most important, leaving out those with under 0.5% of the variance.
    by, grid, slope, prob
        As for `bayesgp.effects`. With several inputs, give `grid` as a mapping or a number of points.
    ax : matplotlib Axes or a sequence of them, optional
        One for each input.

    Returns
    -------
    ndarray of matplotlib Axes
    """
    check_fraction("prob", prob)
    ensemble = require_fitted(fit).ensemble
    table, panels = Inputs(ensemble), None if ax is None else np.ravel(ax)
    by, classes = None if by is None else table.find(by), fit.process.likelihood.nominal
    if by and classes:
        raise ValueError(
            "Each class has a curve of its own already, so leave out by, or use bayesgp.effects."
        )
    if inputs is None:
        total = shares.totals(ensemble, table).drop([by] if by else []).sort_values(ascending=False)
        notable = min(max((total >= _NOTABLE).sum(), 1), _MOST_PANELS)
        inputs = list(total.index[: notable if panels is None else len(panels)])
    names = [table.find(label) for label in (inputs if pd.api.types.is_list_like(inputs) else [inputs])]
    if not names or (panels is not None and len(panels) != len(names)):
        raise ValueError(
            f"Give at least one input other than by, and one ax for each, not {len(names)} inputs."
        )
    grids = []
    for name in names:
        own = (
            {k: v for k, v in grid.items() if table.find(k) in (name, by)} if isinstance(grid, dict) else grid
        )
        grids.append(Grid.of(ensemble, table, name, by, own, slope))
    found = curves(fit, grids, prob)
    rows = np.random.default_rng(0).permutation(len(table.data.y))[:_MOST_POINTS]
    # The residuals of the uncensored rows alone would lie to one side of the curve.
    errors = None if slope or by or classes or table.data.bounds.any() else residuals(ensemble, rows)
    discrete, own_figure = any(p.likelihood.discrete for p in ensemble.members), panels is None
    panels = _panels(len(names), share=not slope) if panels is None else panels
    supported = []
    for panel, name, each, curve in zip(panels, names, grids, found, strict=True):
        each, curve = _ranked(each, curve)
        supported.append(_draw_effect(panel, each, curve))
        if errors is not None:
            points = _draw_residuals(panel, each, curve["mean"].values, rows, errors, discrete)
            supported[-1] = np.append(supported[-1], points)
        column = table.column(name)
        unit = "against the first" if column.levels else "per unit" if column.kind == "number" else "per day"
        if slope or not own_figure or panel.get_subplotspec().is_first_col():
            panel.set_ylabel(target_label(table.data) + f", change {unit}" * slope)
    if grid is None:
        for panel in panels:
            shared = panel.get_shared_y_axes().get_siblings(panel)
            _frame(shared, np.concatenate([y for p, y in zip(panels, supported, strict=True) if p in shared]))
    if by and grids[0].shape[1] > MOST_BANDS:
        label_levels(panels[-1], by)
        return panels
    entries = {
        label: handle for p in panels for handle, label in zip(*p.get_legend_handles_labels(), strict=True)
    }
    if any(line.get_gid() == "thin" for panel in panels for line in panel.lines):
        entries["few rows"] = Line2D([], [], color="0.3", linestyle=":")
    if own_figure:
        options = {"ncols": min(len(entries), 4), "frameon": False, "fontsize": "small"}
        panels[0].figure.legend(entries.values(), entries, loc="outside upper center", **options)
    else:
        legend_above(panels[0], entries)
    return panels


def _ranked(grid: Grid, curve: xr.Dataset) -> tuple[Grid, xr.Dataset]:
    """Put many levels in the order of their effects, so that their spread can be read without their names."""
    name, values = next(iter(grid.axes.items()))
    if grid.slope or not grid.inputs.column(name).levels or len(values) <= _MOST_TICKS:
        return grid, curve
    order = np.argsort(curve["mean"].values.reshape(len(values), -1).mean(axis=1))
    axes = {**grid.axes, name: values.iloc[order]}
    return replace(grid, axes=axes), curve.isel({curve["mean"].dims[0]: order})


def _panels(count: int, share: bool) -> np.ndarray:
    columns = 2 if count == 4 else min(count, 3)
    lines = -(-count // columns)
    size = max(3.3 * columns, 6.8), 1.0 + 2.7 * lines
    panels = plt.subplots(lines, columns, figsize=size, sharey=share, squeeze=False, layout="constrained")[1]
    for spare in panels.flat[count:]:
        spare.remove()
    return panels.ravel()[:count]


def _frame(shared: list[Axes], supported: Array) -> None:
    """Keep a band that balloons between far rows from flattening all that the data do show."""
    drawn = np.concatenate([ax.dataLim.intervaly for ax in shared if ax.has_data()])
    if len(supported) and 0 < (span := np.ptp(supported)) < np.ptp(drawn) / 2:
        low, high = max(drawn.min(), supported.min() - span / 2), min(drawn.max(), supported.max() + span / 2)
        shared[0].set_ylim(low - span / 20, high + span / 20)


def _nearness(seen: Array, x: Array, category: bool) -> tuple[float, Index, np.ndarray]:
    """Return how far is near, how many of the sorted rows lie near each x, and whether those are few."""
    reach = 0.5 if category else 0.07 * float(np.ptp(seen))
    near = np.searchsorted(seen, x + reach, "right") - np.searchsorted(seen, x - reach)
    return reach, near, near < min(max(_THIN, len(seen) / 100), len(seen) / 15)


def _axis(grid: Grid) -> tuple[str, Array, Array]:
    """Return the input's name, and its grid and training rows as numbers; a category off the grid is NaN."""
    name, values = next(iter(grid.axes.items()))
    column, numbers = grid.inputs.column(name), grid.inputs.numbers(name)
    if not column.levels:
        return name, column.encode(values, "")[:, 0], numbers
    place = {str(level): position for position, level in enumerate(values)}
    places = np.array([place.get(level, np.nan) for level in column.levels])
    return name, np.arange(len(values), dtype=float), places[numbers.astype(int)]


def _placed(grid: Grid, name: str, numbers: Array) -> Any:
    """Return numbers as Matplotlib should have them: dates as dates, and durations as days."""
    return grid.inputs.values(name, numbers) if grid.inputs.column(name).kind == "date" else numbers


def _draw_effect(ax: Axes, grid: Grid, curve: xr.Dataset) -> Array:
    """Draw the curves, and return the heights that they and their bands have among the rows."""
    (name, x, seen), (_, *by) = _axis(grid), grid.axes.items()
    column, order = grid.inputs.column(name), np.argsort(x)
    mean, lower, upper = (
        curve[key].values.reshape(len(x), -1)[order].T for key in ("mean", "lower", "upper")
    )
    by = by or [(str(dim), curve[dim].to_series()) for dim in curve["mean"].dims[1:]]
    labels = [f"{key} = {_short(value)}" for key, values in by for value in values]
    x, seen = x[order], np.sort(seen)
    (reach, near, thin), places = _nearness(seen, x, bool(column.levels)), _placed(grid, name, x)
    size, colors = min(1.0, 1.5 * _MOST_TICKS / len(x)), level_colors(len(mean))
    for i, label in enumerate(labels or [f"expected, {curve.attrs['prob']:.0%} band"]):
        style: dict[str, Any] = {"color": colors[i], "zorder": 3}
        if len(mean) > MOST_BANDS:
            ax.plot(places, mean[i], linewidth=1, label=plot_label(label.partition(" = ")[2]), **style)
            continue
        if column.levels or len(x) < 3:
            apart = 0.6 * ((i + 0.5) / len(mean) - 0.5) * (1 if column.levels else np.ptp(x))
            shifted = x + apart if column.levels else _placed(grid, name, x + apart)
            ax.vlines(shifted, lower[i], upper[i], linewidth=2 * size, **style)
            ax.plot(shifted, mean[i], "o", markersize=5 * size, label=plot_label(label), **style)
            continue
        ax.fill_between(places, lower[i], upper[i], alpha=0.25, linewidth=0, **style)
        ax.plot(places, np.where(thin, np.nan, mean[i]), label=plot_label(label), **style)
        if thin.any():
            ax.plot(places, mean[i], ":", gid="thin", **style)
    before, after = np.searchsorted(seen, x, "right") - 1, np.searchsorted(seen, x)
    between = seen.take(after, mode="clip") - seen.take(before, mode="clip") <= reach
    supported = np.array([mean, lower, upper])[..., (between & ~thin) | bool(column.levels)].ravel()
    if grid.slope:
        ax.axhline(0, color="0.4", linewidth=0.8)
        supported = np.append(supported, 0.0)
    ax.set_xlabel(plot_label(name) + " (days)" * (column.kind == "duration"))
    if column.levels:
        texts = [f"{plot_label(level)} ({n})" for level, n in zip(grid.axes[name], near, strict=True)]
        tilt: Any = {"rotation": 45 if len(x) < 13 else 90, "ha": "right", "rotation_mode": "anchor"}
        some = np.linspace(0, len(x) - 1, min(len(x), _MOST_TICKS)).round().astype(int)
        tilt = tilt if sum(map(len, texts)) > 32 else {}
        ax.set_xticks(x[some], [texts[i] for i in some], fontsize="small", **tilt)
        ranked = f", {len(some)} of {len(x)} named" * (len(x) > _MOST_TICKS)
        ax.set(xlabel=f"{plot_label(name)} (rows){ranked}", xlim=(-0.5, len(x) - 0.5))
        return supported
    rug = _placed(grid, name, np.unique(seen[:: -(-len(seen) // _MOST_POINTS)]))
    ax.plot(rug, np.full(len(rug), 0.015), "|", color="0.2", alpha=0.3, transform=ax.get_xaxis_transform())
    if column.kind == "date":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(column.zone or None, 3, 7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, column.zone or None))
    elif len(x) == 2 and np.array_equal(x, np.unique(seen)):
        ax.set(xticks=x, xlim=x + np.ptp(x) * np.array([-0.5, 0.5]))
    else:
        # Few enough ticks that six digits fit, and none between whole numbers.
        whole = bool((seen % 1 == 0).all())
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=whole))
    return supported


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).partition(" 00:00:00")[0]


def _draw_residuals(ax: Axes, grid: Grid, mean: Array, rows: Index, errors: Array, binned: bool) -> Array:
    """Draw the partial residuals, and return the heights of those that have rows near."""
    name, x, seen = _axis(grid)
    inside, order = (x.min() <= seen[rows]) & (seen[rows] <= x.max()), np.argsort(x)
    seen, errors = seen[rows][inside], errors[inside]
    category = bool(grid.inputs.column(name).levels)
    if binned and len(seen):
        edges = np.quantile(seen, np.linspace(0, 1, 2 + int(np.sqrt(len(seen))))[1:-1])
        bins = seen if category or len(x) < 3 else np.digitize(seen, edges)
        # A bin stands at one of its rows, and so never in a gap between them.
        seen = pd.Series(seen).groupby(bins).quantile(0.5, interpolation="lower").to_numpy()
        errors = pd.Series(errors).groupby(bins).mean().to_numpy()
    partial = np.interp(seen, x[order], mean[order]) + errors
    if category and not binned:
        seen = seen + np.random.default_rng(0).uniform(-0.25, 0.25, len(seen))
    style: Any = {"markersize": 8, "alpha": 0.8} if binned else {"markersize": 4, "alpha": 0.5}
    label = "partial residuals" + ", binned" * binned
    ax.plot(_placed(grid, name, seen), partial, ".", color="0.45", markeredgewidth=0, label=label, **style)
    return partial if category else partial[~_nearness(np.sort(_axis(grid)[2]), seen, False)[2]]
