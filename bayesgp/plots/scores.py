"""Fair scores beside plug-in ones."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp.assessment.table import has_verdict, standing
from bayesgp.plots.canvas import axes, legend_above, rows_of

#: Ten colors, solid and dashed.
_MOST_LINES = 20
_FAIR, _PLUGIN = "fair, ± dse", "plug-in (has seen the rows)"
_MARKS: dict[str, dict[str, Any]] = {
    "recommended": {"label": "recommended", "color": "C0", "marker": "*", "markersize": 13},
    "tie": {"label": "ties with it", "color": "C0", "marker": "o"},
    "better": {"label": "clearly better", "color": "C2", "marker": "s"},
    "worse": {"label": "clearly worse", "color": "0.55", "marker": "X"},
    "unknown": {"label": "fair", "color": "0.2", "marker": "o"},
}
#: An over-fitted score can be millions of nats down. The axis stops this many of the best fit's se below it.
_REACH = 20


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each fit's elpd ± dse, and shade the fits that tie with the recommended one.

    The dotted line to a fit's plug-in value is its optimism. A score far below the rest is at the edge.

    Parameters
    ----------
    table : pandas.DataFrame
        From `compare`.
    ax : matplotlib Axes, optional
    """
    if not isinstance(table, pd.DataFrame) or "elpd_plugin" not in table:
        raise TypeError("comparison takes the table that bg.compare returns.")
    ax, places = rows_of(ax, table.index, 0.5)
    words = standing(table).to_numpy() if has_verdict(table) else np.full(len(table), "unknown")
    elpd, dse = table["elpd"].to_numpy(), table["dse"].to_numpy()
    best = elpd.argmax()
    edge = elpd[best] - _REACH * (table["se"].iloc[best] or np.nan)
    shown = np.fmax(elpd, edge)
    ax.axvline(elpd[best], color="0.8", linestyle="--", linewidth=1)
    for place in places[np.isin(words, ["recommended", "tie"])]:
        ax.axhspan(place - 0.5, place + 0.5, color="C0", alpha=0.1, linewidth=0)
    for place in places[shown > elpd]:
        ax.annotate(f"← {elpd[place]:.3g}", (edge, place), (0, 7), textcoords="offset points", size="small")
    for word, style in _MARKS.items():
        if (own := words == word).any():
            ax.plot(shown[own], places[own], linestyle="", zorder=3, **style)
            drawn = own & (shown == elpd)
            ax.hlines(places[drawn], np.fmax(elpd - dse, edge)[drawn], (elpd + dse)[drawn], style["color"])
    if table["elpd_plugin"].notna().any():
        plugin = table["elpd_plugin"].clip(lower=edge)
        ax.hlines(places, shown, plugin, color="C1", linestyle=":", linewidth=1)
        ax.plot(plugin, places, "o", color="C1", markerfacecolor="white", label=_PLUGIN)
    ax.set_xlabel("elpd ± dse (higher is better)")
    legend_above(ax)
    return ax


def path(result: xr.Dataset, name: str = "elpd", *, ax: Axes | None = None) -> Axes:
    """Plot a regularization path.

    Parameters
    ----------
    result : xarray.Dataset
        From `regularization_path`.
    name : str, default "elpd"
        What to plot against the prior's strength: "elpd", drawn beside its plug-in value, a criterion, or a
        hyperparameter such as "lengthscale".
    ax : matplotlib Axes, optional
    """
    check_choice("variable", name, [str(key) for key in result.data_vars])
    ax, result = axes(ax), result.sortby("strength")
    strength, values = result["strength"].values, result[name].transpose("strength", ...)
    if name == "elpd":
        ax.errorbar(strength, values, yerr=result["dse"], fmt="o-", label=_FAIR)
        ax.plot(strength, result["elpd_plugin"], "o:", markerfacecolor="white", label=_PLUGIN)
        legend_above(ax)
    else:
        lines = ax.plot(strength, values.values.reshape(len(strength), -1), ".-")
        if values.ndim == 2:
            _name_lines(ax, lines, values)
        if values.min() > 0 and name not in ("nle", "nlp_loo"):
            ax.set_yscale("log")
    ax.set(xscale="log", xlabel="strength of the prior", ylabel=plot_label(name))
    return ax


def _name_lines(ax: Axes, lines: list[Any], values: xr.DataArray) -> None:
    """Name the lines in the order of their left ends. Of too many, only the lowest are told apart."""
    entries, order = {}, np.argsort(values.values[0], kind="stable")
    for rank, index in enumerate(order):
        named = rank < _MOST_LINES
        style = {"color": f"C{rank % 10}", "linestyle": "--" if rank >= 10 else "-"}
        lines[index].set(**style if named else {"color": "0.8", "zorder": 1})
        entries[plot_label(values[values.dims[1]].values[index]) if named else "the others"] = lines[index]
    layout: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "labelspacing": 0.3}
    columns = 1 + (len(entries) > 16)
    ax.legend(
        entries.values(), entries, reverse=True, frameon=False, fontsize="small", ncols=columns, **layout
    )
