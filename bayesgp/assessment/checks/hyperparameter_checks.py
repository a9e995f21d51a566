"""Findings about the values of the hyperparameters."""

from collections.abc import Iterator

import numpy as np

from bayesgp._findings import Finding
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.fits.fit import Fit
from bayesgp.fits.naming import theta_names
from bayesgp.methods.rivals import distinct_optima
from bayesgp.optimize.geometry import Geometry

# Half the 95% point of χ² with one degree of freedom: a smaller loss of evidence means nothing.
_INDIFFERENT_NATS = 1.92
_COLLAPSED = 1e-3
_AFFORDABLE_SECONDS = 60.0


def hyperparameter_findings(fit: Fit) -> Iterator[Finding]:
    """Check the lengthscales, the noise and the optima."""
    geometry, theta = Geometry(fit.estimate.problem), fit.median_theta
    yield from _unidentified(fit, geometry, theta)
    noise = np.abs(theta[geometry.roles == "noise"]) / geometry.problem.scales.y_scale
    if len(noise) and noise.max() < _COLLAPSED:
        yield Finding(
            "collapsed-noise",
            f"The noise has collapsed to {noise.max():.0e} of y's standard deviation: the fit passes through "
            "every row.",
            "If y is noisy, use fit(model, 'map') or 'nuts', whose prior keeps the noise off zero. If it is "
            "not, fix it with gp_model(..., noise=0).",
            ("noise",),
        )
    if jitter := fit.draw_terms.jitter.max():
        yield Finding(
            "jitter",
            f"The covariance was singular, so a jitter of up to {jitter:.1e} was added to its diagonal. The "
            "criteria depend on that amount.",
            "Remove duplicate rows, or allow some noise with gp_model(..., noise=).",
        )
    if fit.is_point and fit.estimate.optima and "loo" in fit.process.gives:
        yield from _rivals(fit)


def _unidentified(fit: Fit, geometry: Geometry, theta: Array) -> Iterator[Finding]:
    names, process = np.array(theta_names(fit), dtype=str), fit.process
    learned = (geometry.roles == "lengthscale") & geometry.drives.any(axis=0)
    # The lengthscales that one parameter moves together: a category's, or all of an isotropic kernel's.
    sets = {tuple(row & learned) for row in geometry.drives[geometry.direct] if (row & learned).any()}
    loose = learned & ~geometry.drives[geometry.direct].any(axis=0)
    members = [np.array(row) for row in sorted(sets, reverse=True)] + [
        names == n for n in dict.fromkeys(names[loose])
    ]
    probe = not fit.estimate.uses_prior and len(members) * geometry.problem.seconds < _AFFORDABLE_SECONDS

    def indifferent(entries: np.ndarray, factor: float) -> bool:
        try:
            moved = process.condition(np.where(entries, theta * factor, theta)).value("nle")
        except np.linalg.LinAlgError:
            return False
        return moved - fit.criteria["nle"] < _INDIFFERENT_NATS

    # An input's effect is about amplitude over lengthscale, and a smooth function can make both huge.
    relative = np.abs(theta / geometry.typical)
    endless = max(1e3, 100 * relative[geometry.roles == "amplitude"].max(initial=0.0))
    long, short = [], []
    for entries in members:
        if relative[entries].min() > endless or (probe and indifferent(entries, 1e4)):
            long += list(dict.fromkeys(names[entries].tolist()))
        elif probe and indifferent(entries, 1e-4):
            short += list(dict.fromkeys(names[entries].tolist()))
    if long:
        yield Finding(
            "unidentified",
            f"The data do not identify {listing(long, 8)}: an infinite value fits as well, so the input has "
            "no detectable effect and the number means nothing.",
            "Drop such inputs, or use the prior with fit(model, 'map') or 'nuts'.",
            tuple(long),
        )
    if short:
        yield Finding(
            "unidentified",
            f"The data do not identify {listing(short, 8)}: any shorter value fits as well, so rows that "
            "differ in the input tell nothing about each other.",
            "Use the prior, with fit(model, 'map') or 'nuts'.",
            tuple(short),
        )


def _rivals(fit: Fit) -> Iterator[Finding]:
    problem, process = fit.estimate.problem, fit.process
    best, *others = (optimum for optimum, _ in distinct_optima(fit.estimate))

    def residual(u: Array) -> Array:
        theta = problem.prior.theta(u)
        mean, variance, _ = process.condition(theta).cavities()
        return process.data.y - process.setting(theta).placed.moments(mean, variance)[0]

    close = [other for other in others if other.value - best.value < _INDIFFERENT_NATS]
    reference = residual(best.u) if close else np.empty(0)
    # A rival matters only if it tells another story.
    gaps = [
        o.value - best.value
        for o in close
        if np.linalg.norm(residual(o.u) - reference) > np.linalg.norm(reference) / 3
    ]
    if gaps:
        yield Finding(
            "rival-optima",
            f"Another optimum is only {min(gaps):.2f} nats worse and predicts differently, so the choice "
            "between them is close to arbitrary.",
            "See .optima. Average over them with fit(model, 'nuts'), or settle it with a prior.",
        )
