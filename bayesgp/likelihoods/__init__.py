"""How y depends on the GP's function, for the ``likelihood=`` argument of `gp_model` and `Marginal`."""

from bayesgp.likelihoods.binomial import Bernoulli, Binomial
from bayesgp.likelihoods.counts import NegativeBinomial, Poisson
from bayesgp.likelihoods.student_t import StudentT

__all__ = ["Bernoulli", "Binomial", "NegativeBinomial", "Poisson", "StudentT"]
