"""Sparse regression at equal k against pm.gp.MarginalApprox and GPyTorch's SGPR.

python -m tests.benchmarks.large_peers [table] [basis points] [names to run...]

All fit an ARD Matérn-5/2 kernel by the variational bound, in double precision, from one start, on
standardized fold 0, and are timed from the arrays to the test predictions, without imports.
PyMC fixes k-means points and runs find_MAP; GPyTorch moves its points too, in 100 Adam steps.
"""

import sys
import time
from functools import partial

import gpytorch
import numpy as np
import pymc as pm
import torch

import bayesgp as bg
from tests.benchmarks.large_accuracy import load


def with_bayesgp(X, y, X_test, size, **settings):
    model = bg.gp_model(X, y, solver=bg.solvers.Sparse(size, **settings))
    return bg.fit(model, "ml", seed=0, starts=1, progressbar=False).predict(X_test)["mean"].values


def with_pymc(X, y, X_test, size):
    points = pm.gp.util.kmeans_inducing_points(size, X, iter=1, seed=0)
    with pm.Model():
        lengthscale = pm.LogNormal("lengthscale", 1, 3, shape=X.shape[1], initval=np.full(X.shape[1], 3.0))
        amplitude, noise = (pm.LogNormal(name, 0, 3, initval=1.0) for name in ("amplitude", "noise"))
        cov = amplitude**2 * pm.gp.cov.Matern52(X.shape[1], lengthscale)
        gp = pm.gp.MarginalApprox(cov_func=cov, approx="VFE")
        gp.marginal_likelihood("y", X=X, Xu=points, y=y, sigma=noise)
        return gp.predict(X_test, point=pm.find_MAP(progressbar=False), diag=True)[0]


def with_gpytorch(X, y, X_test, size):
    X, y, X_test = map(torch.tensor, (X, y, X_test))
    likelihood = gpytorch.likelihoods.GaussianLikelihood()

    class SGPR(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, likelihood)
            base = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1]))
            base.base_kernel.lengthscale = 3.0
            start = X[np.random.default_rng(0).choice(len(X), size, replace=False)].clone()
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.InducingPointKernel(base, start, likelihood)

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    model = SGPR().double()
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        (-bound(model(X), y)).backward()
        optimizer.step()
    with torch.no_grad():
        return model.eval()(X_test).mean.numpy()


RUNNERS = {
    "pymc": with_pymc,
    "gpytorch": with_gpytorch,
    "greedy": partial(with_bayesgp, basis="greedy"),
    **{f"optimized-{n}": partial(with_bayesgp, basis="optimized", steps=n) for n in (25, 50, 200)},
}


def main(name="kin40k", size=256, *chosen):
    X, y, X_test, y_test = load(name)
    center, scale = X.mean(axis=0), X.std(axis=0)
    data = (X - center) / scale, y, (X_test - center) / scale
    _ = bg.fit, bg.gp_model  # They load on first use.
    peers = []
    for runner in chosen or RUNNERS:
        wall, cpu = time.perf_counter(), time.process_time()
        rmse = np.sqrt(np.mean((RUNNERS[runner](*data, int(size)) - y_test) ** 2))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        ratio = ""
        if runner in ("pymc", "gpytorch"):
            peers.append(wall)
        elif peers:
            ratio = f", {wall / min(peers):.2f} of the faster peer's time"
        print(f"{runner:>13}: RMSE {rmse:.4f}, {wall:.1f} s wall, {cpu:.1f} s CPU{ratio}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
