"""What a worker process does first. Nothing slow is imported here, so that it takes effect at once."""

import os
import signal
import threading
import time


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
