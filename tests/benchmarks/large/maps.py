"""Error, time and memory on maps. One task per process, so that the peak memory is its own.

python -m tests.benchmarks.large.maps satellite [auto|map]
python -m tests.benchmarks.large.maps gpboost [share of the map]
python -m tests.benchmarks.large.maps simulated [poisson|bernoulli|gaussian] [rows]
python -m tests.benchmarks.large.maps finland

Reads BAYESGP_TEST_DATA. GPBoost is in the dependency group "benchmark".
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesgp as bg
from bayesgp.solvers.threads import allowed_threads
from tests.benchmarks.large.series import timed

QUIET = {"seed": 0, "progressbar": False, "cores": allowed_threads()}


def read(name):
    return pd.read_csv(Path(os.environ["BAYESGP_TEST_DATA"], name))


def report(truth, mean, lower, upper):
    truth, mean, lower, upper = map(np.asarray, (truth, mean, lower, upper))
    covered = np.mean((lower <= truth) & (truth <= upper))
    print(f"RMSE {np.sqrt(np.mean((truth - mean) ** 2)):.3f}, 95% intervals cover {covered:.1%}")


def predict(fit, X, truth, **options):
    found = fit.predict(X, prob=0.95, **options)
    print(fit)
    report(truth, found["mean"], found["lower"], found["upper"])


def temperatures(share=1.0):
    """Return X and y of the training and of the held-out cells, in a western share of the map."""
    table = read("spatial/satellite.csv.gz")
    table = table[table["lon"] <= table["lon"].quantile(share)]
    parts = (part for _, part in table.groupby("held_out"))
    return [each for part in parts for each in (part[["lon", "lat"]], part["temperature"])]


def satellite(how="auto"):
    """The competition of Heaton et al. (2019)."""
    X, y, *test = temperatures()
    with timed(how):
        predict(bg.auto(X, y, **QUIET) if how == "auto" else bg.fit(bg.gp_model(X, y), how, **QUIET), *test)


def gpboost(share=1.0):
    """An isotropic exponential kernel by maximum likelihood, with each library's default neighbors."""
    from gpboost import GPModel

    X, y, X_test, truth = temperatures(float(share))
    with timed(f"bayesgp, {len(y):,} rows"):
        kernel = bg.kernels.Matern(nu=0.5, distance="euclidean", columns=["lon", "lat"])
        predict(bg.fit(bg.gp_model(X, y, kernel=kernel), "ml", **QUIET), X_test, truth)
    with timed("GPBoost"):
        settings = {"gp_approx": "vecchia", "num_parallel_threads": allowed_threads()}
        peer = GPModel(gp_coords=X.to_numpy(), cov_function="exponential", **settings)
        peer.fit(y.to_numpy(), X=np.ones((len(y), 1)))
        found = peer.predict(
            gp_coords_pred=X_test.to_numpy(), X_pred=np.ones((len(truth), 1)), predict_var=True
        )
        half = 1.96 * np.sqrt(found["var"])
        report(truth, found["mu"], found["mu"] - half, found["mu"] + half)


def simulated(likelihood="poisson", rows=50_000):
    """Recover a random field, made of Fourier features of a Matérn-5/2 kernel with a lengthscale of 0.05."""
    rng = np.random.default_rng(0)
    waves = rng.normal(size=(500, 2)) / np.sqrt(rng.chisquare(5, (500, 1)) / 5) / 0.05
    phases, X = rng.uniform(0, 2 * np.pi, 500), rng.uniform(size=(int(rows) + 2000, 2))
    f = sum(np.cos(X @ wave + phase) for wave, phase in zip(waves, phases, strict=True)) / np.sqrt(250)
    expected, draw = {
        "poisson": (np.exp(f), rng.poisson),
        "bernoulli": (expit(2 * f), lambda p: rng.binomial(1, p)),
        "gaussian": (f, lambda mean: rng.normal(mean, 0.3)),
    }[likelihood]
    with timed(f"{likelihood}, {int(rows):,} rows"):
        fit = bg.fit(bg.gp_model(X[2000:], draw(expected[2000:]), likelihood=likelihood), "map", **QUIET)
        predict(fit, X[:2000], expected[:2000], noise=False)


def finland():
    """Deaths in 911 cells, against the exact solver."""
    table = read("counts/finland.csv")
    X, options = table[["cell_x", "cell_y", "expected"]], {"likelihood": bg.likelihoods.Poisson("expected")}
    fits = [
        bg.fit(bg.gp_model(X, table["deaths"], solver=solver, **options), "map", starts=1, **QUIET)
        for solver in ("exact", "vecchia")
    ]
    exact, found = (fit.predict(X, noise=False) for fit in fits)
    print(*fits, sep="\n")
    print(f"Means differ by up to {np.abs((found['mean'] - exact['mean']) / exact['sd']).max():.4f} sd")
    print(f"Standard deviations differ by up to {np.abs(found['sd'] / exact['sd'] - 1).max():.2%}")


if __name__ == "__main__":
    {task.__name__: task for task in (satellite, gpboost, simulated, finland)}[sys.argv[1]](*sys.argv[2:])
