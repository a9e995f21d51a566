"""Recognizing a GP that the compiled routines can evaluate, and laying out the arrays that they work on."""

from typing import Any, cast

import numpy as np

from bayesgp.kernels import SE, Additive, Matern
from bayesgp.kernels.combine import Sum
from bayesgp.likelihoods.base import Conjugate
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.transformed import BoxCox, Log, Logit, Transformed
from bayesgp.model.numeric.process import Process
from bayesgp.optimize.compiled.evidence import FLOORS
from bayesgp.optimize.compiled.routine import padded
from bayesgp.optimize.compiled.stationary import SMOOTHNESS
from bayesgp.optimize.compiled.writer import Unsupported
from bayesgp.solvers import Exact

#: Past this, LAPACK is nearly all of the time.
MAX_ROWS = 800
# Each term keeps two n×n matrices.
_MOST_ENTRIES = 8e6

type Arrays = dict[str, Any]


def _terms(process: Process) -> tuple[Any, ...]:
    """Return the terms of the kernel, if nothing else about the GP is unusual."""
    kernel, rows = process.kernel, len(process.X)
    terms = kernel.parts if type(kernel) is Sum else (kernel,)
    inner = process.likelihood
    inner = inner.inner if isinstance(inner, Transformed) and type(inner) in (Log, Logit, BoxCox) else inner
    formulas = [term.formula if type(term) is Additive else term for term in terms]
    count = sum(process.X.shape[1] if type(term) is Additive else 1 for term in terms)
    # Exact types, because a subclass may compute anything.
    if (
        type(process.solver) is not Exact
        or any(
            type(term) not in (SE, Matern) or getattr(term, "nu", None) not in SMOOTHNESS for term in formulas
        )
        or type(inner) is not Gaussian
        or [name for name in process.places if name not in ("power", "pivot")] != ["noise", "mean", "slope"]
        or rows > MAX_ROWS
        or count * rows**2 > _MOST_ENTRIES
    ):
        raise Unsupported("this kind of GP")
    return terms


def lay_out(process: Process) -> tuple[Arrays, list[Arrays]]:
    """Return the arrays of the whole, and those of each term. `source` is θ followed by the fixed values.

    Raises
    ------
    Unsupported
    """
    kernels, n, slots = _terms(process), len(process.X), process.slots
    order = [*process.learned, *(i for i in range(len(slots)) if i not in process.learned)]
    values = [np.ravel(slots[i].value) for i in order]
    source = np.concatenate(values, dtype=float)
    places = np.split(np.arange(len(source), dtype=np.int64), np.cumsum([len(v) for v in values[:-1]]))
    at_slots = [places[order.index(i)] for i in range(len(slots))]
    at_kernel, (at_noise, *at_transform, at_mean, at_slope) = (
        at_slots[: 2 * len(kernels)],
        at_slots[2 * len(kernels) :],
    )

    def by_row(at: np.ndarray) -> np.ndarray:
        return at[process.rows] if len(at) > 1 and process.rows is not None else np.resize(at, n)

    terms = []
    for kernel, at_length, at_amplitude in zip(kernels, at_kernel[::2], at_kernel[1::2], strict=True):
        X = process.X if kernel.columns is None else process.X[:, list(kernel.columns)]
        spans = kernel.inputs(X.shape[1]) if type(kernel) is Additive else [slice(0, X.shape[1])]
        for span in spans:
            d, share = span.stop - span.start, np.full(1, 1 / len(spans))
            term: Arrays = {"nu": getattr(kernel, "nu", None), "d": d, "X": padded(d, n), "Z": padded(d, n)}
            term |= {"at_length": np.resize(at_length, X.shape[1])[span], "at_amplitude": at_amplitude}
            term["X"][:, :n] = (X[:, span] - X[:, span].mean(axis=0)).T
            terms.append(term | {"share": share, "shapes": padded(n, n), "slopes": padded(n, n)})

    rows = padded(1, n)[0]
    # The padding is given a row number that no test for the lower triangle passes.
    rows[:], rows[:n] = -1, np.arange(n)
    whole: Arrays = {"n": n, "ld": len(rows), "linear": len(at_slope), "sources": len(source), "rows": rows}
    whole |= {"at_noise": by_row(at_noise), "at_mean": by_row(at_mean), "at_slope": at_slope}
    whole |= {"source": source, "pulled": np.zeros(len(source)), "floors": np.array(FLOORS)}
    if at_transform:
        whole |= {"at_transform": np.concatenate(at_transform), "log_y": np.log(process.data.y)}
    sites = cast(Conjugate, process.likelihood.bind([1.0, *(1.0 for _ in at_transform)])).sites(
        process.data.y
    )
    whole |= {"offset": np.zeros(n) + sites.offset, "nugget": np.full(1, float(process.nugget))}
    whole |= {"y": np.array(sites.value, float), "design": np.ascontiguousarray(process.X)}
    whole |= {name: np.zeros(1) for name in ("nle", "jitter", "signal", "d_signal")}
    for name in (
        "residual",
        "variance",
        "floored",
        "precision",
        "alpha",
        "partner",
        "d_alpha",
        "d_precision",
    ):
        whole[name] = padded(1, n)[0, :n]
    return whole | {"A": padded(n, n)}, terms
