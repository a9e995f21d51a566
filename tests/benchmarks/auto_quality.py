"""`auto` and its peers against SE-ARD by type-II ML, on held-out rows of real tables."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import stats

from tests.benchmarks import corpus, tables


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


def normal_scores(law, y_test):
    return {
        "mse": np.mean((law.mean() - y_test) ** 2),
        "nlpd": -law.logpdf(y_test).mean(),
        "coverage": np.mean(np.abs(law.cdf(y_test) - 0.5) <= 0.45),
    }


def ridge(X, y, X_test, y_test, seed):
    """On standardized inputs, with normal errors as large as those of leave-one-out."""
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    A, B = matrices(X, X_test)
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 25))).fit(A, y)
    return normal_scores(stats.norm(model.predict(B), np.sqrt(-model[-1].best_score_)), y_test)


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
        return normal_scores(stats.norm(found.mean[:, 0], found.variance.sqrt()[:, 0]), y_test)


CONTENDERS = {
    "ml": ml,
    "auto": auto,
    "ridge": ridge,
    "forest": trees("RandomForestRegressor"),
    "extra-trees": trees("ExtraTreesRegressor"),
    "boosting": trees("GradientBoostingRegressor"),
    "botorch": botorch,
}


def measure(contender, name, rows, seed):
    data = (corpus if "/" in name else tables).split(name, rows, seed)
    began = time.process_time()
    scores = CONTENDERS[contender](*data, seed)
    case = {"contender": contender, "name": name, "rows": rows, "seed": seed, "tested": len(data[3])}
    return case | scores | {"seconds": time.process_time() - began}


def summary(results):
    """One row for each contender. A table's error is its geometric mean over the splits."""
    results = results.assign(log=np.log(results["mse"]), inside=results["coverage"] * results["tested"])
    logs, nlpd = (results.pivot_table(value, "name", "contender") for value in ("log", "nlpd"))
    own = results.groupby("contender")
    table = {
        "MSE ratio": np.exp(logs.sub(logs["ml"], axis=0).mean()),
        "mean rank": logs.rank(axis=1).mean(),
        "coverage": own["inside"].sum(min_count=1) / own["tested"].sum(),
        "median seconds": own["seconds"].median(),
    }
    if "ridge" in logs:
        table["ridge 10% better"] = (logs.sub(logs["ridge"], axis=0) > -np.log(0.9)).sum()
        table["worst NLPD over ridge's"] = nlpd.sub(nlpd["ridge"], axis=0).max()
    return pd.DataFrame(table).round(3).to_string()


def report(results):
    for rows, part in results.groupby("rows"):
        logs = part.assign(log=np.log(part["mse"])).pivot_table("log", "name", "contender")
        ratios, nlpd = np.exp(logs.sub(logs["ml"], axis=0)), part.pivot_table("nlpd", "name", "contender")
        print(f"\n{rows} training rows")
        print(pd.concat({"MSE ratio": ratios, "NLPD": nlpd}, axis=1).round(2).to_string())
        print("\nAll of them", summary(part), sep="\n")
        if len(held_back := part[part["name"].isin(corpus.names("held back"))]):
            print("\nThose held back from design", summary(held_back), sep="\n")


if __name__ == "__main__":
    suites = {part: corpus.names(part) for part in ("all", "design", "held back")}
    suites |= {"eleven": tables.SETS, "others": tables.OTHERS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 150])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--sets", nargs="+", default=["all"], help=f"tables, or any of {list(suites)}")
    usual = [name for name in CONTENDERS if name != "botorch"]
    parser.add_argument("--contenders", nargs="+", default=usual, choices=CONTENDERS)
    parser.add_argument("--log", help="a file that keeps finished fits, so that the run can resume")
    args = parser.parse_args()
    cases = [
        (contender, name, rows, seed)
        for rows in args.rows
        for given in args.sets
        for name in suites.get(given, [given])
        for seed in range(args.splits)
        for contender in dict.fromkeys(["ml", *args.contenders])
    ]
    report(tables.collect(measure, cases, args.log))
