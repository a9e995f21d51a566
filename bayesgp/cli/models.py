"""From the options to a model and its methods, and from a model to a title."""

from argparse import Namespace
from typing import Any

import pandas as pd

from bayesgp import likelihoods
from bayesgp._checks import check_choice, check_count
from bayesgp._text import counted
from bayesgp.cli.files import find
from bayesgp.data.training import Training
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.choose import NAMED
from bayesgp.methods.table import check_method


def as_likelihood(name: str | None, exposure: str | None, trials: str | None) -> str | Likelihood:
    """Return the likelihood of this name, which reads the column of exposures or trials."""
    name = name or ("binomial" if trials else "gaussian")
    check_choice("likelihood", name, [*NAMED, "binomial"])
    counts = {"poisson": likelihoods.Poisson, "negative-binomial": likelihoods.NegativeBinomial}
    if exposure and name not in counts:
        raise ValueError("--exposure needs --likelihood poisson or negative-binomial.")
    if (name == "binomial") != bool(trials):
        raise ValueError("--likelihood binomial and --trials COLUMN need each other.")
    if trials:
        return likelihoods.Binomial(trials)
    return counts[name](exposure=exposure) if exposure else name


def as_noise(text: str | None) -> str | float | None:
    """Read the value of --noise."""
    if text in (None, "constant", "varying"):
        return None if text == "constant" else text
    try:
        return float(str(text))
    except ValueError:
        raise ValueError(f"--noise must be constant, varying or a number, not {text!r}.") from None


def arguments(args: Namespace, columns: Any) -> dict[str, Any]:
    """Return `gp_model`'s arguments for a table with these inputs."""
    if args.solver == "cg":
        raise ValueError("The solver 'cg' has no leave-one-out terms. Use --solver sparse.")
    exposure, trials = (name and find(name, list(columns)) for name in (args.exposure, args.trials))
    given = {name: getattr(args, name) for name in ("kernel", "prior", "solver", "transform")}
    likelihood = as_likelihood(args.likelihood, exposure, trials)
    return given | {"ard": not args.isotropic, "likelihood": likelihood, "noise": as_noise(args.noise)}


def method_options(method: str, args: Namespace) -> dict[str, Any]:
    """Return `fit`'s options, refusing now what would otherwise fail after minutes of fitting."""
    least = {"draws": 100 if method == "laplace" else 4, "chains": 1, "folds": 2, "cores": 1, "seed": 0}
    given = {name: getattr(args, name) for name in least if getattr(args, name) is not None}
    taken = {"nuts": ("draws", "chains"), "laplace": ("draws",)}.get(method, ())
    check_method(method, options := {name: given[name] for name in taken if name in given})
    for name, value in given.items():
        check_count(f"--{name}", value, least[name])
    return options | {"seed": args.seed, "cores": args.cores}


def predicted(data: Training) -> str:
    """Say what a prediction's mean is. A file's numbers are all read as floats."""
    if not data.classes:
        return data.target
    return f"the probability that {data.target} is {repr(data.classes[1]).removesuffix('.0')}"


def title(source: str, data: Training) -> str:
    """Say what is predicted from what."""
    inputs, rows = counted(len(data.encoder.names), "input"), counted(len(data.y), "row")
    return f"{source}: predicting {predicted(data)} from {inputs}, {rows}"


def scores(table: pd.DataFrame) -> str:
    """Lay out columns of `compare`'s table."""
    special = {"weight": "{:.2f}", "mse_loo": "{:.4g}", "rmse": "{:.4g}", "r2": "{:.3f}", "estimator": "{}"}
    return table.to_string(formatters={name: special.get(name, "{:.1f}").format for name in table.columns})
