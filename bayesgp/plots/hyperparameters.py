"""The hyperparameters themselves."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._slots import Role
from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.assessment.comparison import check_fits
from bayesgp.assessment.replication import from_prior
from bayesgp.fits.ensemble import Component, covariance_root
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.naming import hyperparameter_name
from bayesgp.fits.tables import flatten
from bayesgp.optimize.geometry import Geometry
from bayesgp.plots.canvas import axes, legend_above, rows_of

# As many rows as fit on a page.
_MOST_INPUTS = 25
# Relevances within this factor of each other are no ranking.
_TIED = 1.5


def prior_posterior(fits: Fit | Mapping[str, Fit], name: str, *, ax: Axes | None = None) -> Axes:
    """Plot one hyperparameter's prior and posterior, with point estimates marked.

    Parameters
    ----------
    fits : Fit or mapping from name to Fit
        Draws and integrated slopes become densities, and point estimates lines. The prior is the first fit's.
    name : str
        A row of `Fit.summary`, such as "noise" or "lengthscale[age]".
    ax : matplotlib Axes, optional
    """
    fits = {fits.method: fits} if isinstance(fits, Fit) else fits
    first, *_ = map(require_fit, check_fits(fits).values())
    priors, name = (
        flatten(from_prior(first.model, first.estimate.problem, 2000, np.random.default_rng(0))[1]),
        hyperparameter_name(first, name),
    )
    check_choice("hyperparameter", name, priors)
    draws = {label: found[name].ravel() for label, fit in fits.items() if name in (found := _draws(fit))}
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


def _draws(fit: Fit) -> dict[str, Array]:
    """Return each scalar's draws. Even a point fit has many of the variables that it integrated out."""
    found = flatten(fit.idata["posterior"].to_dataset())
    if fit.is_point and fit.integrated:
        found |= flatten(fit.latent_draws(2048))
    return found


def relevance(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot how fast the function changes along each input, for the 25 most relevant inputs.

    That is the input's standard deviation over its shortest lengthscale. The slope of the mean, per standard
    deviation and relative to the kernel's amplitude, is added in quadrature. A linear effect that is left to
    the kernel scores low. Where the fit does not tell the inputs apart, they keep their order and the title
    says so.

    Parameters
    ----------
    fit : Fit
        Draws, and integrated slopes, are shown by their median and central 90% interval.
    ax : matplotlib Axes, optional
    """
    require_fit(fit)
    geometry, components, rng = (
        Geometry(fit.estimate.problem),
        fit.ensemble.components,
        np.random.default_rng(0),
    )
    draws, names = max(500 // len(components), 1), fit.process.data.encoder.names
    rates = np.hstack(
        [np.hypot(_kernel_rates(geometry, c.theta), _mean_rates(c, draws, rng)) for c in components]
    )
    if not rates.any():
        raise ValueError("This model learns no lengthscales or slopes, so it has no relevance to show.")
    low, middle, high = np.quantile(rates, [0.05, 0.5, 0.95], axis=1)
    used = np.flatnonzero(middle)
    order = used[np.argsort(-middle[used], kind="stable")]
    top, bottom = order[0], order[-1]
    tied = len(used) > 1 and (middle[top] < _TIED * middle[bottom] or low[top] < middle[bottom])
    order = (used if tied else order)[:_MOST_INPUTS]
    ax, places = rows_of(ax, [names[j] for j in order], 0.25)
    ax.hlines(places, low[order], high[order])
    ax.plot(middle[order], places, "o")
    ax.set(xscale="log", xlabel="relevance: change per standard deviation")
    # At least a decade, so that small differences look small.
    (left, right), center = ax.get_xlim(), np.sqrt(middle[top] * middle[bottom])
    ax.set_xlim(min(left, center / 3.2), max(right, center * 3.2))
    if tied:
        ax.set_title(f"No ranking: the fit does not tell its {len(used)} inputs apart", fontsize="medium")
    elif len(order) < len(used):
        ax.set_title(f"The {len(order)} most relevant of {len(middle)} inputs", fontsize="medium")
    return ax


def _kernel_rates(geometry: Geometry, theta: Array) -> Array:
    """Return each input's standard deviation over its shortest lengthscale, as a column."""
    rates = np.zeros(len(geometry.problem.process.data.encoder.inputs))
    for slot, span in geometry.slots:
        if slot.role is Role.LENGTHSCALE:
            np.maximum.at(rates, geometry.owners_of(slot), geometry.scales_of(slot) / np.abs(theta[span]))
    return rates[:, None]


def _mean_rates(component: Component, draws: int, rng: np.random.Generator) -> Array:
    """Return the spread of the mean's linear part over the kernel's amplitude, by input and draw."""
    process, theta, encoder = component.process, component.theta, component.process.data.encoder
    means, terms = np.zeros((len(process.X), 1)) + np.c_[process.setting(theta).mean], process.terms(theta)
    if features := process.features(theta):
        center, covariance = process.weights(theta, component.condition())
        weights = center[:, None] + covariance_root(covariance) @ rng.normal(size=(len(center), draws))
        means = means + features.design(process.X)[0] @ weights
    if np.ptp(means, axis=0).max() <= 1e-12 * np.abs(means).max():
        return np.zeros((len(encoder.inputs), 1))
    X = np.where(encoder.coded, 0.0, process.X - process.X.mean(axis=0))
    X /= np.where(X.any(axis=0), X.std(axis=0), 1.0)
    slopes, parts = (
        np.linalg.lstsq(X, means - means.mean(axis=0))[0],
        np.equal.outer(np.unique(encoder.owner), encoder.owner),
    )
    spreads = np.array([(X[:, part] @ slopes[part]).std(axis=0) for part in parts])
    variance = sum(term.diagonal(process.X)[0].mean() for name, term in terms.items() if name != "mean")
    # The regression leaves rounding on inputs that the mean does not use.
    return np.where(spreads > 1e-9 * spreads.max(axis=0), spreads, 0.0) / np.sqrt(variance)
