"""The slopes of a linear mean, for `Fit.coefficients`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesgp._checks import check_fraction
from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.averaging.stack import require_fitted
from bayesgp.explain.contrasts import Setting, difference, summarized
from bayesgp.explain.inference import DRAWS, for_inference, slopes_of
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.members import conditioned, mixture, thinned
from bayesgp.fits.ensemble import Ensemble
from bayesgp.fits.predictor import Predictor
from bayesgp.likelihoods.links import IDENTITY, LOG, LOGIT, OTHER, PROBIT
from bayesgp.model.numeric.process import Process

#: The step of an average slope, in standard deviations of its input.
_STEP = 0.01


def coefficients(predictor: Predictor, prob: float) -> pd.DataFrame:
    """Do the work of `Predictor.coefficients`."""
    check_fraction("prob", prob)
    fitted = require_fitted(predictor)
    ensemble, inputs = fitted.ensemble, Inputs(fitted.ensemble)
    sloped = {p: slopes_of(first).any(axis=1) for p, (first, *_) in ensemble.members.items()}
    having = {n: [marks[inputs.columns(p, n)].any() for p, marks in sloped.items()] for n in inputs.names}
    if not (names := [name for name in inputs.names if any(having[name])]):
        raise ValueError(
            "This fit has no slopes from gp_model(linear=[columns]) or mean='linear'. For any input's effect "
            "use bg.contrast, and for the variables of your own model, summary()."
        )
    labels, steps, pairs = zip(*(each for name in names for each in _changes(inputs, name)), strict=True)
    shared = all(all(having[name]) for name in names) and ensemble.on_one_scale()[1] > 1 - 1e-9
    ensemble, unit = for_inference(fitted, inputs.spellings(names)), inputs.data.target
    if shared and not any(_is_bent(process, marks) for process, marks in sloped.items()):
        table, likelihood = _on_the_scale_of_f(ensemble, pairs, prob), fitted.process.likelihood
        unit += f"={inputs.data.classes[-1]}" if len(inputs.data.classes) == 2 else ""
        odds = f"a higher {unit}" if likelihood.ordered else unit
        known = {IDENTITY: unit, LOG: f"log {unit}", PROBIT: f"probit of {unit}"}
        known[OTHER if likelihood.ordered else LOGIT] = f"log odds of {odds}"
        unit = known.get(likelihood.g, f"latent {unit}")
    else:
        found = (difference(ensemble, pair) for pair in pairs)
        table = pd.concat([summarized(each, prob).assign(mean=mean) for mean, each in found])
    table.iloc[:, :-1] /= np.c_[list(steps)]
    return table.set_axis(pd.Index(labels, name="input")).rename_axis(columns=f"change in {unit}")


def _is_bent(process: Process, sloped: np.ndarray) -> bool:
    """Whether a slope of f would mislead: under a learned power, or if inputs move the zeros too."""
    bending = any(slot.role is Role.POWER or slot.name == "zero_weights" for slot in process.slots)
    return bending or any(sloped[list(process.warp.columns)])


def _changes(inputs: Inputs, name: str) -> Iterator[tuple[str, float, tuple[Setting, Setting]]]:
    """Yield each coefficient's label, and a step in its input with the two settings that span it."""
    numbers, levels = inputs.numbers(name), inputs.column(name).levels

    def settings(*ends: Array | float) -> tuple[Setting, Setting]:
        a, b = (inputs.values(name, end + 0 * numbers) for end in ends)
        return {name: a}, {name: b}

    for code, level in enumerate(levels[1:], 1):
        yield f"{name}={level} vs {levels[0]}", 1.0, settings(np.array(code), np.array(0))
    if not levels and len(np.unique(numbers)) == 2:
        yield name, float(np.ptp(numbers)), settings(numbers.max(), numbers.min())
    elif not levels:
        step = _STEP * float(numbers.std())
        yield name, step, settings(numbers + step / 2, numbers - step / 2)


def _on_the_scale_of_f(
    ensemble: Ensemble, pairs: tuple[tuple[Setting, Setting], ...], prob: float
) -> pd.DataFrame:
    """Summarize how much the slopes change f between each pair of settings."""
    inputs, found = Inputs(ensemble), []
    moves = {process: np.zeros((len(pairs), process.X.shape[1])) for process in ensemble.members}
    for process, move in moves.items():
        for row, (a, b) in zip(move, pairs, strict=True):
            (name,) = a
            ends = [inputs.encode(process, name, setting[name][:1])[0] for setting in (a, b)]
            row[inputs.columns(process, name)] = ends[0] - ends[1]
    for member in conditioned(thinned(ensemble, 1e8 * max(p.seconds for p in moves), *DRAWS)):
        process, theta = member.process, member.component.theta
        change, mean, covariance = moves[process] @ slopes_of(member.component), np.empty(0), np.empty((0, 0))
        if change.shape[1] > 1:
            mean, covariance = process.weights(theta, member.posterior)
        variance = ((change[:, 1:] @ covariance) * change[:, 1:]).sum(axis=1)
        found.append((member.weight, change @ np.r_[1.0, mean], variance))
    return summarized(mixture(*map(np.array, zip(*found, strict=True))), prob)
