"""From a user's ``likelihood=``, ``transform=`` and ``noise=`` arguments to a likelihood."""

from typing import Any

from bayesgp._checks import check_choice
from bayesgp.likelihoods.amounts import Beta, Gamma
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.binomial import Bernoulli
from bayesgp.likelihoods.categorical import Categorical
from bayesgp.likelihoods.counts import NegativeBinomial, Poisson
from bayesgp.likelihoods.gaussian import Gaussian, Varying
from bayesgp.likelihoods.ordinal import Ordinal
from bayesgp.likelihoods.student_t import StudentT
from bayesgp.likelihoods.transformed import BoxCox, Log, Logit
from bayesgp.likelihoods.zeros import Hurdle, ZeroInflated

NAMED: dict[str, Likelihood] = {
    "gaussian": Gaussian(),
    "student-t": StudentT(),
    "bernoulli": Bernoulli(),
    "poisson": Poisson(),
    "negative-binomial": NegativeBinomial(),
    "zero-inflated": ZeroInflated(),
    "gamma": Gamma(),
    "hurdle": Hurdle(),
    "beta": Beta(),
    "ordinal": Ordinal(),
    "categorical": Categorical(),
}
TRANSFORMS = {transform.name: transform for transform in (Log, Logit, BoxCox)}


def choose_likelihood(
    likelihood: str | Likelihood, transform: str | None = None, noise: Any = None
) -> Likelihood:
    """Look a likelihood up by name, and give the Gaussian its noise and transform."""
    if not isinstance(likelihood, Likelihood):
        if isinstance(likelihood, str) and likelihood == "binomial":
            raise ValueError("The binomial needs its trials: likelihood=bg.likelihoods.Binomial(trials='n').")
        check_choice("likelihood", likelihood, NAMED)
        likelihood = NAMED[likelihood]
    if not isinstance(likelihood, Gaussian):
        for name, value in (("transform", transform), ("noise", noise)):
            if value is not None:
                own = " StudentT takes scale=." if name == "noise" and type(likelihood) is StudentT else ""
                raise ValueError(
                    f"{name}= needs the Gaussian likelihood, not the {likelihood.describe()}, so leave one "
                    f"of the two out.{own}"
                )
        return likelihood
    if isinstance(noise, str):
        check_choice("noise", noise, ("varying",))
    normal = Varying() if isinstance(noise, str) else Gaussian(noise)
    if transform is None:
        return normal
    check_choice("transform", transform, TRANSFORMS)
    return TRANSFORMS[transform](normal)
