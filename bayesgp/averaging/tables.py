"""The structures that `auto` tries on a table, and the choice between those and a series."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from bayesgp.averaging.large import is_dense
from bayesgp.averaging.series import for_series, seasons_if_series
from bayesgp.averaging.structures import Structure, arguments_of, call_of, is_skewed
from bayesgp.data.training import Training, spacing
from bayesgp.data.warps import Warp
from bayesgp.kernels import SE, Additive, Group, Kernel, Matern
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.choose import AUTO_EXACT_ROWS

#: What each word in a structure's name stands for.
_KERNELS: dict[str, Kernel] = {
    "se": SE(),
    "matern52": Matern(),
    "matern32": Matern(nu=1.5),
    "matern12": Matern(nu=0.5),
    "matern12 + matern52": Matern(nu=0.5) + Matern(),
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
#: No sample could rank kernels for these, and so many rows can switch off a term that they do not need.
_FOR_DENSE_TABLES = ("matern12 + matern52", "matern12 + matern52, warped", "matern12 + matern52, box-cox")
#: Under expectation propagation each fit takes several times as long.
_FOR_OTHER_LIKELIHOODS = ("matern52", "se, additive", "se, warped", "matern32, additive, warped")


def plain_kernel(groups: Sequence[str], columns: int) -> Kernel:
    """Return the kernel that reads a table of so many columns as every structure will."""
    return reduce(add, [Matern()] * (columns > len(groups)) + [Group(columns=name) for name in groups])


def plan(process: Process, given: Mapping[str, Any]) -> tuple[list[Structure], str]:
    """Choose the structures and the name of their loss, given the user's own arguments for `gp_model`."""
    normal = given.get("likelihood", "gaussian") == "gaussian"
    usable = _usable(process.data, given, normal)
    # For tables only: the structures of a series have two scales already.
    dense = is_dense(process.data)
    scales = {} if dense else _two_scales(process.data)
    names = _FOR_DENSE_TABLES if dense else _FOR_TABLES if normal else _FOR_OTHER_LIKELIHOODS
    groups = [column.name for column in process.data.encoder.inputs if column.kind == "group"]
    if groups:
        scales["matern52 + curves"] = reduce(add, (Group(columns=g) * Matern() for g in groups), Matern())
    if (seasons := seasons_if_series(process)) is not None:
        structures, loss = for_series(process.data, seasons, "box-cox" in usable), "mse_forecast"
    elif normal:
        # On a skewed y the untransformed lose their weight, and a learned power neglects the large values.
        roots = [f"{name}, sqrt" for name in (*names, *scales) if "box-cox" not in name]
        # A few rows would dominate a sum of squares.
        structures, loss = _for_table([*names, *scales, *roots], usable, scales), "mae_loo"
    else:
        # Absolute errors would reward overconfident probabilities.
        structures, loss = _for_table([*names, *scales], usable, scales), "mse_loo"
    for i, structure in enumerate(structures):
        own = [] if process.data.encoder.coded.all() else [structure.arguments["kernel"]]
        kernel = reduce(add, [*own, *(Group(columns=name) for name in groups)])
        structures[i] = structure._replace(arguments={**structure.arguments, "kernel": kernel})
    return [s._replace(call=call_of({**s.arguments, **given})) for s in structures], loss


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


def _usable(data: Training, given: Mapping[str, Any], normal: bool) -> set[str]:
    """Name the parts that this table can take, that change something, and that the user has not settled."""
    inputs, rows, values = data.encoder.inputs, len(data.y), np.unique(data.y)
    numbers = [j for j, owner in enumerate(data.encoder.owner) if inputs[owner].kind == "number"]
    warps = Warp.learn(data.X, numbers).columns.values()
    # A noise or a mean that the user knows is in y's units, and would be read on the transformed scale.
    unitless = isinstance(given.get("noise"), str | None) and isinstance(given.get("mean", ""), str)
    allowed = dict.fromkeys(_KERNELS, True) | {
        # Fewer rows cannot tell so rough a function from noise.
        "matern12": rows >= 100,
        # It costs one kernel matrix per input.
        "additive": 1 < len(inputs) <= min(30, 1e8 / rows**2) and rows <= AUTO_EXACT_ROWS,
        # A power this near to 1 would repeat the fit without it.
        "warped": "warp_inputs" not in given and any(w and abs(w.power - 1) > 0.15 for w in warps),
        # Any transform of two values is a linear one.
        "box-cox": "transform" not in given and normal and unitless and values[0] > 0 and len(values) > 2,
    }
    allowed["sqrt"] = allowed["box-cox"] and is_skewed(data.y)
    return {name for name, fine in allowed.items() if fine}


def _for_table(names: Sequence[str], usable: set[str], more: Mapping[str, Kernel]) -> list[Structure]:
    structures: dict[str, Structure] = {}
    kernels = {name: kernel for name, kernel in _KERNELS.items() if name in usable} | dict(more)
    for first, *wanted in (name.split(", ") for name in names):
        changes = [change for change in wanted if change in usable]
        if first in kernels and (name := ", ".join([first, *changes])) not in structures:
            kernel = kernels[first] + Additive(kernels[first]) if "additive" in changes else kernels[first]
            structures[name] = Structure(name, arguments_of(kernel, changes), searched=not structures)
    return list(structures.values())
