"""Pictures of the step-function experiment."""

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

_LABELS = {"nle": "evidence", "nlp_loo": "NLP-LOO", "mse_loo": "MSE-LOO"}


def criteria_against_theta(results: xr.Dataset, replication: int = 0) -> Figure:
    """Draw one replication of each target: its fit, and the criteria and the true error against θ."""
    figure, panels = plt.subplots(2, 2, figsize=(9, 6.2), layout="constrained")
    for target, (top, bottom) in zip(results["target"].values, panels.T, strict=True):
        one = results.sel(target=target, replication=replication)
        top.plot(one["x"], one["y"], ".", color="0.6", label="data")
        top.plot(one["grid"], one["truth"], color="k", linewidth=1, label="truth")
        top.plot(one["grid"], one["prediction"], label="fit by evidence")
        fitted = f"a = {one['a']:.2f}, θ = {one['theta']:.0f}, σ² = {one['noise_variance']:.3f}"
        top.set(xlabel="x", ylabel="y", title=f"{target}: {fitted}")
        theta = (one["theta"] * one["factor"]).values
        for name, label in (_LABELS | {"true_mse": "true MSE"}).items():
            curve = one[name].values
            style = {"color": "k", "linestyle": "--"} if name == "true_mse" else {}
            scaled = (curve - curve.min()) / (curve.max() - curve.min())
            bottom.plot(theta, scaled, marker="o", markevery=[int(curve.argmin())], label=label, **style)
        bottom.set(xscale="log", xlabel="θ", ylabel="scaled to [0, 1]; a dot marks the least")
        ticks = theta[:: len(theta) // 4]
        bottom.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
        bottom.xaxis.set_minor_formatter(NullFormatter())
    for panel in panels[:, 0]:
        panel.legend(fontsize="small")
    return figure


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
