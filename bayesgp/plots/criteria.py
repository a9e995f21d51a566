"""The criteria as functions of the hyperparameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayesgp._checks import check_choice
from bayesgp._parallel.run import Run, blas_threads
from bayesgp._text import plot_label
from bayesgp._types import Array
from bayesgp.fits.ensemble import Component, Ensemble
from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.naming import hyperparameter_name, theta_names
from bayesgp.methods.table import METHODS
from bayesgp.methods.validation import held_out_objective
from bayesgp.optimize.geometry import Geometry
from bayesgp.plots.canvas import axes, legend_above
from bayesgp.solvers.base import CRITERIA, NEEDS

_LABELS = {
    "nle": "negative log evidence",
    "nlp_loo": "negative log predictive density, LOO",
    "mse_loo": "mean squared error, LOO",
    "mse_train": "mean squared error",
}


class _Sweep:
    """Multiples of one hyperparameter, or of all entries of a vector, around their fitted values."""

    def __init__(self, fit: Fit, name: str, factor: float, points: int) -> None:
        if not factor > 1:
            raise ValueError(f"factor must be above 1, not {factor!r}.")
        names = np.array(theta_names(fit), dtype=str)
        stems = np.array([entry.partition("[")[0] for entry in names], dtype=str)
        positive = Geometry(fit.estimate.problem).positive | (fit.theta > 0).all(axis=(0, 1))
        name = hyperparameter_name(fit, name)
        known = [*stems[positive].tolist(), *names[positive].tolist()]
        check_choice("hyperparameter", name, dict.fromkeys(known))
        self.entries = (names == name) | (stems == name)
        self.factors = np.geomspace(1 / factor, factor, points)
        values = fit.median_theta[self.entries]
        single = np.ptp(values) == 0
        self.center = abs(values[0]) if single else 1.0
        self.label = plot_label(name if single else f"{name}, as a multiple of the fitted values")

    def at(self, theta: Array, factor: float) -> Array:
        return np.where(self.entries, theta * factor, theta)


def _evaluate(fit: Fit, thetas: list[Array], criteria: tuple[str, ...]) -> Array:
    """Return the criteria in nats, by θ and criterion."""
    rows = len(fit.process.data.y)
    out = np.full((len(thetas), len(criteria)), np.nan)
    with blas_threads(fit.process.seconds):
        for index, theta in enumerate(thetas):
            try:
                conditioned = fit.process.condition(theta)
            except np.linalg.LinAlgError:
                continue
            out[index] = [conditioned.value(criterion) for criterion in criteria]
    squared = np.array(criteria) == "mse_loo"
    out[:, squared] = rows / 2 * np.log(out[:, squared])
    return out - np.nanmin(out, axis=0)


def _available(fit: Fit) -> tuple[str, ...]:
    return tuple(name for name in CRITERIA if NEEDS[name] <= fit.process.gives)


def profile(fit: Fit, name: str, *, factor: float = 10.0, ax: Axes | None = None) -> Axes:
    """Plot the criteria along one hyperparameter, with the others held at their fitted values.

    Each is drawn in nats above its own minimum; for the squared error that is n/2 · log ``mse_loo``.

    Parameters
    ----------
    fit : Fit
        Where there are draws, the posterior medians are the fitted values.
    name : str
        Such as "noise" or "lengthscale[age]". "lengthscale" moves all of them together.
    factor : float, default 10
        How far to go in each direction.
    ax : matplotlib Axes, optional
    """
    require_fit(fit)
    criteria, sweep = _available(fit), _Sweep(fit, name, factor, 61)
    theta = fit.median_theta
    values = _evaluate(fit, [sweep.at(theta, f) for f in sweep.factors], criteria)
    ax = axes(ax)
    for criterion, column in zip(criteria, values.T, strict=True):
        ax.plot(sweep.center * sweep.factors, column, label=_LABELS[criterion])
    ax.axvline(sweep.center, color="0.5", linestyle="--", linewidth=1, label="fitted")
    top = min(np.nanmax(values), 30 + 2 * np.nanmax(values[30])) + 0.1
    ax.set(xscale="log", xlabel=sweep.label, ylabel="nats above the minimum", ylim=(-0.03 * top, top))
    legend_above(ax)
    return ax


def surface(
    fit: Fit, x: str, y: str, *, criterion: str = "nle", factor: float = 10.0, ax: Axes | None = None
) -> Axes:
    """Plot a criterion's contours over two hyperparameters, with the others held at their fitted values.

    Parameters
    ----------
    fit, factor, ax
        As for `profile`.
    x, y : str
        Two hyperparameters, named as for `profile`.
    criterion : {"nle", "nlp_loo", "mse_loo"}, default "nle"
    """
    require_fit(fit)
    check_choice("criterion", criterion, _available(fit))
    across, up = _Sweep(fit, x, factor, 31), _Sweep(fit, y, factor, 31)
    if (across.entries & up.entries).any():
        raise ValueError(f"{x!r} and {y!r} overlap. Choose two different hyperparameters.")
    theta = fit.median_theta
    thetas = [up.at(across.at(theta, a), b) for b in up.factors for a in across.factors]
    values = _evaluate(fit, thetas, (criterion,)).reshape(31, 31)
    ax = axes(ax)
    grid = across.center * across.factors, up.center * up.factors
    colors = colormaps["Blues_r"](np.linspace(0.1, 1, 9))
    filled = ax.contourf(*grid, values, [0, 0.5, 1, 2, 4, 8, 16, 32, 64], colors=colors, extend="max")
    ax.figure.colorbar(filled, ax=ax, format="%g", label=f"{criterion}, nats above the minimum")
    ax.plot(across.center, up.center, "X", color="C1", markeredgecolor="white", markersize=9, label="fitted")
    ax.set(xscale="log", yscale="log", xlabel=across.label, ylabel=up.label)
    legend_above(ax)
    return ax


def _training_criterion(fit: Fit) -> tuple[str, Callable[[Component], float]]:
    """Return the name of what the optimizer descended, and its value at a step."""
    name = METHODS[fit.method].criterion
    if name != "validation":
        return f"training: {_LABELS[name]}", lambda step: step.condition().value(name)
    options = {key: value for key, value in fit.options.items() if key in ("fraction", "criterion")}
    objective = held_out_objective(fit.estimate.problem, Run(fit.seed), **options)

    def per_row(step: Component) -> float:
        nats = objective.value(step.u) / len(objective.held)
        return float(np.exp(2 * nats)) if objective.criterion == "mse" else nats

    return f"validation rows: {objective.criterion.upper()}", per_row


def optimization(fit: Fit, X: Any, y: Any, *, metric: str = "mse", ax: Axes | None = None) -> Axes:
    """Plot the training criterion against held-out error, along the optimizer's steps.

    Over-fitting shows as a criterion that keeps falling while the held-out error rises.

    Parameters
    ----------
    fit : Fit
        For "nuts" and "laplace", the steps are those of the search for the mode.
    X, y : array_like or table
        Held-out rows.
    metric : {"mse", "nlpd"}, default "mse"
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
        The criterion's. The held-out error is on its twin, at the right.
    """
    require_fit(fit)
    check_choice("metric", metric, ("mse", "nlpd"))
    if not fit.estimate.optima:
        raise ValueError(f"{fit.method!r} runs no optimizer, so there are no steps to plot.")
    process, prior, steps = fit.process, fit.estimate.problem.prior, fit.estimate.optima[0].steps
    label, criterion = _training_criterion(fit)
    shown = np.unique(np.linspace(0, len(steps) - 1, 80).round().astype(int))
    values, errors = [], []
    for u in steps[shown]:
        component = Component(1.0, process, prior.theta(u), u, keep=True)
        # Where the mean of y needs no noise, none is asked for: a model with one per row has none to give.
        noisy = metric == "nlpd" or not process.likelihood.linear
        error, log_density = Ensemble([component]).held_out(X, y, noisy)[:2]
        errors.append(np.mean(error**2 if metric == "mse" else -log_density))
        values.append(criterion(component))
    ax = axes(ax)
    twin = ax.twinx()
    ax.plot(shown, values, ".-", color="C0")
    twin.plot(shown, errors, ".-", color="C1")
    ax.set_xlabel("step of the optimizer")
    ax.set_ylabel(label, color="C0")
    twin.set_ylabel(f"held out: {metric.upper()}", color="C1")
    return ax
