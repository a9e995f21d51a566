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
    fields = ("rows", "inputs", "target", "creators", "license", "cautions")
    return {field: getattr(source, field) for field in fields} | {
        "url": _url(source),
        "sha256": source.sha256,
    }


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
    check_choice("data set", name, _SOURCES)
    source = _SOURCES[name]
    table = (
        _parse(_download(name), source) if folder is None else _from_folder(name, Path(folder).expanduser())
    )
    return table.drop(columns=source.target), table[source.target]


def _url(source: SimpleNamespace) -> str:
    return f"{_HOST}/{source.repository}/{source.commit}/{source.path}"


def _how_to_supply(name: str) -> str:
    return (
        f"Save {_url(_SOURCES[name])} as {name}.raw in a folder, and name that folder with folder= "
        "(on the command line, --data)."
    )


def _download(name: str) -> Path:
    source, cache = _SOURCES[name], os.environ.get("BAYESGP_CACHE") or pooch.os_cache("bayesgp")
    try:
        return Path(pooch.retrieve(_url(source), f"sha256:{source.sha256}", f"{name}.raw", cache))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise OSError(
            f"Could not download {name!r} into {cache} ({cause}). {_how_to_supply(name)}"
        ) from error


def _from_folder(name: str, folder: Path) -> pd.DataFrame:
    source = _SOURCES[name]
    for path in (folder / f"{name}.raw", folder / PurePosixPath(source.path).name):
        if path.is_file():
            if pooch.file_hash(str(path)) != source.sha256:
                raise ValueError(
                    f"{path} differs from the published file: its checksum is wrong. {_how_to_supply(name)}"
                )
            return _parse(path, source)
    path = folder / f"{name}.csv"
    if not path.is_file():
        raise FileNotFoundError(f"{folder} has no {name}.raw or {name}.csv. {_how_to_supply(name)}")
    table = pd.read_csv(path)
    if table.shape != (source.rows, source.inputs + 1) or table.columns[-1] != source.target:
        raise ValueError(
            f"{path} should have {source.rows:,} rows of {source.inputs} inputs, then {source.target!r}. "
            f"It has {len(table):,} of {table.shape[1] - 1}, then {table.columns[-1]!r}. "
            + _how_to_supply(name)
        )
    return table


def _parse(path: Path, source: SimpleNamespace) -> pd.DataFrame:
    columns = source.columns.split() or None
    table = pd.read_csv(path, names=columns, na_values="?", **source.layout)
    if columns:
        return table
    # The header does not name the identifiers that start each row, so pandas has made them the index.
    return table.reset_index(drop=True).dropna(axis=1).rename(columns=_snake_case)


def _snake_case(name: str) -> str:
    return _WORDS.get(name) or re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
