"""The three-parameter model integrated on a grid, with none of the library's algebra."""

from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

import bayesgp as bg
from tests.helpers import LOG_CENTERS, base_data, three_parameter_model

X, y = base_data(16, seed=0)
x = X[:, 0]
GRID = np.array(list(product(*[np.linspace(-3, 3, 25)] * 3))) + list(LOG_CENTERS.values())


def _condition(train, new):
    """At every grid point: the log posterior given the training rows, and the predictive moments at `new`."""
    ls, eta, sigma = np.exp(GRID).T[:, :, None, None]

    def covariance(a, b):
        return eta**2 * np.exp(-0.5 * (a[:, None] - b) ** 2 / ls**2)

    K = covariance(x[train], x[train]) + sigma**2 * np.eye(len(train))
    cross, P = covariance(new, x[train]), np.linalg.inv(K)
    log_evidence = -0.5 * (P @ y[train] @ y[train] + np.linalg.slogdet(K)[1] + len(train) * np.log(2 * np.pi))
    log_prior = stats.norm(list(LOG_CENTERS.values()), 0.7).logpdf(GRID).sum(axis=1)
    variance = (eta**2 + sigma**2)[:, 0] - (cross @ P * cross).sum(axis=2)
    return log_evidence + log_prior, cross @ P @ y[train], np.sqrt(variance)


def log_evidence(train):
    return logsumexp(_condition(train, x[:1])[0])


@cache
def exact():
    new = np.array([0.1, 0.55, 1.3])
    log_posterior, mean, sd = _condition(np.arange(len(y)), new)
    elpd, pit = [], []
    for i in range(len(y)):
        log_weights, m, s = _condition(np.delete(np.arange(len(y)), i), x[[i]])
        elpd.append(np.log(softmax(log_weights) @ stats.norm(m, s).pdf(y[i])[:, 0]))
        pit.append(softmax(log_weights) @ stats.norm(m, s).cdf(y[i])[:, 0])
    weights = softmax(log_posterior)
    return SimpleNamespace(weights=weights, new=new, mean=mean, sd=sd, elpd=np.array(elpd), pit=np.array(pit))


@cache
def fitted(method):
    return bg.fit(three_parameter_model(x, y), method, seed=0, cores=1)
