"""Speed, as ratios to peers in the same run and at the same thread count. Run it on an idle machine."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import bayesgp as bg
from tests.benchmarks.peers import PEERS, Ours, ScikitLearn
from tests.benchmarks.tables import load, split, standardized


def synthetic(rows, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    return X, np.sin(X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.normal(size=rows)


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def race(functions, repeats):
    """Seconds of each function: best of three in a row, taking turns so that drift hits all alike."""
    times = [[min(timed(function)[0] for _ in range(3)) for function in functions] for _ in range(repeats)]
    return np.median(times, axis=0)


def floor():
    """Evidence and gradient over the time of dpotrf + dpotri alone."""
    for rows in (500, 1000, 2000):
        for width in (8, 99):
            X, y = synthetic(rows, width)
            K = np.asfortranarray(bg.kernels.SE(width**0.5)(X) + np.eye(rows))

            def lapack_alone(K=K):
                lapack.dpotri(lapack.dpotrf(K, lower=1, clean=0)[0], lower=1, overwrite_c=1)

            ours = [Ours(X, y, kernel).evaluate for kernel in ("se", "matern52")]
            least, se, matern, copy = race([lapack_alone, *ours, lambda K=K: K.copy("F")], 6000 // rows)
            least -= copy
            print(
                f"{rows} x {width}: LAPACK {1e3 * least:.1f} ms, SE {se / least:.2f}, Matern "
                f"{matern / least:.2f}"
            )


def gradient():
    """Each peer's time for the SE-ARD evidence and gradient, over ours."""
    for rows in (300, 1000):
        X, y = synthetic(rows, 8)
        models = [kind(X, y, "se") for kind in (Ours, *PEERS.values())]
        np.testing.assert_allclose([model.evaluate() for model in models], models[0].evaluate(), rtol=1e-4)
        ours, *theirs = race([model.evaluate for model in models], 3000 // rows)
        print(
            f"{rows} x 8: {1e3 * ours:.2f} ms;",
            {name: round(float(t / ours), 1) for name, t in zip(PEERS, theirs, strict=True)},
        )


def optimize():
    """Type-II ML from one start: seconds, and the negative log evidence reached."""
    for name in ("yacht", "housing", "concrete"):
        (X, y), times = standardized(*load(name)), []
        for label, kind in {"bayesgp": Ours, **PEERS}.items():
            model = kind(X, y, "se")
            model.evaluate()
            seconds, nle = min(timed(model.optimize) for _ in range(2))
            times.append(seconds)
            print(f"{name:9}{label:13}{seconds:7.2f} s {seconds / times[0]:5.1f}x  nle {nle:.2f}")


_FIRST_FIT = """
import time, pymc as pm, bayesgp as bg
from tests.benchmarks.peers import pymc_model
from tests.benchmarks.speed import synthetic
bg.fit, bg.Marginal
began = time.perf_counter()
model = pymc_model(*synthetic(100, 8), "se", "{0}")
bg.fit(model, "map") if "{0}" == "bayesgp" else pm.find_MAP(model=model, progressbar=False)
print(time.perf_counter() - began)
"""


def first():
    """The first MAP fit in a new process, imports apart."""
    for library in ("bayesgp", "pm.gp"):
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            for state in ("empty", "warm"):
                seconds = subprocess.check_output([sys.executable, "-c", _FIRST_FIT.format(library)], env=env)
                print(f"{library}, {state} cache: {float(seconds):.2f} s")


def further():
    """Building and fitting one structure on further 50-row samples, from one start."""
    times = []
    for seed in range(21):
        X, y = standardized(*split("concrete", 50, seed)[:2])
        ours = timed(lambda X=X, y=y: bg.fit(bg.gp_model(X, y, kernel="se"), "ml", starts=1))[0]
        times.append([ours, timed(ScikitLearn(X, y, "se").optimize)[0]])
    print("bayesgp {:.1f} ms, scikit-learn {:.1f} ms".format(*1e3 * np.median(times[1:], axis=0)))


def command():
    """The command line, on all cores."""
    for arguments in (["--help"], ["compare"]):
        line = [sys.executable, "-m", "bayesgp", *arguments]
        print(arguments[0], f"{timed(lambda line=line: subprocess.check_output(line))[0]:.1f} s")


def growth():
    """Time and peak memory of one Matern-5/2 ARD evaluation; a fit holds one at a time."""
    for rows in (500, 1000, 2000, 5000):
        for width in (10, 100):
            model = Ours(*synthetic(rows, width), "matern52")
            seconds = race([model.evaluate], max(2000 // rows, 1))[0]
            tracemalloc.start()
            model.evaluate()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{rows} x {width}: {1e3 * seconds:.1f} ms, {peak / 1e6:.0f} MB = {peak / 8 / rows**2:.1f} "
                "matrices"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (floor, gradient, optimize, first, further, command, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        print(f"\n{parts[name].__doc__}", flush=True)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            parts[name]()
