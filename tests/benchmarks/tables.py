"""Random splits of the eleven real tables, and a resumable way to work through them."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

SETS = "airfoil concrete crime dat energy fertility housing istanbul mpg servo yacht".split()  # noqa: SIM905
#: Tables that chose no constant.
OTHERS = ["diabetes", "elevators", "kin40k", "mcycle", "pol", "protein", "pumadyn32nm"]
MOST_TEST_ROWS = 500


def load(name):
    if name == "diabetes":
        from sklearn.datasets import load_diabetes

        return load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    path = (
        f"uci/{name}.csv"
        if name in SETS
        else "series/mcycle.csv"
        if name == "mcycle"
        else f"large/{name}.csv.gz"
    )
    table = pd.read_csv(Path(os.environ["BAYESGP_TEST_DATA"], path)).dropna()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return table.iloc[:, :-1], table.iloc[:, -1]


def split(name, rows, seed):
    """A table with too few rows trains on nine tenths of them."""
    X, y = load(name)
    order = np.random.default_rng([seed, (SETS + OTHERS).index(name)]).permutation(len(y))
    rows = min(rows, len(y) * 9 // 10)
    train, test = order[:rows], order[rows : rows + MOST_TEST_ROWS]
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def standardized(X, y):
    X = pd.get_dummies(X).to_numpy(float)
    X = X[:, X.std(axis=0) > 0]
    return (X - X.mean(axis=0)) / X.std(axis=0), np.asarray((y - y.mean()) / y.std(ddof=0))


def collect(function, cases, log=None):
    """Return ``function(*case)`` for each case, on one core. With a `log` file, finished cases are kept."""
    lines = Path(log).read_text().splitlines() if log and Path(log).exists() else []
    done = {tuple(record["case"]): record for record in map(json.loads, lines)}
    for case in cases:
        if case not in done:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                done[case] = {"case": case} | function(*case)
            if log:
                with open(log, "a") as file:
                    print(json.dumps(done[case]), file=file)
    return pd.DataFrame([done[case] for case in cases]).drop(columns="case")
