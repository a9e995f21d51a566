"""Save the fits of format 2. They come from commit 4a9d6da, and are never written again.

PYTHONPATH=a/checkout/of/4a9d6da python tests/released/make_2.py
"""

import json
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

import bayesgp as bg

HERE = Path(__file__).parent
QUIET = {"seed": 0, "cores": 1, "progressbar": False}


def table(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.uniform(0, 6, rows).round(3),
            "b": rng.uniform(0, 6, rows).round(3),
            "n": rng.integers(5, 15, rows),
            "subject": rng.choice(list("pqrs"), rows),
            "time": pd.date_range("2024-03-29", periods=rows, freq="3h", tz="Europe/Paris")
            + pd.Timedelta(days=seed),
        }
    )


NEW = table(4, seed=3)


def answers(fit):
    """Return what the saved numbers determine, with no search."""
    found = {"predict": fit.predict(NEW)[["mean", "sd", "lower", "upper"]].to_dataframe().to_dict("list")}
    if hasattr(fit, "weights"):
        return found | {"weights": fit.weights.to_dict()}
    return found | {"summary": fit.summary().to_dict("index"), "nle": fit.criteria["nle"]}


def fits():
    from bayesgp.solvers.sparse.local import Automatic

    k, laws, rng = bg.kernels, bg.likelihoods, np.random.default_rng(1)
    X = table(32, seed=0)
    f = np.sin(X["a"]) + 0.2 * X["b"]
    y = f + 0.2 * rng.normal(size=32)
    daily = np.sin(X["time"].dt.hour * np.pi / 12) + 0.1 * rng.normal(size=32)
    counts, share = rng.poisson(X["n"] * np.exp(f)), 1 / (1 + np.exp(-f))

    def fit(y, method="map", columns=("a", "b"), X=X, options=None, **model):
        return bg.fit(bg.gp_model(X[list(columns)], y, **model), method, **QUIET, **options or {})

    yield "linear_mean", fit(y, mean="linear")
    yield "nuts", fit(y, "nuts", options={"draws": 50, "tune": 50, "chains": 2})
    yield "student_t", fit(y + 3 * (X.index == 5), likelihood="student-t")
    yield (
        "bernoulli",
        fit(np.where(y > 0.6, "yes", "no"), "laplace", options={"draws": 100}, likelihood="bernoulli"),
    )
    yield "binomial", fit(rng.binomial(X["n"], share), columns="abn", likelihood=laws.Binomial("n"))
    yield "poisson", fit(counts, columns="abn", likelihood=laws.Poisson("n"), mean="linear")
    yield "negative_binomial", fit(counts, likelihood="negative-binomial")
    yield "log", fit(np.exp(y), transform="log", warp_inputs=True)
    yield "logit", fit(1 / (1 + np.exp(-y)), transform="logit")
    yield "box_cox", fit(np.exp(y), transform="box-cox")
    yield "varying_noise", fit(y, noise="varying")
    yield "group", fit(y, columns=["a", "subject"], kernel=k.Matern() + k.Group(columns="subject"))
    yield "zoned_cycle", fit(daily, columns=["time"], kernel=k.Periodic(period=pd.Timedelta(days=1)))
    yield "stack", bg.stack({"ml": fit(y, "ml"), "se": fit(y, kernel="se")}, {"ml": 0.3, "se": 0.7})
    yield "auto", bg.auto(X[["a", "b"]], np.exp(y), **QUIET)
    yield "auto_series", bg.auto(X[["time"]], daily, **QUIET)
    # The solver that is the default above 5,000 rows, at a size that a test can hold.
    many = table(200, seed=0)
    wavy = np.sin(2 * many["a"]) * np.cos(many["b"]) + 0.1 * rng.normal(size=200)
    with patch.multiple("bayesgp.solvers.choose", AUTO_EXACT_ROWS=100, Automatic=lambda: Automatic(10)):
        yield "large_table", fit(wavy, X=many)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    recorded = {}
    with tempfile.TemporaryDirectory() as folder, ZipFile(HERE / "fits_2.zip", "x", ZIP_DEFLATED) as archive:
        for name, fitted in fits():
            fitted.save(Path(folder, "fit.nc"))
            archive.write(Path(folder, "fit.nc"), f"{name}.nc")
            recorded[name] = answers(fitted)
    (HERE / "answers_2.json").write_text(json.dumps(recorded, indent=1) + "\n")
