"""The structures that `auto` tries on a table, and the choice between those and a series."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from bayesgp.averaging.large import is_dense
from bayesgp.averaging.series import for_series, seasons_if_series
from bayesgp.averaging.structures import Structure, arguments_of, call_of, groups_of, is_skewed, slips
from bayesgp.data.training import Training, spacing
from bayesgp.data.warps import Warp
from bayesgp.kernels import SE, Additive, Group, Kernel, Matern, Polynomial
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.choose import AUTO_EXACT_ROWS

#: What each word in a structure's name stands for.
_KERNELS: dict[str, Kernel] = {
    "se": SE(),
    "matern52": Matern(),
    "matern12": Matern(nu=0.5),
    "additive": Additive(Matern()),
    "linear": Polynomial(degree=1),
}
#: The best small set of some sixty, on the benchmark's design tables. A learned power of y can neglect its
#: large values, which the square root does not.
_FOR_TABLES = (
    "se",
    "linear",
    "linear, logs, box-cox",
    "matern12 + linear, logs, box-cox",
    "additive + linear, logs, box-cox",
    "matern52 + additive + linear, logs, box-cox",
    "matern52 + additive + linear, logs, sqrt",
)
#: No sample could rank kernels for these, and so many rows can switch off a term that they do not need.
_FOR_DENSE_TABLES = ("matern12 + matern52", "matern12 + matern52, logs", "matern12 + matern52, box-cox")
#: Under expectation propagation each fit takes several times as long.
_FOR_OTHER_LIKELIHOODS = ("matern52", "linear, logs", "additive + linear, logs", "se + additive")
_FOR_WILD_ROWS = ("linear, logs, student-t", "matern52 + linear, logs, student-t")
#: The arguments of `gp_model` by which a user settles the likelihood.
_OF_THE_NOISE = ("likelihood", "noise", "transform", "censored")


def plain_kernel(groups: Sequence[str], columns: int) -> Kernel:
    """Return the kernel that reads a table of so many columns as every structure will."""
    return reduce(add, [Matern()] * (columns > len(groups)) + [Group(columns=name) for name in groups])


def plan(process: Process, given: Mapping[str, Any], linear: Collection[str]) -> tuple[list[Structure], str]:
    """Choose the structures and the name of their loss, given the user's own arguments for `gp_model`."""
    normal = given.get("likelihood", "gaussian") == "gaussian"
    usable = _usable(process.data, given, normal)
    if (seasons := seasons_if_series(process, linear)) is not None:
        structures, loss = for_series(process.data, seasons, usable), "mse_forecast"
    else:
        dense = is_dense(process.data)
        more = {} if dense else _two_scales(process.data)
        if groups := groups_of(process.data):
            more["matern52 + curves"] = [Matern(), *(group * Matern() for group in groups)]
        names = _FOR_DENSE_TABLES if dense else _FOR_TABLES if normal else _FOR_OTHER_LIKELIHOODS
        # On a skewed y the untransformed lose their weight.
        roots = [f"{name}, sqrt" for name in more if "sqrt" in usable and is_skewed(process.data.y)]
        robust = (
            _FOR_WILD_ROWS if given.keys().isdisjoint(_OF_THE_NOISE) and slips(process.data.y).any() else ()
        )
        structures = _for_table(process.data, [*names, *more, *roots, *robust], usable | {"student-t"}, more)
        # A few rows would dominate a sum of squares, but absolute errors reward overconfident probabilities.
        loss = "mae_loo" if normal else "mse_loo"
    return [s._replace(call=call_of({**s.arguments, **given})) for s in structures], loss


def _two_scales(data: Training) -> dict[str, list[Kernel]]:
    """Return sums with one term across the clusters of the most clustered input and one within, if any is."""
    clustering = data.clustering() * [not column.levels for column in data.encoder.inputs]
    if not clustering.any():
        return {}
    name = data.encoder.names[position := clustering.argmax()]
    gap = spacing(data.X[:, data.encoder.owner == position][:, 0], 0.5)
    # Beside a steep trend, the prior would rather lengthen a faint term than keep it, unless rows are many.
    # So one is also held at two gaps, about the finest scale that the rows can tell from noise.
    return {
        "matern52 + matern52": [Matern(), Matern(columns=name)],
        "matern52 + fine": [Matern(), Matern(float(f"{2 * gap:.2g}"), columns=name)],
    }


def _usable(data: Training, given: Mapping[str, Any], normal: bool) -> set[str]:
    """Name the parts that this table can take, that change something, and that the user has not settled."""
    inputs, rows, values = data.encoder.inputs, len(data.y), np.unique(data.y)
    numbers = [j for j, owner in enumerate(data.encoder.owner) if inputs[owner].kind == "number"]
    warps = Warp.learn(data.X, numbers, "log")
    # A noise or a mean that the user knows is in y's units, and would be read on the transformed scale.
    unitless = isinstance(given.get("noise"), str | None) and isinstance(given.get("mean", ""), str)
    allowed = dict.fromkeys(_KERNELS, True) | {
        # It costs one kernel matrix per input.
        "additive": 1 < len(inputs) - len(groups_of(data)) <= min(30, 1e8 / rows**2)
        and rows <= AUTO_EXACT_ROWS,
        "logs": "warp_inputs" not in given and any(warps.columns.values()),
        # Any transform of two values is a linear one.
        "box-cox": "transform" not in given and normal and unitless and values[0] > 0 and len(values) > 2,
    }
    allowed["sqrt"] = allowed["box-cox"]
    return {name for name, fine in allowed.items() if fine}


def _for_table(
    data: Training, names: Sequence[str], usable: set[str], more: Mapping[str, list[Kernel]]
) -> list[Structure]:
    structures: dict[str, Structure] = {}
    for first, *wanted in (name.split(", ") for name in names):
        changes = [change for change in wanted if change in usable]
        words = dict.fromkeys(word if word in usable else "matern52" for word in first.split(" + "))
        name = ", ".join([first if first in more else " + ".join(words), *changes])
        arguments = arguments_of(data, more.get(first) or [_KERNELS[word] for word in words], changes)
        if not any(repr(arguments) == repr(other.arguments) for other in structures.values()):
            structures[name] = Structure(name, arguments, searched=not structures)
    return list(structures.values())
