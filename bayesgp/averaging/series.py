"""The structures that `auto` tries on a series: trends plus seasons."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from bayesgp.averaging.large import effort
from bayesgp.averaging.structures import Structure, arguments_of, is_skewed
from bayesgp.data.training import Training
from bayesgp.kernels import Kernel, Matern, Polynomial
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import ticks
from bayesgp.series.seasons import LEAST_TIMES, Season, seasons_of

#: What each word in a structure's name stands for.
_KERNELS: dict[str, Kernel] = {
    "line": Polynomial(degree=1),
    "parabola": Polynomial(degree=2),
    "smooth": Matern(nu=1.5),
    "rough": Matern(nu=0.5),
}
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


def seasons_if_series(process: Process) -> list[Season] | None:
    """Return None unless X is one column of times, or of evenly spaced numbers along which y has cycles."""
    column, *others = process.data.encoder.inputs
    times = np.unique(process.data.X[:, 0])
    if others or len(times) < LEAST_TIMES:
        return None
    if column.kind in ("date", "duration"):
        return seasons_of(process)
    return (seasons_of(process) or None) if column.kind == "number" and ticks(times) else None


def for_series(data: Training, seasons: Sequence[Season], box_cox: bool) -> list[Structure]:
    """Add each trend to the seasons, whose shapes may change slowly."""
    cycles, structures = [season.kernel * Matern(nu=1.5) for season in seasons], {}
    # The few structures that a long series gets must then be the transformed ones.
    skewed = box_cox and is_skewed(data.y)
    for entry in sorted(_FOR_SERIES, key=lambda entry: skewed and "box-cox" not in entry):
        trend, *changes = entry.split(", ")[: 1 + box_cox]
        terms = [_KERNELS[word] for word in trend.split(" + ")]
        # Later terms start at shorter lengthscales. A season keeps one name in all structures.
        slow = sum(term.low_rank for term in terms)
        kernel = reduce(add, [*terms[:slow], *cycles, *terms[slow:]])
        name = ", ".join([" + ".join([trend, *(season.name for season in seasons)]), *changes])
        structures[name] = Structure(name, arguments_of(kernel, changes))
    return list(structures.values())[: effort(len(data.y))[1]]
