"""Predicting later training rows from earlier ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesgp._parallel.run import Run, blas_threads
from bayesgp._types import Array, Index
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.latent.corrections import corrected_moments
from bayesgp.methods.procedure import Member
from bayesgp.model.numeric.process import Process
from bayesgp.series.schedule import Schedule
from bayesgp.solvers.threads import spans

# Each draw costs a pass of the filter, or a factorization for each origin, which then takes other draws.
_DRAWS = 50


def forecasts(
    members: Sequence[Member], schedule: Schedule, origins: Index, run: Run
) -> Iterator[Predictive]:
    """Predict the rows ahead of each origin from those before it, with the members' hyperparameters."""
    by_member = [_parts(member, schedule, origins, run) for member in members if member.weight > 0]
    return (Predictive(parts) for parts in zip(*by_member, strict=True))


def _parts(member: Member, schedule: Schedule, origins: Index, run: Run) -> Iterator[Part]:
    weight, whole, fitted = member
    problem, whole = fitted.problem, fitted.on(whole)
    for origin in origins:
        rng = run.rng("forecast origins", origin)
        thetas = [problem.prior.theta(u) for u in rng.permutation(np.concatenate(fitted.u))[:_DRAWS]]
        # Under other likelihoods the later rows would move the sites of the earlier ones.
        if whole.solver.sequential and whole.likelihood.conjugate:
            yield from (part.weighed(weight) for part in _filter(whole, schedule, origins, thetas))
            return
        past, future = whole.select(schedule.before(origin)), whole.select(schedule.ahead(origin))
        with blas_threads(past.seconds):
            if len(past.X) != len(problem.process.X):
                # A basis from the fit's own rows would miss the latest ones, which matter most.
                past = replace(past, solver=past.solver.prepare(*past.arguments(thetas[0]), rng))
            part = _predict(past, future, thetas)
        yield part.weighed(weight)


def _filter(whole: Process, schedule: Schedule, origins: Index, thetas: list[Array]) -> Iterator[Part]:
    """Read the forecasts from all origins off one pass of the Kalman filter for each θ."""
    splits = [(schedule.before(i), schedule.ahead(i)) for i in origins]
    by_theta = [whole.solver.forecasts(*whole.arguments(theta), splits) for theta in thetas]
    for (_, ahead), found in zip(splits, zip(*by_theta, strict=True), strict=True):
        settings = list(map(whole.select(ahead).setting, thetas))
        mean, variance = np.swapaxes(found, 0, 1)
        mean += [np.broadcast_to(setting.mean, len(ahead)) for setting in settings]
        variance += [np.broadcast_to(setting.nugget, len(ahead)) for setting in settings]
        yield Part.of(1 / len(thetas), mean, variance, [each.placed for each in settings])


def _predict(past: Process, future: Process, thetas: list[Array]) -> Part:
    """Predict training rows, whose own mean and noise are known even where those of new rows are not."""
    near, moments, likelihoods = None, [], []
    for theta in thetas:
        near, setting = past.condition(theta, near), future.setting(theta)
        blocks = spans(len(future.X), max(near.function.batch(2**20), 256))
        mean, variance = np.hstack([near.function.predict(setting.X[block]) for block in blocks])
        mean, variance = mean + setting.mean, variance + setting.nugget
        corrected = corrected_moments(past.setting(theta), near, setting.X, mean, variance)
        moments.append((mean, variance, *corrected))
        likelihoods.append(setting.placed)
    mean, variance, *corrections = np.swapaxes(moments, 0, 1)
    return Part.of(1 / len(thetas), mean, variance, likelihoods, *corrections)
