"""Reading a file's rows, or values typed at the prompt, as a saved model's inputs."""

from argparse import Namespace
from collections.abc import Sequence

import pandas as pd

from bayesgp.averaging.stack import Fitted
from bayesgp.cli import files
from bayesgp.cli.cells import Marks, typed
from bayesgp.data.encoding import Column


def columns_of(model: Fitted) -> dict[str, Column]:
    """Return the columns that any member reads, by name."""
    encoders = (member.data.encoder for member in model.ensemble.members)
    return {c.name: c for encoder in encoders for c in encoder.columns if c.kind != "ignored"}


def inputs_in(table: pd.DataFrame, columns: dict[str, Column], args: Namespace) -> tuple[pd.DataFrame, Marks]:
    """Find some columns in a table of text, and read each as the kind that it had at fitting."""
    X = table[[files.find(name, list(table)) for name in columns]].set_axis(list(columns), axis=1)
    # A few rows alone might not show that a column holds labels.
    return typed(X, args, {name: c.levels + c.unseen for name, c in columns.items() if c.levels})


def values_of(model: Fitted, name: str, texts: Sequence[str]) -> pd.Series:
    """Read typed values of one input."""
    columns = columns_of(model)
    name = files.find(name.strip(), list(columns))
    plain = Namespace(decimal=".", thousands=None, date_format=None, time_zone=columns[name].zone or None)
    return inputs_in(pd.DataFrame({name: texts}), {name: columns[name]}, plain)[0][name]


def needed(columns: dict[str, Column]) -> list[str]:
    """Name the inputs that no row may lack."""
    return [name for name, column in columns.items() if not column.imputed]
