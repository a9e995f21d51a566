"""`auto` and its peers against SE-ARD by type-II ML, on held-out rows of the real tables."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import stats

from tests.benchmarks.tables import OTHERS, SETS, collect, split

#: Its constants were chosen on the other seven.
CONFIRMING = ["concrete", "istanbul", "mpg", "servo"]


def ml(X, y, X_test, y_test, seed):
    import bayesgp as bg

    return bg.fit(bg.gp_model(X, y, kernel="se"), "ml", seed=seed, cores=1).score(X_test, y_test)


def auto(X, y, X_test, y_test, seed):
    import bayesgp as bg

    return bg.auto(X, y, seed=seed, cores=1).score(X_test, y_test)


def matrices(X, X_test):
    both = pd.get_dummies(pd.concat([X, X_test])).to_numpy(float)
    both = both[:, np.ptp(both[: len(X)], axis=0) > 0]
    return both[: len(X)], both[len(X) :]


def trees(kind):
    def contender(X, y, X_test, y_test, seed):
        from sklearn import ensemble

        A, B = matrices(X, X_test)
        return {
            "mse": np.mean((getattr(ensemble, kind)(random_state=seed).fit(A, y).predict(B) - y_test) ** 2)
        }

    return contender


def botorch(X, y, X_test, y_test, seed):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    A, B = map(torch.tensor, matrices(X, X_test))
    model = SingleTaskGP(A, torch.tensor(y.to_numpy(float))[:, None], input_transform=Normalize(A.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with torch.no_grad():
        found = model.posterior(B, observation_noise=True)
        law = stats.norm(found.mean.numpy()[:, 0], found.variance.sqrt().numpy()[:, 0])
    return {
        "mse": np.mean((law.mean() - y_test) ** 2),
        "nlpd": -law.logpdf(y_test).mean(),
        "coverage": np.mean(np.abs(law.cdf(y_test) - 0.5) <= 0.45),
    }


CONTENDERS = {
    "ml": ml,
    "auto": auto,
    "extra-trees": trees("ExtraTreesRegressor"),
    "boosting": trees("GradientBoostingRegressor"),
    "botorch": botorch,
}


def measure(contender, name, rows, seed):
    data, began = split(name, rows, seed), time.process_time()
    scores = CONTENDERS[contender](*data, seed)
    case = {"contender": contender, "name": name, "rows": rows, "seed": seed, "tested": len(data[3])}
    return case | scores | {"seconds": time.process_time() - began}


def report(results):
    for rows, part in results.groupby("rows"):
        mse = np.log(part.pivot(index=["name", "seed"], columns="contender", values="mse"))
        logs = mse.sub(mse["ml"], axis=0).groupby("name").mean()
        logs.loc["all"], logs.loc["confirming"] = logs.mean(), logs.reindex(CONFIRMING).mean()
        nlpd = part.pivot_table("nlpd", "name", "contender", "median")
        print(f"\n{rows} training rows: MSE ratio, then median NLPD")
        print(np.exp(logs).round(3), nlpd.round(2), sep="\n")
        for contender, own in part.groupby("contender"):
            print(f"{contender}: median {own['seconds'].median():.2f} s", end="")
            if contender in nlpd:
                print(f", coverage {np.average(own['coverage'], weights=own['tested']):.1%}", end="")
                print(f", better NLPD on {(nlpd[contender] < nlpd['ml']).sum()}", end="")
            print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 150])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--others", action="store_const", const=OTHERS, dest="sets", help="seven more tables")
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--log", help="a file that keeps finished fits, so that the run can resume")
    args = parser.parse_args()
    cases = [
        (contender, name, rows, seed)
        for rows in args.rows
        for name in args.sets
        for seed in range(args.splits)
        for contender in dict.fromkeys(["ml", *args.contenders])
    ]
    report(collect(measure, cases, args.log))
