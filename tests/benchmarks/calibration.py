"""Simulation-based calibration of NUTS under the default prior (Talts et al., 2018)."""

import argparse

import numpy as np
import pymc as pm
from scipy import stats

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.model.tracing.prior_draws import draw_prior
from tests.benchmarks.tables import collect

X = np.random.default_rng(0).uniform(size=(15, 3))
KEPT = 39


def model_of(y):
    """The default prior on a fixed scale: one that followed each simulated y would not be its generator."""
    prior, unit = bg.priors.Shrinkage(), [-1.0, 1.0]
    with pm.Model() as model:
        kernel = bg.kernels.Matern(prior.lengthscale("ls", X), prior.amplitude("eta", unit))
        bg.Marginal("y", X, y, kernel=kernel, noise=prior.noise("sigma", unit))
    return model


def ranks(seed, truth, surrogate):
    truth, rng = np.array(truth), np.random.default_rng([1, seed])
    covariance = bg.kernels.Matern(truth[:3], truth[3])(X) + truth[4] ** 2 * np.eye(len(X))
    y = rng.multivariate_normal(np.zeros(len(X)), covariance)
    fit = bg.fit(model_of(y), seed=seed, chains=1, draws=KEPT * 8, cores=1, surrogate=surrogate)
    posterior = fit.idata.posterior
    draws = np.column_stack([posterior[name].values[0, ::8] for name in ("ls", "eta", "sigma")])
    # The evidence depends on the data, so it exposes a sampler that returns the prior.
    nle = [
        bg.criteria(X, y, kernel=bg.kernels.Matern(v[:3], v[3]), noise=v[4])["nle"] for v in (truth, *draws)
    ]
    counts = [*(draws < truth).sum(axis=0), np.sum(np.array(nle[1:]) < nle[0])]
    found = dict(zip(("ls0", "ls1", "ls2", "eta", "sigma", "nle"), map(int, counts), strict=True))
    return found | {"surrogate": "Route: a surrogate" in repr(fit)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--surrogate", action="store_true")
    parser.add_argument("--log")
    args = parser.parse_args()
    model = model_of(X[:, 0])
    prior = read_model(model).prior
    truths = [prior.theta(u) for u in draw_prior(model, prior, args.simulations, np.random.default_rng(0))]
    results = collect(
        lambda seed: ranks(seed, truths[seed], args.surrogate),
        [(seed,) for seed in range(len(truths))],
        args.log,
    )
    print(f"{results.pop('surrogate').sum()} of {len(results)} fits used a surrogate")
    for name, column in results.items():
        counts = np.bincount(column // 4, minlength=10)
        print(f"{name:6} {counts} uniformity p = {stats.chisquare(counts).pvalue:.3f}")
