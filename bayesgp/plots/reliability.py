"""Whether predicted probabilities come true."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from bayesgp._slots import Role
from bayesgp._text import plot_label
from bayesgp._types import Array, Index
from bayesgp.assessment.leave_out import loo_predict
from bayesgp.averaging.stack import Fitted
from bayesgp.model.numeric.process import Process
from bayesgp.plots.canvas import axes


def calibration(
    fit: Fitted,
    *,
    prob: float = 0.9,
    progressbar: bool = True,
    cores: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often predictions come true, for rows left out as fairly as `loo` does.

    For two classes it is a reliability diagram: rows of like predicted probability, against the share that
    are of the later class. Otherwise it is the share of rows below each predicted quantile, which is the
    ECDF of the PIT; for counts the PIT is randomized. Intervals that are too narrow make that curve flatter
    than the diagonal, and too wide ones steeper.

    Parameters
    ----------
    fit : Fit or Stack
    prob : float, default 0.9
        The probability that a calibrated model stays within the band: as a whole, or for classes in each bin.
        It is at least that for counts, Student-t noise and a known noise.
    progressbar, cores
        As for `loo`.
    ax : matplotlib Axes, optional
    """
    fair = loo_predict(fit, prob=prob, progressbar=progressbar, cores=cores)
    return draw_calibration(axes(ax), fit.process, fair["mean"].values, fair["pit"].values, prob)


def band_reach(process: Process, prob: float, grouped: bool = False) -> float:
    """Return how far the ECDF of a calibrated model's PIT strays from the diagonal, with this probability.

    A learned normal noise standardizes the rows' residuals, which keeps it a third closer than Kolmogorov's
    distribution says. Lilliefors' applies then. It has no closed form, and soon shrinks as 1 / √rows.
    """
    rows = len(process.data.y)
    learned = any(process.slots[i].role is Role.NOISE for i in process.spans)
    if grouped or not (learned and process.likelihood.conjugate):
        return float(stats.kstwo.ppf(prob, rows))
    size = min(max(rows, 3), 500)
    test = stats.goodness_of_fit(stats.norm, np.arange(size), statistic="ks", n_mc_samples=2000, rng=0)
    return float(np.quantile(test.null_distribution, prob) * np.sqrt(size / rows))


def draw_calibration(
    ax: Axes, process: Process, mean: Array, pit: Array, prob: float, grouped: bool = False
) -> Axes:
    """Draw `calibration` from each row's fair mean and PIT. With `grouped`, groups were left out."""
    data = process.data
    ax.plot([0, 1], [0, 1], color="0.4", linewidth=0.8)
    chance: dict[str, Any] = {"color": "0.85", "label": f"if calibrated, {prob:.0%}", "zorder": 0}
    if data.codes == (0, 1):
        predicted, observed, rows = binned(mean, data.y)
        ax.vlines(predicted, *(stats.binom.interval(prob, rows, predicted) / rows), linewidth=7, **chance)
        ax.plot(predicted, observed, "o-", color="C0", markersize=4, label=f"{len(rows)} bins of rows")
        ax.plot(mean, np.full(len(mean), -0.035), "|", color="0.3", alpha=0.4, markersize=5)
        event = plot_label(f"{data.target} = {data.classes[1]}")
        ax.set(xlabel=f"predicted probability of {event}", ylabel="observed share")
    else:
        levels, reach = np.linspace(0, 1, 201), band_reach(process, prob, grouped)
        ax.fill_between(levels, *np.clip([levels - reach, levels + reach], 0, 1), linewidth=0, **chance)
        ax.step([0, *np.sort(pit), 1], [*np.linspace(0, 1, len(pit) + 1), 1], where="post", label="rows")
        ax.set(xlabel="predicted quantile", ylabel="share of rows below it")
    # The curve rises, so this corner is free.
    ax.legend(fontsize="small", loc="upper left")
    return ax


def binned(predicted: Array, y: Array) -> tuple[Array, Array, Index]:
    """Return each bin's mean probability, share and size. Edges are values, so that ties share a bin."""
    count = int(np.clip(np.sqrt(len(y)) / 2, 2, 10))
    edges = np.quantile(predicted, np.arange(1, count) / count)
    _, bins, rows = np.unique(np.digitize(predicted, edges), return_inverse=True, return_counts=True)
    return np.bincount(bins, predicted) / rows, np.bincount(bins, y) / rows, rows
