"""The eleven regression sets of Mohammed & Cawley (2017), by name."""

import os
import re
import tomllib
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import pandas as pd
import pooch

from bayesgp._checks import check_choice

__all__ = ["describe", "load", "names"]

_UCI = "CC BY 4.0, the UCI Machine Learning Repository's license (not checked on this set's own page)"
_SOURCES = {
    name: SimpleNamespace(**{"columns": "", "layout": {}, "license": _UCI, "cautions": ""} | fields)
    for name, fields in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}
_HOST = "https://raw.githubusercontent.com"
# Where capitals do not show the breaks between words.
_WORDS = {
    "householdsize": "household_size",
    "racepctblack": "race_pct_black",
    "PctBSorMore": "pct_bs_or_more",
}


def names() -> list[str]:
    """List the data sets."""
    return list(_SOURCES)


def describe(name: str) -> dict[str, str | int]:
    """Give a data set's credit and cautions, without downloading it.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    dict
        ``rows``, ``inputs``, ``target``, ``creators``, ``license``, ``cautions``, ``url`` and ``sha256``.
    """
    check_choice("data set", name, _SOURCES)
    source = _SOURCES[name]
    fields = ("rows", "inputs", "target", "creators", "license", "cautions", "sha256")
    url = f"{_HOST}/{source.repository}/{source.commit}/{source.path}"
    return {field: getattr(source, field) for field in fields} | {"url": url}


def load(name: str, *, folder: str | os.PathLike[str] | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """Return a data set, downloading it on first use.

    Read its cautions in `describe`. In particular, "housing" has a column built on a racist premise, and is
    here only to reproduce published work.

    Parameters
    ----------
    name : str
        One of `names`.
    folder : path, optional
        Read from this folder, and download nothing. It holds the published file, under its own name or as
        ``NAME.raw``, or else ``NAME.csv`` with a header and the target last. Default: the user's cache
        folder, or the one that the environment variable ``BAYESGP_CACHE`` names.

    Returns
    -------
    X : pandas.DataFrame
    y : pandas.Series
    """
    path, source = locate(name, folder), _SOURCES[name]
    if pooch.file_hash(str(path)) == source.sha256:
        table = _parse(path, source)
    elif path.name == f"{name}.csv":
        table = pd.read_csv(path)
    else:
        raise ValueError(f"{path} is not the published file: its checksum is wrong. {_how_to_supply(name)}")
    if table.shape != (source.rows, source.inputs + 1) or source.target not in table:
        raise ValueError(
            f"{path} should have {source.rows:,} rows of {source.inputs} inputs, then {source.target!r}. It "
            f"has {len(table):,} of {table.shape[1] - 1}, then {table.columns[-1]!r}. {_how_to_supply(name)}"
        )
    return table.drop(columns=source.target), table[source.target]


def locate(name: str, folder: str | os.PathLike[str] | None) -> Path:
    """Return a data set's file in a folder, or else in the cache, into which it is downloaded."""
    about = describe(name)
    if folder is not None:
        for file in (f"{name}.raw", PurePosixPath(_SOURCES[name].path).name, f"{name}.csv"):
            if (path := Path(folder).expanduser() / file).is_file():
                return path
        raise FileNotFoundError(f"{folder} has no {name}.raw or {name}.csv. {_how_to_supply(name)}")
    cache = os.environ.get("BAYESGP_CACHE") or pooch.os_cache("bayesgp")
    try:
        return Path(pooch.retrieve(about["url"], f"sha256:{about['sha256']}", f"{name}.raw", cache))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise OSError(
            f"Could not download {name!r} into {cache} ({cause}). {_how_to_supply(name)}"
        ) from error


def _how_to_supply(name: str) -> str:
    return f"Save {describe(name)['url']} as {name}.raw in a folder, and name that with folder= or --data."


def _parse(path: Path, source: SimpleNamespace) -> pd.DataFrame:
    columns = source.columns.split() or None
    table = pd.read_csv(path, names=columns, na_values="?", **source.layout)
    if columns:
        return table
    # The header does not name the identifiers that start each row, so pandas has made them the index.
    return table.reset_index(drop=True).dropna(axis=1).rename(columns=_snake_case)


def _snake_case(name: str) -> str:
    return _WORDS.get(name) or re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
