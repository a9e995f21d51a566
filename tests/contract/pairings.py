"""What must work with what. The tests hold the library to this, and docs/pairings.md is made from it.

python -m tests.contract.pairings
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesgp as bg

PAGE = Path(__file__).parents[2] / "docs/pairings.md"
ROWS = 28

_rng = np.random.default_rng(0)
X = pd.DataFrame({"t": np.linspace(0, 5, ROWS), "b": _rng.uniform(-1, 1, ROWS)})
F = np.sin(X["t"].to_numpy()) + 0.6 * X["b"].to_numpy()
_NOISY = F + 0.25 * _rng.normal(size=ROWS)

#: The approximations are small enough to lose something.
SOLVERS = {"exact": "exact", "sparse": bg.solvers.Sparse(10), "vecchia": bg.solvers.Vecchia(14, 6)}
SOLVERS |= {"cg": "cg", "state-space": "state-space"}
#: For a solver that does not take the default kernel.
KERNELS = {"state-space": bg.kernels.Matern(columns="t") + bg.kernels.Polynomial(degree=1, columns="b")}
MEANS = ("constant", "linear", 0.0)
KINDS = ("point", "draws", "stack")
#: For each, its column in the tables, y, and the arguments of gp_model.
LIKELIHOODS = {
    "gaussian": ("Gaussian", _NOISY, {}),
    "varying": ("Gaussian", _NOISY, {"noise": "varying"}),
    "log": ("Log, logit", np.exp(_NOISY), {"transform": "log"}),
    "logit": ("Log, logit", expit(_NOISY), {"transform": "logit"}),
    "box-cox": ("Box-Cox", np.exp(_NOISY), {"transform": "box-cox"}),
    "student-t": ("Student-t, classes, counts", _NOISY + 3 * (X.index == 9), {"likelihood": "student-t"}),
    "bernoulli": ("Student-t, classes, counts", _rng.binomial(1, expit(3 * F)), {"likelihood": "bernoulli"}),
    "binomial": (
        "Student-t, classes, counts",
        _rng.binomial(8, expit(F)),
        {"likelihood": bg.likelihoods.Binomial(8)},
    ),
    "poisson": ("Student-t, classes, counts", _rng.poisson(3 * np.exp(F)), {"likelihood": "poisson"}),
    "negative-binomial": (
        "Student-t, classes, counts",
        _rng.poisson(3 * np.exp(_NOISY)),
        {"likelihood": "negative-binomial"},
    ),
}
_KEPT, _ENDED = _rng.uniform(size=ROWS) < expit(1.5 + X["b"].to_numpy()), _NOISY > 0.9
_AMOUNTS = _rng.gamma(12, np.exp(F) / 12)
#: These take the same path as counts do, so each meets one solver, mean and kind of fit, in turns.
FURTHER = {
    "ordinal": (np.digitize(_NOISY, [-0.05, 0.6, 1.0]) + 1, {"likelihood": "ordinal"}),
    "zero-inflated": (_rng.poisson(8 * np.exp(F)) * _KEPT, {"likelihood": "zero-inflated"}),
    "gamma": (_AMOUNTS, {"likelihood": "gamma"}),
    "hurdle": (_AMOUNTS * _KEPT, {"likelihood": "hurdle"}),
    "beta": (expit(_NOISY), {"likelihood": "beta"}),
    "tobit": (np.maximum(_NOISY, 0.1), {"censored": np.where(_NOISY < 0.1, "left", "none")}),
    "survival": (np.exp(np.minimum(_NOISY, 0.9)), {"transform": "log", "censored": _ENDED}),
}
LIKELIHOODS |= {name: ("Student-t, classes, counts", *rest) for name, rest in FURTHER.items()}
COLUMNS = list(dict.fromkeys(column for column, _, _ in LIKELIHOODS.values()))

#: What each row of the tables needs: leave-one-out terms, squared errors on a fixed scale, or a basis.
METHODS = {
    ("ml", "map", "laplace", "nuts"): set(),
    ("loo-nlp", "mixed"): {"loo"},
    ("loo-mse",): {"loo", "squares"},
    ("validation",): {"squares"},
    ("train-mse",): {"squares", "basis"},
}
USES = {
    ("predict", "score", "sample_functions", "term=", "save"): set(),
    ("effects", "importance", "replicate", "diagnose"): set(),
    ("validation=", "forecast="): set(),
    ("loo", "loo_predict", "compare", "groups="): {"loo"},
}


def works(name, column, solver):
    """Whether a method or a use works on a kind of y with a solver."""
    needs = next(needs for names, needs in (METHODS | USES).items() if name in names)
    needs = needs | ({"loo"} if column == COLUMNS[-1] else set())
    has = {"loo"} if solver != "cg" else set()
    has |= {"squares"} if column in COLUMNS[:2] else set()
    has |= {"basis"} if solver == "sparse" else set()
    return needs <= has


def _table(title, rows):
    def cell(name, column):
        good = [solver for solver in ("exact", "sparse", "cg") if works(name, column, solver)]
        return "all" if len(good) == 3 else ", ".join(good) or "none"

    lines = [[title, *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    lines += [[", ".join(f"`{n}`" for n in names), *(cell(names[0], c) for c in COLUMNS)] for names in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page():
    return f"""# What works with what

Can you use this method, or this function, on your kind of y? Each cell names the [solvers](large-data.md)
with which you can. Anything else is refused, with a sentence that says why. "vecchia" and "state-space" do
all that "exact" does, and "Gaussian" includes varying noise. The last column also holds the gamma, beta,
hurdle, zero-inflated and ordinal likelihoods, and every model with censored rows. Unordered classes have
[their own limits](likelihoods.md#three-or-more-classes).

This page is written by `python -m tests.contract.pairings`. The tests in that folder compare the values of
every cell with ones worked out in another way.

## Methods

{_table("Method", METHODS)}

## Using a fit

These hold for every mean, and for point fits, draws and stacks alike, with three exceptions. `replicate`
needs a single fit, such as one of a stack's `fits`. Its kind `"loo"` needs what `loo` needs. `term=` refuses
a stack whose members differ in link, transform or Box-Cox power.

{_table("Use", USES)}
"""


if __name__ == "__main__":
    PAGE.write_text(page())
