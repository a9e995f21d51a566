"""What repairs a fault, given the likelihood that the model already has."""

from bayesgp._findings import Advice, Option
from bayesgp._slots import Role
from bayesgp.model.numeric.process import Process


def has_slot(process: Process, role: Role) -> bool:
    """Whether the model has a parameter of this kind."""
    return any(slot.role is role for slot in process.slots)


def _or_transform(process: Process) -> str:
    y = process.data.y
    if not process.likelihood.linear or y.min() <= 0:
        return ""
    return Advice(", or {}", Option(transform="logit" if y.max() < 1 else "box-cox"))


def for_tails(process: Process) -> str:
    """Say what allows for values far from their predictions."""
    likelihood, student_t = process.likelihood, Option(likelihood="student-t")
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
    if not likelihood.discrete or likelihood.classifies or has_slot(process, Role.DISPERSION):
        return other_cause
    if likelihood.bounded:
        offsets = (
            "give each row an offset of its own: add a column 'row' that numbers the rows, and fit "
            "gp_model(..., kernel=bg.kernels.Matern() + bg.kernels.Group(columns='row'))"
        )
        return Advice(offsets, other_cause, shell="{}")
    wider = Option(likelihood="negative-binomial")
    if likelihood.column:
        exposed = "use gp_model(..., likelihood=bg.likelihoods.NegativeBinomial(exposure={1!r}))"
        return Advice(exposed, wider, likelihood.column, shell="use {}")
    return Advice("use {}", wider)


def for_spread(process: Process) -> str:
    """Say what allows for noise that varies."""
    if has_slot(process, Role.WEIGHTS) or "noise" in process.functions:
        flexible = "Give bg.Marginal(..., noise=lambda X: ...) a more flexible function{}."
        return Advice(flexible, _or_transform(process), shell="Add the input that sets the noise{}.")
    instead = "" if process.likelihood.conjugate else " with the Gaussian likelihood"
    return Advice("Use {}{}{}.", Option(noise="varying"), instead, _or_transform(process))
