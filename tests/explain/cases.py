"""One table with a number, a category and a date, fitted in every way. Its last two columns are balanced."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
rows = np.arange(48)
X = pd.DataFrame(
    {
        "dose": rng.uniform(0, 10, 48),
        "site": np.array(["north", "south", "west"])[rows % 3],
        "day": pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(10 * (rows % 8), unit="D"),
        "size": rng.integers(2, 9, 48).astype(float),
    }
)
INPUTS = X.drop(columns="size")
F = (np.sin(X.dose / 2) * (1 + 0.5 * (X.site == "west")) + 0.6 * (X.site == "south") + rows % 8 / 8).values
Y = F + 0.25 * rng.normal(size=48)
COUNTS, SUCCESSES = (
    rng.poisson(X["size"] * np.exp(F)),
    rng.binomial(X["size"].astype(int), 1 / (1 + np.exp(-F))),
)


def written(y, X=INPUTS, **options):
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=k.Matern([4.0, 3.0, 120.0], 1.2), **options)
    return quick_fit(model)


def built(y, method="map", X=INPUTS, fit=None, **options):
    return quick_fit(bg.gp_model(X, y, **options), method, **fit or {})


CASES = {
    "gaussian": lambda: written(Y, noise=0.25),
    "own-mean": lambda: written(Y, noise=0.25, mean=lambda X: 0.02 * X[:, 0] ** 2),
    "sparse": lambda: written(Y, noise=0.25, solver=bg.solvers.Sparse(15)),
    "cg": lambda: written(Y, noise=0.25, solver="cg"),
    "student-t": lambda: written(Y, likelihood=bg.likelihoods.StudentT(4.0, 0.2)),
    "classes": lambda: written(np.where(Y > 0.8, "yes", "no"), likelihood="bernoulli"),
    "poisson": lambda: written(COUNTS, X, likelihood=bg.likelihoods.Poisson("size")),
    "binomial": lambda: written(SUCCESSES, X, likelihood=bg.likelihoods.Binomial("size")),
    "log": lambda: built(np.exp(Y), transform="log"),
    "box-cox": lambda: built(np.exp(Y), transform="box-cox", warp_inputs=True),
    "laplace": lambda: built(Y, "laplace", fit={"draws": 100}),
    "stack": lambda: bg.stack(
        {"log": fitted("log")[0], "fewer": built(np.exp(Y), X=X[["site", "dose"]])}, {"log": 2, "fewer": 1}
    ),
}


@cache
def fitted(case):
    return CASES[case](), X
