"""Running fits in this process, in local worker processes, or on Dask."""

import os
import warnings
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass
from itertools import chain
from typing import Any

import joblib

from bayesgp._workers import follow_parent
from bayesgp.study.splits import Table
from bayesgp.study.strategy import Strategy
from bayesgp.study.trial import Key, Outcome, describe_error, run_trial

#: Yields each fit as it finishes. Closing it stops the rest.
type Finished = Generator[tuple[Key, Outcome]]


@dataclass(frozen=True)
class Work:
    """The fits to run."""

    tables: Mapping[str, Table]
    strategies: Mapping[str, Strategy]
    seed: int
    keys: Sequence[Key]

    def locally(self, cores: int) -> Finished:
        """Run on this machine. joblib kills its workers if this is interrupted."""
        jobs = (
            joblib.delayed(_keyed)(key, self.tables[key.dataset], self.strategies[key.strategy], self.seed)
            for key in self.keys
        )
        workers = min(cores, len(self.keys))
        if workers <= 1:
            yield from (function(*arguments) for function, arguments, _ in jobs)
            return
        with joblib.parallel_config(
            "loky", inner_max_num_threads=1, initializer=follow_parent, initargs=(os.getpid(),)
        ):
            parallel = joblib.Parallel(
                workers, return_as="generator_unordered", batch_size=1, max_nbytes=None
            )
        results = parallel(jobs)
        try:
            # Through chain, so that it is closed below and not by the yield.
            yield from chain(results)
        except BrokenExecutor as error:
            raise ChildProcessError(
                "A worker process died, perhaps for lack of memory. Run the study again with fewer cores; "
                "the fits stored in its folder are kept."
            ) from error
        finally:
            # joblib would warn of the fits that an interruption cancels.
            with warnings.catch_warnings(action="ignore"):
                results.close()

    def on_dask(self, client: Any) -> Finished:
        """Run on a cluster, whose scheduler gives a lost worker's fits to another."""
        from distributed import KilledWorker, as_completed

        # Unlike scattered data, a task's result is made again if the worker that holds it dies.
        tables = {name: client.submit(_same, table, pure=False) for name, table in self.tables.items()}
        futures = {}
        try:
            for position, key in enumerate(self.keys):
                arguments = tables[key.dataset], self.strategies[key.strategy], self.seed, key.replication
                futures[client.submit(run_trial, *arguments, pure=False, priority=-position)] = key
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


def _keyed(key: Key, table: Table, strategy: Strategy, seed: int) -> tuple[Key, Outcome]:
    return key, run_trial(table, strategy, seed, key.replication)


def _same(table: Table) -> Table:
    return table
