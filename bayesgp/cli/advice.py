"""The library's advice names Python calls. This rewords it with the flags of the running command."""

import argparse
import re
import shlex
import textwrap
from collections.abc import Iterable

from bayesgp._findings import Finding

_LIKELIHOOD = r"(?:likelihood=)?bg\.likelihoods\."
# In order. What is left as name=value then becomes a flag, if the command has it.
_REWORDINGS = {
    r"Give bg\.Marginal\(.*?function, or with": "Try",
    r"give each row an offset of its own: .*?'row'\)\)": "add the input that sets such rows apart",
    r"Fit the members by ('\w+'), as auto\(.*?\) does, and choose with compare": r"Try method=\1",
    r" If it labels groups, .*? to the kernel\.| With a stationary kernel, declaring .*? is enough\.": "",
    r"as with \.dt\.tz_localize\(.*?\)": "by ending each in Z or an offset such as +01:00",
    r"drop it with \.dt\.tz_localize\(None\)": "write them without it",
    r"fit (gp_model\([^()]*\)) to the (\w+) of y, with no transform": (
        r"give the \2 of the target as a column, and fit that with \1 and no --transform"
    ),
    r"Fit (?=gp_model)": "Pass ",
    r"fit (?=gp_model)": "pass ",
    r"or with (?=\w+=)": "or ",
    r"gp_model\(\.\.\., ((?:[^()]|\([^()]*\))*)\)": r"\1",
    r"(?:bg\.)?fit\(model, ('[\w-]+')\)": r"method=\1",
    _LIKELIHOOD + r"NegativeBinomial\((exposure=.*?')\)": r"likelihood='negative-binomial' \1",
    _LIKELIHOOD + r"Binomial(\(trials='n'\))?": "--likelihood binomial with --trials COLUMN",
    r"bg\.GPClassifier for more classes": "one column of two classes at a time",
    r"bg\.kernels\.Matern\(nu=1\.5\)": "'matern32'",
    r"Look at plots\.calibration\(fit\)\. |See \.optima\. ": "",
    r": to judge forecasts, pass forecast= to loo or compare": ", not forecasts",
    r", or leave twins out together with groups=[^.]*| to loo or compare| or a bg\.solvers object": "",
    r"Raise target_accept.*?, or use": "Use",
    r"Raise draws( and tune)?": "Raise --draws",
    r"folds=5, refit=False, or held-out rows in compare\(validation=\)": "fewer --folds, and no --refit",
    r"^compare (?=will take|is slower)": "Leaving rows out ",
    r"starts=1, (?=fewer rows)": "",
    r"solver=bg\.solvers\.Sparse\(500\)": "solver='sparse'",
    r"method ('map'), (?=fewer rows)": r"method=\1, ",
    r"Add a rough term, such as kernels\.Matern\(nu=0\.5\), or one for a cycle": "Try kernel='matern12'",
    r"Add kernels\.Periodic\(.*?\) to the kernel": "Add the time within the cycle as a column",
    r"\bard=False": "--isotropic",
}
_KEYWORD = re.compile(r"(?<![\w'(])([a-z_]+)=(?:'([^']*)'|(True|\d+)\b|(?=[ .,]))")
_PYTHON = re.compile(r"\bbg\.|\w\(|\w=| \.[a-z]")


def reworded(text: str, args: argparse.Namespace) -> str:
    """Put flags in place of the calls that have one."""

    def flag(match: re.Match[str]) -> str:
        name = next((name for name in (match[1], f"{match[1]}s") if name in args), None)
        value = match[2] or match[3]
        if name is None:
            return match[0]
        return f"--{name}" if value in (None, "True") else f"--{name} {shlex.quote(value)}"

    for pattern, plain in _REWORDINGS.items():
        text = re.sub(pattern, plain, text)
    return _KEYWORD.sub(flag, text)


def remedy(text: str, args: argparse.Namespace) -> str:
    """Reword a finding's remedy, and leave out each sentence that only Python can follow."""
    sentences = re.split(r"(?<=\w\.|['\")]\.) (?=[A-Z])", reworded(text, args))
    return " ".join(s for s in sentences if not _PYTHON.search(re.sub(r"'[^']*'", "", s)))


def notes(findings: Iterable[Finding], estimator: str, args: argparse.Namespace) -> list[str]:
    """Word a fit's findings. Pareto k is taken from the table, since --refit changes it."""
    found = [f"{each.message} {remedy(each.remedy, args)}" for each in findings if each.code != "pareto-k"]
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
