"""One bound likelihood of every kind, with SciPy's version of its law given f."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayesgp.likelihoods import (
    Bernoulli,
    Beta,
    Binomial,
    Gamma,
    Hurdle,
    NegativeBinomial,
    Ordinal,
    Poisson,
    StudentT,
    ZeroInflated,
)
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.transformed import BoxCox, Log, Logit


class Case(NamedTuple):
    likelihood: object
    #: (y, f) to the log density.
    log_density: object
    y: tuple


def _through(forward, slope, sd):
    return lambda y, f: stats.norm.logpdf(forward(y), f, sd) + np.log(slope(y))


def _box_cox(y):
    return 0.3 + ((y / np.exp(0.3)) ** 0.2 - 1) / 0.2


def _straightened(y):
    return np.where(y < 2, _box_cox(y), _box_cox(2) + (y - 2) * (2 / np.exp(0.3)) ** 0.2 / 2)


def _negative_binomial(y, f):
    return stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + np.exp(f)))


def _gamma(y, f):
    return stats.gamma.logpdf(y, 3.0, scale=np.exp(f) / 3.0)


def _beta(y, f):
    return stats.beta.logpdf(y, 15 * special.expit(f), 15 * special.expit(-f))


def _zero_inflated(y, f):
    return np.log(0.3 * (y == 0) + 0.7 * np.exp(_negative_binomial(y, f)))


def _ordinal(y, f):
    cuts, k = np.array([-np.inf, -1.0, 0.2, 2.5, np.inf]), np.searchsorted(STARS, y)
    return np.log(stats.logistic.cdf(cuts[k + 1], f) - stats.logistic.cdf(cuts[k], f))


STARS, _ROW = (-1, 0.5, 2, 5), np.zeros((1, 1))
CASES = {
    "gaussian": Case(Gaussian(0.4), lambda y, f: stats.norm.logpdf(y, f, 0.4), (-0.5, 0.3, 1.9)),
    "log": Case(
        Log(Gaussian(0.4)), lambda y, f: stats.lognorm.logpdf(y, 0.4, scale=np.exp(f)), (0.2, 1.1, 6)
    ),
    "logit": Case(
        Logit(Gaussian(0.4)), _through(special.logit, lambda y: 1 / (y - y * y), 0.4), (0.1, 0.6, 0.93)
    ),
    "box-cox": Case(
        BoxCox(Gaussian(0.4), 0.2, 0.3),
        _through(_box_cox, lambda y: (y / np.exp(0.3)) ** 0.2 / y, 0.4),
        (0.2, 1.1, 6),
    ),
    "box-cox, past its ceiling": Case(
        BoxCox(Gaussian(0.4), 0.2, 0.3, 2.0),
        _through(_straightened, lambda y: (np.minimum(y, 2) / np.exp(0.3)) ** 0.2 / np.minimum(y, 2), 0.4),
        (0.2, 1.1, 4),
    ),
    "student-t": Case(StudentT(4.0, 0.5), lambda y, f: stats.t.logpdf(y, 4, f, 0.5), (-0.5, 0.3, 1.4)),
    "probit": Case(Bernoulli(), lambda y, f: stats.norm.logcdf((2 * y - 1) * f), (0, 1, 1)),
    "logistic": Case(Bernoulli("logit"), lambda y, f: special.log_expit((2 * y - 1) * f), (0, 1, 1)),
    "binomial": Case(Binomial(12), lambda y, f: stats.binom.logpmf(y, 12, special.expit(f)), (0, 5, 12)),
    "poisson": Case(Poisson(), lambda y, f: stats.poisson.logpmf(y, np.exp(f)), (0, 2, 11)),
    "negative-binomial": Case(NegativeBinomial(2.5), _negative_binomial, (0, 2, 11)),
    "gamma": Case(Gamma(3.0), _gamma, (0.2, 1.1, 6)),
    "beta": Case(Beta(15.0), _beta, (0.1, 0.6, 0.93)),
    "zero-inflated": Case(ZeroInflated(2.5, zeros=0.3).at(_ROW), _zero_inflated, (0, 0, 11)),
    "hurdle": Case(
        Hurdle(3.0, 0.3).at(_ROW),
        lambda y, f: np.where(y > 0, np.log(0.7) + _gamma(y, f), np.log(0.3)),
        (0, 1.1, 6),
    ),
    "ordinal": Case(Ordinal([-1.0, 0.2, 2.5]).for_classes(STARS), _ordinal, (-1, 2, 5)),
}
APPROXIMATED = ["student-t", "probit", "logistic", "binomial", "poisson", "negative-binomial"]
APPROXIMATED += ["gamma", "beta", "zero-inflated", "hurdle", "ordinal"]
