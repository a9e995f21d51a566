"""A fit in one figure."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.assessment.leave_out import loo_predict
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.data.training import Training
from bayesgp.plots.canvas import draw_rows, legend_above, target_label
from bayesgp.plots.explanations import importance
from bayesgp.plots.reliability import binned, draw_calibration

#: More would only be a blot.
_MOST_POINTS = 3000


def overview(
    fit: Fitted,
    groups: Any = None,
    *,
    prob: float = 0.9,
    folds: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Plot fair predictions against y, their residuals, their calibration, and the inputs' importance.

    The predictions are those of `loo_predict`. For classes, the first panel shows each class's predicted
    probabilities, and the residuals are averaged in bins.

    Parameters
    ----------
    fit : Fit or Stack
    groups, prob, folds, progressbar, cores
        As for `loo_predict`.
    ax : sequence of four matplotlib Axes, optional

    Returns
    -------
    ndarray of matplotlib Axes
    """
    if ax is not None and np.size(ax) != 4:
        raise ValueError(f"overview draws four panels, so ax must hold four axes, not {np.size(ax)}.")
    if require_fitted(fit).process.likelihood.nominal:
        raise ValueError(
            "overview shows one prediction a row. For classes, use plots.effects and loo_predict."
        )
    fair = loo_predict(fit, groups, prob=prob, folds=folds, progressbar=progressbar, cores=cores)
    data, mean = fit.process.data, fair["mean"].values
    panels = np.ravel(plt.subplots(2, 2, figsize=(9.6, 7.6), layout="constrained")[1] if ax is None else ax)
    if data.codes == (0, 1):
        _draw_classes(panels[0], panels[1], data, mean)
    else:
        below, above = data.y < fair["lower"].values, data.y > fair["upper"].values
        outside = below & (data.bounds <= 0) | above & (data.bounds >= 0)
        _draw_numbers(panels[0], panels[1], data, mean, outside, prob)
    panels[1].axhline(0, color="0.4", linewidth=0.8)
    without = "row" if groups is None else "group"
    for panel in panels[:2]:
        panel.set_xlabel(f"{target_label(data)}, predicted without its {without}")
    draw_calibration(panels[2], fit.process, mean, fair["pit"].values, prob, groups is not None)
    importance(fit, prob=prob, ax=panels[3])
    return panels


def _draw_numbers(left: Axes, right: Axes, data: Training, mean: Array, outside: Any, prob: float) -> None:
    y, shown = data.y, np.random.default_rng(0).permutation(len(mean)) < _MOST_POINTS
    share = f"{outside.mean():.0%} of rows" + ("" if data.censored is None else " or more")
    label = f"outside its {prob:.0%} interval: {share}"
    styles: Any = {"color": "C0", "alpha": 0.5}, {"color": "C1", "label": label}
    for ax, values in ((left, y), (right, y - mean)):
        for rows, style in zip((~outside, outside), styles, strict=True):
            draw_rows(ax, *(each[shown & rows] for each in (mean, values, data.bounds)), **style)
    left.axline((y.mean(), y.mean()), slope=1, color="0.4", linewidth=0.8)
    if not np.isnan(error := np.mean((data.values - mean) ** 2)):
        left.set_title(f"RMSE {np.sqrt(error):.3g}, R² {1 - error / y.var():.3f}", fontsize="medium")
    left.set_ylabel(plot_label(f"{data.target}, observed"))
    right.set_ylabel("residual")
    legend_above(right)


def _draw_classes(left: Axes, right: Axes, data: Training, mean: Array) -> None:
    labels = [plot_label(f"{data.target} = {label}") for label in data.classes]
    left.hist([mean[data.y == 0], mean[data.y == 1]], 20, range=(0, 1), label=labels)
    left.set_ylabel("rows")
    legend_above(left)
    predicted, observed, rows = binned(mean, data.y)
    error = np.sqrt(predicted * (1 - predicted) / rows)
    right.errorbar(predicted, observed - predicted, 2 * error, fmt="o", label="bins of rows, ± 2 se")
    right.set_ylabel("mean residual")
    legend_above(right)
