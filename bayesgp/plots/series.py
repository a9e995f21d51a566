"""A fit split into its terms, and forecasts by their horizon."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp.assessment.series.forecast import PROB, ForecastScore
from bayesgp.results.predictor import Predictor, ensemble_of

_MOST_ROWS, _GRID = 2000, 400


def terms(
    fit: Predictor, along: Hashable | None = None, *, prob: float = 0.9, ax: Sequence[Axes] | None = None
) -> Any:
    """Plot each term of the kernel with its band, and below them what the fit leaves of y.

    A constant mean is added to the term that varies most; any other mean has a panel of its own. With several
    inputs, the terms are shown at the training rows.

    Parameters
    ----------
    fit : Fit or the result of `stack`
    along : column label, optional
        The input on the horizontal axis. Default: the first date, or else the first input.
    prob : float, default 0.9
        The probability inside the bands.
    ax : sequence of matplotlib Axes, optional
        One for each panel.

    Returns
    -------
    ndarray of matplotlib Axes
    """
    data = max((process.data for process in ensemble_of(fit).members), key=lambda data: data.X.shape[1])
    encoder = data.encoder
    first = next((column.name for column in encoder.inputs if column.kind == "date"), encoder.names[0])
    along = first if along is None else encoder.name_of(along)
    check_choice("input", along, encoder.names)
    shown = np.sort(np.random.default_rng(0).permutation(len(data.y))[:_MOST_ROWS])
    data = data.select(shown)
    rows = encoder.decode(data.X).assign(**{c.name: data.known for c in encoder.columns if c.kind == "known"})
    new, x = rows.sort_values(along), rows[along]
    if len(encoder.names) == 1 and not isinstance(x.dtype, pd.CategoricalDtype):
        grid = pd.DataFrame({along: x.min() + (x.max() - x.min()) * np.linspace(0, 1, _GRID)})
        new = pd.concat([rows, grid]).ffill().drop_duplicates(along).sort_values(along)

    bands = {name: fit.predict(new, prob=prob, term=name) for name in fit.terms}
    if np.ptp(bands["mean"]["mean"].values) == 0:
        level = bands.pop("mean")["mean"]
        widest = max(bands, key=lambda name: float(bands[name]["mean"].std()))
        bands = {f"mean + {n}" if n == widest else n: b + level * (n == widest) for n, b in bands.items()}
    panels = _panels(ax, len(bands) + 1, 1.7)
    for panel, (name, band) in zip(panels, bands.items(), strict=False):
        ends = new[along], band["lower"], band["upper"]
        if curve := new[along].is_unique and not isinstance(x.dtype, pd.CategoricalDtype):
            panel.fill_between(*ends, color="C0", alpha=0.3, linewidth=0)
        else:
            panel.vlines(*ends, color="C0", alpha=0.3)
        panel.plot(new[along], band["mean"], "-" if curve else ".", color="C0", linewidth=1)
        panel.set_title(plot_label(name), loc="left", fontsize="medium")
    panels[-1].axhline(0, color="0.7", linewidth=1)
    panels[-1].plot(
        x, data.y - fit.predict(rows, noise=False)["mean"].values, ".", color="0.15", markersize=3
    )
    panels[-1].set_title(plot_label(f"remainder of {data.target}"), loc="left", fontsize="medium")
    panels[-1].set_xlabel(plot_label(along))
    return panels


def forecast(result: Any, *, ax: Sequence[Axes] | None = None) -> Any:
    """Plot the error of forecasts, and the coverage of their 90% intervals, against the horizon.

    Parameters
    ----------
    result : from `loo` or `compare`
        Made with ``forecast=``.
    ax : two matplotlib Axes, optional

    Returns
    -------
    ndarray of matplotlib Axes
    """
    if isinstance(result, ForecastScore):
        tables, rivals = {"": result.horizons.reset_index()}, []
    elif isinstance(result, pd.DataFrame) and "horizons" in result.attrs:
        every = pd.DataFrame(result.attrs["horizons"])
        tables = {name: every[every["fit"].isin([name])] for name in result.index}
        rivals = list(result.index[result["weight"].isna()]) if "weight" in result else []
    else:
        raise TypeError("Give the result of bg.loo(fit, forecast=h) or of bg.compare(fits, forecast=h).")
    error, coverage = panels = _panels(ax, 2, 2.3)
    coverage.axhline(PROB, color="0.7", linewidth=1)
    for name, table in tables.items():
        style = {"linestyle": "--" if name in rivals else "-", "marker": "." if len(table) <= 30 else ""}
        (line,) = error.plot(table["horizon"], table["rmse"], label=plot_label(name), **style)
        coverage.plot(table["horizon"], table["coverage"], color=line.get_color(), **style)
    errors = pd.concat(tables.values())["rmse"]
    if errors.max() > 10 * errors.min() > 0:
        error.set_yscale("log")
    else:
        error.set_ylim(bottom=0)
    error.set_ylabel("root mean squared error")
    coverage.set(xlabel="times ahead", ylabel=f"inside the {PROB:.0%} interval", ylim=(-0.03, 1.03))
    coverage.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    coverage.yaxis.set_major_formatter(PercentFormatter(1))
    if isinstance(result, pd.DataFrame):
        error.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return panels


def _panels(ax: Any, count: int, height: float) -> Any:
    """Return the user's axes, or new ones above each other."""
    if ax is None:
        return plt.subplots(count, sharex=True, figsize=(6.8, 0.4 + height * count), layout="constrained")[1]
    if np.size(ax) != count:
        raise ValueError(f"This picture has {count} panels, so ax must hold {count} axes, not {np.size(ax)}.")
    return np.ravel(ax)
