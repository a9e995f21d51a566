"""Pictures of a study."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter

from bayesgp._text import counted, plot_label
from bayesgp.plots.canvas import axes
from bayesgp.study.ranking import METRICS, Ranking


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Draw Demšar's diagram: average ranks, with a bar joining those that do not differ significantly.

    If the overall test does not reject, one bar joins them all.

    Parameters
    ----------
    ranking : Ranking
        From `study.rank`, on at least two data sets and two strategies.
    ax : matplotlib.axes.Axes, optional
    """
    # Its import takes seconds, which the other plots should not pay.
    from scikit_posthocs import critical_difference_diagram

    if not isinstance(ranking, Ranking):
        raise TypeError("critical_difference takes a Ranking. Pass bg.study.rank(results).")
    if np.isnan(ranking.pvalue):
        raise ValueError("The diagram needs at least two data sets and two strategies.")
    sets, count = ranking.ranks.shape
    ax = axes(ax, height=1.7 + 0.2 * count)
    average, cd = ranking.average.rename(plot_label), ranking.critical_difference
    # The library reads p-values at 0.05, so give it the decisions.
    alike = (ranking.pairwise >= ranking.alpha) | (ranking.pvalue >= ranking.alpha)
    drawn = critical_difference_diagram(
        average,
        alike.astype(float).rename(index=plot_label, columns=plot_label),
        ax=ax,
        label_fmt_left="{label} ({rank:.2f}) ",
        label_fmt_right=" ({rank:.2f}) {label}",
        elbow_props={"color": "0.2", "linewidth": 0.9},
        marker_props={"s": 14, "clip_on": False},
        crossbar_props={"color": "C0", "linewidth": 4, "solid_capstyle": "round"},
        text_h_margin=0.04 * count,
    )
    bottom = min(label.get_position()[1] for label in drawn["labels"]) - 0.5
    note = f"sign test: p = {ranking.pvalue:.2g}"
    if count > 2:
        ax.plot([1, 1 + cd], [bottom - 0.5] * 2, color="0.2", marker="|")
        note = f"critical difference at {ranking.alpha:g}: {cd:.2f}"
    ax.text(1, bottom - 0.9, note, va="top", fontsize="small")
    ax.set(xlim=(1 - 0.05 * count, max(count, 1 + cd) + 0.05 * count), ylim=(bottom - 1.6, 0))
    ax.set_xticks([tick for tick in MaxNLocator(integer=True).tick_values(1, count) if 1 <= tick <= count])
    ax.spines["top"].set_bounds(1, count)
    title = f"Average rank by {METRICS[ranking.metric]} on {counted(sets, 'data set')}"
    failed = int(ranking.failures.to_numpy().sum())
    ax.set_title(title + (f" ({counted(failed, 'failed fit')})" if failed else ""), fontsize="medium")
    return ax


def relative_error(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Show what ranks hide: each mean as a multiple of the data set's best."""
    ratios = ranking.means.div(ranking.means.min(axis=1), axis=0)[ranking.average.index]
    ax = axes(ax, height=1.6 + 0.3 * len(ratios))
    shade = np.log2(ratios.to_numpy()).clip(max=1)
    ax.imshow(shade, cmap="Oranges", vmin=0, vmax=1.5, aspect="auto")
    for (row, column), ratio in np.ndenumerate(ratios.to_numpy()):
        text = "failed" if np.isnan(ratio) else f"{ratio:.2f}" if ratio < 100 else f"{ratio:.3g}"
        ax.text(column, row, text, ha="center", va="center", fontsize="small")
    ax.set_xticks(range(ratios.shape[1]), map(plot_label, ratios.columns), rotation=30, ha="right")
    ax.set_yticks(range(len(ratios)), map(plot_label, ratios.index))
    ax.set_title(f"Mean {METRICS[ranking.metric]} over the best on that data set", fontsize="medium")
    return ax


def error_by_rows(table: pd.DataFrame, strategy: str, baseline: str, *, ax: Axes | None = None) -> Axes:
    """Trace a strategy's MSE over the baseline's as each data set's training rows grow."""
    ax = axes(ax)
    for index, (name, part) in enumerate(table[table["strategy"] == strategy].groupby("dataset")):
        part = part.sort_values("train_rows")
        marker = "os"[index // 10 % 2]
        ax.plot(part["train_rows"], part["mse_ratio"], marker=marker, markersize=4, label=plot_label(name))
    ax.axhline(1, color="0.2", linewidth=0.9)
    ax.set(xscale="log", xlabel="training rows", title=f"{strategy} over {baseline}, test MSE")
    # Differences of a few percent must show beside a hundredfold one.
    scale = (lambda r: np.arcsinh(5 * np.log(np.maximum(r, 1e-300))), lambda s: np.exp(np.sinh(s) / 5))
    ax.set_yscale("function", functions=scale)
    ticks = [0.01, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 10, 100]
    ax.yaxis.set_major_locator(FixedLocator(ticks))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    return ax
