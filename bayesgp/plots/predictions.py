"""Predictions along one input."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.data.labels import as_text
from bayesgp.data.training import Training
from bayesgp.plots.canvas import axes, draw_rows, legend_above, target_label

#: More names would overlap into a blot.
_MOST_TICKS = 100


def prediction(
    fit: Fitted,
    along: Hashable | None = None,
    *,
    at: Mapping[Any, Any] | None = None,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot the predictive mean and bands along one input, with the other inputs held fixed.

    Parameters
    ----------
    fit : Fit or the result of `stack`
    along : column label, optional
        The input to vary, as your table labels it; for an array, its position. Default: the first that
        is no group.
    at : mapping, optional
        Values for other inputs. Default: their medians, or the commonest category.
    prob : float, default 0.9
        The probability inside the bands. The band for new observations needs one noise for all rows.
    ax : matplotlib Axes, optional
    """
    ensemble = require_fitted(fit).ensemble
    data = ensemble.components[0].process.data
    table = data.encoder.decode(data.X)
    at = held_values(data, table, at)
    first = min(data.encoder.inputs, key=lambda column: column.kind == "group").name
    along = first if along is None else data.encoder.name_of(along)
    check_choice("input", along, data.encoder.names)
    known = [column.name for column in data.encoder.columns if column.kind == "known"]
    x = table[along]
    discrete = x.dtype == "category"
    grid = x.cat.categories if discrete else x.min() + (x.max() - x.min()) * np.linspace(0, 1, 200)
    new = pd.DataFrame(at | {along: grid})

    function = fit.predict(new, noise=False, prob=prob)
    bands = [(function, 0.4, f"function, {prob:.0%}")]
    unknown = any(p.is_per_row("noise") and "noise" not in p.functions for p in ensemble.members)
    if not unknown and not data.classes:
        bands.insert(0, (fit.predict(new, prob=prob), 0.15, f"new observation, {prob:.0%}"))
    ax, places = axes(ax), np.arange(len(grid)) if discrete else new[along]
    for band, alpha, label in bands:
        draw = ax.vlines if discrete else ax.fill_between
        draw(places, band["lower"], band["upper"], color="C0", alpha=alpha, lw=14 * discrete, label=label)
    ax.plot(places, function["mean"], "D" if discrete else "-", color="C0", label="mean")
    sliced = table.shape[1] > 1
    every = -(-len(x) // 2000)
    # Counts are drawn as they would be at the one exposure, or number of trials, of the bands.
    y = data.y * at[known[0]] / data.known if known else data.y
    seen = x.cat.codes if discrete else x
    label = "rows, at their own other inputs" if sliced else "rows"
    style = {"color": "0.6" if sliced else "0.15", "label": label}
    draw_rows(ax, np.asarray(seen)[::every], y[::every], data.bounds[::every], markersize=4, **style)
    held = {c.name: new[c.name][0] for c in data.encoder.inputs if c.kind == "group" and c.name != along}
    if held:
        own = np.all([table[name] == as_text(new[name][:1])[0] for name in held], axis=0)
        label = plot_label(", ".join(f"{name} = {level}" for name, level in held.items()))
        ax.plot(seen[own], y[own], "o", color="C1", markersize=4, label=label)
    if discrete:
        step = -(-len(grid) // _MOST_TICKS)
        ax.set_xticks(places[::step], [plot_label(level) for level in grid[::step]])
    exposure = f", at {known[0]} = {at[known[0]]:g}" if known else ""
    ax.set(xlabel=plot_label(along), ylabel=target_label(data) + plot_label(exposure))
    legend_above(ax)
    return ax


def held_values(data: Training, table: pd.DataFrame, at: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Return a value for each column: the user's, or else its median or its commonest category."""
    held = {name: c.mode()[0] if c.dtype == "category" else c.median() for name, c in table.items()}
    held |= {name: table[name].mode()[0] for name in data.encoder.entries}
    for column in data.encoder.columns:
        if column.kind == "known":
            held[column.name] = np.quantile(np.asarray(data.known), 0.5, method="nearest")
    for label, value in ({} if at is None else dict(at)).items():
        check_choice("input", name := data.encoder.name_of(label), list(held))
        held[name] = value
    return held
