"""A fit split into its terms, and forecasts by their horizon."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesgp._checks import check_choice, check_fraction
from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.assessment.series.forecast import PROB, ForecastScore
from bayesgp.averaging.stack import require_fitted
from bayesgp.explain.members import thinned
from bayesgp.explain.terms import shapes
from bayesgp.fits.ensemble import Ensemble
from bayesgp.fits.predictor import Predictor
from bayesgp.plots.canvas import MOST_BANDS, label_levels, level_colors
from bayesgp.series.clock import ORDERED

# Each term's band takes a joint covariance of the rows and the grid, for each of a few draws.
_MOST_ROWS, _GRID, _LEAST_DRAWS = 2000, 400, 20


def terms(
    fit: Predictor, along: Hashable | None = None, *, prob: float = 0.9, ax: Sequence[Axes] | None = None
) -> Any:
    """Plot each term of the kernel with its band, and below them what the fit leaves of y.

    The data cannot say which term a constant belongs to. So each term and its band are measured from the
    term's average over the rows, unlike those of ``predict(term=)``, and the level is added to the term with
    the most trend. A mean that is not constant has a panel of its own, and takes the level. With several
    inputs, the terms are shown at the training rows, with a curve for each group or category. Of a stack
    whose fits differ in transform, those on the scale with the most weight are shown.

    Parameters
    ----------
    fit : Fit or the result of `stack`
    along : column label, optional
        The input on the horizontal axis. Default: the first date, or else the first number.
    prob : float, default 0.9
        The probability inside the bands.
    ax : sequence of matplotlib Axes, optional
        One for each panel.

    Returns
    -------
    ndarray of matplotlib Axes
    """
    check_fraction("prob", prob)
    ensemble, share = require_fitted(fit).ensemble.on_one_scale()
    data = max((process.data for process in ensemble.members), key=lambda data: data.X.shape[1])
    encoder = data.encoder
    first = min(encoder.inputs, key=lambda column: (column.kind not in ORDERED, column.kind != "date"))
    along = first.name if along is None else encoder.name_of(along)
    check_choice("input", along, encoder.names)
    column = next(column for column in encoder.inputs if column.name == along)
    data = data.select(np.sort(np.random.default_rng(0).permutation(len(data.y))[:_MOST_ROWS]))
    rows = encoder.decode(data.X).assign(**{c.name: data.known for c in encoder.columns if c.kind == "known"})
    new = rows
    if len(encoder.names) == 1 and column.kind in ORDERED:
        low, high = rows[along].min(), rows[along].max()
        grid = pd.DataFrame({along: low + (high - low) * np.linspace(0, 1, _GRID)})
        new = pd.concat([rows, grid], ignore_index=True).ffill()
    x = new[along] / pd.Timedelta(days=1) if column.kind == "duration" else new[along]

    ensemble = thinned(ensemble, len(ensemble.terms) * len(new) ** 2, _LEAST_DRAWS)
    level, bands = shapes(ensemble, new, len(rows), prob)
    carrier = "mean"
    if constant := np.ptp(bands["mean"][0]) == 0:
        del bands["mean"]
        carrier = max(bands, key=lambda name: _slow_variation(bands[name][0], x))
    bands[carrier] += level
    labels: list[Hashable] = [c.name for c in encoder.inputs if c.kind not in ORDERED and c is not column]
    panels = _panels(ax, len(bands) + 1, 1.7)
    for panel, (name, band) in zip(panels, bands.items(), strict=False):
        splits = [new[label] for label in labels if _depends_on(label, ensemble, new, name)]
        _draw_term(panel, x.sort_values(), band, splits, column.kind in ORDERED)
        title = "mean + " * bool(constant and name == carrier) + ensemble.terms[name]
        panel.set_title(plot_label(title), loc="left", fontsize="medium")
    notes = ["terms on the transformed scale"] * any(not p.likelihood.linear for p in ensemble.members)
    notes += [f"fits with {share:.0%} of the weight"] * (share < 0.995)
    panels[0].set_title("; ".join(notes), loc="right", fontsize="small", color="0.4")
    panels[-1].axhline(0, color="0.7", linewidth=1)
    panels[-1].plot(x[: len(rows)], data.y - _expected(ensemble, rows), ".", color="0.15", markersize=3)
    panels[-1].set_title(plot_label(f"remainder of {data.target}"), loc="left", fontsize="medium")
    panels[-1].set_xlabel(plot_label(along) + " (days)" * (column.kind == "duration"))
    for panel in panels if column.kind == "date" else ():
        panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(column.zone or None, 3, 9))
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, column.zone or None))
    return panels


def _expected(ensemble: Ensemble, X: pd.DataFrame, term: str | None = None) -> Array:
    return np.concatenate([each.moments()[0] for _, each in ensemble.predictives(X, False, term)])


def _slow_variation(values: Array, x: pd.Series) -> float:
    """Return how much the averages of a few stretches differ: much for a trend, little for a season."""
    stretches = np.array_split(values[np.argsort(x.to_numpy(), kind="stable")], min(3, len(values)))
    return float(np.std([stretch.mean() for stretch in stretches]))


def _depends_on(label: Hashable, ensemble: Ensemble, X: pd.DataFrame, term: str) -> bool:
    """Whether a term changes when the rows swap this column."""
    swapped = X.copy()
    swapped[label] = X[label].sample(frac=1, random_state=0).set_axis(X.index)
    own = _expected(ensemble, X, term)
    return bool(np.abs(_expected(ensemble, swapped, term) - own).max() > 1e-6 * np.ptp(own))


def _draw_term(panel: Axes, along: pd.Series, band: Array, splits: list[pd.Series], ordered: bool) -> None:
    """Draw a curve for each level of `splits`, or points where there is no curve."""
    series = list(along.groupby(splits, observed=True)) if splits else [((), along)]
    few, colors = len(series) <= MOST_BANDS, level_colors(len(series))
    for color, (levels, x) in zip(colors, series, strict=True):
        mean, lower, upper = band[:, x.index]
        tied = np.abs(np.diff(mean))[x.duplicated().to_numpy()[1:]]
        curve = ordered and x.nunique() > 1 and (tied <= 1e-6 * np.ptp(band)).all()
        if few and curve:
            panel.fill_between(x, lower, upper, color=color, alpha=0.3 - 0.15 * bool(splits), linewidth=0)
        elif few:
            panel.vlines(x, lower, upper, color=color, alpha=0.3)
        label = plot_label(", ".join(map(str, levels)))
        panel.plot(x, mean, "-" if curve else ".", label=label, color=color, linewidth=1)
    if splits:
        label_levels(panel)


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
