"""Worker processes with one BLAS thread each, which end when their parent does."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from itertools import chain
from typing import Any

import joblib

from bayesgp._parallel.worker import follow_parent, numbered


def as_finished[R](
    task: Callable[..., R], calls: Sequence[tuple[Any, ...]], workers: int
) -> Generator[tuple[int, R]]:
    """Yield ``(i, task(*calls[i]))`` as each finishes. Closing or interrupting this stops the rest."""
    workers = min(workers, len(calls))
    if workers <= 1:
        yield from (numbered(i, task, call) for i, call in enumerate(calls))
        return
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=follow_parent, initargs=(os.getpid(),)
    ):
        parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    results = parallel(joblib.delayed(numbered)(i, task, call) for i, call in enumerate(calls))
    try:
        # Through chain, so that it is ended below and not by the yield.
        yield from chain(results)
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process died, perhaps for lack of memory. Try again with fewer cores."
        ) from error
    finally:
        # Not close(), at which joblib warns of the tasks that an interruption cancels.
        with suppress(CancelledError):
            results.throw(CancelledError)
