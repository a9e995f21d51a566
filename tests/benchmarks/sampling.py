"""NUTS's speed against an earlier commit and against pm.gp, and its draws against long direct runs.

Speed is the worst bulk ESS per CPU second of the whole call, on one core.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

import bayesgp as bg
from bayesgp.methods.importance import smooth
from tests.benchmarks.peers import pymc_model
from tests.benchmarks.tables import SETS, collect, split, standardized

ROOT = Path(__file__).parents[2]
LEVELS = (0.05, 0.5, 0.95)


def fitted(folder, cases, code=ROOT, **options):
    """Fit the cases that `folder` lacks with some checkout's code, and return them all."""
    paths = [folder / f"{name}-{rows}.npz" for name, rows in cases]
    if not all(path.exists() for path in paths):
        line = [sys.executable, Path(__file__).with_name("sampled.py"), folder, json.dumps([cases, options])]
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
        subprocess.run(line, env=os.environ | threads | {"PYTHONPATH": str(code)}, check=True)
    return [dict(np.load(path)) for path in paths]


def worst_ess(draws):
    return array_stats.ess(draws, method="bulk").min()


def released(args, folder, **options):
    with tempfile.TemporaryDirectory() as code:
        archive = subprocess.check_output(["git", "archive", args.commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
        return fitted(args.keep / folder, args.cases, code, **options)


def search(args):
    """The time of a point fit over that of an earlier commit, and the change in its negative log evidence."""
    for method in ("ml", "map"):
        old = pd.DataFrame(released(args, f"release-{method}", method=method), dtype=float)
        new = pd.DataFrame(fitted(args.keep / f"present-{method}", args.cases, method=method), dtype=float)
        table = pd.DataFrame(args.cases, columns=["set", "rows"])
        table = table.assign(ratio=new["seconds"] / old["seconds"], nle=new["nle"] - old["nle"])
        summary = table.groupby("rows").agg({"ratio": [stats.gmean, "max"], "nle": ["min", "max"]})
        print(method, summary.round(2), sep="\n")


def commit(args):
    """Against an earlier commit, which runs two chains and is spared its second run."""
    old, rows = released(args, "release", draws=1000, chains=2), []
    for case, theirs, ours in zip(args.cases, old, fitted(args.keep / "present", args.cases), strict=True):
        figures = [float(x) for fit in (theirs, ours) for x in (fit["seconds"], worst_ess(fit["draws"]))]
        rows.append([*case, ours["surrogate"], array_stats.rhat(ours["draws"]).max(), *figures])
    table = pd.DataFrame(rows, columns=["set", "rows", "surrogate", "r_hat", "old_s", "old_ess", "s", "ess"])
    table["ratio"] = table["ess"] / table["s"] / (table["old_ess"] / table["old_s"])
    print(table.round(3).to_string(), table.groupby("rows")["ratio"].agg([stats.gmean, "min"]), sep="\n")


def elpd(log_likelihood):
    """Return PSIS's elpd and its Monte Carlo error, from the influence of each draw."""
    flat = log_likelihood.reshape(-1, log_likelihood.shape[-1]).T.astype(float)
    log_weights = smooth(-flat)[0]
    pointwise = logsumexp(flat + log_weights, axis=1, keepdims=True)
    influence = (np.exp(log_weights + flat - pointwise) - np.exp(log_weights)).sum(axis=0) * flat.shape[1]
    return pointwise.sum(), array_stats.mcse(influence.reshape(log_likelihood.shape[:2]))


def agreement(args):
    """Gaps from a long direct run, in Monte Carlo errors: of the share below each point, and of elpd."""
    _gaps(args, fitted(args.keep / "long", args.cases, draws=args.draws, tune=400, seed=1, surrogate=False))


def continuity(args):
    """The same gaps from the earlier commit's direct runs, which are shorter."""
    _gaps(args, released(args, "release", draws=1000, chains=2))


def _gaps(args, references):
    every, present = [], fitted(args.keep / "present", args.cases)
    for case, theirs, ours in zip(args.cases, references, present, strict=True):
        # The hyperparameters come first; the free variables behind them would count each one twice.
        draws = [fit["draws"][: len(ours["draws"]) // 2] for fit in (ours, theirs)]
        points = np.quantile(draws[1], LEVELS, axis=(1, 2))[..., None, None]
        below = [(x <= points).astype(float) for x in draws]
        gaps = np.subtract(*(x.mean(axis=(2, 3)) for x in below))
        every.append(z := gaps / np.hypot(*map(array_stats.mcse, below)))
        (a, a_error), (b, b_error) = (elpd(fit["log_likelihood"]) for fit in (ours, theirs))
        print(
            f"{case[0]:10}{case[1]:4} {'surrogate' if ours['surrogate'] else 'direct':10}"
            f"rms z {np.sqrt(np.mean(z**2)):.2f}, max {np.abs(z).max():.1f}, worst tail gap "
            f"{np.abs(gaps[::2]).max():.3f}; elpd {a - b:+.2f}, z {(a - b) / np.hypot(a_error, b_error):+.1f}"
        )
    z = np.concatenate(every, axis=1)
    print(f"{z.size} points: rms z {np.sqrt(np.mean(z**2)):.2f}, mean z by level {z.mean(axis=1).round(2)}")


def _race(name, library):
    model = pymc_model(*standardized(*split(name, 250, 0)[:2]), "se", library)
    began = time.process_time()
    if library == "bayesgp":
        idata = bg.fit(model, seed=0, cores=1, progressbar=False).idata
    else:
        compiled = nutpie.compile_pymc_model(model)
        began = time.process_time()
        idata = nutpie.sample(compiled, chains=1, cores=1, seed=0, progress_bar=False)
    seconds = time.process_time() - began
    parts = [np.atleast_3d(idata.posterior[name].values) for name in ("ls", "eta", "sigma")]
    return {"seconds": seconds, "ess": worst_ess(np.moveaxis(np.concatenate(parts, axis=2), 2, 0))}


def pymc(args):
    """Against pm.gp.Marginal with nutpie, which runs one precompiled chain: 250 rows, the same priors."""
    cases = [(name, library) for library in ("bayesgp", "pm.gp") for name in ("concrete", "yacht")]
    table = collect(_race, cases, args.keep / "pymc.jsonl").set_index(pd.MultiIndex.from_tuples(cases))
    rates = (table["ess"] / table["seconds"]).unstack()
    print(table, rates["bayesgp"] / rates["pm.gp"], sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commit, agreement, continuity, pymc, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--commit", default="193a6ae")
    parser.add_argument("--cases", nargs="+", help="such as yacht-150; default: every set at 50 and 150 rows")
    parser.add_argument("--draws", type=int, default=2000, help="for each chain of a long run")
    parser.add_argument("--keep", type=Path, help="a folder in which finished fits are kept, to resume")
    args = parser.parse_args()
    named = [case.split("-") for case in args.cases or [f"{s}-{n}" for n in (50, 150) for s in SETS]]
    args.cases = [(name, int(rows)) for name, rows in named]
    with tempfile.TemporaryDirectory() as scratch:
        args.keep = args.keep or Path(scratch)
        args.keep.mkdir(parents=True, exist_ok=True)
        for name in args.parts:
            print(f"\n{parts[name].__doc__}", flush=True)
            parts[name](args)
