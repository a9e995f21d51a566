"""The hyperparameters themselves."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.assessment.comparison import check_fits
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.inference_data import named_draws
from bayesgp.fits.naming import hyperparameter_name
from bayesgp.fits.tables import flatten
from bayesgp.model.tracing.prior_draws import draw_prior
from bayesgp.optimize.geometry import Geometry
from bayesgp.plots.canvas import axes, legend_above

_MOST_INPUTS = 25
# Relevances within this factor of each other are no ranking.
_TIED = 1.5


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
    records = {name: require_fit(fits[name]) for name in check_fits(fits)}
    first = next(iter(records.values()))
    problem = first.estimate.problem
    u = draw_prior(first.model, problem.prior, 2000, np.random.default_rng(0))
    priors = flatten(named_draws(first.model, problem, u[None]))
    name = hyperparameter_name(first, name)
    check_choice("hyperparameter", name, priors)
    found = {label: flatten(fit.posterior).get(name) for label, fit in records.items()}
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
    legend_above(ax)
    return ax


def relevance(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot how fast the function changes along each input, for the 25 most relevant inputs.

    That is the input's standard deviation over its shortest lengthscale. The slope of the mean, per standard
    deviation and relative to the kernel's amplitude, is added in quadrature. A linear effect that is left to
    the kernel scores low. Where the fit does not tell the inputs apart, they keep their order and the title
    says so.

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
    rates, names = np.hypot(_kernel_rates(fit), _mean_rates(fit)), fit.process.data.encoder.names
    if not rates.any():
        raise ValueError("This model learns no lengthscales or slopes, so it has no relevance to show.")
    low, middle, high = np.quantile(rates, [0.05, 0.5, 0.95], axis=1)
    used = np.flatnonzero(middle)
    order = used[np.argsort(-middle[used], kind="stable")]
    top, bottom = order[0], order[-1]
    tied = len(used) > 1 and (middle[top] < _TIED * middle[bottom] or low[top] < middle[bottom])
    order = (used if tied else order)[:_MOST_INPUTS]
    ax, places = axes(ax, 1.5 + 0.25 * len(order)), np.arange(len(order))
    ax.hlines(places, low[order], high[order])
    ax.plot(middle[order], places, "o")
    ax.set_yticks(places, [plot_label(names[j]) for j in order])
    ax.set(xscale="log", xlabel="relevance: change per standard deviation", ylim=(len(order) - 0.5, -0.5))
    # At least a decade, so that small differences look small.
    (left, right), center = ax.get_xlim(), np.sqrt(middle[top] * middle[bottom])
    ax.set_xlim(min(left, center / 3.2), max(right, center * 3.2))
    if tied:
        ax.set_title(f"No ranking: the fit does not tell its {len(used)} inputs apart", fontsize="medium")
    elif len(order) < len(used):
        ax.set_title(f"The {len(order)} most relevant of {len(middle)} inputs", fontsize="medium")
    return ax


def _kernel_rates(fit: Fit) -> Array:
    """Return standard deviation over lengthscale, by input and draw."""
    geometry, encoder = Geometry(fit.estimate.problem), fit.process.data.encoder
    theta = np.array([component.theta for component in fit.ensemble.components])
    rates = np.zeros((len(encoder.inputs), len(theta)))
    for slot, span in geometry.slots:
        if slot.role == "lengthscale":
            owners = encoder.owner if slot.columns is None else encoder.owner[list(slot.columns)]
            np.maximum.at(rates, owners, (geometry.scales_of(slot) / np.abs(theta[:, span])).T)
    return rates


def _mean_rates(fit: Fit) -> Array:
    """Return the spread of the mean's linear part over the kernel's amplitude, by input and draw."""
    process, encoder = fit.process, fit.process.data.encoder
    draws = [process.unpack(component.theta) for component in fit.ensemble.components]
    X = np.where(encoder.coded, 0.0, process.X - process.X.mean(axis=0))
    slopes = np.array([draw.slope if draw.slope.size else np.zeros(X.shape[1]) for draw in draws]).T
    if np.ndim(draws[0].mean):
        means, unit = np.array([draw.mean for draw in draws]).T, np.where(X.any(axis=0), X.std(axis=0), 1.0)
        slopes += np.linalg.lstsq(X / unit, means - means.mean(axis=0))[0] / unit[:, None]
    if not slopes.any():
        return np.zeros((len(encoder.inputs), len(draws)))
    amplitude = np.sqrt([draw.kernel.diagonal(process.X)[0].mean() for draw in draws])
    parts = (encoder.owner == j for j in range(len(encoder.inputs)))
    spreads = np.array([(X[:, part] @ slopes[part]).std(axis=0) for part in parts])
    # The regression leaves rounding on inputs that the mean does not use.
    return np.where(spreads > 1e-9 * spreads.max(axis=0), spreads, 0.0) / amplitude
