"""Which structures `auto` tries on a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bayesgp.averaging.averaging import Structure
from bayesgp.averaging.calls import model_call
from bayesgp.data.training import Training
from bayesgp.data.warps import Warp
from bayesgp.kernels import SE, Additive, Kernel, Matern
from bayesgp.solvers.choose import AUTO_EXACT_ROWS

_KERNELS: dict[str, Kernel] = {
    "se": SE(),
    "matern52": Matern(),
    "matern32": Matern(nu=1.5),
    "matern12": Matern(nu=0.5),
}
_CHANGES: dict[str, dict[str, Any]] = {
    "warped": {"warp_inputs": True},
    "box-cox": {"transform": "box-cox"},
}
#: A kernel, then changes; "additive" adds one term of the same kernel per input.
#: The first is `gp_model`'s default.
_TABLE = (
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
#: For likelihoods that need expectation propagation, where each fit is several times dearer.
_SHORT_TABLE = ("matern52", "se, additive", "se, warped", "matern32, additive, warped")
# Fewer rows cannot tell so rough a function from noise.
_LEAST_ROUGH_ROWS = 100
# An additive kernel costs one kernel per input.
_MOST_ADDITIVE_INPUTS, _MOST_ADDITIVE_ENTRIES = 30, 1e8


class Plan(NamedTuple):
    """What to average, and by which of `WEIGHINGS`."""

    structures: list[Structure]
    weighing: str


def plan_for(data: Training, given: Mapping[str, Any]) -> Plan:
    """Choose the structures, given the checked data and the user's own arguments for `gp_model`."""
    useless, structures = _useless(data, given), dict[str, Structure]()
    for entry in _TABLE if _is_normal(given) else _SHORT_TABLE:
        kernel, *changes = entry.split(", ")
        if kernel in useless:
            continue
        changes = [change for change in changes if change not in useless]
        arguments = {key: value for change in changes for key, value in _CHANGES.get(change, {}).items()}
        name = ", ".join([kernel, *changes])
        joint = _KERNELS[kernel]
        arguments = {"kernel": joint + Additive(joint) if "additive" in changes else joint} | arguments
        structures.setdefault(
            name, Structure(name, arguments, model_call({**arguments, **given}), not structures)
        )
    # A few rows dominate a sum of squares. But absolute errors would reward overconfident probabilities.
    return Plan(list(structures.values()), "mae_loo" if _is_normal(given) else "mse_loo")


def _is_normal(given: Mapping[str, Any]) -> bool:
    return given.get("likelihood", "gaussian") == "gaussian"


def _useless(data: Training, given: Mapping[str, Any]) -> set[str]:
    """Name the parts that this table cannot take, that would change nothing, or that the user has settled."""
    inputs, rows = data.encoder.inputs, len(data.y)
    numbers = [j for j, owner in enumerate(data.encoder.owner) if inputs[owner].kind == "number"]
    warps = Warp.learn(data.X, numbers).columns.values()
    # A noise that the user knows is in y's units, and would be read on the transformed scale.
    known_noise = not isinstance(given.get("noise"), str | None)
    allowed = {
        # A few basis points cannot follow so rough a function, and the ranking would not show that.
        "matern12": _LEAST_ROUGH_ROWS <= rows <= AUTO_EXACT_ROWS,
        "additive": 1 < len(inputs) <= min(_MOST_ADDITIVE_INPUTS, _MOST_ADDITIVE_ENTRIES / rows**2)
        and rows <= AUTO_EXACT_ROWS,
        "warped": any(warp and abs(warp.power - 1) > 0.15 for warp in warps),
        "box-cox": _is_normal(given)
        and not known_noise
        and isinstance(given.get("mean", ""), str)
        and data.y.min() > 0,
    }
    settled = {name for name, arguments in _CHANGES.items() if given.keys() & arguments.keys()}
    return settled | {name for name, fine in allowed.items() if not fine}
