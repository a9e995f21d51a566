"""Fair scores beside plug-in ones."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp.plots.canvas import axes, legend_above, rows_of

#: Ten colors, solid and dashed.
_MOST_LINES = 20
_FAIR, _PLUGIN = "fair, ± se of its gap to the best", "plug-in (has seen the rows)"


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each fit's elpd beside its plug-in value; the gap between them is its optimism.

    Parameters
    ----------
    table : pandas.DataFrame
        From `compare`.
    ax : matplotlib Axes, optional
    """
    if not isinstance(table, pd.DataFrame) or "elpd_plugin" not in table:
        raise TypeError("comparison takes the table that bg.compare returns.")
    ax, places = rows_of(ax, table.index, 0.5)
    ax.axvline(table["elpd"].max(), color="0.8", linestyle="--", linewidth=1)
    ax.errorbar(table["elpd"], places, xerr=table["dse"], fmt="o", label=_FAIR)
    if table["elpd_plugin"].notna().any():
        ax.hlines(places, table["elpd"], table["elpd_plugin"], color="C1", linestyle=":", linewidth=1)
        ax.plot(table["elpd_plugin"], places, "o", color="C1", markerfacecolor="white", label=_PLUGIN)
    ax.set_xlabel("elpd (higher is better)")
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
