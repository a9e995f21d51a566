"""Latent Gaussian models beside ``pm.sample`` with nutpie: worst effective draws a second, and agreement.

python -m tests.benchmarks.latent_models [--rows 200] [--draws 1000] [--chains 4] [MODEL ...]

Both sides get one core, and their CPU time is counted, with compiling and drawing the integrated variables.
With BAYESGP_TEST_DATA,
"posteriordb" compares the Poisson GP of that collection with its reference draws. "unknown" times
one gradient of a covariance that is none of our kernels.
"""

import argparse
import json
import os
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit
from threadpoolctl import threadpool_limits

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective

COMPARED = ["eta", "ls", "f"]


def model_of(kind, rows):
    rng = np.random.default_rng(0)
    X = np.sort(rng.uniform(0, 10, (10 * rows if kind == "hsgp" else rows, 1)), axis=0)
    truth = np.sin(X[:, 0]) + 0.4 * np.cos(1.7 * X[:, 0])
    with pm.Model() as model:
        cov = pm.HalfNormal("eta", 2) ** 2 * pm.gp.cov.Matern52(1, pm.InverseGamma("ls", mu=2, sigma=1))
        gp = pm.gp.HSGP(m=[40], c=2.0, cov_func=cov) if kind == "hsgp" else pm.gp.Latent(cov_func=cov)
        f = gp.prior("f", X=pm.Data("X", X))
        if kind == "bernoulli":
            pm.Bernoulli("y", logit_p=f, observed=rng.binomial(1, expit(2 * truth)))
        elif kind == "poisson":
            pm.Poisson("y", pm.math.exp(f), observed=rng.poisson(np.exp(1 + truth)))
        else:
            pm.Normal("y", f, pm.HalfNormal("sigma"), observed=rng.normal(truth, 0.3))
    return model


def timed(sample):
    start = time.process_time()
    posterior = sample().posterior.to_dataset()[COMPARED]
    seconds = time.process_time() - start
    return posterior, seconds, min(float(ess.min()) for ess in az.ess(posterior).values())


def race(kind, rows, draws, chains):
    model = model_of(kind, rows)
    ours, our_time, our_ess = timed(lambda: bg.fit(model, seed=0, progressbar=False, cores=1).idata)
    options = {"draws": draws, "chains": chains, "cores": 1, "random_seed": 0, "progressbar": False}
    theirs, their_time, their_ess = timed(lambda: pm.sample(model=model, nuts_sampler="nutpie", **options))
    sd = theirs.std(["chain", "draw"])
    shift = abs(ours.mean(["chain", "draw"]) - theirs.mean(["chain", "draw"])) / sd
    spread = abs(ours.std(["chain", "draw"]) / sd - 1)
    return {
        "seconds": our_time,
        "ESS": our_ess,
        "pm.sample's seconds": their_time,
        "pm.sample's ESS": their_ess,
        "ratio": our_ess / our_time / (their_ess / their_time),
        "mean off, in sd": max(float(each.max()) for each in shift.values()),
        "sd off": max(float(each.max()) for each in spread.values()),
    }


def unknown_covariance(rows):
    """Return the milliseconds of one gradient, ours and PyMC's, for a covariance that we do not know."""
    X = np.random.default_rng(0).uniform(0, 10, (rows, 1))
    with pm.Model() as model:
        smooth = pm.gp.cov.Matern52(1, pm.InverseGamma("ls", mu=2, sigma=1))
        warped = pm.gp.cov.WarpedInput(
            1, smooth, lambda x, a: x + a * pm.math.sin(x), args=pm.Normal("a", 0.2, 0.2)
        )
        gp = pm.gp.Marginal(cov_func=pm.HalfNormal("eta", 2) ** 2 * warped)
        gp.marginal_likelihood("y", X, np.sin(X[:, 0]), sigma=pm.HalfNormal("sigma"))
    ours, theirs = Objective(read_model(model), penalized=True), model.logp_dlogp_function(ravel_inputs=True)
    theirs.set_extra_values({})
    u = ours.problem.prior.initial
    with threadpool_limits(1):
        return [
            1e3 * min(timeit.repeat(partial(each, u), number=20, repeat=10)) / 20 for each in (ours, theirs)
        ]


def posteriordb(folder):
    """Return the largest differences from the reference's means and standard deviations."""
    table = pd.DataFrame(json.loads((folder / "gp_pois_regr.json").read_text()))
    with pm.Model() as model:
        rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
        gp = pm.gp.Latent(cov_func=alpha**2 * pm.gp.cov.ExpQuad(1, rho))
        pm.Poisson(
            "k", pm.math.exp(gp.prior("f", table[["x"]].to_numpy(float), jitter=1e-10)), observed=table["k"]
        )
    draws = bg.fit(model, seed=0, progressbar=False).idata.posterior
    ours = np.dstack([draws["rho"], draws["alpha"], draws["f"]]).reshape(-1, 13)
    reference = json.loads((folder / "gp_pois_regr-gp_pois_regr_summary.json").read_text())["parameters"]
    mean, sd = (pd.DataFrame(reference).loc[name].to_numpy()[:13] for name in ("mean", "sd"))
    return {
        "mean off, in sd": max(abs(ours.mean(axis=0) - mean) / sd),
        "sd off": max(abs(ours.std(axis=0) / sd - 1)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["normal", "bernoulli", "poisson", "hsgp"])
    parser.add_argument("--rows", type=int, default=200, help="HSGP gets ten times as many")
    parser.add_argument("--draws", type=int, default=1000, help="of pm.sample")
    parser.add_argument("--chains", type=int, default=4, help="of pm.sample")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in args.models:
        if kind == "posteriordb":
            print(posteriordb(Path(os.environ["BAYESGP_TEST_DATA"], "posteriordb")))
        elif kind == "unknown":
            print(kind, unknown_covariance(args.rows))
        else:
            print(
                kind,
                {
                    name: round(value, 2)
                    for name, value in race(kind, args.rows, args.draws, args.chains).items()
                },
                flush=True,
            )
