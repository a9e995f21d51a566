"""CPU time and peak memory of the explanations on Friedman's function, beside scikit-learn's bare curve."""

import argparse
import re
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.inspection import partial_dependence

import bayesgp as bg
from tests.helpers import quick_fit

X, y = make_friedman1(500, 10, noise=1.0, random_state=0)
QUIET = {"progressbar": False, "cores": 1}
FITS = {
    "map": lambda: quick_fit(bg.gp_model(X, y)),
    "nuts": lambda: quick_fit(bg.gp_model(X, y), "nuts", chains=2, draws=500),
    "auto": lambda: bg.auto(X, y, seed=0, **QUIET),
    "classes": lambda: quick_fit(bg.gp_model(X, y > 14, likelihood="bernoulli")),
}
# In order: the last two reuse the refits of loo_predict.
CALLS = {
    "effects": partial(bg.effects, input=0),
    "importance": bg.importance,
    "plots.effects": bg.plots.effects,
    "loo_predict": partial(bg.loo_predict, **QUIET),
    "baselines": lambda fit: bg.compare({"GP": fit}, baselines=True, **QUIET),
    "overview": partial(bg.plots.overview, **QUIET),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(call):
    """Return the CPU time, and the rise of the resident memory at its peak. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    start, before = time.process_time(), megabytes("VmRSS")
    call()
    found = {"seconds": time.process_time() - start, "MB": megabytes("VmHWM") - before}
    plt.close("all")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=list(FITS), default=["map", "nuts", "auto"])
    peer = GaussianProcessRegressor(kernels.Matern(np.ones(10), nu=2.5), optimizer=None).fit(X, y)
    unit = measure(partial(partial_dependence, peer, X, [0], grid_resolution=30))["seconds"]
    print(f"scikit-learn's partial_dependence, 30 points and no band: {unit:.2f} s")
    for name in parser.parse_args().fits:
        start = time.process_time()
        fit = FITS[name]()
        print(f"{name}: fitted in {time.process_time() - start:.1f} s")
        table = pd.DataFrame({label: measure(partial(call, fit)) for label, call in CALLS.items()}).T
        print(table.assign(ratio=table["seconds"] / unit).round(1), flush=True)


if __name__ == "__main__":
    main()
