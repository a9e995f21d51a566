"""`Seasonal`: the average of trends and seasons that `auto` fits to a series."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from bayesgp._types import Index
from bayesgp.averaging.averaging import EFFORT, Averaging, Structure, pose
from bayesgp.kernels import Matern, Periodic, Polynomial
from bayesgp.methods.procedure import Member
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import period_name
from bayesgp.series.seasons import seasons_of

WEIGHING = "mse_forecast"
_POLYNOMIALS = {"line": Polynomial(degree=1), "parabola": Polynomial(degree=2)}
_WANDERING = {"smooth": Matern(nu=1.5), "rough": Matern(nu=0.5)}
#: The terms beside the seasons, and whether y is transformed. Many rows get only the first few, since a
#: scattered sample of a series would not rank them.
_TABLE = (
    ("line + smooth + rough", False),
    ("parabola + rough", False),
    ("line + rough", True),
    ("line + smooth", False),
    ("line + rough", False),
    ("smooth + rough", True),
    ("rough", False),
)


def seasonal_structures(process: Process, periods: Sequence[float], box_cox: bool) -> list[Structure]:
    """Add each trend to the seasons, whose shapes may change slowly. The structures have no `call`."""
    column = process.data.encoder.inputs[0]
    seasons = [Periodic(period=period) * Matern(nu=1.5) for period in periods]
    structures = {}
    for trend, transformed in _TABLE:
        words, changes = trend.split(" + "), {"transform": "box-cox"} if transformed and box_cox else {}
        # Later terms start at shorter lengthscales. A season keeps one name in all structures.
        slow, quick = ([kinds[w] for w in words if w in kinds] for kinds in (_POLYNOMIALS, _WANDERING))
        kernel = reduce(add, [*slow, *seasons, *quick])
        name = ", ".join([" + ".join([trend, *(period_name(p, column) for p in periods)]), *changes.values()])
        structures[name] = Structure(name, {"kernel": kernel, **changes}, "")
    kept = next(kept for most, _, kept in EFFORT if len(process.X) <= most)
    return list(structures.values())[:kept]


class Seasonal(Averaging):
    """An average whose structures depend on the rows, through their periods."""

    def __call__(self, rows: Index) -> list[Member]:
        """Start afresh, from looking for periods in these rows alone."""
        whole = self.problems[self.structures[0].name].process
        part, box_cox = whole.select(rows), any("transform" in s.arguments for s in self.structures)
        structures = seasonal_structures(part, seasons_of(part), box_cox)
        problems = pose(whole.data, self.recipe, structures)[1]
        return Averaging.__call__(replace(self, structures=structures, problems=problems), rows)


def averaging_by(weighing: str) -> type[Averaging]:
    """Return the procedure that a weighing belongs to."""
    return Seasonal if weighing == WEIGHING else Averaging
