"""The hyperparameters themselves."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.assessment.comparison import check_fits
from bayesgp.assessment.cross_validation import require_fit
from bayesgp.inference.geometry import Geometry
from bayesgp.inference.inference_data import named_draws
from bayesgp.inference.result import Fit
from bayesgp.inference.summary import flatten
from bayesgp.model.prior_draws import draw_prior
from bayesgp.plots.canvas import axes

_MOST_INPUTS = 25


def prior_posterior(fits: Fit | Mapping[str, Fit], name: str, *, ax: Axes | None = None) -> Axes:
    """Plot one hyperparameter's prior and posterior, with point estimates marked.

    Parameters
    ----------
    fits : Fit or mapping from name to Fit
        Draws become densities, and point fits lines. The prior is that of the first fit.
    name : str
        A row of `Fit.summary`, such as "noise" or "lengthscale[age]".
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    fits = {fits.method: fits} if isinstance(fits, Fit) else fits
    check_fits(fits)
    first = next(iter(fits.values()))
    problem = first._estimate.problem
    u = draw_prior(first.model, problem.prior, 2000, np.random.default_rng(0))
    priors = flatten(named_draws(first.model, problem, u[None]))
    check_choice("hyperparameter", name, priors)
    found = {label: flatten(fit._posterior).get(name) for label, fit in fits.items()}
    draws = {label: values.ravel() for label, values in found.items() if values is not None}
    prior = priors[name].ravel()
    logged = all((values > 0).all() for values in (prior, *draws.values()))

    def density(values: Array) -> tuple[Array, Array]:
        values = np.log(values) if logged else values
        low, high = np.quantile(values, [0.002, 0.998])
        grid, heights, _ = array_stats.kde(values[(values >= low) & (values <= high)], bw="scott")
        return np.exp(grid) if logged else grid, heights

    ax = axes(ax)
    ax.fill_between(*density(prior), color="0.85", label="prior")
    for index, (label, values) in enumerate(draws.items()):
        if np.ptp(values) > 0:
            ax.plot(*density(values), color=f"C{index}", label=plot_label(label))
        else:
            ax.axvline(values[0], color=f"C{index}", linestyle="--", label=plot_label(label))
    ax.set(xscale="log" if logged else "linear", xlabel=plot_label(name), yticks=[], ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def relevance(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot each input's standard deviation over its lengthscale, for the 25 most relevant inputs.

    This measures how fast the function bends along an input; a strong but linear effect scores low. With
    several kernels, an input's shortest lengthscale counts.

    Parameters
    ----------
    fit : Fit
        Draws are shown by their median and central 90% interval.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require_fit(fit)
    geometry, encoder = Geometry(fit._estimate.problem), fit._process.data.encoder
    theta = np.concatenate(fit._theta)
    rates = np.zeros((len(encoder.inputs), len(theta)))
    for slot, span in geometry.slots:
        if slot.role == "lengthscale":
            owners = encoder.owner if slot.columns is None else encoder.owner[list(slot.columns)]
            np.maximum.at(rates, owners, (geometry.scales_of(slot) / np.abs(theta[:, span])).T)
    if not rates.any():
        raise ValueError("This model learns no lengthscales, so it has no relevance to show.")
    low, middle, high = np.quantile(rates, [0.05, 0.5, 0.95], axis=1)
    order = np.argsort(-middle, kind="stable")[: min(_MOST_INPUTS, np.count_nonzero(middle))]
    ax, places = axes(ax, 1.3 + 0.25 * len(order)), np.arange(len(order))
    ax.hlines(places, low[order], high[order])
    ax.plot(middle[order], places, "o")
    ax.set_yticks(places, [plot_label(encoder.names[j]) for j in order])
    ax.set(xscale="log", xlabel="relevance: standard deviation / lengthscale", ylim=(len(order) - 0.5, -0.5))
    if len(order) < np.count_nonzero(middle):
        ax.set_title(f"The {len(order)} most relevant of {len(middle)} inputs", fontsize="medium")
    return ax
