"""Fit the eleven tables on one core, and keep times and draws. Any version of bayesgp can run this file."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import bayesgp as bg
from tests.benchmarks.tables import split


def record(model, **options):
    """Return a fit's CPU seconds, its draws by variable, chain and draw, and its LOO terms."""
    began = time.process_time()
    fit = bg.fit(model, **{"seed": 0, "cores": 1, "progressbar": False} | options)
    seconds, idata = time.process_time() - began, fit.idata
    if options.get("method", "nuts") != "nuts":
        return {"seconds": seconds, "nle": fit.criteria["nle"]}
    parts = [x.values.reshape(*x.shape[:2], -1) for x in idata.posterior.dataset.values()]
    (log_likelihood,) = idata.log_likelihood.dataset.values()
    return {
        "seconds": seconds,
        "draws": np.moveaxis(np.concatenate(parts, axis=2), 2, 0),
        "log_likelihood": log_likelihood.values.astype("float32"),
        "steps": float(idata.sample_stats["n_steps"].mean()),
        "diverging": float(idata.sample_stats["diverging"].mean()),
        "surrogate": "Route: a surrogate" in repr(fit),
    }


if __name__ == "__main__":
    folder, (cases, options) = Path(sys.argv[1]), json.loads(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    # The first fit pays for imports.
    brief = options if "method" in options else {"draws": 10, "tune": 10, "chains": 1}
    record(bg.gp_model(*split("yacht", 20, 0)[:2]), **brief)
    for name, rows in cases:
        if not (path := folder / f"{name}-{rows}.npz").exists():
            np.savez(path, **record(bg.gp_model(*split(name, rows, 0)[:2]), **options))
