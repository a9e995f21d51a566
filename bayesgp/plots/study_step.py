"""Pictures of the step-function experiment."""

from typing import Any

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_LABELS = {"nle": "evidence", "nlp_loo": "NLP-LOO", "mse_loo": "MSE-LOO"}


def criteria_against_theta(results: xr.Dataset, replication: int = 0) -> Figure:
    """Draw, for each target, one fit, its criteria and true error against θ, and the average such curves."""
    figure, panels = plt.subplots(3, 2, figsize=(9, 8.4), layout="constrained")
    curves = _scaled(results[[*_LABELS, "true_mse"]])
    for target, (top, middle, bottom) in zip(results["target"].values, panels.T, strict=True):
        one = results.sel(target=target, replication=replication)
        top.plot(one["x"], one["y"], ".", color="0.6", label="data")
        top.plot(one["grid"], one["truth"], color="k", linewidth=1, label="truth")
        top.plot(one["grid"], one["prediction"], color="C3", label="fit by evidence")
        fitted = f"a = {one['a']:.2f}, θ = {one['theta']:.0f}, σ² = {one['noise_variance']:.3f}"
        top.set(xlabel="x", ylabel="y", title=f"{target}: {fitted}")
        _draw(middle, curves.sel(target=target, replication=replication), float(one["theta"]))
        middle.set(xlabel="θ", title="that replication")
        _draw(bottom, _scaled(curves.sel(target=target).mean("replication")), 1.0)
        bottom.set(xlabel="θ over the evidence's", title=f"average of {results.sizes['replication']}")
    entries = [entry for panel in panels[:2, 0] for entry in panel.get_legend_handles_labels()[0]]
    figure.legend(handles=entries, loc="outside upper center", ncols=7, frameon=False, fontsize="small")
    return figure


def _scaled(curves: xr.Dataset) -> xr.Dataset:
    return (curves - curves.min("factor")) / (curves.max("factor") - curves.min("factor"))


def _draw(ax: Axes, curves: xr.Dataset, center: float) -> None:
    theta = center * curves["factor"].values
    for name, label in (_LABELS | {"true_mse": "true MSE"}).items():
        curve = curves[name].values
        style: dict[str, Any] = {"color": "k", "linestyle": "--"} if name == "true_mse" else {}
        ax.plot(theta, curve, marker="o", markevery=[int(curve.argmin())], label=label, **style)
    ax.set(xscale="log", ylabel="scaled to [0, 1]")
    ticks = theta[:: len(theta) // 4]
    ax.set_xticks(ticks, [f"{tick:.0f}" if tick > 10 else f"{tick:.2g}" for tick in ticks])
    ax.minorticks_off()


def ratios(results: xr.Dataset) -> Figure:
    """Draw, for each target, how far each criterion's true error is from the best."""
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained", sharey=True)
    for target, panel in zip(results["target"].values, panels, strict=True):
        values = [results["ratio"].sel(target=target, criterion=name).values for name in _LABELS]
        panel.boxplot(
            values, tick_labels=list(_LABELS.values()), showmeans=True, flierprops={"markersize": 3}
        )
        panel.set_title(target)
    panels[0].set_ylabel("true MSE over the best\n(triangle: mean)")
    return figure
