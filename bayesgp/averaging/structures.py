"""Which structures `auto` tries: variants of one kernel on a table, and trends plus seasons on a series."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.data.training import Training, spacing
from bayesgp.data.warps import Warp
from bayesgp.kernels import SE, Additive, Kernel, Matern, Polynomial
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import ticks
from bayesgp.series.seasons import LEAST_TIMES, Season, seasons_of
from bayesgp.solvers.choose import AUTO_EXACT_ROWS

#: What keeps the cost near that of a few fits. Up to each number of rows: the size of the sample that ranks
#: the structures, and how many of them see all rows.
EFFORT = ((400, None, None), (1000, 300, 4), (2000, 400, 3), (5000, 500, 2), (np.inf, 800, 1))

#: What each word in a structure's name stands for.
_KERNELS: dict[str, Kernel] = {
    "se": SE(),
    "matern52": Matern(),
    "matern32": Matern(nu=1.5),
    "matern12": Matern(nu=0.5),
    "line": Polynomial(degree=1),
    "parabola": Polynomial(degree=2),
    "smooth": Matern(nu=1.5),
    "rough": Matern(nu=0.5),
}
_CHANGES: dict[str, dict[str, Any]] = {
    "additive": {},
    "warped": {"warp_inputs": True},
    "box-cox": {"transform": "box-cox"},
    "sqrt": {"transform": "box-cox", "override": {"power": 0.5}},
}
#: The first is `gp_model`'s default.
_FOR_TABLES = (
    "matern52",
    "se",
    "matern12",
    "se, additive",
    "matern32, additive",
    "se, warped",
    "matern32, warped",
    "matern52, additive, warped",
    "matern52, warped, box-cox",
    "se, box-cox",
    "se, additive, warped, box-cox",
    "matern32, additive, warped, box-cox",
)
#: Under expectation propagation each fit takes several times as long.
_FOR_OTHER_LIKELIHOODS = ("matern52", "se, additive", "se, warped", "matern32, additive, warped")
#: Many rows get only the first few, since a scattered sample of a series would not rank them.
_FOR_SERIES = (
    "line + smooth + rough",
    "parabola + rough",
    "line + rough, box-cox",
    "line + smooth",
    "line + rough",
    "smooth + rough, box-cox",
    "rough",
)


class Structure(NamedTuple):
    """One model of an average."""

    name: str
    #: Its own arguments for `gp_model`, with the kernel as an object.
    arguments: Mapping[str, Any]
    #: The whole call of `gp_model`, to show. It is never run.
    call: str = ""
    #: Whether its optimizer makes the usual search for other optima, and not one descent.
    searched: bool = False


def effort(rows: int) -> tuple[int | None, int | None]:
    """Look `EFFORT` up."""
    return next((sample, kept) for most, sample, kept in EFFORT if rows <= most)


def plan(process: Process, given: Mapping[str, Any]) -> tuple[list[Structure], str]:
    """Choose the structures and the name of their loss, given the user's own arguments for `gp_model`."""
    normal = given.get("likelihood", "gaussian") == "gaussian"
    usable = _usable(process.data, given, normal)
    # For tables only: the structures of a series have two scales already.
    scales = _two_scales(process.data)
    if (seasons := _seasons(process)) is not None:
        structures, loss = for_series(process.data, seasons, "box-cox" in usable), "mse_forecast"
    elif normal:
        # On a skewed y the untransformed lose their weight, and a learned power neglects the large values.
        roots = [f"{name}, sqrt" for name in (*_FOR_TABLES, *scales) if "box-cox" not in name]
        # A few rows would dominate a sum of squares.
        structures, loss = _for_table([*_FOR_TABLES, *scales, *roots], usable, scales), "mae_loo"
    else:
        # Absolute errors would reward overconfident probabilities.
        structures, loss = _for_table([*_FOR_OTHER_LIKELIHOODS, *scales], usable, scales), "mse_loo"
    return [s._replace(call=_call({**s.arguments, **given})) for s in structures], loss


def _two_scales(data: Training) -> dict[str, Kernel]:
    """Return sums with one term across the clusters of the most clustered input and one within, if any is."""
    clustering = data.clustering() * [not column.levels for column in data.encoder.inputs]
    if not clustering.any():
        return {}
    name = data.encoder.names[position := clustering.argmax()]
    gap = spacing(data.X[:, data.encoder.owner == position][:, 0], 0.5)
    # Beside a steep trend, the prior would rather lengthen a faint term than keep it, unless rows are many.
    # So one is also held at two gaps, about the finest scale that the rows can tell from noise.
    return {
        "matern52 + matern52": Matern() + Matern(columns=name),
        "matern52 + fine": Matern() + Matern(float(f"{2 * gap:.2g}"), columns=name),
    }


def _seasons(process: Process) -> list[Season] | None:
    """Return None unless X is one column of times, or of evenly spaced numbers along which y has cycles."""
    column, *others = process.data.encoder.inputs
    times = np.unique(process.data.X[:, 0])
    if others or len(times) < LEAST_TIMES:
        return None
    if column.kind in ("date", "duration"):
        return seasons_of(process)
    return (seasons_of(process) or None) if column.kind == "number" and ticks(times) else None


def _usable(data: Training, given: Mapping[str, Any], normal: bool) -> set[str]:
    """Name the parts that this table can take, that change something, and that the user has not settled."""
    inputs, rows, values = data.encoder.inputs, len(data.y), np.unique(data.y)
    numbers = [j for j, owner in enumerate(data.encoder.owner) if inputs[owner].kind == "number"]
    warps = Warp.learn(data.X, numbers).columns.values()
    # A noise or a mean that the user knows is in y's units, and would be read on the transformed scale.
    unitless = isinstance(given.get("noise"), str | None) and isinstance(given.get("mean", ""), str)
    allowed = dict.fromkeys(_KERNELS, True) | {
        # Fewer rows cannot tell so rough a function from noise, and a few basis points cannot follow it.
        "matern12": 100 <= rows <= AUTO_EXACT_ROWS,
        # It costs one kernel matrix per input.
        "additive": 1 < len(inputs) <= min(30, 1e8 / rows**2) and rows <= AUTO_EXACT_ROWS,
        # A power this near to 1 would repeat the fit without it.
        "warped": "warp_inputs" not in given and any(w and abs(w.power - 1) > 0.15 for w in warps),
        # Any transform of two values is a linear one.
        "box-cox": "transform" not in given and normal and unitless and values[0] > 0 and len(values) > 2,
    }
    allowed["sqrt"] = allowed["box-cox"] and _is_skewed(data.y)
    return {name for name, fine in allowed.items() if fine}


def _is_skewed(y: Array) -> bool:
    """Whether the 90% interval of a normal around a positive y would reach below zero."""
    return bool(y.mean() < 1.645 * y.std())


def _for_table(names: Sequence[str], usable: set[str], more: Mapping[str, Kernel]) -> list[Structure]:
    structures: dict[str, Structure] = {}
    kernels = {name: kernel for name, kernel in _KERNELS.items() if name in usable} | dict(more)
    for first, *wanted in (name.split(", ") for name in names):
        changes = [change for change in wanted if change in usable]
        if first in kernels and (name := ", ".join([first, *changes])) not in structures:
            kernel = kernels[first] + Additive(kernels[first]) if "additive" in changes else kernels[first]
            structures[name] = Structure(name, _arguments(kernel, changes), searched=not structures)
    return list(structures.values())


def for_series(data: Training, seasons: Sequence[Season], box_cox: bool) -> list[Structure]:
    """Add each trend to the seasons, whose shapes may change slowly."""
    cycles, structures = [season.kernel * Matern(nu=1.5) for season in seasons], {}
    # The few structures that a long series gets must then be the transformed ones.
    skewed = box_cox and _is_skewed(data.y)
    for entry in sorted(_FOR_SERIES, key=lambda entry: skewed and "box-cox" not in entry):
        trend, *changes = entry.split(", ")[: 1 + box_cox]
        terms = [_KERNELS[word] for word in trend.split(" + ")]
        # Later terms start at shorter lengthscales. A season keeps one name in all structures.
        slow = sum(term.low_rank for term in terms)
        kernel = reduce(add, [*terms[:slow], *cycles, *terms[slow:]])
        name = ", ".join([" + ".join([trend, *(season.name for season in seasons)]), *changes])
        structures[name] = Structure(name, _arguments(kernel, changes))
    return list(structures.values())[: effort(len(data.y))[1]]


def _arguments(kernel: Kernel, changes: Sequence[str]) -> dict[str, Any]:
    return {"kernel": kernel} | {key: value for name in changes for key, value in _CHANGES[name].items()}


def _call(arguments: Mapping[str, Any]) -> str:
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
