"""`run`: data sets × strategies × replications."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import xarray as xr

from bayesgp._checks import check_choice, check_count
from bayesgp._parallel.run import Run
from bayesgp._text import counted
from bayesgp._version import __version__
from bayesgp.study import fingerprint, workers
from bayesgp.study.progress import Progress
from bayesgp.study.results import as_dataset
from bayesgp.study.splits import Table, check_train_size
from bayesgp.study.store import Design, open_store
from bayesgp.study.strategy import Strategy, as_strategies, check_names, likelihood_of, seven_kernels
from bayesgp.study.trial import Key

#: Every fit's key and outcome are held in memory, and more would take years to run.
MAX_FITS = 1_000_000


def run(
    datasets: Mapping[str, tuple[Any, Any]],
    strategies: Mapping[str, Strategy | Callable[..., Any]] | None = None,
    *,
    replications: int | Mapping[str, int] = 10,
    train_size: float = 0.9,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    cores: int | None = None,
    client: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Fit and score every strategy on the same random splits of every data set.

    Scales, and the fill for missing inputs, are learned from each split's training rows alone.

    Parameters
    ----------
    datasets : mapping
        From a name to ``(X, y)``, as `gp_model` takes them. X may have missing cells.
    strategies : mapping, optional
        From a name to a `Strategy`, or to a function that stands for ``Strategy(model=function)``.
        Default: `seven_kernels`.
    replications : int or mapping, default 10
        The number of splits: one number, or one for each data set by name.
    train_size : float or int, default 0.9
        The fraction of rows to train on, rounded up, or their number. All other rows are test rows.
    seed : int, default 0
        The same seed gives the same results, however the work is divided or interrupted.
    out : path, optional
        A folder in which each fit is stored as it finishes. Calling again runs only the fits that are
        missing or failed, so it resumes the study or adds replications, data sets or strategies to it.
        Any other change is refused.
    cores : int, optional
        The most processor cores to use. Default: all.
    client : distributed.Client, optional
        Run on this Dask cluster instead.
    progressbar : bool, default True

    Returns
    -------
    xarray.Dataset
        By ``dataset``, ``strategy`` and ``replication``: ``mse``, ``nlpd`` and ``coverage`` on the test rows;
        ``nle``, ``nlp_loo`` and ``mse_loo`` on the training rows; ``seconds``; ``status`` ("ok", "failed" or
        "not run"); and the text of any ``error`` or ``warning``.

    Warns
    -----
    UserWarning
        If missing inputs are filled, or any fit failed.
    """
    check_names("datasets", datasets, "{'name': (X, y)}")
    check_count("seed", seed, least=0)
    how, train_size = Run.checked(seed, cores, None), check_train_size(train_size)
    if client is not None and not hasattr(client, "submit"):
        raise TypeError(f"client must be a distributed.Client, not {client!r}. Pass Client(address).")
    named = as_strategies(seven_kernels() if strategies is None else strategies)
    keys = _keys(list(datasets), list(named), replications)
    likelihoods = [likelihood_of(strategy) for strategy in named.values()]
    kernels = [strategy.kernel for strategy in named.values() if not isinstance(strategy.kernel, str)]
    tables = {
        name: Table.read(name, data, train_size, likelihoods, kernels) for name, data in datasets.items()
    }

    with open_store(out, create=True) as store:
        begun_by = json.loads(store.design()["setting"].get("bayesgp", json.dumps(__version__)))
        design = _design(tables, named, {"seed": how.seed, "train_size": train_size, "bayesgp": begun_by})
        store.adopt(design)
        for name, table in tables.items():
            table.announce_gaps(name)
        stored = store.fits()
        fits = {key: stored[key] for key in keys if key in stored and not stored[key].error}
        trials = {
            key: (tables[key.dataset], named[key.strategy], how.seed, key.replication)
            for key in keys
            if key not in fits
        }
        if trials and begun_by != __version__:
            warnings.warn(
                f"This study was begun by bayesgp {begun_by}, and {__version__} may fit differently. To "
                "compare fits of one version only, choose another folder.",
                stacklevel=2,
            )
        progress = Progress(trials, {key: fits[key].seconds for key in fits}) if progressbar else None
        finished = workers.locally(trials, how.cores) if client is None else workers.on_dask(trials, client)
        with closing(finished), closing(progress) if progress else nullcontext():
            for key, outcome in finished:
                store.add(key, outcome)
                fits[key] = outcome
                if progress:
                    progress.add(key, outcome.seconds, len(client.nthreads()) if client else how.cores)

    if failed := [key for key in keys if fits[key].error]:
        first = failed[0]
        warnings.warn(
            f"{len(failed):,} of {counted(len(keys), 'fit')} failed, and will rank last. The first was "
            f"{first.strategy!r} on {first.dataset!r}: {fits[first].error}",
            stacklevel=2,
        )
    return as_dataset(design, fits)


def _keys(datasets: list[str], strategies: list[str], replications: Any) -> list[Key]:
    """List the fits one replication after another, so that an unfinished study is still balanced."""
    counts = replications if isinstance(replications, Mapping) else dict.fromkeys(datasets, replications)
    for name in counts:
        check_choice("data set", name, datasets)
    for name in datasets:
        check_count(
            f"replications of {name!r}" if counts is replications else "replications", counts.get(name)
        )
    if (total := sum(counts.values()) * len(strategies)) > MAX_FITS:
        raise ValueError(f"The study has {total:,} fits; the limit is {MAX_FITS:,}. Use fewer replications.")
    return [
        Key(dataset, strategy, replication)
        for replication in range(max(counts.values()))
        for dataset in datasets
        if replication < counts[dataset]
        for strategy in strategies
    ]


def _design(tables: dict[str, Table], strategies: dict[str, Strategy], settings: dict[str, Any]) -> Design:
    return {
        "setting": {name: json.dumps(value) for name, value in settings.items()},
        "dataset": {name: fingerprint.of_table(table) for name, table in tables.items()},
        "strategy": {name: fingerprint.of_strategy(strategy) for name, strategy in strategies.items()},
    }
