"""A study's strategies, from flags or from a TOML file."""

import argparse
import dataclasses
import itertools
import runpy
import tomllib
from pathlib import Path
from typing import Any

from bayesgp._checks import check_choice
from bayesgp.cli.models import as_likelihood, as_noise
from bayesgp.study.strategy import Strategy, seven_kernels

_FLAGS = ("kernels", "methods", "priors", "starts", "likelihood", "exposure", "trials", "transform", "noise")


def choose(args: argparse.Namespace) -> dict[str, Strategy]:
    """Return the strategies that the options ask for."""
    if args.strategies:
        if given := [flag for flag in _FLAGS if getattr(args, flag) is not None]:
            raise ValueError(f"Give --strategies or else --{given[0]}, not both.")
        try:
            return _from_toml(Path(args.strategies))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{args.strategies}: {error}") from error
    options = {} if args.starts is None else {"starts": args.starts}
    kernels = {name: (each.kernel, each.ard) for name, each in seven_kernels().items()}
    if args.kernels is not None:
        kernels = {
            name: kernels.get(name, (name.removesuffix("-ard"), name.endswith("-ard") or name == "auto"))
            for name in _items(args.kernels)
        }
    methods, priors = _items(args.methods or ""), _items(args.priors or "shrinkage")
    strategies = {}
    every = itertools.product(kernels.items(), methods, priors, _likelihoods(args).items())
    for (label, (kernel, ard)), method, prior, (kind, more) in every:
        name = " ".join(filter(None, [label, args.methods and method, args.priors and prior, kind]))
        method = method or ("map" if kernel == "auto" else "ml")
        strategies[name] = Strategy(
            kernel=kernel, ard=ard, method=method, prior=prior, options=options, **more
        )
    return strategies


def _likelihoods(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Name each likelihood, and the Gaussian once for each transform and noise."""
    names = _items(args.likelihood or ("binomial" if args.trials else "gaussian"))
    found = {}
    lists = names, _items(args.transform or "none"), _items(args.noise or "constant")
    for name, transform, noise in itertools.product(*lists):
        if name != "gaussian" and "gaussian" in names:
            transform, noise = "none", "constant"
        if isinstance(as_noise(noise), float):
            raise ValueError(
                "In a study --noise is constant or varying, since no number suits every data set."
            )
        label = " ".join(
            part for part in (name, transform, noise) if part not in ("gaussian", "none", "constant")
        )
        found[label] = {
            "likelihood": as_likelihood(name, args.exposure, args.trials),
            "transform": None if transform == "none" else transform,
            "noise": as_noise(noise),
        }
    return found


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _from_toml(path: Path) -> dict[str, Strategy]:
    content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    tables = content.get("strategies")
    if (
        set(content) != {"strategies"}
        or not isinstance(tables, dict)
        or not all(isinstance(t, dict) for t in tables.values())
    ):
        raise ValueError(
            "The file must hold one [strategies.NAME] table for each strategy, and nothing else."
        )
    strategies = {}
    for name, table in tables.items():
        try:
            columns = table.pop("exposure", None), table.pop("trials", None)
            table["likelihood"] = as_likelihood(table.get("likelihood"), *columns)
            for key in table:
                check_choice("key", key, [field.name for field in dataclasses.fields(Strategy)])
            model = {"model": _function(table["model"], path.parent)} if "model" in table else {}
            strategies[name] = Strategy(**table | model)
        except (ValueError, TypeError) as error:
            raise ValueError(f"strategy {name!r}: {error}") from error
    return strategies


def _function(reference: Any, folder: Path) -> Any:
    """Find "file.py:function". Having no importable module, it reaches workers by value."""
    file, _, name = str(reference).rpartition(":")
    if not file.endswith(".py"):
        raise ValueError(f"model must be like 'models.py:my_model', not {reference!r}.")
    defined = runpy.run_path(str(folder / file))
    if not callable(defined.get(name)):
        raise ValueError(f"{file} defines no function {name!r}.")
    return defined[name]
