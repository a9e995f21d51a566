"""A model's parts and their settings as JSON and arrays. Reading runs nothing that a file names."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from bayesgp import kernels, likelihoods, solvers
from bayesgp.kernels.base import Leaf
from bayesgp.kernels.combine import Combination, Product, Sum
from bayesgp.model import priors

#: The only classes that a file can ask for, by their public names.
_CLASSES: dict[str, type] = {
    f"{family}.{name}": getattr(module, name)
    for family, module in (
        ("kernels", kernels),
        ("likelihoods", likelihoods),
        ("priors", priors),
        ("solvers", solvers),
    )
    for name in module.__all__
    if name not in ("Kernel", "Prior")
} | {"kernels.Sum": Sum, "kernels.Product": Product}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


class NotStorable(ValueError):
    """The value is, or holds, a user's code."""


def encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` for JSON. Its arrays go into `arrays`, under names that begin with `name`."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, list | tuple):
        return [encode(item, f"{name}_{i}", arrays) for i, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {"mapping": _encode_each(value, name, arrays)}
    if type(value) not in _NAMES:
        raise NotStorable(f"a {type(value).__name__}")
    if isinstance(value, Combination):
        return {"class": _NAMES[type(value)], "parts": encode(value.parts, name, arrays)}
    given = (
        value.arguments()
        if isinstance(value, Leaf)
        else {f.name: getattr(value, f.name) for f in fields(value)}
    )
    return {"class": _NAMES[type(value)], "arguments": _encode_each(given, name, arrays)}


def _encode_each(values: Mapping[str, Any], name: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {key: encode(value, f"{name}_{key}", arrays) for key, value in values.items()}


def decode(stored: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `encode`."""
    match stored:
        case list():
            return [decode(item, arrays) for item in stored]
        case {"number": text}:
            return float(text)
        case {"array": name}:
            return arrays[name]
        case {"mapping": values}:
            return {key: decode(value, arrays) for key, value in values.items()}
        case {"class": name}:
            if name not in _CLASSES:
                raise ValueError(f"it uses {name!r}, which this version of bayesgp does not have")
            arguments = decode({"mapping": stored.get("arguments", {})}, arrays)
            return _CLASSES[name](*decode(stored.get("parts", []), arrays), **arguments)
    return stored
