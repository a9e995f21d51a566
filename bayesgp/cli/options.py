"""Every command's options. This imports nothing slow, so that ``--help`` is immediate."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from bayesgp._version import __version__

_KERNELS = "se, matern12, matern32, matern52, matern, rq, poly2"
_PRIORS = "shrinkage (default), weak, sparse, ridge, pc"


def parser() -> ArgumentParser:
    """Return the parser. It sets ``run`` to the module and function that carry out the command."""
    main = ArgumentParser(
        "bayesgp", description="Gaussian processes: fit, check, compare fairly, and predict."
    )
    main.add_argument("--version", action="version", version=f"bayesgp {__version__}")
    main.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = main.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in (add_fit, add_predict, add_questions, add_update, add_compare, add_study, add_reproduce):
        add(commands)
    return main


def _command(commands: Any, name: str, run: str | None, summary: str, more: str = "") -> ArgumentParser:
    command = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}. {more}"
    )
    command.set_defaults(run=run)
    return command


def add_fit(commands: Any) -> None:
    """Add ``bayesgp fit``."""
    summary = "fit a model, report its fair accuracy, its faults and the inputs that matter, and save it"
    more = "A target of words, or of 0 and 1, is taken as classes."
    add = (command := _command(commands, "fit", "fit:run", summary, more)).add_argument
    add("file", type=path, metavar="FILE", help="a table")
    add("--out", type=path, metavar="MODEL.nc", help="save the model here, for bayesgp predict")
    add("--method", default="map", help="map (default), nuts, laplace, ml, loo-nlp")
    add("--kernel", default="auto", help=f"auto (default: an average of several), {_KERNELS}")
    add("--prior", default="shrinkage", help=_PRIORS)
    _add_model(command, folds="10 for auto, else one per row; 4 past 150 rows")


def add_predict(commands: Any) -> None:
    """Add ``bayesgp predict``."""
    summary = "write a table's rows with a saved model's mean, sd, lower, upper and median"
    add = (command := _on_model(commands, "predict", "predict:run", summary)).add_argument
    add("file", type=path, metavar="NEW", help="a table with the model's inputs, in any order")
    add("--out", type=path, metavar="FILE.csv", help="or .tsv, either compressed (default: standard output)")
    add("--no-noise", action="store_true", help="predict the function alone, not a new observation")
    add("--above", type=float, metavar="VALUE", help="add p_above, the probability of exceeding this")
    add("--exclude", metavar="COLUMN", help="predict a typical level of this group, without its own terms")
    add("--drop", metavar="COLUMNS", action="append", default=[], help="columns to leave out of the output")
    add("--dropna", action="store_true", help="leave rows with missing inputs unpredicted, rather than stop")
    _add_format(command)


def add_questions(commands: Any) -> None:
    """Add ``bayesgp effects`` and ``bayesgp contrast``."""
    summary = "show how a saved model's expected target changes along an input"
    add = _on_model(commands, "effects", "questions:effects", summary).add_argument
    add("input", metavar="INPUT", help="a column that the model was fitted to")
    add("--by", metavar="INPUT", help="a second input, with a curve for each of its values")
    add("--at", metavar="A,B", help="the input's values (default: its whole range)")
    add("--slope", action="store_true", help="the change per unit, or from the first category")
    text = "a table (.csv, .tsv) or a picture (.png, .svg, .pdf); may be repeated"
    add("--out", type=path, metavar="FILE", action="append", default=[], help=text)
    summary = "compare a saved model's expected target at two settings, adjusted for the other inputs"
    add = _on_model(commands, "contrast", "questions:contrast", summary).add_argument
    for flag in ("--set", "--against"):
        add(flag, metavar="INPUT=VALUE", action="append", required=True, help="may be repeated")
    add("--ratio", action="store_true", help="their ratio, not their difference")


def add_update(commands: Any) -> None:
    """Add ``bayesgp update``."""
    summary = "show a saved model new rows, without a new search for its hyperparameters"
    add = (command := _on_model(commands, "update", "update:run", summary, bounds=False)).add_argument
    add("file", type=path, metavar="NEW", help="a table with the model's inputs and its target")
    add("--out", type=path, metavar="MODEL.nc", required=True, help="save the updated model here")
    add("--censored", metavar="COLUMN[=VALUE]", help="as for bayesgp fit")
    add("--dropna", action="store_true", help="drop rows with missing cells, rather than stop")
    _add_format(command)


def _on_model(commands: Any, name: str, run: str, summary: str, bounds: bool = True) -> ArgumentParser:
    add = (command := _command(commands, name, run, summary)).add_argument
    add("model", type=path, metavar="MODEL.nc", help="from bayesgp fit or bayesgp compare")
    if bounds:
        add("--prob", type=float, default=0.9, help="the probability from lower to upper (default: 0.9)")
    return command


def add_compare(commands: Any) -> None:
    """Add ``bayesgp compare``."""
    summary = "fit one GP by several methods and priors, isotropic and ARD, and say which fit to use"
    add = (command := _command(commands, "compare", "compare:run", summary)).add_argument
    add("file", nargs="?", type=path, metavar="FILE", help="a table (default: scikit-learn's diabetes table)")
    add("--out", type=path, metavar="DIR", help="keep the table, the pictures and the fits in this folder")
    add("--methods", help="separated by commas (default: ml,map,nuts)")
    add("--priors", "--prior", dest="prior", default="shrinkage", help=f"likewise: {_PRIORS}")
    add("--ard", action="store_true", help="only a lengthscale for each input (default: --isotropic too)")
    add("--kernel", default="matern52", help=f"{_KERNELS} (default: %(default)s)")
    _add_model(command, folds="one per row up to 150, else 10")


def add_study(commands: Any) -> None:
    """Add ``bayesgp study``."""
    summary = "rank strategies on random splits of several tables"
    more = "Missing inputs are filled from each split's training rows."
    add = (command := _command(commands, "study", "study:run", summary, more)).add_argument
    add("files", nargs="+", type=path, metavar="FILE", help="tables, each one a data set")
    add("--train-size", type=size, default=0.9, metavar="SIZE", help="a fraction or a number (default: 0.9)")
    _add_running(command, replications=10)
    add = command.add_argument_group(
        "strategies (default: Mohammed & Cawley's seven kernels by type-II ML)",
        "Lists are separated by commas, and every combination is run.",
    ).add_argument
    add("--kernels", help=f"{_KERNELS}; isotropic, unless as in se-ard; or auto")
    add(
        "--methods",
        help="ml (default; map for auto), map, loo-nlp, loo-mse, mixed, validation, laplace, nuts",
    )
    add("--priors", help=_PRIORS)
    add("--starts", type=int, metavar="N", help="the optimizer's starts for each fit (default: 4)")
    add("--strategies", type=path, metavar="TOML", help="instead, a file of [strategies.NAME] tables")
    _add_likelihood(command, "The likelihood, transform and noise take lists, as in --transform none,log.")
    add_table(command)


def add_reproduce(commands: Any) -> None:
    """Add ``bayesgp reproduce``."""
    command = _command(commands, "reproduce", None, "redo a published experiment")
    experiments = command.add_subparsers(title="experiments", metavar="EXPERIMENT", required=True)
    summary = "seven kernels by type-II ML on eleven sets (Mohammed & Cawley, 2017)"
    kernels = _command(experiments, "mohammed-cawley", "reproduce:kernels", summary)
    summary = "type-II ML, LOO, MAP and NUTS on those sets, as the rows grow"
    methods = _command(experiments, "methods", "reproduce:methods", summary)
    text = "training rows, or a fraction of each set (default: 50 150 0.9)"
    methods.add_argument("--train-sizes", nargs="+", type=size, default=[50, 150, 0.9], help=text)
    for experiment, replications in ((kernels, 100), (methods, 10)):
        add = experiment.add_argument
        add("--data", metavar="DIR", help="read the data sets from this folder (default: download and cache)")
        add("--sets", nargs="+", metavar="NAME", help="only these data sets")
        text = "another number of replications for these sets, as in crime=20; 0 leaves one out"
        add("--replications-on", nargs="+", type=_named_count, default=[], metavar="NAME=N", help=text)
        _add_running(experiment, replications)
    summary = "evidence against LOO on a step function (Chapelle, 2005)"
    _add_running(_command(experiments, "chapelle", "reproduce:step", summary), 100, stored=False)


def _add_model(command: ArgumentParser, folds: str) -> None:
    add = command.add_argument
    add("--isotropic", action="store_true", help="one lengthscale for all standardized inputs")
    add("--solver", default="auto", help="auto (default), exact, state-space, vecchia or sparse")
    add("--draws", type=int, metavar="N", help="draws per chain, for nuts and laplace (default: 1000)")
    add("--chains", type=int, metavar="N", help="chains, for nuts (default: 4)")
    add("--folds", type=int, metavar="N", help=f"for point fits (default: {folds})")
    add("--refit", action="store_true", help="refit for each row whose Pareto k is too high")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--cores", type=int, metavar="N", help="default: all")
    add = _add_likelihood(command).add_argument
    add("--event", metavar="LABEL", help="of two classes, the one whose probability is predicted")
    add("--levels", metavar="A,B,C", help="the classes of an ordinal target, from lowest to highest")
    text = "status=0 if the target is only a lower bound where status is 0; or a column of left and right"
    add("--censored", metavar="COLUMN[=VALUE]", help=text)
    add = command.add_argument_group("the parts that inputs play").add_argument
    add("--group", metavar="COLUMN", help="labels of subjects or sites; accuracy is then that for new ones")
    add("--linear", metavar="A,B", action="append", default=[], help="inputs that act only through a slope")
    add("--outputs", metavar="COLUMN", help="says which of several related outputs each row's target is")
    add("--missing", choices=["impute"], help="keep the rows that lack some inputs")
    add_table(command)


def _add_likelihood(command: ArgumentParser, description: str | None = None) -> Any:
    add = (group := command.add_argument_group("the kind of target", description)).add_argument
    text = (
        "gaussian, student-t, bernoulli (two classes), categorical, ordinal, binomial, poisson, "
        "negative-binomial, zero-inflated, gamma, hurdle or beta"
    )
    add("--likelihood", metavar="NAME", help=text)
    add("--exposure", metavar="COLUMN", help="what an expected count is proportional to, such as years")
    add("--trials", metavar="COLUMN", help="the number of trials, for binomial")
    add("--transform", metavar="NAME", help="log, logit or box-cox; results stay in the target's units")
    add("--noise", metavar="KIND", help="constant (default), varying, or a known standard deviation")
    return group


def add_table(command: ArgumentParser) -> None:
    """Add the options that `files.read_table` reads."""
    add = command.add_argument_group("columns and rows").add_argument
    add("--target", metavar="COLUMN", help="the column to predict (default: the last)")
    for flag, text in (
        ("--drop", "leave out"),
        ("--categorical", "treat as categories, spelled as they are"),
    ):
        add(flag, metavar="A,B", action="append", default=[], help=f"columns to {text}; may be repeated")
    add("--dropna", action="store_true", help="drop rows with missing cells, rather than stop")
    _add_format(command)


def _add_format(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading a file (CSV, TSV, either gzipped, Parquet, xlsx)").add_argument
    add("--sep", help="the separator, or 'tab' or 'space' (default: a comma, semicolon, tab or |)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where it is ambiguous")
    add("--thousands", metavar="MARK", help="the mark between groups of three digits, likewise")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, where the order is ambiguous")
    text = "such as America/New_York: times with an offset are converted to it, and others are read in it"
    add("--time-zone", metavar="NAME", help=text)
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines to skip above the header")
    add("--no-header", action="store_true", help="the file has no header; name the columns x1, x2, ...")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")


def _add_running(command: ArgumentParser, replications: int, stored: bool = True) -> None:
    add = command.add_argument
    text = "the folder for the results" + "; name it again to resume or extend" * stored
    add("--out", required=True, type=path, metavar="DIR", help=text)
    add("--replications", type=int, default=replications, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--cores", type=int, metavar="N", help="default: all")
    add("--quiet", action="store_true", help="show no progress")
    if stored:
        add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler instead")


def path(text: str) -> Path:
    """Read a path, in which ~ means the same to every library that gets it."""
    return Path(text).expanduser()


def size(text: str) -> float:
    """Read a number of rows, or a fraction."""
    return int(text) if text.isdecimal() else float(text)


def _named_count(text: str) -> tuple[str, int]:
    name, _, count = text.partition("=")
    if not count.isdecimal():
        raise ArgumentTypeError(f"expected NAME=N, such as crime=20, not {text!r}")
    return name, int(count)
