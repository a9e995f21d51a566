"""How far a study has come, and how long it has left."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from statistics import fmean, median

from bayesgp.inference.progress import progress_bar
from bayesgp.study.trial import Key

_LINE_SECONDS = 10.0


class Tally:
    """Weighs each fit still to run by the time that its data set and strategy have taken so far."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.left = Counter(key[:2] for key in keys)
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.typical: dict[tuple[str, str], float] = {}
        self.spent = self.fraction = 0.0

    def add(self, key: Key, seconds: float) -> None:
        """Count a finished fit."""
        self.left[key[:2]] -= 1
        if seconds > 0:
            self.spent += seconds
            self.seconds[key[:2]].append(seconds)
            # The median, because each process compiles during its first fit.
            self.typical[key[:2]] = median(self.seconds[key[:2]])
            unknown = fmean(self.typical.values())
            ahead = sum(count * self.typical.get(pair, unknown) for pair, count in self.left.items())
            self.fraction = self.spent / (self.spent + ahead)


@contextmanager
def study_progress(keys: Sequence[Key], stored: int) -> Iterator[Callable[[Key, float], None]]:
    """Show a bar or, where the output is a log, a line now and then. Yields what to call for each fit."""
    tally, total = Tally(keys), stored + len(keys)
    began = written = time.monotonic()
    logged = not sys.stderr.isatty() and "ipykernel" not in sys.modules

    def finished(key: Key, seconds: float) -> None:
        nonlocal written
        tally.add(key, seconds)
        now = time.monotonic()
        if logged and tally.fraction and (now - written > _LINE_SECONDS or written == began):
            written, left = now, timedelta(seconds=round((now - began) * (1 / tally.fraction - 1)))
            done = total - tally.left.total()
            print(f"{done:,} of {total:,} fits, about {left} left", file=sys.stderr, flush=True)

    with progress_bar(
        f"{len(keys):,} fits" + (f" ({stored:,} stored)" if stored else ""), lambda: tally.fraction
    ):
        yield finished
