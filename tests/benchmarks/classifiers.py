"""Classifiers on 100 rows: test log loss and time against scikit-learn's, and NUTS against pm.gp.Latent.

Run as ``python -m tests.benchmarks.classifiers [loss|latent] [--splits N] [--log FILE]``.
"""

import argparse
import os
import time
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.metrics import log_loss

import bayesgp as bg
from tests.benchmarks.tables import collect

SETS = "banana breast_cancer diabetis german heart ripley_train thyroid".split()  # noqa: SIM905
ROWS, TEST_ROWS = 100, 500
QUIET = {"seed": 0, "cores": 1, "progressbar": False}
# scikit-learn makes one start, and predictions use 200 draws.
OPTIONS = {"map-once": {"starts": 1}, "nuts": {"chains": 2, "draws": 100}}


def load(name):
    table = pd.read_csv(Path(os.environ["BAYESGP_TEST_DATA"], "classification", f"{name}.csv")).dropna()
    X = table.iloc[:, :-1]
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), table.iloc[:, -1]


def loss(name, seed, method):
    X, y = load(name)
    order = np.random.default_rng([seed, SETS.index(name)]).permutation(len(y))
    train, test = order[:ROWS], order[ROWS : ROWS + TEST_ROWS]
    began = time.process_time()
    if method.startswith("sklearn"):
        Z = pd.get_dummies(X).to_numpy(float)
        Z = Z[:, Z[train].std(axis=0) > 0]
        Z = (Z - Z[train].mean(axis=0)) / Z[train].std(axis=0)
        kernel = ConstantKernel() * RBF(np.ones(Z.shape[1]) if method.endswith("ard") else 1.0)
        fitted = GaussianProcessClassifier(kernel).fit(Z[train], y.iloc[train])
        seconds, value = time.process_time() - began, log_loss(y.iloc[test], fitted.predict_proba(Z[test]))
    else:
        model = bg.gp_model(X.iloc[train], y.iloc[train], likelihood="bernoulli")
        fit = bg.fit(model, method.removesuffix("-once"), **OPTIONS.get(method, {}), **QUIET)
        seconds, value = time.process_time() - began, fit.score(X.iloc[test], y.iloc[test])["nlpd"]
    return {"set": name, "method": method, "loss": value, "seconds": seconds}


def against_scikit_learn(args):
    loss("ripley_train", 99, "map")
    methods = ["sklearn-iso", "sklearn-ard", *args.methods.split(",")]
    cases = [(name, seed, method) for method in methods for seed in range(args.splits) for name in SETS]
    found = collect(loss, cases, args.log)
    for column in ("loss", "seconds"):
        table = found.pivot_table(column, "set", "method")[methods]
        table.loc["geometric mean"] = gmean(table)
        if column == "loss":
            table.insert(2, "sklearn-best", table[methods[:2]].min(axis=1))
            table.iloc[-1] = gmean(table[:-1])
        print(f"\n{column}\n{table.round(3).to_string()}")


def against_latent():
    X, y = (part.sample(ROWS, random_state=0).to_numpy() for part in load("ripley_train"))

    def priors():
        return pm.LogNormal("ls", 0, 1, shape=2), pm.LogNormal("eta", 0.5, 1)

    with pm.Model() as ours:
        bg.Marginal("y", X, y, kernel=bg.kernels.SE(*priors()), likelihood="bernoulli")
    with pm.Model() as theirs:
        ls, eta = priors()
        f = pm.gp.Latent(cov_func=eta**2 * pm.gp.cov.ExpQuad(2, ls)).prior("f", X)
        pm.Bernoulli("y", pm.math.invprobit(f), observed=y)
    samplers = {
        "bayesgp": lambda: bg.fit(ours, **QUIET).idata,
        "pm.gp.Latent": lambda: pm.sample(
            500, tune=500, chains=2, cores=1, model=theirs, random_seed=0, progressbar=False
        ),
    }
    for name, sample in samplers.items():
        began = time.process_time()
        idata = sample()
        seconds, table = time.process_time() - began, az.summary(idata, ["ls", "eta"], round_to="none")
        print(f"\n{name}: {seconds:.1f} s, {table['ess_bulk'].min() / seconds:.1f} effective draws a second")
        print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["loss", "latent"], default="loss")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--methods", default="ml,map,map-once,nuts")
    parser.add_argument("--log")
    args = parser.parse_args()
    against_scikit_learn(args) if args.what == "loss" else against_latent()
