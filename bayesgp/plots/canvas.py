"""What the plots share."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgp._text import plot_label
from bayesgp.data.training import Training

CRITERION_LABELS = {
    "nle": "negative log evidence",
    "nlp_loo": "negative log predictive density, LOO",
    "mse_loo": "mean squared error, LOO",
}


def axes(ax: Axes | None, height: float = 3.8) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return ax if ax is not None else plt.subplots(figsize=(6.8, height), layout="constrained")[1]


def legend_above(ax: Axes, entries: dict[str, Any] | None = None) -> None:
    """Put the legend where it covers no data, in as many columns as the axes have room for."""
    entries = entries or {
        label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    style = {"frameon": False, "fontsize": "small", "columnspacing": 1.2, "borderaxespad": 0.2}
    for columns in range(len(entries), 0, -1):
        legend = ax.legend(
            entries.values(), entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, **style
        )
        if legend.get_window_extent().width <= 1.1 * ax.bbox.width:
            break


def target_label(data: Training) -> str:
    """Name what a prediction's mean is."""
    return plot_label(f"P({data.target} = {data.classes[1]})" if data.classes else data.target)


def save(picture: Axes | Figure, path: Path) -> None:
    """Write a picture, and free it."""
    figure = picture.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=130, bbox_inches="tight")
    plt.close(figure)
