"""The structures that `auto` tries on a series: trends plus seasons."""

from collections.abc import Collection, Sequence

import numpy as np

from bayesgp.averaging.large import effort
from bayesgp.averaging.structures import Structure, arguments_of, groups_of, is_skewed
from bayesgp.data.training import Training
from bayesgp.kernels import Kernel, Matern, Polynomial
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import ORDERED, ticks, time_column, times_of
from bayesgp.series.seasons import LEAST_TIMES, Season, seasons_of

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
#: With other inputs the line is in all of them, and "inputs" lets them bend and interact with the time.
_WITH_INPUTS = (
    "line + inputs + rough, logs",
    "line + smooth + rough",
    "line + inputs + rough, logs, box-cox",
    "line + smooth, logs",
    "inputs",
)


def seasons_if_series(process: Process, linear: Collection[str]) -> list[Season] | None:
    """Return None unless X has one column of dates, or is one of durations or of numbers with cycles."""
    inputs = process.data.encoder.inputs
    clocks = [column for column in inputs if column.kind == "date" or len(inputs) == 1]
    if len(clocks) != 1 or clocks[0].name in linear or clocks[0].kind not in ORDERED:
        return None
    if len(times := np.unique(times_of(process.data, clocks[0]))) < LEAST_TIMES:
        return None
    if clocks[0].kind != "number":
        return seasons_of(process)
    return (seasons_of(process) or None) if ticks(times) else None


def for_series(data: Training, seasons: Sequence[Season], usable: Collection[str]) -> list[Structure]:
    """Add each trend to the seasons, whose shapes may change slowly. Of the changes, keep the `usable`."""
    time = time_column(data, None).name if len(data.encoder.inputs) > 1 else None
    smooth, rough = Matern(nu=1.5, columns=time), Matern(nu=0.5, columns=time)
    kernels: dict[str, list[Kernel]] = {
        "line": [Polynomial(degree=1)],
        "parabola": [Polynomial(degree=2)],
        "inputs": [Matern()],
        "smooth": [smooth],
        # Each series of a panel also wanders by itself.
        "rough": [rough, *(group * rough for group in groups_of(data))],
    }
    cycles, structures = [season.kernel(time) * smooth for season in seasons], {}
    # The few structures that a long series gets must then be the transformed ones.
    skewed, entries = "box-cox" in usable and is_skewed(data.y), _FOR_SERIES if time is None else _WITH_INPUTS
    for entry in sorted(entries, key=lambda entry: skewed and "box-cox" not in entry):
        trend, *wanted = entry.split(", ")
        changes = [change for change in wanted if change in usable]
        terms = [term for word in trend.split(" + ") for term in kernels[word]]
        # Later terms start at shorter lengthscales. A season keeps one name in all structures.
        slow = sum(term.low_rank for term in terms)
        name = ", ".join([" + ".join([trend, *(season.name for season in seasons)]), *changes])
        structures[name] = Structure(
            name, arguments_of(data, [*terms[:slow], *cycles, *terms[slow:]], changes)
        )
    return list(structures.values())[: effort(len(data.y))[1]]
