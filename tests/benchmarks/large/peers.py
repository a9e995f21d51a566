"""Sparse regression at equal k against pm.gp.MarginalApprox and GPyTorch's SGPR.

python -m tests.benchmarks.large.peers [table] [basis points] [names to run...]

All fit an ARD Matérn-5/2 kernel by the variational bound, in double precision, from one start, on
standardized fold 0, and are timed from the arrays to the test predictions, without imports.
PyMC fixes k-means points and runs find_MAP; GPyTorch moves its points too, in 100 Adam steps, and learns a
constant mean, as our "level" runs do. Each run imports only its own library, so environments can differ.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np


def load(name):
    """Return the training X and y, then the test X and y, with y in its standard deviations."""
    folder = Path(os.environ["BAYESGP_TEST_DATA"], "large")
    table = np.loadtxt(folder / f"{name}.csv.gz", delimiter=",", skiprows=1)
    test = np.loadtxt(folder / f"{name}_folds.csv", delimiter=",", skiprows=1, ndmin=2)[:, -1] == 0
    X, y = table[:, :-1], table[:, -1] / table[~test, -1].std()
    X = X[:, np.ptp(X[~test], axis=0) > 0]
    return X[~test], y[~test], X[test], y[test]


def standardized(name):
    """Return what `load` does, with X in its standard deviations and both centered."""
    X, y, X_test, y_test = load(name)
    center, scale = X.mean(axis=0), X.std(axis=0)
    return (X - center) / scale, y - y.mean(), (X_test - center) / scale, y_test - y.mean()


def with_bayesgp(level=False, **settings):
    import pymc as pm

    from bayesgp import Marginal, fit, kernels, solvers

    def run(X, y, X_test, size):
        with pm.Model() as model:
            kernel = kernels.Matern(
                pm.LogNormal("lengthscale", 1, 1, shape=X.shape[1]), pm.LogNormal("amplitude")
            )
            mean, solver = pm.Normal("level") if level else 0.0, solvers.Sparse(size, **settings)
            Marginal("y", X, y, kernel=kernel, noise=pm.LogNormal("noise"), mean=mean, solver=solver)
        found = fit(model, "ml", seed=0, starts=1, progressbar=False)
        return found.predict(X_test)["mean"].values, found.criteria["nle"]

    return run


def with_pymc():
    import pymc as pm

    def run(X, y, X_test, size):
        points, width = pm.gp.util.kmeans_inducing_points(size, X, iter=1, seed=0), X.shape[1]
        with pm.Model():
            lengthscale = pm.LogNormal("lengthscale", 1, 3, shape=width, initval=np.full(width, 3.0))
            amplitude, noise = (pm.LogNormal(name, 0, 3, initval=1.0) for name in ("amplitude", "noise"))
            cov = amplitude**2 * pm.gp.cov.Matern52(width, lengthscale)
            gp = pm.gp.MarginalApprox(cov_func=cov, approx="VFE")
            gp.marginal_likelihood("y", X=X, Xu=points, y=y, sigma=noise)
            return gp.predict(X_test, point=pm.find_MAP(progressbar=False), diag=True)[0], np.nan

    return run


def with_gpytorch():
    import gpytorch
    import torch

    class SGPR(gpytorch.models.ExactGP):
        def __init__(self, X, y, size):
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            base = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1]))
            base.base_kernel.lengthscale = 3.0
            start = X[np.random.default_rng(0).choice(len(X), size, replace=False)].clone()
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.InducingPointKernel(base, start, self.likelihood)

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    def run(X, y, X_test, size):
        X, y, X_test = map(torch.tensor, (X, y, X_test))
        model = SGPR(X, y, size).double()
        bound = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(100):
            optimizer.zero_grad()
            (-bound(model(X), y)).backward()
            optimizer.step()
        with torch.no_grad():
            nle = -len(y) * float(bound(model(X), y))
            return model.eval()(X_test).mean.numpy(), nle

    return run


RUNNERS = {
    "pymc": with_pymc,
    "gpytorch": with_gpytorch,
    "greedy": partial(with_bayesgp, basis="greedy"),
    "greedy-level": partial(with_bayesgp, level=True, basis="greedy"),
    **{f"optimized-{n}": partial(with_bayesgp, basis="optimized", steps=n) for n in (100, 200)},
    **{f"level-{n}": partial(with_bayesgp, level=True, basis="optimized", steps=n) for n in (100, 200)},
}


def main(name="kin40k", size=256, *chosen):
    *data, y_test = standardized(name)
    peers = []
    for runner in chosen or RUNNERS:
        run, cpu = RUNNERS[runner](), time.process_time()
        mean, nle = run(*data, int(size))
        cpu, ratio = time.process_time() - cpu, ""
        if runner in ("pymc", "gpytorch"):
            peers.append(cpu)
        elif peers:
            ratio = f", {cpu / min(peers):.2f} of the faster peer's time"
        rmse = np.sqrt(np.mean((mean - y_test) ** 2))
        print(f"{runner:>13}: RMSE {rmse:.4f}, nle {nle:.0f}, {cpu:.1f} s CPU{ratio}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
