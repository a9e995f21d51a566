"""Running trials in local worker processes, or on Dask. Each yields a trial as it finishes, until closed."""

from collections.abc import Generator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing
from copy import copy
from typing import Any

from bayesgp._parallel.pool import as_finished
from bayesgp.study.trial import Key, Outcome, Trial, describe_error, run_trial


def locally(trials: Mapping[Key, Trial], cores: int) -> Generator[tuple[Key, Outcome]]:
    """Run on this machine."""
    keys = list(trials)
    try:
        with closing(as_finished(run_trial, list(trials.values()), cores)) as finished:
            yield from ((keys[i], outcome) for i, outcome in finished)
    except ChildProcessError as error:
        raise ChildProcessError(f"{error} The fits stored in the study's folder are kept.") from error


def on_dask(trials: Mapping[Key, Trial], client: Any) -> Generator[tuple[Key, Outcome]]:
    """Run on a cluster, whose scheduler gives a lost worker's fits to another."""
    from distributed import KilledWorker, as_completed

    tables, futures = {}, {}
    try:
        for position, (key, (table, *rest)) in enumerate(trials.items()):
            if key.dataset not in tables:
                # Unlike scattered data, a task's result is made again if the worker that holds it dies.
                tables[key.dataset] = client.submit(copy, table, pure=False)
            futures[client.submit(run_trial, tables[key.dataset], *rest, pure=False, priority=-position)] = (
                key
            )
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except KilledWorker as error:
                outcome = Outcome(error=describe_error(error))
            yield futures.pop(future), outcome
    except CancelledError as error:
        raise ConnectionError(
            "Dask cancelled the study, perhaps because its scheduler stopped. Run it again; the fits "
            "stored in its folder are kept."
        ) from error
    finally:
        if client.status == "running":
            client.cancel([*futures, *tables.values()])
