"""A progress bar for terminals and notebooks."""

import html
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

# Work that is quicker than this shows no bar.
_REFRESH_SECONDS = 0.5
# Until then, the pace is that of warm-up.
_SETTLED_SECONDS = 8.0
# The progress of each stage of the current step of `one_bar`.
_stages: ContextVar[list[Callable[[], float]]] = ContextVar("stages")


@contextmanager
def watching(
    label: str | None, fraction: Callable[[], float], expect: Callable[[float], None]
) -> Iterator[None]:
    """Show ``fraction()`` while the block runs, if there is a label, and pass on the seconds left.

    Quick work shows nothing, and the bar leaves no trace.
    """
    _stages.get([]).append(fraction)
    finished = threading.Event()
    notebook = hasattr(getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)(), "kernel")

    def watch() -> None:
        if finished.wait(_REFRESH_SECONDS):
            return
        bar = _notebook_bar if notebook else _terminal_bar
        with bar(label) if label else nullcontext(lambda _: None) as show:
            began, before = time.monotonic(), fraction()
            while not finished.is_set():
                done = fraction()
                show(done)
                # The time that workers take to start says nothing of their pace.
                if not before:
                    began, before = time.monotonic(), done
                elapsed = time.monotonic() - began
                if elapsed > _SETTLED_SECONDS and (done - before) * elapsed > 0.3:
                    expect(elapsed * (1 - done) / (done - before))
                finished.wait(_REFRESH_SECONDS)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@contextmanager
def one_bar(label: str | None, steps: Sequence[int]) -> Iterator[Callable[[], None]]:
    """Show one bar for several steps, each of about so many watched stages. Yield the call that ends one."""
    stages: list[Callable[[], float]] = []
    ended = 0

    def advance() -> None:
        nonlocal ended
        stages.clear()
        ended += 1

    def fraction() -> float:
        within = sum(stage() for stage in stages.copy())
        return min(sum(steps[:ended]) + within, sum(steps[: ended + 1])) / sum(steps)

    with watching(label, fraction, lambda _: None):
        token = _stages.set(stages)
        try:
            yield advance
        finally:
            _stages.reset(token)


@contextmanager
def _terminal_bar(label: str) -> Iterator[Callable[[float], None]]:
    columns = (
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(escape(label), total=1.0)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _notebook_bar(label: str) -> Iterator[Callable[[float], None]]:
    # Plain HTML works in every front end; rich would need ipywidgets.
    from IPython.display import HTML, display

    handle, began = display(HTML(""), display_id=True), time.monotonic()

    def show(done: float) -> None:
        left = f", about {(time.monotonic() - began) * (1 - done) / done:.0f} s left" if done > 0.05 else ""
        handle.update(HTML(f'{html.escape(label)} <progress value="{done:.3f}"></progress> {done:.0%}{left}'))

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
