"""Compiling a solver's loops when they are first called, and keeping them on disk."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.registry import cpu_target

from bayesgp.native.loops.memory import OPTIONS


class _Announcer(event.Listener):
    """Speaks at the compiler's first pass, which a function from the cache never reaches."""

    spoken = False

    def on_start(self, _: event.Event) -> None:
        if not self.spoken:
            print("bayesgp is compiling its inner loops, once; that takes about 10 s.", file=sys.stderr)
        self.spoken = True

    def on_end(self, _: event.Event) -> None:
        pass


#: Inside this, the process's first compilation is announced.
announced = partial(event.install_listener, "numba:run_pass", _Announcer())


def kept(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a decorator for a function that Python calls. It runs without the interpreter lock.

    What it calls must be in its own file or in `loops/`: other changes would not make it compile again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ = f"{function.__name__}_{version_of(Path(inspect.getfile(function)))}"
        try:
            loop = njit(cache=True, nogil=True, **OPTIONS | options)(function)
        # Neither the package's folder nor the user's cache can be written.
        except (RuntimeError, OSError):
            loop = njit(nogil=True, **OPTIONS | options)(function)
        loop.compile = announced()(loop.compile)
        return loop

    return decorate


def version_of(*files: Path) -> str:
    """Return a name for the code in `loops/` and these files, on this kind of processor.

    Numba would notice a change only in an entry point's own file, and would list the code for all processors
    in one index, which two of them could write at once. So both go into the names of its files.
    """
    sources = [path.read_bytes() for path in (*sorted(Path(__file__).parent.glob("loops/*.py")), *files)]
    machine = cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(repr((sources, machine)).encode()).hexdigest()[:16]
