"""What the plots share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

CRITERION_LABELS = {
    "nle": "negative log evidence",
    "nlp_loo": "negative log predictive density, LOO",
    "mse_loo": "mean squared error, LOO",
}


def axes(ax: Axes | None, height: float = 3.8) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return ax if ax is not None else plt.subplots(figsize=(6.8, height), layout="constrained")[1]
