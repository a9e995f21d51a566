"""How far a study has come, and how long it has left."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from statistics import fmean

from bayesgp.study.trial import Key

# Beside a fit of this length, compiling hardly matters.
_LONG_SECONDS = 5.0


class Tally:
    """Weighs each fit still to run by the time that its data set and strategy have taken so far."""

    def __init__(self, keys: Sequence[Key], stored: Mapping[Key, float]) -> None:
        self.left, self.finished = Counter(key[:2] for key in keys), 0
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        for key, seconds in stored.items():
            self.seconds[key[:2]].append(seconds)

    def add(self, key: Key, seconds: float, workers: int) -> None:
        """Count a finished fit. A worker's first includes warming up, so its time is no guide."""
        self.left[key[:2]] -= 1
        self.finished += 1
        if seconds > 0 and self.finished > workers:
            self.seconds[key[:2]].append(seconds)

    def time_left(self, workers: int) -> str:
        """Estimate it from the kinds of fit that have been timed. The others may cost anything."""
        # Each worker also compiles for its first fit of each kind, so the slowest few are left out.
        typical = {
            pair: fmean(sorted(times)[: max(len(times) - workers, 1)])
            for pair, times in self.seconds.items()
            if len(times) > min(workers, 2) or min(times) > _LONG_SECONDS
        }
        ahead = sum(self.left[pair] * seconds for pair, seconds in typical.items())
        bound = "about" if typical.keys() >= (+self.left).keys() else "at least"
        return f", {bound} {timedelta(seconds=round(ahead / workers))} left" if ahead else ""


@contextmanager
def study_progress(
    keys: Sequence[Key], stored: Mapping[Key, float], workers: Callable[[], int]
) -> Iterator[Callable[[Key, float], None]]:
    """Keep one line up to date or, in a log, write one now and then. Yields what to call for each fit."""
    tally, total, due = Tally(keys, stored), len(stored) + len(keys), 0.0
    live = sys.stderr.isatty() or "ipykernel" in sys.modules

    def show(text: str) -> None:
        print(f"\r{text:60}\r" if live else f"{text}\n", end="", file=sys.stderr, flush=True)

    def finished(key: Key, seconds: float) -> None:
        nonlocal due
        tally.add(key, seconds, count := max(workers(), 1))
        if (now := time.monotonic()) >= due:
            due = now + (0.5 if live else 10.0)
            show(f"{total - tally.left.total():,} of {total:,} fits{tally.time_left(count)}")

    show(f"{len(stored):,} of {total:,} fits")
    try:
        yield finished
    finally:
        if live:
            show("")
