"""`Structure`: one of the models that `auto` averages, and the words that name it."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.data.training import Training, is_remote
from bayesgp.kernels import Group, Kernel

#: What the words after a comma stand for, in a structure's name.
_CHANGES: dict[str, dict[str, Any]] = {
    "logs": {"warp_inputs": "log"},
    "student-t": {"likelihood": "student-t"},
    "box-cox": {"transform": "box-cox"},
    "sqrt": {"transform": "box-cox", "override": {"power": 0.5}},
}
# A y this many times as far out as all ordinary ones is 7 sd out among 50 rows, and doubles their variance.
_SLIP = 3.0


class Structure(NamedTuple):
    """One model of an average."""

    name: str
    #: Its own arguments for `gp_model`, with the kernel as an object.
    arguments: Mapping[str, Any]
    #: The whole call of `gp_model`, to show. It is never run.
    call: str = ""
    #: Whether its optimizer makes the usual search for other optima, and not one descent.
    searched: bool = False


def is_skewed(y: Array) -> bool:
    """Whether the 90% interval of a normal around a positive y would reach below zero."""
    return bool(y.mean() < 1.645 * y.std())


def slips(y: Array) -> np.ndarray:
    """Mark the remote values, unless they are the tail of a skewed y, which a logarithm brings near."""
    remote = is_remote(y, _SLIP)
    return is_remote(np.log(y), _SLIP) if y.min() > 0 and is_skewed(y[~remote]) else remote


def groups_of(data: Training) -> list[Kernel]:
    """Return a level for each label of each column of groups."""
    return [Group(columns=column.name) for column in data.encoder.inputs if column.kind == "group"]


def arguments_of(data: Training, terms: Sequence[Kernel], changes: Sequence[str]) -> dict[str, Any]:
    """Return the arguments of `gp_model` that the words of a name stand for. Groups always get a level."""
    kernel = reduce(add, [*(() if data.encoder.coded.all() else terms), *groups_of(data)])
    return {"kernel": kernel} | {key: value for name in changes for key, value in _CHANGES[name].items()}


def call_of(arguments: Mapping[str, Any]) -> str:
    """Write the call of `gp_model` that a user would type."""
    return f"bg.gp_model({', '.join(['X', 'y', *(f'{n}={_source(n, v)}' for n, v in arguments.items())])})"


def _source(name: str, value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | float | int | dict | None):
        return repr(value)
    if not type(value).__module__.startswith("bayesgp."):
        return name
    # Our objects are in the module that is named after their argument. Quoted column names stay as they are.
    names = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b([A-Z]\w*\()"""
    return re.sub(names, lambda match: f"bg.{name}s.{match[1]}" if match[1] else match[0], repr(value))
