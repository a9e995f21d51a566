"""Running chains, starts and folds: in worker processes where that pays, with one BLAS thread each."""

import tempfile
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np

from bayesgp._checks import check_count
from bayesgp._parallel.notice import Notice
from bayesgp._parallel.pool import as_finished
from bayesgp._parallel.progress import watching
from bayesgp.solvers.threads import allowed_threads, limited

#: Called by a task with the fraction of its work that is done.
type Report = Callable[[float], None]

# Workers take a second or two to start, and more BLAS threads only help a large factorization.
_WORTH_WORKERS_SECONDS = 3.0
_WORTH_THREADS_SECONDS = 0.02


def worth_workers(seconds: float) -> bool:
    """Whether `Run.map` may spread this much work over processes; if not, tasks run here, in order."""
    return seconds > _WORTH_WORKERS_SECONDS


def blas_threads(seconds: float, cores: int | None = None) -> AbstractContextManager[None]:
    """Limit BLAS threads for evaluations that take this long, never raising them, and restore them after."""
    return limited((cores or allowed_threads()) if seconds > _WORTH_THREADS_SECONDS else 1)


@dataclass(frozen=True)
class Run:
    """How to do a piece of work: nothing here but the seed changes its result."""

    seed: int
    cores: int = 1
    #: The progress bar's text; None for no bar.
    label: str | None = None
    #: Who to tell of long work; None inside a larger piece of work.
    notice: Notice | None = None

    @classmethod
    def checked(cls, seed: Any, cores: int | None, label: str | None, notice: Notice | None = None) -> Self:
        """Check a user's arguments."""
        if cores is not None:
            check_count("cores", cores)
        return cls(as_seed(seed), cores or joblib.cpu_count(), label, notice)

    def rng(self, stream: str, *index: int) -> np.random.Generator:
        """Return numbers that depend only on the seed, the stream's name and the index. Any name will do."""
        return np.random.default_rng([self.seed, zlib.crc32(stream.encode()), *index])

    def labelled(self, label: str) -> Self:
        """Name a stage of the work in the progress bar."""
        return replace(self, label=self.label and f"{self.label}: {label}")

    def expect(self, seconds: float, tasks: int = 1) -> None:
        """Tell the user if tasks that each take about `seconds` will be long."""
        if self.notice:
            self.notice.expect(seconds * -(-tasks // self.cores))

    def map[T, R](
        self, task: Callable[[T, Report], R], items: Sequence[T], seconds: float, threads: bool = False
    ) -> list[R]:
        """Apply ``task(item, report)`` to items that each take about `seconds`.

        Tasks that release the interpreter lock can ask for `threads`, which cost nothing to start.
        """
        self.expect(seconds, len(items))
        pays = threads or worth_workers(seconds * len(items))
        workers, watched = min(self.cores, len(items)) if pays else 1, self.label or self.notice
        with ExitStack() as stack:
            done = np.zeros(len(items))
            if watched and workers > 1 and not threads:
                folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                done = np.memmap(Path(folder, "progress"), float, "w+", shape=len(items))
            if watched:
                stack.enter_context(watching(self.label, lambda: float(done.mean()), self.expect))
            calls = [(task, item, done, i) for i, item in enumerate(items)]
            if threads and workers > 1:
                stack.enter_context(blas_threads(0.0))
                pool, stopped = stack.enter_context(ThreadPoolExecutor(workers)), threading.Event()
                stack.callback(stopped.set)
                return list(pool.map(lambda call: _run(*call, stopped=stopped), calls))
            results = dict(stack.enter_context(closing(as_finished(_run, calls, workers))))
        return [results[i] for i in range(len(items))]


def _run[T, R](
    task: Callable[[T, Report], R],
    item: T,
    done: np.ndarray,
    position: int,
    *,
    stopped: threading.Event | None = None,
) -> R:
    def report(fraction: float) -> None:
        # A thread cannot be killed, so it ends at its next report.
        if stopped and stopped.is_set():
            raise CancelledError
        done[position] = fraction

    report(0.0)
    # Optimizers and samplers probe absurd hyperparameters, and check for NaN themselves.
    with np.errstate(all="ignore"):
        result = task(item, report)
    report(1.0)
    return result


def as_seed(seed: Any) -> int:
    """Turn a user's seed, a generator or None into a whole number."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**62))
    check_count("seed", seed, least=0)
    return int(seed)
