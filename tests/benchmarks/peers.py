"""One zero-mean ARD model in each library, from one starting point.

Each class has `evaluate`, which takes the gradient too, and `optimize`. Both return −log evidence.
"""

import numpy as np
from scipy.optimize import minimize

NOISE = 0.3


def pymc_model(X, y, kernel, library):
    import pymc as pm

    width = X.shape[1]
    with pm.Model() as model:
        ls = pm.LogNormal("ls", np.log(width) / 2, 1.5, shape=width, initval=np.full(width, width**0.5))
        eta, sigma = pm.LogNormal("eta", 0, 1, initval=1.0), pm.LogNormal("sigma", -1.5, 1.25, initval=NOISE)
        if library == "bayesgp":
            import bayesgp as bg

            bg.Marginal(
                "y",
                X,
                y,
                kernel={"se": bg.kernels.SE, "matern52": bg.kernels.Matern}[kernel](ls, eta),
                noise=sigma,
            )
        else:
            cov = {"se": pm.gp.cov.ExpQuad, "matern52": pm.gp.cov.Matern52}[kernel](width, ls=ls)
            pm.gp.Marginal(cov_func=eta**2 * cov).marginal_likelihood("y", X, y, sigma=sigma)
    return model


class Ours:
    def __init__(self, X, y, kernel):
        from bayesgp.model.reading import read_model
        from bayesgp.optimize.objective import Objective

        self.model = pymc_model(X, y, kernel, "bayesgp")
        self.objective = Objective(read_model(self.model))

    def evaluate(self):
        return self.objective(self.objective.problem.prior.initial).value

    def optimize(self):
        import bayesgp as bg

        return bg.fit(self.model, "ml", starts=1, cores=1, progressbar=False).criteria["nle"]


class PyMC:
    """Compiled beforehand, which flatters it."""

    def __init__(self, X, y, kernel):
        import pytensor.tensor as pt

        model = pymc_model(X, y, kernel, "pm.gp")
        outputs = [-model.datalogp, *pt.grad(-model.datalogp, model.value_vars)]
        self.function = model.compile_fn(outputs, inputs=model.value_vars, point_fn=False)
        self.start = np.log([*np.full(X.shape[1], X.shape[1] ** 0.5), 1.0, NOISE])

    def objective(self, u):
        value, *gradient = self.function(u[:-2], u[-2], u[-1])
        return float(value), np.hstack(gradient)

    def evaluate(self):
        return self.objective(self.start)[0]

    def optimize(self):
        return minimize(self.objective, self.start, jac=True, method="L-BFGS-B").fun


class ScikitLearn:
    def __init__(self, X, y, kernel):
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

        ls = np.full(X.shape[1], X.shape[1] ** 0.5)
        self.kernel = ConstantKernel() * (RBF(ls) if kernel == "se" else Matern(ls, nu=2.5)) + WhiteKernel(
            NOISE**2
        )
        self.fit = lambda **options: GaussianProcessRegressor(self.kernel, **options).fit(X, y)
        self.fixed = self.fit(optimizer=None)

    def evaluate(self):
        return -self.fixed.log_marginal_likelihood(self.kernel.theta, eval_gradient=True, clone_kernel=False)[
            0
        ]

    def optimize(self):
        return -self.fit().log_marginal_likelihood_value_


class GPyModel:
    def __init__(self, X, y, kernel):
        import GPy

        kind, width = GPy.kern.RBF if kernel == "se" else GPy.kern.Matern52, X.shape[1]
        self.model = GPy.models.GPRegression(
            X, y[:, None], kind(width, lengthscale=width**0.5, ARD=True), noise_var=NOISE**2
        )
        self.start = self.model.optimizer_array.copy()

    def evaluate(self):
        return float(self.model._objective_grads(self.start)[0])

    def optimize(self):
        self.model.optimize(start=self.start.copy())
        return -float(self.model.log_likelihood())


class GPyTorch:
    """In doubles, by Cholesky, on log parameters, with SciPy's L-BFGS-B."""

    def __init__(self, X, y, kernel):
        import gpytorch
        import torch

        torch.set_num_threads(1)
        width, kind = (
            X.shape[1],
            gpytorch.kernels.RBFKernel if kernel == "se" else gpytorch.kernels.MaternKernel,
        )

        def logged():
            return gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)

        base = kind(ard_num_dims=width, lengthscale_constraint=logged())
        self.kernel = gpytorch.kernels.ScaleKernel(base, outputscale_constraint=logged()).double()
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=logged()).double()
        self.parameters = [base.raw_lengthscale, self.kernel.raw_outputscale, *self.likelihood.parameters()]
        self.X, self.y = torch.tensor(X), torch.tensor(y)
        self.start = np.log([*np.full(width, width**0.5), 1.0, NOISE**2])

    def objective(self, u):
        import gpytorch
        import torch

        torch.nn.utils.vector_to_parameters(torch.tensor(u), self.parameters)
        with gpytorch.settings.fast_computations(False, False, False):
            prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(self.y), self.kernel(self.X))
            value = -self.likelihood(prior).log_prob(self.y)
        return value.item(), np.hstack(
            [g.numpy().ravel() for g in torch.autograd.grad(value, self.parameters)]
        )

    def evaluate(self):
        return self.objective(self.start)[0]

    def optimize(self):
        return minimize(self.objective, self.start, jac=True, method="L-BFGS-B").fun


PEERS = {"pm.gp": PyMC, "scikit-learn": ScikitLearn, "GPy": GPyModel, "GPyTorch": GPyTorch}
