"""How far a study has come, and how long it has left."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta
from statistics import fmean

from bayesgp.study.trial import Key

# Beside a fit of this length, starting a worker and compiling hardly matter.
_LONG_SECONDS = 60.0


class Progress:
    """One line on standard error, which is kept up to date or, in a log, written now and then."""

    def __init__(self, ahead: Collection[Key], stored: Mapping[Key, float]) -> None:
        self.left, self.total = Counter(key[:2] for key in ahead), len(stored) + len(ahead)
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        for key, seconds in stored.items():
            self.seconds[key[:2]].append(seconds)
        self.live, self.due = sys.stderr.isatty() or "ipykernel" in sys.modules, 0.0
        self._show(f"{len(stored):,} of {self.total:,} fits")

    def add(self, key: Key, seconds: float, workers: int) -> None:
        """Count a finished fit."""
        self.left[key[:2]] -= 1
        # A fit whose worker was killed has no time.
        if seconds > 0:
            self.seconds[key[:2]].append(seconds)
        if (now := time.monotonic()) >= self.due:
            self.due = now + (0.5 if self.live else 10.0)
            self._show(self.describe(max(workers, 1)))

    def describe(self, workers: int) -> str:
        """Count the fits, and estimate the time left from the mean time of each data set and strategy.

        Each worker compiles for its first fit of a kind, so the slowest few times are left out. A kind that
        has no others yet may cost anything.
        """
        typical = {
            pair: fmean(sorted(times)[: max(len(times) - workers, 1)])
            for pair, times in self.seconds.items()
            if len(times) > min(workers, 2) or min(times) > _LONG_SECONDS
        }
        text = f"{self.total - self.left.total():,} of {self.total:,} fits"
        if not (ahead := sum(self.left[pair] * each for pair, each in typical.items())):
            return text
        bound = "about" if typical.keys() >= (+self.left).keys() else "at least"
        return f"{text}, {bound} {timedelta(seconds=round(ahead / workers))} left"

    def close(self) -> None:
        """Clear the line."""
        if self.live:
            self._show("")

    def _show(self, text: str) -> None:
        print(f"\r{text:60}\r" if self.live else f"{text}\n", end="", file=sys.stderr, flush=True)
