"""A stored study resumes only while its strategies and data are described as version 0.2 described them."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesgp import kernels as k
from bayesgp import likelihoods, priors, solvers
from bayesgp.study import Strategy, fingerprint, seven_kernels
from bayesgp.study.splits import Table

*STRATEGIES, TABLE = Path(__file__).with_name("released_designs.jsonl").read_text().splitlines()


def test_strategies():
    fields = {
        "kernel": [
            *(k.SE(), k.SE(1.0, 2.0, columns=["a"]), k.Matern(nu=1.5), k.Matern()),
            *(k.Periodic(period=7), k.Periodic(period=pd.Timedelta("1D")), k.Periodic()),
            *(k.Polynomial(degree=1), k.SE() + k.Group(columns="g"), k.SE() * k.Matern(nu=0.5)),
            *(k.RationalQuadratic(), k.Wendland(), k.Additive(k.SE())),
        ],
        "prior": [priors.Weak(), priors.Ridge(), priors.Shrinkage(), priors.Sparse(), priors.PC()],
        "solver": [solvers.Exact(), solvers.Sparse(8), solvers.Sparse(), solvers.CG()],
        "likelihood": [
            *(likelihoods.StudentT(), likelihoods.StudentT(nu=3), likelihoods.Poisson(exposure="t")),
            *(likelihoods.NegativeBinomial(), likelihoods.Binomial("n"), likelihoods.Bernoulli("logit")),
            "poisson",
        ],
        "transform": ["log"],
        "noise": ["varying"],
    }
    strategies = [Strategy(**{name: value}) for name, values in fields.items() for value in values]
    found = [fingerprint.of_strategy(each) for each in (*strategies, *seven_kernels(starts=1).values())]
    assert found == STRATEGIES


def test_a_table_of_every_kind_of_column():
    t = pd.date_range("2024-03-30", periods=20, freq="7h")
    X = {
        "t": t,
        "z": t.tz_localize("UTC").tz_convert("Europe/Berlin"),
        "d": t.date,
        "w": t - t[0],
        "c": list("ab") * 10,
        "n": [np.nan, np.inf, *range(18)],
        "b": [True, False] * 10,
        "gap": pd.Series(t).mask(np.arange(20) == 3),
    }
    table = Table.read("a", (X, np.arange(20.0)), 0.9)
    assert fingerprint.of_table(table) == TABLE
    assert str(table.split(0, 0).X["z"].dt.tz) == "Europe/Berlin"
