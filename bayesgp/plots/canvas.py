"""What the plots share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp._text import plot_label
from bayesgp.data.training import Training

#: Matplotlib has ten colors that stand apart, and more bands would hide each other.
MOST_BANDS = 10
# Three columns of a legend leave the picture most of its width.
_MOST_LABELS = 21


def axes(ax: Axes | None, height: float = 3.8) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return ax if ax is not None else plt.subplots(figsize=(6.8, height), layout="constrained")[1]


def rows_of(ax: Axes | None, names: Iterable[Any], spacing: float) -> tuple[Axes, np.ndarray]:
    """Return axes with a named row for each item, the first on top, and the rows' heights."""
    labels = list(map(plot_label, names))
    ax, places = axes(ax, 1.5 + spacing * len(labels)), np.arange(len(labels))
    ax.set_yticks(places, labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax, places


def legend_above(ax: Axes, entries: dict[str, Any] | None = None) -> None:
    """Put the legend where it covers no data, in as many columns as the axes have room for."""
    handles, labels = ax.get_legend_handles_labels()
    entries = entries or dict(zip(labels, handles, strict=True))
    style = {"frameon": False, "fontsize": "small", "columnspacing": 1.2, "borderaxespad": 0.2}
    for columns in range(len(entries), 0, -1):
        legend = ax.legend(
            entries.values(), entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, **style
        )
        if legend.get_window_extent().width <= 1.1 * ax.bbox.width:
            break


def target_label(data: Training) -> str:
    """Name what a prediction's mean is."""
    if data.codes == (0, 1):
        return plot_label(f"P({data.target} = {data.classes[1]})")
    if data.codes == data.classes:
        return plot_label(data.target)
    return plot_label(f"{data.target} (0 = {data.classes[0]}, {data.codes[-1]:g} = {data.classes[-1]})")


def draw_rows(ax: Axes, x: Any, y: Any, sides: Any, **style: Any) -> None:
    """Draw values as dots, and bounds as triangles that point to where y lies."""
    ax.plot(x[sides == 0], y[sides == 0], ".", **style)
    for side, marker, label in ((1, "^", "at least"), (-1, "v", "at most")):
        if (own := sides == side).any():
            style |= {"label": label, "fillstyle": "none", "markersize": 4}
            ax.plot(x[own], y[own], marker, **style)


def save(picture: Axes | Figure, path: Path) -> None:
    """Write a picture, and free it."""
    figure = picture.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=130, bbox_inches="tight")
    plt.close(figure)


def level_colors(count: int) -> list[Any]:
    """Return a color for each level."""
    if count <= MOST_BANDS:
        return [f"C{i}" for i in range(count)]
    return list(plt.get_cmap("turbo")(np.linspace(0.05, 0.95, count)))


def label_levels(ax: Axes, name: Any = "") -> None:
    """Name the labelled lines in a legend beside the axes. Of very many, only the extreme ones stand out."""
    lines: list[Any] = ax.get_legend_handles_labels()[0]
    title = plot_label(name)
    if len(lines) > _MOST_LABELS:
        lines.sort(key=lambda line: -np.mean(line.get_ydata()))
        plt.setp(lines, color="0.75", zorder=1)
        lines, title = lines[:5] + lines[-5:], f"{title}\nhighest and lowest of {len(lines)}".strip()
        for line, color in zip(lines, level_colors(len(lines)), strict=True):
            line.set(color=color, zorder=3)
    style: Any = {"fontsize": "x-small", "title_fontsize": "x-small", "handlelength": 1, "columnspacing": 1}
    columns = -(-len(lines) // (5 if len(lines) <= 10 else 7))
    ax.legend(
        handles=lines,
        title=title,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1.1),
        ncols=columns,
        **style,
    )
