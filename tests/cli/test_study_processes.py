"""Studies whose processes are interrupted or killed."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import psutil
import pytest

import bayesgp as bg
from bayesgp.cli import main
from tests.study.cases import DATA, assert_same, run

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
STRATEGIES = {name: bg.study.seven_kernels(starts=1)[name] for name in ("SEiso", "SEard")}


@pytest.fixture
def data(tmp_path):
    X, y = DATA["first"]
    pd.DataFrame(X.round(3)).add_prefix("x").assign(y=y.round(3)).to_csv(tmp_path / "a.csv", index=False)
    return {"a": (X.round(3), y.round(3))}


@pytest.fixture
def start():
    """Starts Python processes, and ends any that outlive the test."""
    processes = []

    def popen(*arguments, **options):
        processes.append(subprocess.Popen([sys.executable, *arguments], start_new_session=True, **options))
        return processes[-1]

    yield popen
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def command(folder, replications, *flags):
    chosen = ["--kernels", "SEiso,SEard", "--starts", "1", "--replications", str(replications)]
    return ["study", str(folder / "a.csv"), "--out", str(folder), *chosen, *flags]


def stored(folder):
    try:
        return int((bg.study.load(folder)["status"] == "ok").sum())
    except (OSError, ValueError):
        return 0


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("Gave up waiting.")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_stopped_study_leaves_no_worker_and_resumes_to_the_serial_results(tmp_path, data, start, how):
    program = "import sys; from bayesgp.cli import main; sys.exit(main())"
    process = start(
        "-c", program, *command(tmp_path, 20_000, "--cores", "2"), stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: stored(tmp_path) >= 3 or process.poll() is not None)
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 2
    if how == "kill":
        process.kill()
    else:
        # A terminal signals the whole group.
        os.killpg(process.pid, signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
        assert process.returncode == 130
        assert messages.endswith("The same command resumes.\nInterrupted.\n")
        assert "Traceback" not in messages and "warning" not in messages.lower()
    wait_until(lambda: all(map(has_ended, children)))
    count = stored(tmp_path) // 2 + 2
    assert_same(
        run(data, STRATEGIES, replications=count, out=tmp_path), run(data, STRATEGIES, replications=count)
    )


@pytest.mark.slow
def test_an_interruption_between_two_fits_gives_no_warning(data, monkeypatch, recwarn):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayesgp.study.store.Store.add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bg.study.run(data, STRATEGIES, replications=50, cores=2, progressbar=False)
    assert not [warning for warning in recwarn if "tasks" in str(warning.message)]


@pytest.mark.slow
def test_dask_survives_a_killed_worker_and_equals_the_serial_run(tmp_path, data, start):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        flags = "--no-nanny --nthreads 1 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        flags = [address, *flags.split(), "--local-directory", str(tmp_path)]
        workers = [start("-m", "distributed.cli.dask_worker", *flags, "--name", name) for name in "ab"]
        wait_until(lambda: len(cluster.scheduler.workers) == 2)

        def kill_a_busy_worker():
            wait_until(lambda: stored(tmp_path) >= 3)
            busy = next(each for each in list(cluster.scheduler.workers.values()) if each.processing)
            workers["ab".index(busy.name)].kill()
            return stored(tmp_path)

        with ThreadPoolExecutor() as pool:
            killed_at = pool.submit(kill_a_busy_worker)
            assert main(command(tmp_path, 30, "--scheduler", address)) == 0
        assert killed_at.result() < 60
        assert len(cluster.scheduler.workers) == 1
    assert_same(bg.study.load(tmp_path), run(data, STRATEGIES, replications=30))
