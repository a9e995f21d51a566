"""The evidence that "ml" reaches at its defaults, against scikit-learn's best of three starts."""

import argparse

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import bayesgp as bg
from tests.benchmarks.tables import SETS, collect, split, standardized


def measure(name, seed):
    X, y = standardized(*split(name, 100, seed)[:2])
    kernel = ConstantKernel() * RBF(np.ones(X.shape[1])) + WhiteKernel()
    theirs = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=seed).fit(X, y)
    ours = bg.fit(bg.gp_model(X, y, kernel="se"), "ml", seed=seed, cores=1)
    return {"name": name, "gain": -theirs.log_marginal_likelihood_value_ - ours.criteria["nle"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--log")
    args = parser.parse_args()
    results = collect(measure, [(name, seed) for seed in range(args.splits) for name in SETS], args.log)
    print(results.groupby("name")["gain"].describe().round(2))
    gain = results["gain"]
    print(
        f"Of {len(gain)}: within 0.5 nats or better {(gain > -0.5).mean():.1%}; better by more "
        f"{(gain > 0.5).mean():.1%}"
    )
