"""Telling the user, early, that a call will be long."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

LONG_SECONDS = 60.0
#: With no logging set up, Python writes warnings to stderr, which logs and notebooks show.
logger = logging.getLogger("bayesgp")


@dataclass
class Notice:
    """Speaks once for a call, and again only if the outlook gets much worse."""

    subject: str
    #: By default, for leaving rows out.
    quicker: str = "folds=5, refit=False, or held-out rows in compare(validation=)"
    _said: float = 0.0

    def expect(self, seconds: float) -> None:
        """Take a new guess at the time that is left."""
        if seconds > max(LONG_SECONDS, 2 * self._said):
            lead = "is slower than expected, and needs" if self._said else "will take"
            logger.warning(
                "%s %s roughly %s. Quicker: %s.", self.subject, lead, _spell(seconds), self.quicker
            )
            self._said = seconds


@contextmanager
def unannounced() -> Iterator[None]:
    """Silence notices, for the parts of a larger work that reports its own time."""
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _spell(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute"
