"""The netCDF container of a saved fit: its version, atomic writing and checked reading."""

import json
import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._version import __version__

FORMAT = 3
_GROUP = "bayesgp"
_SIGNATURE = b"\x89HDF"
# Nanoseconds, the default, reach only from 1677 to 2262. A finer unit is still taken where a time needs it.
_TIMES = xr.coders.CFDatetimeCoder(time_unit="s")


class Contents(NamedTuple):
    """What a file holds; docs/file-formats.md describes each entry."""

    #: The groups that ArviZ reads.
    groups: dict[str, xr.Dataset]
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int = FORMAT


def write(contents: Contents, path: str | os.PathLike[str]) -> None:
    """Write beside `path` and then rename, so that a failure leaves any older file whole."""
    target = writable(path)
    variables = {name: ([f"{name}_dim_{i}" for i in range(a.ndim)], a) for name, a in contents.arrays.items()}
    own = xr.Dataset(variables, attrs={"description": json.dumps(contents.description)})
    root = xr.Dataset(attrs={"bayesgp_format": FORMAT, "bayesgp_version": __version__})
    groups = {f"/{name}": _plain_labels(group) for name, group in (contents.groups | {_GROUP: own}).items()}
    # With checksums, a damaged number is an error and not another prediction.
    encoding = {
        name: {key: {"zlib": True, "fletcher32": True} for key, v in group.items() if _is_numeric_array(v)}
        for name, group in groups.items()
    }
    draft = target.with_name(f".bayesgp-{uuid.uuid4().hex}.tmp")
    try:
        # Made in memory, so that a full disk is a plain OSError and not a half-closed HDF5 file.
        image = xr.DataTree.from_dict({"/": root} | groups).to_netcdf(engine="h5netcdf", encoding=encoding)
        with draft.open("wb") as file:
            file.write(image)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        # The draft's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` stands for, or say why it cannot be written."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}: it is a folder. Give a file name, such as fit.nc.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not an ordinary file. Give another name.")
    # A rename would replace a protected file, and the superuser has access to any.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(
            f"Cannot save to {path}: it is write-protected. Allow writing, or give another name."
        )
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise type(error)(
            f"Cannot save to {path}: its folder takes no new file ({error.strerror})."
        ) from None
    return target


def _is_numeric_array(variable: xr.DataArray) -> bool:
    return variable.dtype.kind in "biuf" and variable.ndim > 0 and variable.size > 0


def _plain_labels(group: xr.Dataset) -> xr.Dataset:
    return group.assign_coords({name: storable(group[name].values) for name in group.indexes})


def storable(labels: Any) -> np.ndarray:
    """Keep labels that are numbers or plain dates, and turn any others into text."""
    array = np.asarray(labels)
    return array if array.dtype.kind in "biufM" else np.array([str(label) for label in pd.Index(labels)], str)


def read(path: str | os.PathLike[str]) -> Contents:
    """Read a whole file, and close it."""
    with Path(path).expanduser().open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise ValueError(
                f"{path} is not a saved bayesgp fit: it is no netCDF-4 file. Fit.save writes one."
            )
        file.seek(0)
        try:
            with xr.open_datatree(file, engine="h5netcdf", decode_times=_TIMES) as tree:
                version: Any = tree.attrs.get("bayesgp_format")
                if any(np.array_equal(version, known) for known in range(1, FORMAT + 1)):
                    groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
                    own = groups.pop(_GROUP)
                    arrays = {str(name): variable.values for name, variable in own.variables.items()}
                    return Contents(groups, json.loads(own.attrs["description"]), arrays, int(version))
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise damaged(path, error) from error
    if version is None:
        raise ValueError(
            f"{path} is not a saved bayesgp fit. If it is an ArviZ trace, open it with az.from_netcdf."
        )
    raise ValueError(
        f"{path} has format version {version}, from a newer bayesgp; {__version__} reads up to version "
        f"{FORMAT}. Upgrade bayesgp."
    )


def damaged(path: Any, error: Exception) -> ValueError:
    """Make the error for a file that cannot be read to its end."""
    return ValueError(f"{path} is truncated or damaged ({error}). Copy it, or save the fit, again.")
