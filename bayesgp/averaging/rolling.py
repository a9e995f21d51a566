"""Predicting later training rows from earlier ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.latent.corrections import corrected_moments
from bayesgp.methods.procedure import Member
from bayesgp.model.numeric.process import Process
from bayesgp.series.schedule import Schedule
from bayesgp.solvers.threads import spans

# Each origin costs a factorization for each draw, so it takes this many of them, other ones every time.
_DRAWS = 50


def forecast(members: Sequence[Member], schedule: Schedule, origin: int, run: Run) -> Predictive:
    """Predict the rows ahead of an origin from those before it, with the members' hyperparameters."""
    parts = []
    for weight, whole, fitted in (member for member in members if member.weight > 0):
        rng, whole = run.rng("forecast origins", origin), whole.like(fitted.problem.process)
        thetas = [fitted.problem.prior.theta(u) for u in rng.permutation(np.concatenate(fitted.u))[:_DRAWS]]
        past, future = whole.select(schedule.before(origin)), whole.select(schedule.ahead(origin))
        with blas_threads(past.seconds):
            if len(past.X) != len(fitted.problem.process.X):
                # A basis from the fit's own rows would miss the latest ones, which matter most.
                past = replace(past, solver=past.solver.prepare(*past.arguments(thetas[0]), rng))
            parts.append(_predict(past, future, thetas).weighed(weight))
    return Predictive(parts)


def _predict(past: Process, future: Process, thetas: list[Array]) -> Part:
    """Predict training rows, whose own mean and noise are known even where those of new rows are not."""
    near, moments, likelihoods = None, [], []
    blocks = spans(len(future.X), max(2**20 // len(past.X), 256))
    for theta in thetas:
        near, setting = past.condition(theta, near), future.setting(theta)
        mean, variance = np.hstack([near.function.predict(setting.X[block]) for block in blocks])
        mean, variance = mean + setting.mean, variance + setting.nugget
        corrected = corrected_moments(past.setting(theta), near, setting.X, mean, variance)
        moments.append((mean, variance, *corrected))
        likelihoods.append(setting.placed)
    mean, variance, *corrections = np.swapaxes(moments, 0, 1)
    return Part.of(1 / len(thetas), mean, variance, likelihoods, *corrections)
