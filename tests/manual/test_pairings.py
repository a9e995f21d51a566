"""Every cell of docs/pairings.md works with the solvers that it names, and is refused with the others."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from tests.helpers import quick_fit

QUIET = {"progressbar": False, "cores": 1}
SOLVERS = {"exact": "exact", "sparse": bg.solvers.Sparse(6), "cg": "cg"}
BRIEF = {"nuts": {"draws": 30, "tune": 30, "chains": 1}, "laplace": {"draws": 100}}

rng = np.random.default_rng(0)
X = pd.DataFrame({"t": np.linspace(0, 6, 24)})
f = np.sin(X["t"].to_numpy())
POSITIVE = np.exp(f + 0.3 * rng.normal(size=24))
#: The arguments of gp_model for each heading.
KINDS = {
    "Gaussian": [{"y": POSITIVE}],
    "Varying noise": [{"y": POSITIVE, "noise": "varying"}],
    "Log, logit": [{"y": POSITIVE, "transform": "log"}],
    "Box-Cox": [{"y": POSITIVE, "transform": "box-cox"}],
    "Student-t, classes, counts": [
        {"y": POSITIVE, "likelihood": "student-t"},
        {"y": rng.normal(size=24) < 2 * f, "likelihood": "bernoulli"},
        {"y": rng.poisson(5 * np.exp(f)), "likelihood": "poisson"},
    ],
}


def saved(fit, y, folder):
    fit.save(folder / "fit.nc")
    return bg.load(folder / "fit.nc").predict(X)["mean"]


def replicated(kind):
    group = "prior_predictive" if kind == "prior" else "posterior_predictive"
    return lambda fit, *_: bg.replicate(fit, kind, draws=5, seed=0, **QUIET)[group]["y"]


REPLICATES = {f'"{kind}"': replicated(kind) for kind in ("prior", "new-function", "same-function", "loo")}
#: Each returns numbers, which must be finite.
USES = {
    "predict": lambda fit, *_: fit.predict(X).to_dataarray(),
    "score": lambda fit, y, _: list(fit.score(X, y).values()),
    "sample_functions": lambda fit, *_: fit.sample_functions(X, draws=5),
    "term=": lambda fit, *_: fit.predict(X, term=fit.terms[-1]).to_dataarray(),
    "save": saved,
    "diagnose": lambda fit, *_: len(bg.diagnose(fit, **QUIET)),
    "effects": lambda fit, *_: bg.effects(fit, "t", grid=[1, 2])["mean"],
    "importance": lambda fit, *_: bg.importance(fit)["total"],
    "loo": lambda fit, *_: bg.loo(fit, folds=2, **QUIET).elpd,
    "loo_predict": lambda fit, *_: bg.loo_predict(fit, folds=2, **QUIET)["pit"],
    "compare": lambda fit, *_: bg.compare({"fit": fit}, folds=2, baselines=True, **QUIET)["elpd"],
    "groups=": lambda fit, *_: bg.loo(fit, groups=np.arange(24) // 2, folds=2, **QUIET).elpd,
    "validation=": lambda fit, y, _: bg.compare({"fit": fit}, validation=(X + 0.1, y), **QUIET)["elpd"],
    "forecast=": lambda fit, *_: bg.loo(fit, forecast=6, folds=2, **QUIET).elpd,
} | REPLICATES


def cells():
    for line in (Path(__file__).parents[2] / "docs/pairings.md").read_text().splitlines():
        first, *rest = (cell.strip() for cell in line.strip("|").split("|"))
        if first in ("Method", "Use"):
            headings = rest
        elif rest:
            for name in re.findall("`(.+?)`", first):
                yield from ((name, *pair) for pair in zip(headings, rest, strict=True))


@cache
def fitted(heading, number, solver, method):
    # That method needs 20 rows for each basis point.
    chosen = bg.solvers.Sparse(1) if (method, solver) == ("train-mse", "sparse") else SOLVERS[solver]
    model = bg.gp_model(X, solver=chosen, **KINDS[heading][number])
    return quick_fit(model, method, starts=1, **BRIEF.get(method, {}))


def subject(heading, number, solver, form):
    if form != "stack":
        return fitted(heading, number, solver, form)
    return bg.stack({m: fitted(heading, number, solver, m) for m in ("map", "ml")}, {"map": 0.5, "ml": 0.5})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("name", "heading", "allowed"), list(cells()))
def test_pairing(name, heading, allowed, solver, tmp_path):
    def attempt(number, form):
        if name not in USES:
            return fitted(heading, number, solver, name).predict(X)["mean"]
        return USES[name](subject(heading, number, solver, form), KINDS[heading][number]["y"], tmp_path)

    single = name in REPLICATES or (name, heading) == ("term=", "Box-Cox")
    for number in range(len(KINDS[heading])):
        for form in ("map", "laplace", "stack") if name in USES else [name]:
            if (allowed == "all" or solver in allowed) and not (single and form == "stack"):
                assert np.isfinite(np.asarray(attempt(number, form), float)).all()
            else:
                with pytest.raises(
                    (ValueError, TypeError), match=r"needs|has no leave-one-out|differ in transform"
                ):
                    attempt(number, form)
