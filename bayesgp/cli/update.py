"""``bayesgp update``: add the rows of a file to a saved model."""

from argparse import Namespace

import bayesgp as bg
from bayesgp._text import counted
from bayesgp.cli import files, saved
from bayesgp.cli.sheets import read_cells
from bayesgp.data.encoding import Column
from bayesgp.data.tables import errors_about


def run(args: Namespace) -> None:
    """Update, and save."""
    files.check_outputs([args.out], [args.model, args.file])
    model = bg.load(args.model)
    columns, data = saved.columns_of(model), model.process.data
    words = tuple(label for label in data.classes if isinstance(label, str))
    with errors_about(args.file):
        table = read_cells(args.file, args, [*columns, data.target])
        sides = files.read_censoring(table, args.censored)
        rows, _ = saved.inputs_in(table, columns | {data.target: Column(data.target, "", words)}, args)
        needed = [*saved.needed(columns), data.target, *sides]
        rows = files.complete_rows(rows.join(sides), needed, args.dropna, least=1)
        censored = next((rows[name] for name in sides), None)
        updated = model.update(rows[list(columns)], rows[data.target], censored=censored)
    updated.save(args.out)
    print(f"Added {counted(len(rows), 'row')} to {len(data.y):,}. The model is in {args.out}.")
