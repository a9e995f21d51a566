"""From stored fits to an xarray Dataset, and from that to a flat table."""

import json
import os
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp.study.store import FORMAT, Design, open_store
from bayesgp.study.trial import MEASURES, TEXTS, Key, Outcome

DIMS = Key._fields


def load(out: str | os.PathLike[str]) -> xr.Dataset:
    """Read the results that a study has stored so far, even while it runs.

    Parameters
    ----------
    out : path
        The study's folder.

    Returns
    -------
    xarray.Dataset
        As from `run`.
    """
    with open_store(out, create=False) as store:
        # In this order, a study that is being extended has no fit outside its design.
        fits = store.fits()
        return as_dataset(store.design(), fits)


def as_dataset(design: Design, fits: Mapping[Key, Outcome]) -> xr.Dataset:
    """Lay fits out by data set, strategy and replication."""
    datasets, strategies = list(design["dataset"]), list(design["strategy"])
    shape = len(datasets), len(strategies), max((key.replication + 1 for key in fits), default=0)
    arrays = {name: np.full(shape, np.nan) for name in MEASURES}
    arrays |= {name: np.full(shape, "", dtype=object) for name in TEXTS}
    arrays["status"] = np.full(shape, "not run", dtype=object)
    for key, outcome in fits.items():
        at = datasets.index(key.dataset), strategies.index(key.strategy), key.replication
        for name, value in (outcome._asdict() | {"status": "failed" if outcome.error else "ok"}).items():
            arrays[name][at] = value
    sizes = [json.loads(value) for value in design["dataset"].values()]
    return xr.Dataset(
        {name: (DIMS, values) for name, values in arrays.items()},
        coords={
            "dataset": np.array(datasets, dtype=object),
            "strategy": np.array(strategies, dtype=object),
            "replication": np.arange(shape[2]),
        }
        | {
            name: ("dataset", [size[name] for size in sizes])
            for name in ("train_rows", "test_rows", "inputs")
        },
        attrs={"format": FORMAT} | {name: json.loads(value) for name, value in design["setting"].items()},
    )


def as_table(results: xr.Dataset) -> pd.DataFrame:
    """Return one row for each fit that was run."""
    table = results.to_dataframe(dim_order=DIMS).reset_index()
    return table.loc[table["status"] != "not run", [*DIMS, *MEASURES, "status", *TEXTS]]
