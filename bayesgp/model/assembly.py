"""From a user's kernel, likelihood and mean to a `Process`, with every shape checked."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgp._slots import Role, Slot, is_symbolic
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.data.encoding import Encoder
from bayesgp.data.reading import training_set
from bayesgp.data.tables import per_row
from bayesgp.data.training import Training
from bayesgp.data.warps import Warp
from bayesgp.kernels.base import Kernel, check_size
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.polynomial import Polynomial
from bayesgp.kernels.stationary import Stationary, in_one_piece
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.numeric.process import Process
from bayesgp.solvers import Exact, contrasts
from bayesgp.solvers.base import CRITERIA, Solver
from bayesgp.solvers.choose import choose_solver

_VECTORS = (Role.SLOPE, Role.WEIGHTS, Role.UNITS, Role.IMPUTED, Role.OTHER)


def criteria(X: Any, y: Any, *, kernel: Kernel, noise: Any) -> dict[str, float]:
    """Evaluate the three model-selection criteria exactly, at given numbers.

    The mean is zero, nothing is rescaled, and no jitter is added unless the factorization needs it.

    Parameters
    ----------
    X : array_like or table of shape (rows, inputs) or (rows,)
    y : array_like of shape (rows,)
    kernel : Kernel
        With numeric parameters.
    noise : float or array_like
        The standard deviation of the noise, one or per row.

    Returns
    -------
    dict
        ``nle`` is −log p(y); ``nlp_loo`` is −Σ log p(yᵢ | y₋ᵢ); ``mse_loo`` is the mean squared
        leave-one-out residual.
    """
    require_kernel(kernel)
    if is_symbolic(noise) or any(is_symbolic(slot.value) for slot in kernel.slots()):
        raise TypeError("criteria takes numbers, not PyMC variables. To fit a model, use bg.fit.")
    data = training_set(X, y, kernel)
    likelihood = Gaussian(known_noise(noise, X, data.labels))
    process, _ = assemble(data, kernel=kernel, likelihood=likelihood, mean=0.0, solver="exact")
    conditioned = process.condition(np.empty(0))
    if conditioned.jitter:
        message = (
            f"The covariance is singular, so a jitter of {conditioned.jitter:.1e} was added to its diagonal."
        )
        warnings.warn(message, stacklevel=2)
    return {name: conditioned.value(name) for name in CRITERIA}


def require_kernel(kernel: Any) -> Kernel:
    """Return one of our kernels, and refuse anything else."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be a bg.kernels object, such as bg.kernels.SE(...), not {kernel!r}.")
    return kernel


def number_or_per_row(value: Any, name: str, X: Any, rows: pd.Index) -> Any:
    """Check a value that is a PyMC variable, one finite number, or one per row."""
    if is_symbolic(value):
        return value
    if np.size(value) != 1:
        return per_row(value, name, X, rows)
    number = np.asarray(value)
    if number.dtype.kind not in "iuf" or not np.isfinite(number).all():
        raise ValueError(f"{name} must be a finite number, one per row or a PyMC variable, not {value!r}.")
    return float(number.item())


def known_noise(noise: Any, X: Any, rows: pd.Index) -> Any:
    """Check a noise argument."""
    noise = number_or_per_row(noise, "noise", X, rows)
    if not is_symbolic(noise) and np.min(noise) < 0:
        raise ValueError(f"noise is a standard deviation, so it cannot be negative ({np.min(noise):g}).")
    return noise


def likelihood_slots(kernel: Kernel, likelihood: Likelihood) -> list[Slot]:
    """List the likelihood's slots, with a prefix on any name that the kernel has too."""
    taken = {slot.name for slot in kernel.slots() if slot.role is not Role.OTHER}
    return [replace(s, name=f"likelihood_{s.name}") if s.name in taken else s for s in likelihood.slots()]


def require_times(slot: Slot, encoder: Encoder) -> None:
    """Refuse a duration for an input that holds no times, whose unit is not known to be days."""
    inputs = [encoder.inputs[j] for j in slot.columns or range(len(encoder.inputs))] if slot.timed else []
    for column, timed in zip(inputs, np.resize(slot.timed, len(inputs)), strict=True):
        if timed and column.kind not in ("date", "duration"):
            raise ValueError(
                f"The kernel's {slot.name} is a duration, but column {column.name!r} holds no dates or "
                "durations. Give a number for that column, or choose the kernel's inputs with columns=."
            )


def require_coordinates(slot: Slot, data: Training) -> None:
    """Refuse great-circle distances in columns that are not a longitude and then a latitude."""
    if slot.distance != "great-circle":
        return
    positions = list(slot.columns or range(len(data.encoder.inputs)))
    columns = [data.encoder.inputs[j] for j in positions]
    names = [column.name for column in columns]
    if [column.kind for column in columns] != ["number"] * 2:
        raise ValueError(
            f"distance='great-circle' takes two varying columns of degrees, not {listing(names)}. "
            "Name them with columns=[longitude, latitude]. If one is constant, leave out distance=."
        )
    longitude, latitude = (np.abs(data.X[:, data.encoder.owner == j]).max() for j in positions)
    named = [bool(re.search("latitude|(?<![a-z])lat(?![a-z])", name.lower())) for name in names]
    if latitude > 90 or longitude > 360 or named == [True, False]:
        raise ValueError(
            f"distance='great-circle' takes longitude and then latitude, in degrees, which {listing(names)} "
            "are not. Give columns= in that order, or use distance='euclidean' for projected coordinates."
        )
    degrees = data.X[:, data.encoder.owner == positions[0]]
    if columns[0].imputed and np.ptp(in_one_piece(degrees)) < np.ptp(degrees) - 180:
        raise ValueError(
            f"{names[0]!r} jumps by 360° within the region, so it cannot be imputed. Write it without the "
            "jump, from 0 to 360 across the date line and from -180 to 180 across Greenwich."
        )


def _without_unreachable_categories(data: Training, kernel: Kernel, centered: bool) -> Training:
    """Forget unseen categories under a kernel for which their encoding is not one more one-hot column."""
    encoder, refused = data.encoder, set()
    if not any(column.unseen for column in encoder.inputs):
        return data
    for leaf, _ in Sum(kernel).leaves():
        formula = getattr(leaf, "formula", leaf)
        if not (isinstance(formula, Stationary) or (centered and isinstance(formula, Polynomial))):
            owners = encoder.owner[list(getattr(leaf, "columns", None) or range(len(encoder.owner)))]
            refused |= {encoder.names[owner] for owner in owners}
    columns = tuple(replace(c, unseen=()) if c.name in refused else c for c in encoder.columns)
    return replace(data, encoder=replace(encoder, columns=columns))


def _warpable(encoder: Encoder, kernel: Kernel, unwarped: Collection[str]) -> list[int]:
    """List the matrix columns of plain numbers. A warp would destroy a period or a distance."""
    every = range(len(encoder.owner))
    rigid = {j for s in kernel.slots() if s.role is Role.PERIOD or s.distance for j in s.columns or every}
    rigid |= {j for j in every if encoder.names[encoder.owner[j]] in unwarped}
    return [j for j in every if encoder.inputs[encoder.owner[j]].kind == "number" and j not in rigid]


def _for_classes(data: Training, mean: Any, solver: str | Solver) -> Solver:
    """Refuse what classes without an order cannot take, and return their solver."""
    if is_symbolic(mean) or np.ndim(mean):
        raise ValueError(
            "A mean would move all classes alike, and so change nothing. Each has an intercept already; for "
            "slopes, add kernels.Polynomial(degree=1) to the kernel."
        )
    if solver not in ("auto", "exact") and not getattr(solver, "exact", False):
        raise ValueError("The categorical likelihood needs the exact solver. Leave solver out.")
    contrasts.check_size(len(data.y), len(data.classes))
    return Exact()


def assemble(
    data: Training,
    *,
    kernel: Kernel,
    likelihood: Likelihood,
    mean: Any,
    solver: str | Solver,
    slope: Any = None,
    gap_noise: Slot | None = None,
    origin: Array | None = None,
    warp_inputs: bool | str = False,
    unwarped: Collection[str] = (),
    shape_of: Callable[[Any], tuple[int, ...]] = np.shape,
) -> tuple[Process, list[Any]]:
    """Return the process, and the symbolic values that make up its θ.

    The kernel names the table's columns, and has per-column values per input; a category's value is
    repeated here for each of its matrix columns.
    """
    owner, inputs, (rows, width) = data.encoder.owner, len(data.encoder.inputs), data.X.shape

    def shape(value: Any) -> tuple[int, ...]:
        return shape_of(value) if is_symbolic(value) else np.shape(value)

    if likelihood.nominal:
        solver = _for_classes(data, mean, solver)
    kernel = kernel.resolve(data.encoder.positions()).filled()
    values = []
    for slot in kernel.slots():
        if slot.role is not Role.OTHER:
            check_size(slot, shape(slot.value), inputs)
        require_times(slot, data.encoder)
        require_coordinates(slot, data)
        value = slot.value[0] if shape(slot.value) == (1,) and slot.role is not Role.OTHER else slot.value
        if slot.per_column and shape(value) and width > inputs:
            counts = np.bincount(owner)[list(slot.columns or range(inputs))]
            value = value[np.repeat(np.arange(len(counts)), counts)]
        values.append(value)
    kernel = kernel.resolve({i: np.flatnonzero(owner == i).tolist() for i in range(inputs)})
    count = len(values)
    others = [
        *likelihood_slots(kernel, likelihood),
        Slot("mean", Role.MEAN, mean, owner="mean", per_row=True),
        Slot("slope", Role.SLOPE, np.empty(0) if slope is None else slope, owner="mean"),
        *([gap_noise] if gap_noise else []),
    ]
    for slot in others:
        found, single = shape(slot.value), slot.role not in _VECTORS
        if single and found not in ((), (1,)) and not (slot.per_row and found == (rows,)):
            by_row = f" or one per row ({rows:,})" if slot.per_row else ""
            raise ValueError(f"{slot.name} has shape {found}. Give one value{by_row}.")
        values.append(slot.value[0] if single and found == (1,) else slot.value)

    numbers = [np.ones(shape(value))[()] if is_symbolic(value) else value for value in values]
    kernel = kernel.bind(numbers[:count])
    others = [replace(slot, value=number) for slot, number in zip(others, numbers[count:], strict=True)]
    learned = tuple(i for i, value in enumerate(values) if is_symbolic(value))
    process = Process(
        _without_unreachable_categories(data, kernel, centered=origin is not None),
        kernel,
        likelihood.bind([slot.value for slot in others if slot.owner == "likelihood"]).trained_on(
            data.y, data.known
        ),
        (*kernel.slots(), *others),
        learned,
        choose_solver(solver, kernel, data.X, marginals=not likelihood.conjugate),
        np.zeros(width) if origin is None else origin,
        warp=Warp.learn(
            data.X, _warpable(data.encoder, kernel, unwarped) if warp_inputs else (), warp_inputs
        ),
    )
    return process, [values[i] for i in learned]
