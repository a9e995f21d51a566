"""The options that describe a model and its fitting."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesgp.data.training import Training
    from bayesgp.likelihoods.base import Likelihood


def add_likelihood_arguments(parser: argparse.ArgumentParser, description: str | None = None) -> None:
    """Add the options that say how y depends on the function."""
    add = parser.add_argument_group("the kind of target", description).add_argument
    text = "gaussian, student-t, bernoulli (two classes), binomial, poisson or negative-binomial"
    add("--likelihood", metavar="NAME", help=text)
    add("--exposure", metavar="COLUMN", help="what an expected count is proportional to, such as years")
    add("--trials", metavar="COLUMN", help="the number of trials, for binomial")
    add("--transform", metavar="NAME", help="log, logit or box-cox; results stay in the target's units")
    add("--noise", metavar="KIND", help="constant (default), varying, or a known standard deviation")


def add_arguments(parser: argparse.ArgumentParser, kernel: str, folds: str) -> None:
    """Add the options of one model, and of the methods that fit and assess it."""
    add = parser.add_argument
    kernels = ["auto (an average of several)"] * (kernel == "auto") + ["se, matern12, matern32, matern52"]
    add("--kernel", default=kernel, help=f"{', '.join(kernels)}, matern, rq or poly2 (default: {kernel})")
    add("--isotropic", action="store_true", help="one lengthscale for all standardized inputs")
    add("--prior", default="shrinkage", help="shrinkage (default), weak, sparse, ridge or pc")
    add("--solver", default="auto", help="auto (default), exact or sparse")
    add("--draws", type=int, metavar="N", help="draws per chain, for nuts and laplace (default: 1000)")
    add("--chains", type=int, metavar="N", help="chains, for nuts (default: 4)")
    add("--folds", type=int, metavar="N", help=f"for point fits (default: {folds})")
    add("--refit", action="store_true", help="refit for each row whose Pareto k is too high")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--cores", type=int, metavar="N", help="default: all")
    add_likelihood_arguments(parser)


def as_likelihood(name: str | None, exposure: str | None, trials: str | None) -> str | Likelihood:
    """Return the likelihood of this name, which reads the column of exposures or trials."""
    from bayesgp import likelihoods
    from bayesgp._checks import check_choice
    from bayesgp.likelihoods.choose import NAMED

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


def arguments(args: argparse.Namespace, columns: Any) -> dict[str, Any]:
    """Return `gp_model`'s arguments for a table with these inputs."""
    from bayesgp.cli.files import find

    exposure, trials = (name and find(name, list(columns)) for name in (args.exposure, args.trials))
    given = {name: getattr(args, name) for name in ("kernel", "prior", "solver", "transform")}
    likelihood = as_likelihood(args.likelihood, exposure, trials)
    return given | {"ard": not args.isotropic, "likelihood": likelihood, "noise": as_noise(args.noise)}


def event(data: Training) -> str:
    """Say what a classifier's probability is of. A file's numbers are all read as floats."""
    return f"{data.target} is {repr(data.classes[1]).removesuffix('.0')}"


def method_options(names: list[str], args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Return each method's options, refusing now what would otherwise fail after minutes of fitting."""
    from bayesgp._checks import check_count
    from bayesgp.methods.table import check_method

    sampling = {"nuts": ("draws", "chains"), "laplace": ("draws",)}
    methods = {}
    for method in map(str.strip, names):
        given = {name: getattr(args, name) for name in sampling.get(method, ())}
        methods[method] = {name: value for name, value in given.items() if value is not None}
        check_method(method, methods[method])
    least = {"draws": 100 if "laplace" in methods else 4, "chains": 1, "folds": 2, "cores": 1, "seed": 0}
    for name in least:
        if getattr(args, name) is not None:
            check_count(f"--{name}", getattr(args, name), least[name])
    return methods
