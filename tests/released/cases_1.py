"""The models behind the saved files, and what is recorded of each fit. The data are synthetic."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

import bayesgp as bg

k, Sparse = bg.kernels, bg.solvers.Sparse
ROWS = 24

# Rounded, so that the cells are the same to the last bit on every machine.
_rng = np.random.default_rng(0)
_X = _rng.uniform(size=(ROWS + 4, 3)).round(3)
Y = (np.sin(6 * _X[:, 0]) + _X[:, 1] + 0.2 * _rng.normal(size=len(_X))).round(3)[:ROWS]
_hours = pd.to_timedelta((1000 * _X[:, 0]).round().astype(int), unit="h")
_TABLE = pd.DataFrame(
    {
        "a": _X[:, 0],
        "b": _X[:, 1],
        "site": np.array(["north", "south", "île"])[(3 * _X[:, 1]).astype(int)],
        "grade": pd.Categorical(np.where(_X[:, 2] > 0.5, 2, 1), categories=[2, 1, 3]),
        "wet": _X[:, 2] > 0.3,
        "naive": pd.Timestamp("2024-03-01") + _hours,
        "zoned": pd.Timestamp("2024-03-01", tz="Europe/Paris") + _hours,
        "elapsed": _hours,
        "constant": 7.0,
    },
    index=[f"r{i}" for i in range(len(_X))],
)


class Case(NamedTuple):
    method: str
    #: Of the table; None for a plain array.
    columns: list[str] | None
    #: Arguments of gp_model, or a function from X to what `load` needs.
    model: dict | Callable
    options: dict = {"starts": 2}  # noqa: RUF012
    predicts: bool = True
    has_loo: bool = True

    def inputs(self):
        """Return the training rows and four new ones."""
        X = _X if self.columns is None else _TABLE[self.columns]
        return X[:ROWS], X[ROWS:]

    def given(self):
        return self.model(self.inputs()[0]) if callable(self.model) else {}


def own(X):
    with pm.Model(coords={"input": ["a", "b"]}) as model:
        kernel = k.SE(pm.LogNormal("ls", -1, 1, dims="input"), pm.HalfNormal("eta", 2))
        slope, sigma = pm.Normal("slope"), pm.LogNormal("sigma", -1, 1)
        bg.Marginal("obs", X, Y, kernel=kernel, noise=sigma, mean=lambda X: slope * X[:, 1] ** 2)
    return {"model": model}


def own_with_data(X):
    with pm.Model() as model:
        data = pm.Data("X", X)
        mean = pm.Normal("level") + data @ pm.Normal("slope", shape=3)
        kernel = k.Matern(pm.Gamma("ls", 2, 4), 1.0, columns=0)
        bg.Marginal("y", data, Y, kernel=kernel, noise=pm.HalfNormal("sigma"), mean=mean)
    return {"model": model}


def overridden(X):
    override, solver = {"noise": pm.HalfNormal.dist(0.3)}, Sparse(1, basis="optimized", steps=20)
    return {"model": bg.gp_model(X, Y, kernel="matern32", override=override, solver=solver)}


def with_gp(X):
    with pm.Model() as model:
        cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(3, pm.LogNormal("ls", shape=3))
        cov += pm.HalfNormal("tau") * pm.gp.cov.Linear(3, pm.Normal("c"))
        cov += pm.LogNormal("v", -2) * pm.gp.cov.ExpQuad(3, 2.0) + pm.LogNormal("offset", -2)
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Normal("level")), cov_func=cov)
        gp.marginal_likelihood("y", X, Y, sigma=pm.LogNormal("sigma", -1, 1))
    return {"model": model, "gp": gp}


def without_gp(X):
    return {"model": with_gp(X)["model"]}


CASES = {
    "nuts_categories": Case(
        "nuts", ["a", "site", "grade", "wet", "constant"], {}, {"draws": 50, "tune": 50, "chains": 2}
    ),
    "laplace_naive_dates": Case(
        "laplace", ["naive", "b"], {"kernel": "se", "prior": "weak", "mean": "linear"}, {"draws": 100}
    ),
    "map_zoned_dates": Case(
        "map",
        ["zoned", "b"],
        {"kernel": k.SE() * k.Periodic(period=40.0, columns="zoned") + k.Matern(columns="b"), "prior": "pc"},
    ),
    "ml_durations": Case("ml", ["elapsed", "b"], {"kernel": "rq", "ard": False, "mean": 0.5}),
    "loo_nlp_known_noise": Case(
        "loo-nlp", None, {"kernel": "matern", "noise": np.linspace(0.1, 0.3, ROWS), "prior": "ridge"}
    ),
    "loo_mse_sum": Case(
        "loo-mse",
        None,
        {"kernel": k.Wendland(columns=[0]) + k.Polynomial(), "prior": bg.priors.Weak(2)},
        # Unregularized, K is so ill-conditioned that the release's own answers differ between processors.
        options={"regularize": True},
    ),
    "mixed_product": Case("mixed", ["a", "b"], {"kernel": k.SE(0.3, 1.0, columns="a") * k.Matern(nu=0.5)}),
    "validation_greedy_basis": Case("validation", None, {"solver": Sparse(8, approximation="fitc")}),
    "map_optimized_basis": Case(
        "map", None, {"solver": Sparse(5, basis="optimized", steps=20), "prior": "sparse"}
    ),
    "ml_cg": Case("ml", None, {"kernel": "se", "solver": bg.solvers.CG(rank=5), "noise": 0.2}, has_loo=False),
    "train_mse_override": Case("train-mse", None, overridden, {}, has_loo=False),
    "laplace_own_model": Case("laplace", ["a", "b"], own, {"draws": 100}),
    "map_own_data": Case("map", None, own_with_data),
    "map_with_gp": Case("map", None, with_gp),
    "map_without_gp": Case("map", None, without_gp, predicts=False),
}

STUDY = {
    "datasets": {"plain": (_X[:ROWS], Y), "table": (_TABLE[["naive", "site", "b"]][:ROWS], Y)},
    "strategies": {
        "ml": bg.study.Strategy(kernel="se", ard=False, method="ml", options={"starts": 1}),
        "objects": bg.study.Strategy(
            kernel=k.SE() + k.Matern(nu=1.5),
            prior=bg.priors.Weak(2),
            solver=Sparse(8),
            method="map",
            options={"starts": 1},
            standardize=True,
        ),
    },
    "train_size": 0.75,
    "cores": 1,
    "progressbar": False,
}


def answers(case, fit):
    """Return what the saved numbers determine, with no search."""
    summary = fit.summary()
    found = {
        "summary": summary.to_dict("index"),
        "criteria": fit.criteria,
        "idata": {
            group: {name: float(values.mean()) for name, values in node.data_vars.items()}
            for group, node in fit.idata.children.items()
        },
    }
    if case.predicts:
        # A noise that is known per row is unknown at new ones.
        noise = callable(case.model) or not np.ndim(case.model.get("noise"))
        with warnings.catch_warnings(action="ignore"):
            predicted = fit.predict(case.inputs()[1], noise=noise)
        found["predict"] = {
            name: predicted[name].values.tolist() for name in ("mean", "sd", "lower", "upper")
        }
    return found


def elpd(fit):
    """Return leave-one-out's result, for which a point fit is fitted again in each fold."""
    with warnings.catch_warnings(action="ignore"):
        folds = {} if fit.method in ("nuts", "laplace") else {"folds": 2}
        return float(bg.loo(fit, cores=1, progressbar=False, **folds).elpd)
