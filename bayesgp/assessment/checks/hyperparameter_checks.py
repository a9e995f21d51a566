"""Findings about the values of the hyperparameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesgp._findings import Advice, Finding, Option
from bayesgp._slots import Role
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.assessment.checks import NOISE_FREE
from bayesgp.assessment.held_out import left_out_mean
from bayesgp.fits.fit import Fit
from bayesgp.fits.naming import theta_names
from bayesgp.likelihoods.categorical import indicators
from bayesgp.methods.rivals import distinct_optima
from bayesgp.optimize.geometry import Geometry

# Half the 95% point of χ² with one degree of freedom: a smaller loss of evidence means nothing.
_INDIFFERENT_NATS = 1.92
# All the probes of the lengthscales together may take this long.
_AFFORDABLE_SECONDS = 60.0


def hyperparameter_findings(fit: Fit) -> Iterator[Finding]:
    """Check the lengthscales, the noise and the optima."""
    geometry, theta = Geometry(fit.estimate.problem), fit.median_theta
    yield from _unidentified(fit, geometry, theta)
    noise = np.abs(theta[geometry.roles == Role.NOISE]) / geometry.problem.scales.y_scale
    if len(noise) and noise.max() < NOISE_FREE:
        yield Finding(
            "collapsed-noise",
            f"The noise has collapsed to {noise.max():.0e} of y's standard deviation: the fit passes through "
            "every row.",
            Advice(
                "If y is noisy, use {} or 'nuts', whose prior keeps the noise off zero. If it is not, fix it "
                "with {}.",
                Option(method="map"),
                Option(noise=0),
            ),
            ("noise",),
        )
    if jitter := fit.draw_terms.jitter.max():
        yield Finding(
            "jitter",
            f"The covariance was singular, so a jitter of up to {jitter:.1e} was added to its diagonal. The "
            "criteria depend on that amount.",
            "Remove duplicate rows, or allow some noise.",
        )
    if fit.is_point and fit.estimate.optima and "loo" in fit.process.gives:
        yield from _rivals(fit)


def _unidentified(fit: Fit, geometry: Geometry, theta: Array) -> Iterator[Finding]:
    names, process = np.array(theta_names(fit), dtype=str), fit.process
    learned = (geometry.roles == Role.LENGTHSCALE) & geometry.drives.any(axis=0)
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
    endless = max(1e3, 100 * relative[geometry.roles == Role.AMPLITUDE].max(initial=0.0))
    long, short = np.zeros((2, len(theta)), dtype=bool)
    for entries in members:
        if relative[entries].min() > endless or (probe and indifferent(entries, 1e4)):
            long |= entries
        elif probe and indifferent(entries, 1e-4):
            short |= entries
    needed = (
        long & _acts_otherwise(fit, geometry, np.where(long, 1e50 * theta, theta)) if long.any() else long
    )
    endless_fits = "an infinite value fits as well, so the number means nothing"
    for entries, why, remedy in (
        (
            long & ~needed,
            f"{endless_fits}, and the input has no detectable effect",
            "Drop such inputs, or use",
        ),
        (needed, f"{endless_fits}. The input acts through another part of the model", "Keep it, and use"),
        (short, "any shorter value fits as well, so rows that differ in it are unrelated", "Use"),
    ):
        if found := tuple(dict.fromkeys(names[entries].tolist())):
            advice = Advice("{} the prior, with {} or 'nuts'.", remedy, Option(method="map"))
            yield Finding(
                "unidentified", f"The data do not identify {listing(found, 8)}: {why}.", advice, found
            )


def _acts_otherwise(fit: Fit, geometry: Geometry, theta: Array) -> np.ndarray:
    """Mark the lengthscales of inputs on which the mean, the kernel or the noise still depends at θ."""
    process, u, owner = fit.process, fit.estimate.u[0, 0], fit.process.data.encoder.owner
    kernel, X = process.unpack(theta).kernel, process.data.X

    def parts(X: Array) -> list[Any]:
        likelihood = process.new_likelihood(X, theta, u)
        noise = likelihood.given(process.data.known).sites(process.data.y).variance if likelihood else 0.0
        return [process.mean_at(X, theta, u), kernel.block(process.inputs(X), process.X[:10])[0], noise]

    def acts(position: int) -> bool:
        shuffled = np.where(owner == position, np.random.default_rng(0).permutation(X), X)
        try:
            return not all(
                np.allclose(a, b, 1e-12, 0) for a, b in zip(parts(X), parts(shuffled), strict=True)
            )
        except ValueError:
            # A mean that is known only at the training rows may use any input.
            return True

    acting, marks = (
        np.array([acts(j) for j in range(owner.max() + 1)])[owner],
        np.zeros(len(theta), dtype=bool),
    )
    for slot, span in geometry.slots:
        if slot.role is Role.LENGTHSCALE:
            own = acting[list(slot.columns or range(len(owner)))]
            marks[span] = own if np.size(slot.value) > 1 else own.any()
    return marks


def _rivals(fit: Fit) -> Iterator[Finding]:
    problem, process = fit.estimate.problem, fit.process
    best, *others = (optimum for optimum, _ in distinct_optima(fit.estimate))

    def residual(u: Array) -> Array:
        mean, y = left_out_mean(process, problem.prior.theta(u)), process.data.y
        return (indicators(y, mean.shape[1]) if process.likelihood.nominal else y) - mean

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
            Advice("Average over them with {}, or settle it with a prior.", Option(method="nuts")),
        )
