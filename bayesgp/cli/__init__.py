"""The ``bayesgp`` command.

A subcommand is a module with ``add_parser(subparsers)``, which sets ``run=`` to a function of the parsed
arguments. It imports what is slow inside that function, so that ``--help`` is immediate. It reports a
user's mistake by raising ValueError or OSError.
"""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

from bayesgp._version import __version__
from bayesgp.cli.advice import reworded

_SUBCOMMANDS = ("fit", "predict", "compare", "study", "reproduce")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 0, 2 for a mistake, 130 after Ctrl-C."""
    parser = argparse.ArgumentParser(
        prog="bayesgp", description="Gaussian processes: fit, check, compare fairly, and predict."
    )
    parser.add_argument("--version", action="version", version=f"bayesgp {__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _SUBCOMMANDS:
        import_module(f"bayesgp.cli.{name}").add_parser(subparsers)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column name that the terminal cannot show must not lose a finished comparison.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parser.parse_args(argv)
    notices, reword = logging.getLogger("bayesgp"), partial(_reword_notice, args)
    notices.addFilter(reword)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, args)
            status = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has left; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if args.traceback:
            raise
        print(f"bayesgp: error: {reworded(_describe(error), args)}", file=sys.stderr)
        return 2
    finally:
        notices.removeFilter(reword)
    return status or 0


def _reword_notice(args: argparse.Namespace, record: logging.LogRecord) -> bool:
    record.msg, record.args = reworded(record.getMessage(), args), ()
    return True


def _show_warning(args: argparse.Namespace, message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {reworded(str(message), args)}", file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return " ".join(str(error).splitlines()) or type(error).__name__
