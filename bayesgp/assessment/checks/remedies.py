"""What repairs a fault, given the likelihood that the model already has."""

import numpy as np

from bayesgp._findings import Advice, Option
from bayesgp._slots import Role
from bayesgp.fits.suitability import is_scale
from bayesgp.likelihoods.amounts import Beta, Gamma
from bayesgp.model.numeric.process import Process


def has_slot(process: Process, role: Role) -> bool:
    """Whether the model has a parameter of this kind."""
    return any(slot.role is role for slot in process.slots)


def has_density(process: Process) -> np.ndarray:
    """Mark the rows that count with a density, and not with a probability as a count or a bound does."""
    return (process.likelihood.before(process.data.y) == process.data.y) & (process.data.bounds == 0)


def _or_transform(process: Process) -> str:
    y = process.data.y
    if not process.likelihood.linear or y.min() <= 0:
        return ""
    transform, likelihood = ("logit", "beta") if y.max() < 1 else ("box-cox", "gamma")
    return Advice(", or {} or {}", Option(transform=transform), Option(likelihood=likelihood))


def for_tails(process: Process) -> str:
    """Say what allows for values far from their predictions."""
    likelihood, student_t = process.likelihood.uncensored, Option(likelihood="student-t")
    if likelihood.conjugate and likelihood.linear:
        return Advice("use {}{}", student_t, _or_transform(process))
    if likelihood.conjugate:
        # Heavy tails in place of the transform would lose what it has repaired.
        scale = "logit" if likelihood.bounded else "logarithm"
        return Advice("take the {} of y yourself, and fit that with {} and no transform", scale, student_t)
    other_cause = Advice("add the input that sets such rows apart, or try {}", Option(kernel="matern12"))
    if has_slot(process, Role.DEGREES):
        heavier = "allow heavier tails with gp_model(..., likelihood=bg.likelihoods.StudentT(nu=1))"
        return Advice(heavier, other_cause, shell="{}")
    if type(likelihood) in (Gamma, Beta):
        return Advice(
            "try {}, or {}", Option(transform="logit" if likelihood.bounded else "box-cox"), other_cause
        )
    if not likelihood.discrete or likelihood.classifies or has_slot(process, Role.DISPERSION):
        return other_cause
    if likelihood.bounded:
        offsets = (
            "give each row an offset of its own: add a column 'row' that numbers the rows, and fit "
            "gp_model(..., kernel=bg.kernels.Matern() + bg.kernels.Group(columns='row'))"
        )
        return Advice(offsets, other_cause, shell="{}")
    return for_counts(process, "negative-binomial", "NegativeBinomial")


def for_counts(process: Process, name: str, constructor: str) -> str:
    """Name another likelihood of counts, with the exposure that the model has."""
    if column := process.likelihood.column:
        exposed = "use gp_model(..., likelihood=bg.likelihoods.{1}(exposure={2!r}))"
        return Advice(exposed, Option(likelihood=name), constructor, column, shell="use {}")
    return Advice("use {}", Option(likelihood=name))


def for_narrow_spread(process: Process) -> str:
    """Say what allows for values that lie closer to their predictions than the likelihood expects."""
    if process.likelihood.discrete and not process.likelihood.classifies and is_scale(process.data.y):
        return Advice("use {}, which lets y's few values have any shares", Option(likelihood="ordinal"))
    return for_tails(process)


def for_spread(process: Process) -> str:
    """Say what allows for noise that varies."""
    if has_slot(process, Role.SHARE):
        return Advice(
            "Add the input that sets the noise, or fit the rows above zero with {}.", Option(noise="varying")
        )
    if has_slot(process, Role.WEIGHTS) or "noise" in process.functions:
        flexible = "Give bg.Marginal(..., noise=lambda X: ...) a more flexible function{}."
        return Advice(flexible, _or_transform(process), shell="Add the input that sets the noise{}.")
    instead = "" if process.likelihood.uncensored.conjugate else " with the Gaussian likelihood"
    return Advice("Use {}{}{}.", Option(noise="varying"), instead, _or_transform(process))
