"""A study's strategies, from flags or from a TOML file."""

import dataclasses
import itertools
import runpy
import tomllib
from argparse import Namespace
from pathlib import Path
from typing import Any

from bayesgp._checks import check_choice
from bayesgp.cli.models import as_likelihood, as_noise
from bayesgp.data.tables import errors_about
from bayesgp.study.strategy import Strategy, seven_kernels

_FLAGS = ("kernels", "methods", "priors", "starts", "likelihood", "exposure", "trials", "transform", "noise")


def choose(args: Namespace) -> tuple[dict[str, Strategy], list[Path]]:
    """Return the strategies that the options ask for, and the Python files that were read for them."""
    if not args.strategies:
        return _from_flags(args), []
    if given := [flag for flag in _FLAGS if getattr(args, flag) is not None]:
        raise ValueError(f"Give --strategies or else --{given[0]}, not both.")
    with errors_about(args.strategies):
        return _from_toml(args.strategies)


def _from_flags(args: Namespace) -> dict[str, Strategy]:
    seven, options = seven_kernels(), {} if args.starts is None else {"starts": args.starts}
    lists = _items(args.kernels or ",".join(seven)), _items(args.methods or ""), _items(args.priors or "")
    strategies = {}
    for label, method, prior, (kind, likelihood) in itertools.product(*lists, _likelihoods(args).items()):
        strategies[" ".join(filter(None, [label, method, prior, kind]))] = Strategy(
            kernel=seven[label].kernel if label in seven else label.removesuffix("-ard"),
            ard=label.endswith("ard") or label == "auto",
            method=method or ("map" if label == "auto" else "ml"),
            prior=prior or "shrinkage",
            options=options,
            **likelihood,
        )
    return strategies


def _likelihoods(args: Namespace) -> dict[str, dict[str, Any]]:
    """Name each likelihood, and the Gaussian once for each transform and noise."""
    names, found = _items(args.likelihood or ("binomial" if args.trials else "gaussian")), {}
    lists = names, _items(args.transform or "none"), _items(args.noise or "constant")
    for name, transform, noise in itertools.product(*lists):
        if name != "gaussian" and "gaussian" in names:
            transform, noise = "none", "constant"
        if isinstance(as_noise(noise), float):
            raise ValueError("In a study --noise is constant or varying: no number suits every data set.")
        said = [part for part in (name, transform, noise) if part not in ("gaussian", "none", "constant")]
        found[" ".join(said)] = {
            "likelihood": as_likelihood(name, args.exposure, args.trials),
            "transform": None if transform == "none" else transform,
            "noise": as_noise(noise),
        }
    return found


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _from_toml(path: Path) -> tuple[dict[str, Strategy], list[Path]]:
    content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    tables = content.pop("strategies", None)
    if content or not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise ValueError("The file must hold one [strategies.NAME] table for each strategy, and no more.")
    strategies, scripts = {}, []
    for name, table in tables.items():
        try:
            columns = table.pop("exposure", None), table.pop("trials", None)
            table["likelihood"] = as_likelihood(table.get("likelihood"), *columns)
            for key in table:
                check_choice("key", key, [field.name for field in dataclasses.fields(Strategy)])
            if "model" in table:
                file, _, function = str(table["model"]).rpartition(":")
                scripts.append(path.parent / file)
                table["model"] = _function(scripts[-1], function)
            strategies[name] = Strategy(**table)
        except (ValueError, TypeError) as error:
            raise ValueError(f"strategy {name!r}: {error}") from error
    return strategies, scripts


def _function(script: Path, name: str) -> Any:
    """Find a function in a file. Having no importable module, it reaches workers by value."""
    if script.suffix != ".py" or not callable(function := runpy.run_path(str(script)).get(name)):
        raise ValueError(f"model must name a function, as in 'models.py:my_model'. {name!r} was not found.")
    return function
