"""One strategy on one split: the unit of work, and of storage."""

import threading
import time
import warnings
from typing import Any, NamedTuple

import numpy as np

from bayesgp._parallel.notice import unannounced
from bayesgp._parallel.run import blas_threads
from bayesgp.averaging.either import fit_table
from bayesgp.fits.fit import Fit
from bayesgp.fits.fitting import fit
from bayesgp.study.splits import Split, Table
from bayesgp.study.strategy import Strategy, likelihood_of, model_arguments, scored_as

# Warning filters, BLAS limits and PyTensor's compiler are shared by a process's threads.
_ONE_AT_A_TIME = threading.Lock()
#: The arguments of `run_trial`.
type Trial = tuple[Table, Strategy, int, int]


class Key(NamedTuple):
    """Which fit."""

    dataset: str
    strategy: str
    replication: int


class Outcome(NamedTuple):
    """What is recorded of a fit. It failed if `error` has text."""

    mse: float = np.nan
    nlpd: float = np.nan
    coverage: float = np.nan
    nle: float = np.nan
    nlp_loo: float = np.nan
    mse_loo: float = np.nan
    seconds: float = np.nan
    error: str = ""
    warning: str = ""


TEXTS = ("error", "warning")
MEASURES = tuple(name for name in Outcome._fields if name not in TEXTS)


def run_trial(table: Table, strategy: Strategy, seed: int, replication: int) -> Outcome:
    """Fit and score, on one BLAS thread so that the result is the same wherever it runs."""
    with _ONE_AT_A_TIME, blas_threads(0.0), unannounced(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        began = time.perf_counter()
        fit_seed = int(np.random.default_rng([seed, replication, 1]).integers(2**62))
        try:
            found = _measure(table.split(seed, replication), strategy, fit_seed)
        except Exception as error:
            found = {"error": describe_error(error)}
        warning = " ".join(dict.fromkeys(str(each.message) for each in caught))
        return Outcome(**found, seconds=time.perf_counter() - began, warning=warning)


def describe_error(error: BaseException) -> str:
    """Write an exception on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def _measure(split: Split, strategy: Strategy, seed: int) -> dict[str, Any]:
    split, scale = split.standardized(likelihood_of(strategy)) if strategy.standardize else (split, 1.0)
    options = {"seed": seed, "progressbar": False, "cores": 1, **strategy.options}
    if strategy.model is None:
        result = fit_table(split.X, split.y, model_arguments(strategy), strategy.method, **options)
    else:
        result = fit(strategy.model(split.X.copy(), split.y.copy()), strategy.method, **options)
        _require_as_declared(result, strategy)
        _require_same_rows(result, split)
    score, shift = result.score(split.X_test, split.y_test), float(np.log(scale))
    # An average of structures has no one evidence.
    criteria = result.criteria if isinstance(result, Fit) else {}
    if not np.isfinite([score["mse"], score["nlpd"], criteria.get("nle", 0.0)]).all():
        raise FloatingPointError("The test scores or the evidence are not finite.")
    return {
        "mse": score["mse"] * scale**2,
        "nlpd": score["nlpd"] + shift,
        "coverage": score["coverage"],
        "nle": criteria.get("nle", np.nan) + len(split.y) * shift,
        "nlp_loo": criteria.get("nlp_loo", np.nan) + len(split.y) * shift,
        "mse_loo": criteria.get("mse_loo", np.nan) * scale**2,
    }


def _require_as_declared(result: Fit, strategy: Strategy) -> None:
    """The declared likelihood has decided what is standardized, filled and ranked together."""
    actual, declared = result.process.likelihood, likelihood_of(strategy)
    if (scored_as(actual), actual.column) != (scored_as(declared), declared.column):
        raise ValueError(
            f"The model's likelihood is {actual.describe()}, but its strategy's is {declared!r}. Give "
            "Strategy(likelihood=...) the model's, with any column of exposures or trials."
        )


def _require_same_rows(result: Fit, split: Split) -> None:
    """A function that rescales its rows would be scored on test rows in other units, with no other sign."""
    data = result.process.data
    frame = data.encoder.match(split.X)
    given: tuple[Any, ...] = data.encoder.encode(frame), split.y, data.encoder.known(frame)
    held: tuple[Any, ...] = data.X, data.y, data.known
    if not all(map(np.array_equal, held, given)):
        raise ValueError(
            "The model's data differ from the training rows that its function was given, so the test rows "
            "would not match it. Pass X and y on as they are; to scale them, use Strategy(standardize=True)."
        )
