"""A study's strategies, from flags or from a TOML file."""

import argparse
import dataclasses
import itertools
import runpy
import tomllib
from pathlib import Path
from typing import Any

from bayesgp._checks import check_choice
from bayesgp.study.strategy import Strategy, seven_kernels


def choose(args: argparse.Namespace) -> dict[str, Strategy]:
    """Return the strategies that the options ask for."""
    if args.strategies:
        if any(flag is not None for flag in (args.kernels, args.methods, args.priors, args.starts)):
            raise ValueError(
                "Give --strategies or else --kernels, --methods, --priors and --starts, not both."
            )
        try:
            return _from_toml(Path(args.strategies))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{args.strategies}: {error}") from error
    options = {} if args.starts is None else {"starts": args.starts}
    kernels = {name: (each.kernel, each.ard) for name, each in seven_kernels().items()}
    if args.kernels is not None:
        kernels = {
            name: kernels.get(name, (name.removesuffix("-ard"), name.endswith("-ard")))
            for name in _items(args.kernels)
        }
    methods, priors = _items(args.methods or "ml"), _items(args.priors or "shrinkage")
    strategies = {}
    for (label, (kernel, ard)), method, prior in itertools.product(kernels.items(), methods, priors):
        name = " ".join([label, *[method] * bool(args.methods), *[prior] * bool(args.priors)])
        strategies[name] = Strategy(kernel=kernel, ard=ard, method=method, prior=prior, options=options)
    return strategies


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
