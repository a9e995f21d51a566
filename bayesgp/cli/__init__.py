"""The ``bayesgp`` command.

`options` parses the command line, and names a function of the parsed arguments, which is imported only then.
That function reports a user's mistake by raising ValueError or OSError.
"""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from bayesgp.cli import options
from bayesgp.cli.advice import reworded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 0, 2 for a mistake, 130 after Ctrl-C."""
    args = options.parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column name that the terminal cannot show must not lose a finished comparison.
        sys.stdout.reconfigure(errors="backslashreplace")

    def reword_notice(record: logging.LogRecord) -> bool:
        record.msg, record.args = reworded(record.getMessage() if record.args else record.msg, args), ()
        return True

    logging.getLogger("bayesgp").addFilter(reword_notice)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {reworded(text, args)}", file=sys.stderr)
            status = resolve_name(f"bayesgp.cli.{args.run}")(args)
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
        text = " ".join(reworded(error, args).splitlines()) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            text = f"{error.filename}: {error.strerror}."
        print(f"bayesgp: error: {text}", file=sys.stderr)
        return 2
    finally:
        logging.getLogger("bayesgp").removeFilter(reword_notice)
    return status or 0
