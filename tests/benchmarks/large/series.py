"""The state-space solver on long series, beside celerite2.

python -m tests.benchmarks.large.series [peer | growth | nuts | auto] [rows...]

peer    A whole type-II ML fit of a Matérn 3/2, a mean and noise, from the arrays to 1,000 predictions.
        celerite2 runs as in its tutorial: L-BFGS-B on finite differences, from one start.
growth  That fit at several sizes, with the process's peak memory.
nuts    The default fit of the default model.
auto    `auto` on hourly rows with a daily and a weekly season, and its forecast of one more week.

Each runs on a short series first, so that no time for imports or for compiling is counted.
"""

import resource
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.signal import fftconvolve

import bayesgp as bg

QUIET = {"seed": 0, "progressbar": False}
NOISE = 0.3


def wandering(times, lengthscale, rng):
    """Draw nearly a Matérn 3/2 of unit variance: white noise on a fine grid, through its filter."""
    grid = np.arange(times.min(), times.max() + lengthscale, lengthscale / 20)
    response = np.arange(200) * np.exp(-np.sqrt(3) * np.arange(200) / 20)
    white = rng.normal(size=len(grid) + 199)
    return np.interp(times, grid, fftconvolve(white, response / np.linalg.norm(response), "valid"))


def uneven(rows):
    """Return random times, one to a unit on average, y, and new times."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, rows, rows))
    return times, 2 + wandering(times, 20.0, rng) + NOISE * rng.normal(size=rows), np.linspace(0, rows, 1000)


def with_bayesgp(times, y, new):
    fit = bg.fit(bg.gp_model(times, y, kernel="matern32"), "ml", **QUIET)
    return fit, fit.predict(new)["mean"].values


def celerite(times, amplitude, lengthscale, noise, mean):
    from celerite2 import GaussianProcess, terms

    # Its Matérn is the limit of an oscillator, for a small eps.
    term = terms.Matern32Term(sigma=amplitude, rho=lengthscale, eps=1e-5)
    return GaussianProcess(term, t=times, diag=noise**2, mean=mean, quiet=True)


def with_celerite2(times, y, new):
    def posed(u):
        return celerite(times, *np.exp(u[:3]), u[3])

    start = [np.log(y.std()), np.log(10 * np.diff(times).mean()), np.log(y.std() / 2), y.mean()]
    found = minimize(lambda u: -posed(u).log_likelihood(y), start, method="L-BFGS-B")
    return found.fun, posed(found.x).predict(y, t=new)


@contextmanager
def timed(label):
    """Print the wall time, this process's own CPU time, and its peak memory so far."""
    seconds, wall, cpu = {}, time.perf_counter(), time.process_time()
    yield seconds
    seconds.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{label}: {seconds['wall']:.2f} s, {seconds['cpu']:.2f} s CPU, {peak:.2f} GB", flush=True)


def peer(rows=50_000):
    found, data = [], uneven(rows)
    for run in (with_celerite2, with_bayesgp):
        run(*uneven(1000))
        with timed(run.__name__) as seconds:
            found.append((seconds, *run(*data)))
    (theirs, their_nle, their_mean), (ours, fit, mean) = found
    print(f"Ratio {ours['wall'] / theirs['wall']:.2f}, in CPU time {ours['cpu'] / theirs['cpu']:.2f}")
    apart = np.abs(mean - their_mean).max() / NOISE
    print(f"nle {fit.criteria['nle']:.4f} against {their_nle:.4f}; the means are {apart:.1e} noise sd apart")
    ours = [fit.idata.posterior[name].item() for name in ("amplitude", "lengthscale", "noise")] + [
        data[1].mean()
    ]
    print(f"celerite2's nle at our optimum: {-celerite(data[0], *ours).log_likelihood(data[1]):.4f}")


def growth(*sizes):
    with_bayesgp(*uneven(1000))
    for rows in sizes or (10_000, 100_000, 1_000_000):
        data = uneven(rows)
        with timed(f"{rows:,} rows"):
            with_bayesgp(*data)


def nuts(rows=10_000, cores=None):
    with_bayesgp(*uneven(1000))
    times, y, _ = uneven(rows)
    with timed(f"NUTS on {rows:,} rows"):
        fit = bg.fit(bg.gp_model(times, y), cores=cores, **QUIET)
    print(fit)


def auto(rows=6000, cores=None):
    with_bayesgp(*uneven(1000))
    rng, hours = np.random.default_rng(0), np.arange(rows + 168)
    X = pd.DataFrame({"time": pd.date_range("2023-01-01", periods=len(hours), freq="h")})
    daily, weekly = 2 * np.pi * hours / 24, 2 * np.pi * hours / 168
    y = np.sin(daily) + 0.4 * np.cos(2 * daily) + 0.5 * np.exp(np.cos(weekly)) + hours / 4000
    y += 0.5 * wandering(hours, 200.0, rng) + NOISE * rng.normal(size=len(hours))
    with timed(f"auto on {rows:,} rows"):
        best = bg.auto(X[:rows], y[:rows], cores=cores, **QUIET)
    print(best.table.drop(columns="call"), best.score(X[rows:], y[rows:]), sep="\n")


if __name__ == "__main__":
    globals()[sys.argv[1] if sys.argv[1:] else "peer"](*map(int, sys.argv[2:]))
