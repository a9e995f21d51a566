"""One evidence with its gradient, then test predictions: CG, the sparse solver and GPyTorch's exact GP.

python -m tests.benchmarks.large.iterative pol

All take the same ARD Matérn-5/2 kernel, in double precision, with hyperparameters found by the Vecchia
solver. GPyTorch holds several n×n matrices, so it and the exact solver run on a sample of the rows only.
GPyTorch has its defaults: 10 probes, a preconditioner of rank 15, and a tolerance of 1 (0.01 to predict).
"""

import resource
import sys
import time

import numpy as np

from tests.benchmarks.large.peers import standardized

SAMPLE = 6000


def fit(X, y):
    """Return the lengthscales, amplitude and noise."""
    import bayesgp as bg

    model = bg.gp_model(X[:SAMPLE], y[:SAMPLE], mean=0.0, solver="vecchia")
    return bg.fit(model, "map", seed=0, starts=1, progressbar=False).theta[0, 0]


def with_bayesgp(name, X, y, X_test, values):
    from bayesgp.kernels import Matern
    from bayesgp.solvers.choose import NAMED

    arguments = Matern(values[:-2], values[-2]), X, y, np.full(len(y), values[-1] ** 2)
    solver = NAMED[name].prepare(*arguments, np.random.default_rng(0))
    yield "prepare"
    gp = solver.condition(*arguments)
    gp.gradient("nle")
    yield f"nle {gp.nle():.1f} ± {gp.nle_se:.1f} and gradient, {getattr(gp, 'iterations', 0)} iterations"
    yield gp.mean(X_test)
    yield f"mean sd of f {np.sqrt(gp.predict(X_test)[1]).mean():.4f}"


def with_gpytorch(name, X, y, X_test, values):
    import gpytorch
    import torch

    class GP(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            self.kernel = gpytorch.kernels.ScaleKernel(
                gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            )

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    torch.manual_seed(0)
    X, y, X_test, values = map(torch.tensor, (X, y, X_test, values))
    model = GP().double()
    model.kernel.base_kernel.lengthscale, model.kernel.outputscale = values[:-2], values[-2] ** 2
    model.likelihood.noise = values[-1] ** 2
    yield "prepare"
    nle = -len(y) * gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)(model(X), y)
    nle.backward()
    yield f"nle {nle.item():.1f} and gradient"
    with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
        yield model.eval()(X_test).mean.numpy()


def main(table):
    X, y, X_test, y_test = standardized(table)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    values = fit(X, y)
    for rows, names in ((len(y), ("cg", "sparse")), (SAMPLE, ("exact", "cg", "sparse", "gpytorch"))):
        for name in names:
            runner, cpu = with_gpytorch if name == "gpytorch" else with_bayesgp, time.process_time()
            for step in runner(name, X[:rows], y[:rows], X_test, values):
                if not isinstance(step, str):
                    step = f"RMSE {np.sqrt(np.mean((step - y_test) ** 2)):.4f}"
                print(f"{rows:,} rows, {name}: {step}, {time.process_time() - cpu:.1f} s CPU", flush=True)
                cpu = time.process_time()
        print(f"peak so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
