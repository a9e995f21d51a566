import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import psutil
import pytest

from bayesgp._parallel.pool import as_finished
from bayesgp._parallel.run import Run

BUSY = """
import pathlib, time
from bayesgp._parallel.run import Run

def task(item, report):
    pathlib.Path(f"{item}.began").touch()
    time.sleep(600)

Run(0, cores=2).map(task, [0, 1], seconds=600)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_their_parent(name, tmp_path):
    child = psutil.Popen([sys.executable, "-c", BUSY], cwd=tmp_path, stderr=subprocess.DEVNULL)
    workers = []
    try:
        while len(list(tmp_path.glob("*.began"))) < 2:
            assert child.poll() is None
            time.sleep(0.1)
        workers = child.children(recursive=True)
        child.send_signal(getattr(signal, name))
        for _ in range(150):
            if not (left := [w for w in psutil.wait_procs(workers, 0.2)[1] if _alive(w)]):
                break
        assert len(workers) >= 2 and not left
    finally:
        for process in filter(_alive, (child, *workers)):
            process.kill()


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_results_keep_their_order_and_workers_report_progress(monkeypatch):
    def task(item, report):
        time.sleep(item)
        return item, os.getpid()

    def bar(label, fraction, expect):
        yield
        seen.append(fraction())

    seen = []
    monkeypatch.setattr("bayesgp._parallel.run.watching", contextmanager(bar))
    items, processes = zip(*Run(0, 2, "work").map(task, [0.3, 0.0, 0.1], seconds=600), strict=True)
    assert items == (0.3, 0.0, 0.1)
    assert os.getpid() not in processes
    assert seen == [1.0]


def test_abandoned_work_is_cancelled_without_a_warning(recwarn):
    with closing(as_finished(time.sleep, [(0,), (600,), (600,)], 2)) as finished:
        assert next(finished) == (0, None)
    assert not recwarn


def test_streams_have_names():
    assert Run(5).rng("new", 2).random() != Run(5).rng("new", 3).random()
    assert Run(5).rng("new").random() == Run(5, cores=2).rng("new").random()
    assert len({Run(5).rng(name).random() for name in ("new", "other", "starts", "draws")}) == 4
