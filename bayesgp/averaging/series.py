"""When `auto` takes a table for a series, and what it then tries."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesgp.averaging.calls import model_call
from bayesgp.averaging.seasonal import WEIGHING, seasonal_structures
from bayesgp.averaging.structures import Plan, plan_for
from bayesgp.model.numeric.process import Process
from bayesgp.series.clock import ticks
from bayesgp.series.seasons import LEAST_TIMES, seasons_of


def series_plan(process: Process, given: Mapping[str, Any]) -> Plan | None:
    """Plan for one column of dates or durations, or one of evenly spaced numbers along which y has cycles."""
    column, *others = process.data.encoder.inputs
    times = np.unique(process.data.X[:, 0])
    if others or len(times) < LEAST_TIMES:
        return None
    dated = column.kind in ("date", "duration")
    if not dated and not (column.kind == "number" and ticks(times)):
        return None
    if not (periods := seasons_of(process)) and not dated:
        return None
    box_cox = any("transform" in s.arguments for s in plan_for(process.data, given).structures)
    structures = seasonal_structures(process, periods, box_cox)
    return Plan([s._replace(call=model_call({**s.arguments, **given})) for s in structures], WEIGHING)
