"""From the options to a model and its methods, and from a model to a title."""

import warnings
from argparse import Namespace
from typing import Any

import pandas as pd

from bayesgp import kernels, likelihoods
from bayesgp._checks import check_choice, check_count
from bayesgp._text import counted
from bayesgp.cli.files import Table, find, find_all
from bayesgp.data.labels import as_text, folded
from bayesgp.data.response import holds_classes
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.choose import NAMED
from bayesgp.methods.table import check_method
from bayesgp.model.numeric.process import Process


def as_likelihood(name: str | None, exposure: str | None, trials: str | None) -> str | Likelihood:
    """Return the likelihood of this name, which reads the column of exposures or trials."""
    name = name or ("binomial" if trials else "gaussian")
    check_choice("likelihood", name, [*NAMED, "binomial"])
    counts: dict[str, Any] = {
        "poisson": likelihoods.Poisson,
        "negative-binomial": likelihoods.NegativeBinomial,
        "zero-inflated": likelihoods.ZeroInflated,
    }
    if exposure and name not in counts:
        raise ValueError("--exposure needs --likelihood poisson, negative-binomial or zero-inflated.")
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


def classifies(args: Namespace) -> bool | None:
    """Whether the options take the target for classes; None if they leave that open."""
    if args.likelihood:
        return args.likelihood in NAMED and NAMED[args.likelihood].classifies
    if args.levels or args.event:
        return True
    return False if args.trials or args.exposure or args.transform or args.noise or args.censored else None


def arguments(args: Namespace, table: Table) -> dict[str, Any]:
    """Return the arguments of `gp_model` for a table, or with the kernel "auto" those of `auto`."""
    if args.solver == "cg":
        raise ValueError("The solver 'cg' has no leave-one-out terms. Use --solver auto.")
    columns = list(table.X)
    exposure, trials, group, outputs = (
        name and find(name, columns) for name in (args.exposure, args.trials, args.group, args.outputs)
    )
    given = {name: getattr(args, name) for name in ("kernel", "prior", "solver", "transform")}
    given |= {"ard": not args.isotropic, "noise": as_noise(args.noise)}
    given["likelihood"] = as_likelihood(_likelihood_name(args, table.y), exposure, trials)
    linear = sorted(find_all(args.linear, columns), key=columns.index)
    event = args.event and _event(args.event, table.y)
    optional = {"censored": table.censored, "missing": args.missing, "event": event, "linear": linear or None}
    if outputs or (group and args.kernel != "auto"):
        given["kernel"] = _kernel(kernel_name(args), group, outputs, len(set(columns) - {exposure, trials}))
    else:
        optional["group"] = group
    return given | {name: value for name, value in optional.items() if value is not None}


def _likelihood_name(args: Namespace, y: pd.Series) -> str | None:
    if args.levels and args.likelihood not in (None, "ordinal"):
        raise ValueError(f"--levels orders the classes of --likelihood ordinal, not of {args.likelihood}.")
    if args.likelihood or args.levels or args.event:
        return args.likelihood or ("ordinal" if args.levels else "bernoulli")
    if classifies(args) is None and holds_classes(y):
        return "bernoulli" if y.nunique() == 2 else "categorical"
    if classifies(args) is None and y.nunique() == 2:
        text = f"{y.name!r} has two values, taken as numbers. For classes, pass --likelihood bernoulli."
        warnings.warn(text, stacklevel=2)
    return None


def _event(text: str, y: pd.Series) -> Any:
    """Find a class as it was typed. A file's true and false were read as 1 and 0."""
    spelled = {"true": "1", "false": "0"}.get(folded(text), text) if y.dtype.kind == "f" else text
    classes = dict(zip(as_text(y).map(folded), y, strict=True))
    return text if text in set(y) else classes.get(folded(spelled), text)


def kernel_name(args: Namespace) -> str:
    """Name the kernel of a single fit. `auto` has no structure for several outputs."""
    return "matern52" if args.kernel == "auto" and args.outputs else str(args.kernel)


def _kernel(name: str, group: str | None, outputs: str | None, inputs: int) -> Kernel:
    """Give each group an offset and a curve of its own, and let the outputs share the rest."""
    check_choice("kernel", name, kernels._NAMED)
    smooth = kernel = kernels._NAMED[name]
    if inputs == bool(group) + bool(outputs):
        raise ValueError("--group and --outputs need another input beside their columns.")
    if outputs:
        kernel = kernels.Coregion(columns=outputs) * smooth
    if group:
        kernel = kernel + kernels.Group(columns=group) + kernels.Group(columns=group) * smooth
    return kernel


def groups(args: Namespace, table: Table) -> pd.Series | None:
    """Return the labels of the rows that are left out together."""
    return table.X[find(args.group, list(table.X))] if args.group else None


def method_options(method: str, args: Namespace) -> dict[str, Any]:
    """Return `fit`'s options, refusing now what would otherwise fail after minutes of fitting."""
    least = {"draws": 100 if method == "laplace" else 4, "chains": 1, "folds": 2, "cores": 1, "seed": 0}
    given = {name: getattr(args, name) for name in least if getattr(args, name) is not None}
    taken = {"nuts": ("draws", "chains"), "laplace": ("draws",)}.get(method, ())
    check_method(method, options := {name: given[name] for name in taken if name in given})
    for name, value in given.items():
        check_count(f"--{name}", value, least[name])
    return options | {"seed": args.seed, "cores": args.cores}


def predicted(process: Process) -> str:
    """Say what a prediction's mean is. A file's numbers are all read as floats."""
    data = process.data
    if process.likelihood.multiclass:
        return f"the class of {data.target}"
    if not data.classes:
        return data.target
    return f"the probability that {data.target} is {repr(data.classes[1]).removesuffix('.0')}"


def title(source: str, process: Process) -> str:
    """Say what is predicted from what."""
    data = process.data
    inputs, rows = counted(len(data.encoder.names), "input"), counted(len(data.y), "row")
    bounds = "" if data.censored is None else f", {int(abs(data.censored).sum()):,} of them censored"
    return f"{source}: predicting {predicted(process)} from {inputs}, {rows}{bounds}"


def scores(table: pd.DataFrame) -> str:
    """Lay out columns of `compare`'s table."""
    special = {"rmse": "{:.4g}", "r2": "{:.3f}", "p_worse": "{:.3f}"}
    return table.to_string(formatters={name: special.get(name, "{:.1f}").format for name in table.columns})
