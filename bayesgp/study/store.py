"""A study's folder: one SQLite file, to which each fit is committed as it finishes."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bayesgp._text import listing
from bayesgp.study.fingerprint import updated
from bayesgp.study.trial import MEASURES, TEXTS, Key, Outcome

FILE = "study.sqlite"
FORMAT = 1
_APPLICATION = int.from_bytes(b"bgps")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE design (kind TEXT, name TEXT, value TEXT, PRIMARY KEY (kind, name))",
    "CREATE TABLE fits (dataset TEXT, strategy TEXT, replication INTEGER, "
    + "".join(f"{name} REAL, " for name in MEASURES)
    + "".join(f"{name} TEXT, " for name in TEXTS)
    + "PRIMARY KEY (dataset, strategy, replication))",
)

#: From "setting", "dataset" and "strategy" to each one's name and its description in JSON.
type Design = Mapping[str, Mapping[str, str]]


class Store:
    """The design of a study and its finished fits."""

    def __init__(self, connection: sqlite3.Connection, where: str) -> None:
        self.connection, self.where = connection, where

    def design(self) -> Design:
        """Return the stored design, in the order in which it was given."""
        design: dict[str, dict[str, str]] = {"setting": {}, "dataset": {}, "strategy": {}}
        for kind, name, value in self.connection.execute("SELECT * FROM design ORDER BY rowid"):
            design[kind][name] = updated(value) if kind == "strategy" else value
        return design

    def adopt(self, design: Design) -> None:
        """Store a design, which may add to the stored one but not differ from it."""
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            changes = [
                _change(kind, name, value, design[kind].get(name))
                for kind, named in self.design().items()
                for name, value in named.items()
                if design[kind].get(name) != value
            ]
            if changes:
                more = f"; and {len(changes) - 3} more" if len(changes) > 3 else ""
                raise ValueError(
                    f"{self.where} holds a different study: {'; '.join(changes[:3])}{more}. Its results are "
                    "untouched. Restore what changed, or choose another folder."
                )
            rows = [(kind, name, value) for kind, named in design.items() for name, value in named.items()]
            self.connection.executemany("INSERT OR IGNORE INTO design VALUES (?, ?, ?)", rows)

    def add(self, key: Key, outcome: Outcome) -> None:
        """Commit one fit."""
        marks = ", ".join("?" * (len(key) + len(outcome)))
        self.connection.execute(f"INSERT OR REPLACE INTO fits VALUES ({marks})", (*key, *outcome))

    def fits(self) -> dict[Key, Outcome]:
        """Return every stored fit. SQLite keeps NaN as NULL."""
        return {
            Key._make(row[:3]): Outcome._make(np.nan if cell is None else cell for cell in row[3:])
            for row in self.connection.execute("SELECT * FROM fits")
        }


@contextmanager
def open_store(folder: str | os.PathLike[str] | None, *, create: bool) -> Iterator[Store]:
    """Open a folder's store, or one in memory."""
    path = None if folder is None else Path(folder).expanduser() / FILE
    if path and create:
        if path.parent.is_file():
            raise ValueError(f"{folder} is a file. Name a folder for the study.")
        path.parent.mkdir(parents=True, exist_ok=True)
    elif path and not path.is_file():
        raise FileNotFoundError(f"{folder} holds no study: it has no {FILE}.")
    try:
        with closing(sqlite3.connect(path or ":memory:", isolation_level=None, timeout=60)) as connection:
            _check_format(connection, path, create)
            yield Store(connection, str(folder))
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"Cannot use {path} as a study: {error}. Repair it, or choose another folder."
        ) from None


def _check_format(connection: sqlite3.Connection, path: Path | None, create: bool) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE" if create else "BEGIN")
        if create and not connection.execute("SELECT * FROM sqlite_master").fetchone():
            for statement in _SCHEMA:
                connection.execute(statement)
        application, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
    if application != _APPLICATION:
        raise ValueError(f"{path} is not a bayesgp study. Choose another folder.")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this bayesgp reads up to {FORMAT}. Upgrade bayesgp."
        )


def _change(kind: str, name: str, old: str, new: str | None) -> str:
    if kind == "setting":
        return f"{name} was {old} and is now {new}"
    what = f"{'data set' if kind == 'dataset' else kind} {name!r}"
    if new is None:
        return f"{what} is now left out"
    before, after = json.loads(old), json.loads(new)
    fields = [field for field in before | after if before.get(field) != after.get(field)]
    return f"{what} has changed" + (f" its {listing(fields)}" if kind == "strategy" else "")
