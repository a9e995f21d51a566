"""How far a study has come, and how long it has left."""

import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from statistics import median_low

from bayesgp.study.trial import Key


class Tally:
    """Weighs each fit still to run by the time that its data set and strategy have taken so far."""

    def __init__(self, keys: Sequence[Key], stored: Mapping[Key, float]) -> None:
        self.left = Counter(key[:2] for key in keys)
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        for key, seconds in stored.items():
            self.seconds[key[:2]].append(seconds)
        self.spent, self.began = 0.0, math.inf

    def add(self, key: Key, seconds: float, now: float) -> None:
        """Count a finished fit."""
        self.left[key[:2]] -= 1
        if seconds > 0:
            self.seconds[key[:2]].append(seconds)
            # The clock starts with the first fit: starting the workers is paid only once.
            self.spent, self.began = self.spent + seconds, min(self.began, now - seconds)

    @property
    def all_timed(self) -> bool:
        """Whether every kind of fit that is left has been timed."""
        return self.seconds.keys() >= (+self.left).keys()

    def seconds_left(self, now: float) -> float:
        """Estimate the time for the kinds of fit that have been timed. The others may cost anything."""
        # The low median, because each process compiles during its first fit.
        ahead = sum(self.left[pair] * median_low(times) for pair, times in self.seconds.items())
        return ahead * (now - self.began) / self.spent if self.spent else 0.0


@contextmanager
def study_progress(
    keys: Sequence[Key], stored: Mapping[Key, float]
) -> Iterator[Callable[[Key, float], None]]:
    """Keep one line up to date or, in a log, write one now and then. Yields what to call for each fit."""
    tally, total, due = Tally(keys, stored), len(stored) + len(keys), 0.0
    live = sys.stderr.isatty() or "ipykernel" in sys.modules

    def show(text: str) -> None:
        print(f"\r{text:60}\r" if live else f"{text}\n", end="", file=sys.stderr, flush=True)

    def finished(key: Key, seconds: float) -> None:
        nonlocal due
        tally.add(key, seconds, now := time.monotonic())
        if now >= due:
            due, left = now + (0.5 if live else 10.0), timedelta(seconds=round(tally.seconds_left(now)))
            # The first fit's time is too unusual to multiply.
            known = tally.all_timed or (left and len(tally.seconds) > 2)
            ahead = f", {'about' if tally.all_timed else 'at least'} {left} left" if known else ""
            show(f"{total - tally.left.total():,} of {total:,} fits{ahead}")

    show(f"{len(stored):,} of {total:,} fits")
    try:
        yield finished
    finally:
        if live:
            show("")
