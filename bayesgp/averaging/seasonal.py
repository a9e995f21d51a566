"""Kept until storage has moved."""

from bayesgp.averaging.averaging import Averaging


def averaging_by(weighing: str) -> type[Averaging]:
    """Return the procedure."""
    return Averaging
