"""Digests that tell whether a data set or a strategy is the one that a study began with."""

import dataclasses
import dis
import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.basic import Variable
from pytensor.printing import debugprint

from bayesgp.data.times import instants
from bayesgp.kernels.base import Kernel
from bayesgp.study.splits import Table
from bayesgp.study.strategy import Strategy

# The first release had none of these, so at their defaults they are left out, and its studies still resume.
_LATER_FIELDS = ("likelihood", "transform", "noise")


def of_table(table: Table) -> str:
    """Write as JSON the table's sizes, and a digest of its column names and of every cell in order."""
    digest = hashlib.sha256(json.dumps(list(table.X.columns)).encode())
    for cells in (*(cells for _, cells in table.X.items()), table.y):
        exact = cells.to_numpy("<f8").tobytes() if cells.dtype.kind == "f" else None
        cells = instants(cells) if cells.dtype.kind == "M" else cells
        digest.update(exact or json.dumps([str(cell) for cell in cells]).encode())
    sizes = {"train_rows": table.train_rows, "test_rows": len(table.y) - table.train_rows}
    return json.dumps({"sha256": digest.hexdigest(), **sizes, "inputs": table.X.shape[1]})


def of_strategy(strategy: Strategy) -> str:
    """Write the strategy's fields as JSON, with a digest in place of a function."""
    fields = {name: _plain(value, ()) for name, value in vars(strategy).items()}
    for name in _LATER_FIELDS:
        if fields[name] == getattr(Strategy, name):
            del fields[name]
    if strategy.model is not None:
        fields["model"] = hashlib.sha256(json.dumps(fields["model"]).encode()).hexdigest()
    return json.dumps(fields, sort_keys=True)


def updated(stored: str) -> str:
    """Drop the code of `Kernel.__call__`, which the first release wrote into a strategy's description."""

    def cleaned(item: Any) -> Any:
        match item:
            case [[str(), list(), [str(doc), *_]], *_] if doc.startswith("Evaluate the covariance between"):
                return None
            case list():
                return [cleaned(part) for part in item]
            case dict():
                return {key: cleaned(part) for key, part in item.items()}
        return item

    return json.dumps(cleaned(json.loads(stored)), sort_keys=True)


def _plain(value: Any, above: tuple[Any, ...]) -> Any:
    """Describe a value by its content, the same way in every process; `above` are the values that hold it."""
    if value is None or isinstance(value, bool | str | int):
        return value
    if isinstance(value, Real):
        return np.asarray(value).item() if isinstance(value, np.generic) else float(value)
    if any(value is holder for holder in above):
        return "..."
    inside = partial(_plain, above=(*above, value))
    if isinstance(value, Mapping):
        return {str(key): inside(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [inside(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(inside(item)) for item in value)
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        return inside(np.asarray(value).tolist())
    if isinstance(value, Variable):
        return [line.split("RNG(")[0] for line in debugprint(value, file="str", id_type="").splitlines()]
    if isinstance(value, partial):
        return inside([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return inside([value.__func__, value.__self__])
    if isinstance(value, FunctionType):
        # Follow the user's own helpers, but not the libraries that they call.
        first = next((holder for holder in above if isinstance(holder, FunctionType)), value)
        return inside(_parts(value)) if value.__module__ == first.__module__ else value.__qualname__
    if isinstance(value, CodeType):
        return inside([value.co_code.hex(), value.co_names, value.co_consts])
    if isinstance(value, ModuleType | type):
        return value.__name__
    if dataclasses.is_dataclass(value):
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        state = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    call = inspect.getattr_static(value, "__call__", None)
    # Our own code changes between releases, while the user's strategy stays the same.
    return [type(value).__name__, inside(state), None if call is Kernel.__call__ else inside(call)]


def _parts(function: FunctionType) -> list[Any]:
    used = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
