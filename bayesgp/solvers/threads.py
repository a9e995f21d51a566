"""Sweeps over blocks of a matrix, on as many threads as BLAS is allowed.

NumPy releases the interpreter lock, so whole blocks run side by side: the kernel's exponentials as well as
the matrix products. SciPy's BLAS wrappers keep the lock, which is why sweeps don't use them.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

from bayesgp._types import Array

_lock, _limits, _before = threading.Lock(), list[int](), list[Any]()


@cache
def blas() -> ThreadpoolController:
    """Return the controller of the loaded BLAS libraries."""
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """Return how many threads BLAS may use now."""
    return min((library.num_threads for library in blas().lib_controllers), default=1)


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Keep BLAS to at most this many threads.

    The limit is the whole process's. So blocks that overlap in threads share the least of their limits, and
    the last to end restores what the first found.
    """
    with _lock:
        _limits.append(own := min(threads, allowed_threads()))
        limiter = blas().limit(limits=min(_limits))
        _before[:] = _before or [limiter]
    try:
        yield
    finally:
        with _lock:
            _limits.remove(own)
            if _limits:
                blas().limit(limits=min(_limits))
            else:
                _before.pop().restore_original_limits()


def spans(count: int, step: int) -> list[slice]:
    """Cut ``range(count)`` into nearly equal slices of at most `step`."""
    pieces = max(-(-count // step), 1)
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def in_lanes[T, R](work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Deal `items` out to the threads, and return what `work` makes of each thread's share."""
    lanes = min(allowed_threads(), len(items))
    if lanes <= 1:
        return [work(items)]
    errors = np.geterr()

    def run(lane: int) -> R:
        with np.errstate(**errors):
            return work(items[lane::lanes])

    with limited(1), ThreadPoolExecutor(lanes) as pool:
        return list(pool.map(run, range(lanes)))


def each[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return ``[work(item) for item in items]``."""
    shares = in_lanes(lambda share: [work(item) for item in share], items)
    return [shares[i % len(shares)][i // len(shares)] for i in range(len(items))]


def total[T](work: Callable[[T], Sequence[Array | float]], items: Sequence[T]) -> list[Array]:
    """Add up, term by term, what `work` returns for each item, keeping one running sum per thread."""

    def add(share: Sequence[T]) -> list[Array]:
        sums = [np.array(term, dtype=float) for term in work(share[0])]
        for item in share[1:]:
            for running, term in zip(sums, work(item), strict=True):
                running += term
        return sums

    return [sum(terms[1:], terms[0]) for terms in zip(*in_lanes(add, items), strict=True)]
