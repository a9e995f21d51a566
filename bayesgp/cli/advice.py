"""The library's advice, in the words of the running command."""

import argparse
import re
import shlex
import textwrap
from collections.abc import Iterable
from typing import Any

from bayesgp._findings import Advice, Finding, Option

#: How errors and warnings name an argument: solver='sparse', refit=True, or exposure= alone.
_KEYWORD = re.compile(r"(?<![\w'(])([a-z_]+)=(?:'([^']*)'|(True|\d+)\b|(?=[ .,]))")


def _flag(name: str, value: Any, args: argparse.Namespace) -> str | None:
    """Write an argument as a flag, if the command has one."""
    if (name, value) == ("ard", False):
        return "--isotropic"
    flag = next((f"--{flag}" for flag in (name, f"{name}s") if flag in args), None)
    return flag and (flag if value in (None, "True") else f"{flag} {shlex.quote(str(value))}")


def _worded(text: str, args: argparse.Namespace) -> str:
    def flags(option: Option) -> str:
        return " ".join(_flag(*argument, args) or str(option) for argument in option.arguments.items())

    return text.for_shell(flags) if isinstance(text, Advice) else text


def reworded(message: Any, args: argparse.Namespace) -> str:
    """Word an error, a warning or a notice, with flags in place of the arguments that have one."""
    text = next((a for a in getattr(message, "args", [message]) if isinstance(a, Advice)), str(message))
    return _KEYWORD.sub(
        lambda found: _flag(found[1], found[2] or found[3], args) or found[0], _worded(text, args)
    )


def notes(findings: Iterable[Finding], estimator: str, args: argparse.Namespace) -> list[str]:
    """Word a fit's findings. Pareto k is taken from the table, since --refit changes it."""
    found = [f"{each.message} {_worded(each.remedy, args)}" for each in findings if each.code != "pareto-k"]
    if "high k" in estimator:
        found.append(
            "Pareto k is too high for some rows, so elpd is probably too optimistic. Pass --refit to fit "
            "again without each of them."
        )
    return found


def bullets(items: Iterable[str]) -> str:
    """Lay out a list, with no flag broken between lines."""
    return "\n".join(
        textwrap.fill(f"- {item}", 110, subsequent_indent="  ", break_on_hyphens=False) for item in items
    )
