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
            ax.plot(x[own], y[own], marker, **style | {"label": label, "fillstyle": "none", "markersize": 4})


def save(picture: Axes | Figure, path: Path) -> None:
    """Write a picture, and free it."""
    figure = picture.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=130, bbox_inches="tight")
    plt.close(figure)
