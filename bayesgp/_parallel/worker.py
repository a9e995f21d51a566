"""What runs in a worker. Nothing slow is imported here, so that it follows its parent at once."""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def numbered[R](position: int, task: Callable[..., R], arguments: tuple[Any, ...]) -> tuple[int, R]:
    """Do a task, and say which it was."""
    return position, task(*arguments)
