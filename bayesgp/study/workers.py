"""Running fits in this process, in local worker processes, or on Dask."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from bayesgp._parallel.pool import as_finished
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
        """Run on this machine."""
        calls = [
            (self.tables[k.dataset], self.strategies[k.strategy], self.seed, k.replication) for k in self.keys
        ]
        try:
            with closing(as_finished(run_trial, calls, cores)) as finished:
                yield from ((self.keys[i], outcome) for i, outcome in finished)
        except ChildProcessError as error:
            raise ChildProcessError(f"{error} The fits stored in the study's folder are kept.") from error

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


def _same(table: Table) -> Table:
    return table
