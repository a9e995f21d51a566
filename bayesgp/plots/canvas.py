"""What the plots share."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

CRITERION_LABELS = {
    "nle": "negative log evidence",
    "nlp_loo": "negative log predictive density, LOO",
    "mse_loo": "mean squared error, LOO",
}


def axes(ax: Axes | None, height: float = 3.8) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return ax if ax is not None else plt.subplots(figsize=(6.8, height), layout="constrained")[1]


def save(picture: Axes | Figure, path: Path) -> None:
    """Write a picture, and free it."""
    figure = picture.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=130, bbox_inches="tight")
    plt.close(figure)
