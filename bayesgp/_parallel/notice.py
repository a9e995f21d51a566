"""Telling the user, early, that a call will be long."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from bayesgp._findings import Advice

#: A user waits this long without wondering whether the call has hung.
LONG_SECONDS = 60.0
#: With no logging set up, Python writes warnings to stderr, which logs and notebooks show.
logger = logging.getLogger("bayesgp")
_silent = ContextVar("silent", default=False)


@dataclass
class Notice:
    """Speaks once for a call, and again only if the outlook gets much worse."""

    subject: str
    #: By default, for leaving rows out.
    quicker: str = Advice(
        "folds=5, refit=False, or held-out rows in compare(validation=)",
        shell="fewer --folds, and no --refit",
    )
    _said: float = field(default_factory=lambda: float("inf") if _silent.get() else 0.0)

    def expect(self, seconds: float) -> None:
        """Take a new guess at the time that is left."""
        if seconds > max(LONG_SECONDS, 2 * self._said):
            lead = "is slower than expected, and needs" if self._said else "will take"
            logger.warning(
                Advice("{} {} roughly {}. Quicker: {}.", self.subject, lead, _spell(seconds), self.quicker)
            )
            self._said = seconds


@contextmanager
def unannounced() -> Iterator[None]:
    """Silence this thread's notices, for the parts of a larger work that reports its own time."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def _spell(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute"
