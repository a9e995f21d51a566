"""The call that repairs a fault, given the likelihood that the model already has."""

from bayesgp.likelihoods import Binomial, NegativeBinomial, Poisson, StudentT
from bayesgp.likelihoods.base import Conjugate
from bayesgp.likelihoods.gaussian import Varying
from bayesgp.likelihoods.transformed import Logit, Transformed
from bayesgp.model.numeric.process import Process


def _or_transform(process: Process) -> str:
    y = process.data.y
    if isinstance(process.likelihood, Transformed) or y.min() <= 0:
        return ""
    return f", or with transform={'logit' if y.max() < 1 else 'box-cox'!r}"


def for_tails(process: Process) -> str:
    """Say what allows for values far from their predictions."""
    likelihood = process.likelihood
    if isinstance(likelihood, Poisson):
        if likelihood.column:
            wider = NegativeBinomial(exposure=likelihood.column)
            return f"fit gp_model(..., likelihood=bg.likelihoods.{wider!r})"
        return "fit gp_model(..., likelihood='negative-binomial')"
    if isinstance(likelihood, Transformed):
        # Heavy tails in place of the transform would lose what it has repaired.
        scale = "logit" if isinstance(likelihood, Logit) else "logarithm"
        return f"fit gp_model(..., likelihood='student-t') to the {scale} of y, with no transform"
    if isinstance(likelihood, Conjugate):
        return f"fit gp_model(..., likelihood='student-t'){_or_transform(process)}"
    if isinstance(likelihood, StudentT):
        return "allow heavier tails with gp_model(..., likelihood=bg.likelihoods.StudentT(nu=1))"
    if isinstance(likelihood, Binomial):
        return (
            "give each row an offset of its own: add a column 'row' that numbers the rows, and fit "
            "gp_model(..., kernel=bg.kernels.Matern() + bg.kernels.Group(columns='row'))"
        )
    return "add the input that sets such rows apart, or try gp_model(..., kernel='matern12')"


def for_spread(process: Process) -> str:
    """Say what allows for noise that varies."""
    likelihood = process.likelihood
    if isinstance(getattr(likelihood, "inner", likelihood), Varying) or "noise" in process.functions:
        return f"Give bg.Marginal(..., noise=lambda X: ...) a more flexible function{_or_transform(process)}"
    instead = "" if isinstance(likelihood, Conjugate) else " with the Gaussian likelihood"
    return f"Fit gp_model(..., noise='varying'){instead}{_or_transform(process)}"
