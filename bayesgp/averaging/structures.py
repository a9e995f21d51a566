"""Which structures `auto` tries on a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bayesgp.averaging.calls import model_call
from bayesgp.data.training import Training
from bayesgp.data.warps import Warp
from bayesgp.kernels import SE, Additive, Kernel, Matern
from bayesgp.results.stacks.averaging import Structure
from bayesgp.solvers.choose import AUTO_EXACT_ROWS

_KERNELS: dict[str, Kernel] = {
    "matern52": Matern(),
    "se": SE(),
    "matern32": Matern(nu=1.5),
    "matern52 + additive": Matern() + Additive(Matern()),
}
_CHANGES: dict[str, dict[str, Any]] = {
    "warped": {"warp_inputs": True},
    "box-cox": {"transform": "box-cox"},
}
#: A kernel, then changes. The first is `gp_model`'s default.
_TABLE = (
    "matern52",
    "se",
    "matern32",
    "matern52 + additive",
    "matern52, warped",
    "se, warped",
    "matern52 + additive, warped",
    "matern52, box-cox",
    "matern52 + additive, warped, box-cox",
)
# An additive kernel costs one kernel per input.
_MOST_ADDITIVE_INPUTS = 30


class Plan(NamedTuple):
    """What to average, and by which of `WEIGHINGS`."""

    structures: list[Structure]
    weighing: str = "mse_loo"


def plan_for(data: Training, given: Mapping[str, Any]) -> Plan:
    """Choose the structures, given the checked data and the user's own arguments for `gp_model`."""
    useless, structures = _useless(data, given), dict[str, Structure]()
    for entry in _TABLE:
        kernel, *changes = (part for part in entry.split(", ") if part not in useless)
        kernel = kernel.removesuffix(" + additive") if "additive" in useless else kernel
        arguments = {key: value for change in changes for key, value in _CHANGES[change].items()}
        name = ", ".join([kernel, *changes])
        arguments = {"kernel": _KERNELS[kernel]} | arguments
        structures.setdefault(
            name, Structure(name, arguments, model_call({**arguments, **given}), not structures)
        )
    return Plan(list(structures.values()))


def _useless(data: Training, given: Mapping[str, Any]) -> set[str]:
    """Name the parts that this table cannot take, that would change nothing, or that the user has settled."""
    inputs = data.encoder.inputs
    numbers = [j for j, owner in enumerate(data.encoder.owner) if inputs[owner].kind == "number"]
    warps = Warp.learn(data.X, numbers).columns.values()
    normal = given.get("likelihood", "gaussian") == "gaussian"
    # A noise that the user knows is in y's units, and would be read on the transformed scale.
    known_noise = not isinstance(given.get("noise", ""), str)
    allowed = {
        "additive": 1 < len(inputs) <= _MOST_ADDITIVE_INPUTS and len(data.y) <= AUTO_EXACT_ROWS,
        "warped": any(warp and abs(warp.power - 1) > 0.15 for warp in warps),
        "box-cox": normal and not known_noise and isinstance(given.get("mean", ""), str) and data.y.min() > 0,
    }
    settled = {name for name, arguments in _CHANGES.items() if given.keys() & arguments.keys()}
    return settled | {name for name, fine in allowed.items() if not fine}
