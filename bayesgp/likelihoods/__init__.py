"""How y depends on the GP's function, for the ``likelihood=`` argument of `gp_model` and `Marginal`."""

from bayesgp.likelihoods.amounts import Beta, Gamma
from bayesgp.likelihoods.binomial import Bernoulli, Binomial
from bayesgp.likelihoods.categorical import Categorical
from bayesgp.likelihoods.counts import NegativeBinomial, Poisson
from bayesgp.likelihoods.ordinal import Ordinal
from bayesgp.likelihoods.student_t import StudentT
from bayesgp.likelihoods.zeros import Hurdle, ZeroInflated

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Gamma",
    "Hurdle",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "StudentT",
    "ZeroInflated",
]
