"""The optimum that a fit reaches at its defaults.

On the eleven sets, against scikit-learn's best of three starts; with --hard, on data made to mislead the
search, against the best of 50 random starts.
"""

import argparse

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.optimize.descent import Region, descend
from bayesgp.optimize.geometry import Geometry
from bayesgp.optimize.objective import Objective
from tests.benchmarks.hard_optima import FAMILIES
from tests.benchmarks.tables import SETS, collect, split, standardized


def measure(name, seed):
    X, y = standardized(*split(name, 100, seed)[:2])
    kernel = ConstantKernel() * RBF(np.ones(X.shape[1])) + WhiteKernel()
    theirs = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=seed).fit(X, y)
    ours = bg.fit(bg.gp_model(X, y, kernel="se"), "ml", seed=seed, cores=1)
    return {"name": name, "gain": -theirs.log_marginal_likelihood_value_ - ours.criteria["nle"]}


def hard_model(name, seed):
    X, y, kernel = FAMILIES[name](np.random.default_rng([seed, list(FAMILIES).index(name)]))
    return bg.gp_model(X, y, kernel=kernel)


def best_of_random_starts(name, seed, method):
    """Lengthscales and periods start log-uniformly between the rows' spacing and past their spread."""
    objective = Objective(read_model(hard_model(name, seed)), penalized=method == "map")
    geometry, rng = Geometry(objective.problem), np.random.default_rng(seed)
    roles = geometry.roles
    low = np.select(
        [roles == "noise", roles == "period", roles == "lengthscale"],
        [-3, geometry.finest + 1.5, geometry.finest],
        -1,
    )
    starts = [geometry.locate(rng.uniform(low, np.where(roles == "noise", 0, 1.5))) for _ in range(50)]
    with np.errstate(all="ignore"):
        ends = [descend(objective, Region.around(u, geometry, objective.penalized), u) for u in starts]
    return {"value": min(end.value for end in ends)}


def default_search(name, seed, method):
    fit = bg.fit(hard_model(name, seed), method, seed=seed, cores=1, progressbar=False)
    return {"name": f"{name}, {method}", "value": fit.estimate.optima[0].value}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--hard", action="store_true")
    parser.add_argument("--log", help="keeps finished cases; with --hard, only their random starts")
    args = parser.parse_args()
    if args.hard:
        cases = [
            (n, seed, method) for seed in range(args.splits) for n in FAMILIES for method in ("ml", "map")
        ]
        reference, results = collect(best_of_random_starts, cases, args.log), collect(default_search, cases)
        results["gain"] = reference["value"] - results["value"]
    else:
        results = collect(measure, [(name, seed) for seed in range(args.splits) for name in SETS], args.log)
    print(results.groupby("name")["gain"].describe().round(2))
    gain = results["gain"]
    print(
        f"Of {len(gain)}: within 0.5 nats or better {(gain > -0.5).mean():.1%}; better by more "
        f"{(gain > 0.5).mean():.1%}"
    )
