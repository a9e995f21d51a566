"""A GP on its data, as a function of one flat vector θ of hyperparameters. Needs no PyMC."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array, Index
from bayesgp.data.encoding import Column
from bayesgp.data.training import Scales, Training, is_constant
from bayesgp.data.warps import Warp
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum, named_terms
from bayesgp.kernels.features import Features
from bayesgp.kernels.periodic import Periodic
from bayesgp.latent import choose
from bayesgp.latent.base import Near, Posterior, Setting, Slopes
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.censored import censor
from bayesgp.model.numeric.means import UNKNOWN
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import Solver
from bayesgp.solvers.contrasts import INTERCEPT
from bayesgp.solvers.exact import MAX_ROWS

#: The slot that makes a row with an imputed input count for less.
GAP_NOISE = "gap_noise"


class Values(NamedTuple):
    """The GP's parts at one θ."""

    kernel: Kernel
    likelihood: Likelihood
    #: One or per row.
    mean: Any
    #: Empty, or one per matrix column.
    slope: Array


@dataclass(frozen=True, eq=False)
class Process:
    """f = mean + Z @ slope + g(Z), with Z = warp(X) − origin and g a zero-mean GP; y follows a likelihood.

    Attributes
    ----------
    slots : tuple of Slot
        The kernel's, the likelihood's, the mean's "mean" and "slope", and `GAP_NOISE` if rows lack inputs.
        Each value is numeric: the fixed value or, for a slot in θ, a stand-in of its shape.
    learned : tuple of int
        Which slots θ holds, in order.
    rows : ndarray or None
        Which rows of the original data `data` holds, if not all; per-row slots keep their full length.
    functions : mapping
        By the name of a slot that θ holds per row, its value at new inputs, given the free parameters.
    coords : mapping
        The labels of the model's dimensions when it was read; ``pm.set_data`` may change them later.
    observed : str
        The name of y in the model.
    interpolates : bool
        Whether θ holds the values of a second GP, such as a log noise, which new rows get by interpolation.
    nugget : float
        A variance that the training rows have, and new rows do not.
    calendar : bool
        Whether periods on dates follow the calendar, as they do unless a saved fit's did not.
    """

    data: Training
    kernel: Kernel
    likelihood: Likelihood
    slots: tuple[Slot, ...]
    learned: tuple[int, ...]
    solver: Solver
    origin: Array
    rows: Index | None = None
    functions: Mapping[str, Callable[[Array, Array], Array]] = field(default_factory=dict)
    coords: Mapping[str, Any] = field(default_factory=dict)
    nugget: float = 0.0
    observed: str = "y"
    interpolates: bool = False
    warp: Warp = field(default_factory=lambda: Warp({}))
    calendar: bool = True

    @cached_property
    def X(self) -> Array:
        """The training rows' `inputs`."""
        return self.inputs(self.data.X)

    def inputs(self, X: Array) -> Array:
        """Return encoded inputs as the kernel sees them."""
        return self.warp(X) - self.origin

    @cached_property
    def gives(self) -> frozenset[str]:
        """What the solver and the likelihood can give together; see `Solver.gives`."""
        return (self.solver.gives | {"squared-error"}) - self.likelihood.lacks

    def require(self, needs: Collection[str], purpose: str, instead: str) -> None:
        """Refuse a purpose that needs more than `gives`, and say what to do `instead`."""
        if "loo" in needs and "loo" not in self.gives:
            raise ValueError(
                f"{purpose} needs leave-one-out terms, which the solver ({self.solver.describe()}) does not "
                f"have. {instead}, or fit with solver='sparse'."
            )
        if self.likelihood.lacks.intersection(needs):
            raise ValueError(
                f"{purpose} needs normal residuals on a fixed scale, which the likelihood "
                f"({self.likelihood.describe()}) does not have. Use 'map', 'ml', 'loo-nlp' or 'nuts'."
            )

    def check_learnable(self) -> None:
        """Refuse rows on which the likelihood's learned parameters have no optimum."""
        values = [None if i in self.learned else slot.value for i, slot in enumerate(self.slots)]
        on_rows(self.likelihood.bind(values[self._owned[1]]), self.data).check_learnable(
            self.data.X, self.data.y
        )

    @property
    def seconds(self) -> float:
        """A guess at the time of one gradient."""
        return choose.seconds(self.likelihood, self.solver, *self.data.X.shape)

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Where each learned slot lies in θ."""
        edges = np.cumsum([0, *(np.size(self.slots[i].value) for i in self.learned)]).tolist()
        return {i: slice(edges[k], edges[k + 1]) for k, i in enumerate(self.learned)}

    @cached_property
    def places(self) -> dict[str, int]:
        """The positions of the likelihood's and the mean's slots, by name."""
        return {slot.name: i for i, slot in enumerate(self.slots) if slot.owner != "kernel"}

    @cached_property
    def _owned(self) -> tuple[slice, slice]:
        """Where the kernel's slots lie, and the likelihood's."""
        first = min(self.places.values())
        return slice(first), slice(first, self.places["mean"])

    @cached_property
    def _dated_kernel(self) -> Kernel:
        """The kernel, told which columns hold dates and where all now count from."""
        encoder, kernel = self.data.encoder, self.kernel.centered(self.origin)
        zones = [column.zone or "" if column.kind == "date" else None for column in encoder.inputs]
        if not self.calendar or all(zone is None for zone in zones):
            return kernel
        fixed = [None if i in self.learned else s.value for i, s in enumerate(self.slots[self._owned[0]])]
        return kernel.bind(fixed).on_calendar([zones[i] for i in encoder.owner], self.origin)

    @cached_property
    def clocked(self) -> list[Column]:
        """The columns of zoned dates on which a cycle of hours, days or weeks follows the wall clock."""
        encoder = self.data.encoder
        if not self.calendar or not any(column.zone for column in encoder.inputs):
            return []
        # UTC has no clock of its own, so any other zone stands in.
        zones = ["Etc/GMT" if column.zone else None for column in encoder.inputs]
        fixed = [None if i in self.learned else s.value for i, s in enumerate(self.slots[self._owned[0]])]
        kernel = self.kernel.bind(fixed).on_calendar([zones[i] for i in encoder.owner], self.origin)
        leaves: list[Any] = [leaf for leaf, _ in Sum(kernel).leaves()]
        terms = [term for leaf in leaves for term in getattr(leaf, "_formulas", None) or [leaf]]
        owners = {
            encoder.owner[term.columns[k] if term.columns else k]
            for term in terms
            if isinstance(term, Periodic)
            for k, clock in term._clocks
            if clock.month is None
        }
        return [encoder.inputs[i] for i in sorted(owners)]

    @cached_property
    def _lookup(self) -> list[tuple[int, Any]]:
        return [(i, span if np.ndim(self.slots[i].value) else span.start) for i, span in self.spans.items()]

    @cached_property
    def _gather(self) -> Index:
        """Where θ's kernel entries lie in a kernel gradient."""
        sizes = [np.size(slot.value) for slot in self.slots[self._owned[0]]]
        return np.flatnonzero(np.isin(np.repeat(np.arange(len(sizes)), sizes), self.learned))

    def is_per_row(self, name: str) -> bool:
        """Whether the likelihood or the mean has this slot, with a value for each training row."""
        slot = self.slots[self.places[name]] if name in self.places else None
        return slot is not None and slot.per_row and np.ndim(slot.value) > 0

    def select(self, rows: Index) -> Self:
        """Keep some rows."""
        return replace(self, data=self.data.select(rows), rows=rows if self.rows is None else self.rows[rows])

    def like(self, other: Self, theta: Array) -> Self:
        """Keep these rows, with what `other` measured on its own, and its solver as prepared near θ."""
        measured = {name: getattr(other, name) for name in ("origin", "warp", "likelihood")}
        whole = replace(self, data=self.data.imputed(other.data), **measured)
        return replace(whole, solver=other.solver.extended(whole.unpack(theta).kernel, whole.X))

    @cached_property
    def _gaps(self) -> Array:
        """By row and entry of `GAP_NOISE`: 1 if the row lacks that input."""
        return self.data.gaps_in(list(self.slots[self.places[GAP_NOISE]].columns or ()))

    def _nugget(self, theta: Array) -> Any:
        """Add to `nugget` what each row's imputed inputs leave unknown of f."""
        if GAP_NOISE not in self.places:
            return self.nugget
        spread = self.values(theta)[self.places[GAP_NOISE]]
        return self.nugget + self._gaps @ spread**2

    def values(self, theta: Array) -> list[Any]:
        """Return each slot's value at θ."""
        values = [slot.value for slot in self.slots]
        for position, where in self._lookup:
            values[position] = theta[where]
        for name, position in self.places.items() if self.rows is not None else ():
            if self.is_per_row(name):
                values[position] = values[position][self.rows]
        return values

    def unpack(self, theta: Array) -> Values:
        """Split θ into the GP's parts."""
        values, (kernel, likelihood) = self.values(theta), self._owned
        mean, slope = values[self.places["mean"]], values[self.places["slope"]]
        return Values(
            self._dated_kernel.bind(values[kernel]), self.likelihood.bind(values[likelihood]), mean, slope
        )

    def setting(self, theta: Array) -> Setting:
        """Return the GP on its rows."""
        kernel, likelihood, mean, slope = self.unpack(theta)
        mean = mean + self.X @ slope if slope.size else mean
        data = self.data
        return Setting(
            self.solver.placed(self.inputs),
            kernel,
            on_rows(likelihood, data),
            self.X,
            data.y,
            mean,
            self._nugget(theta),
        )

    def arguments(self, theta: Array) -> tuple[Kernel, Array, Array, Array]:
        """Return what a solver takes: the kernel, inputs, and the residuals and variances of the sites."""
        return self.setting(theta).as_normal()

    def condition(self, theta: Array, near: Near = None, rough: bool = False) -> Posterior:
        """Condition the GP on its data. The posterior at a nearby θ may save work."""
        return choose.condition(self.setting(theta), near, rough)

    def pull_back(self, slopes: Slopes, theta: Array) -> Array:
        """Turn a criterion's derivatives into its gradient for θ."""
        parts: list[Any] = [slopes.kernel[self._gather]]
        by_slot = [*slopes.likelihood, slopes.mean]
        for position, span in self.spans.items():
            slot, size = self.slots[position], span.stop - span.start
            if slot.role is Role.SLOPE:
                parts.append(slopes.mean @ self.X)
            elif slot.role is Role.IMPUTED:
                parts.append(2 * theta[span] * (slopes.nugget @ self._gaps))
            elif slot.owner != "kernel":
                part = by_slot[position - self._owned[1].start]
                if slot.per_row and self.rows is not None and size > 1:
                    part = np.asarray(np.bincount(self.rows, part, size), float)
                parts.append(part if size > 1 else part.sum())
        return np.concatenate(parts, axis=None)

    def features(self, theta: Array) -> Features | None:
        """Return the kernel's term for the integrated variables of the mean, if there are any."""
        last = Sum(self.unpack(theta).kernel).parts[-1]
        return last if isinstance(last, Features) and last.label == "mean" else None

    def weights(self, theta: Array, posterior: Posterior) -> tuple[Array, Array]:
        """Return the posterior mean and covariance of the weights of `features`."""
        design = cast(Features, self.features(theta)).design
        size = design(self.X[:1])[0].shape[1]
        return posterior.function.project(lambda rows: design(rows)[0], np.eye(size))

    def simulate(self, theta: Array, z: Array, posterior: Posterior | None = None) -> Array:
        """Turn standard normal numbers, with the rows on the last axis, into draws of y given θ.

        The function is new. With a `posterior`, the mean's slopes are the fitted ones.
        """
        setting, rng = self.setting(theta), np.random.default_rng(z.ravel()[:8].view("u8"))
        (kernel, X, _, variance), mean = setting.as_normal(), setting.mean
        if posterior and (features := self.features(theta)) and len(Sum(kernel).parts) > 1:
            weights = rng.multivariate_normal(*self.weights(theta, posterior), z.shape[:-1], "ignore")
            kernel, mean = Sum(*Sum(kernel).parts[:-1]), mean + weights @ features.design(X)[0].T
        if len(X) > MAX_ROWS:
            raise ValueError(f"Simulating all rows jointly is limited to {MAX_ROWS:,} rows, not {len(X):,}.")
        # Normal noise is drawn together with the function, whose covariance alone is often singular.
        normal = self.likelihood.conjugate
        variance = variance if normal else np.full(len(X), setting.nugget)
        factor = cholesky.factorize(lambda: np.array(kernel.block(X, X)[0], order="C").T, variance)[0]
        rest = setting.placed.noiseless() if normal else setting.placed
        if rest.nominal:
            z = rng.normal(size=(*z.shape, len(self.data.classes)))
            return rest.draw(np.tril(factor) @ z + INTERCEPT * rng.normal(size=z[..., :1, :].shape), rng)
        return rest.draw(mean + z @ np.tril(factor).T, rng)

    def terms(self, theta: Array) -> dict[str, Kernel]:
        """Return the terms of the function's kernel, by name."""
        return named_terms(self.function_kernel(theta) or self.unpack(theta).kernel)

    def term_titles(self, theta: Array) -> dict[str, str]:
        """Return, by their names, the terms' titles, which say what inputs each reads."""
        encoder = self.data.encoder
        titles = named_terms(self.unpack(theta).kernel, [encoder.names[i] for i in encoder.owner])
        return dict(zip(self.terms(theta), titles, strict=True))

    def function_kernel(self, theta: Array) -> Kernel | None:
        """Return the part of the kernel that is predicted; None if that is all of it."""
        return None

    def mean_at(self, X: Array, theta: Array, u: Array) -> Array:
        """Return the prior mean at encoded inputs, for one draw θ with free parameters u."""
        _, _, mean, slope = self.unpack(theta)
        if "mean" in self.functions:
            mean = self.functions["mean"](self.data.encoder.indicators(X), u)
        elif self.is_per_row("mean"):
            raise ValueError(UNKNOWN)
        return np.full(len(X), mean) + (self.inputs(X) @ slope if slope.size else 0.0)

    def new_likelihood(self, X: Array, theta: Array, u: Array) -> Likelihood | None:
        """Return the likelihood of new rows at encoded inputs; None if a parameter is unknown there."""
        values, slots = self.values(theta)[self._owned[1]], self.slots[self._owned[1]]
        for i, slot in enumerate(slots):
            if slot.name in self.functions:
                values[i] = self.functions[slot.name](self.data.encoder.indicators(X), u)
            elif self.is_per_row(slot.name):
                return None
        return self.likelihood.bind(values).at(self.inputs(X))


def on_rows(likelihood: Likelihood, data: Training) -> Likelihood:
    """Give a likelihood the rows' exposures or trials, and tell it which are censored."""
    return censor(likelihood.given(data.known), data.censored)


def measure(data: Training, likelihood: Likelihood, fallback: Scales | None = None) -> Scales:
    """Return the scales of the data, with those of y as the function sees it."""
    center, spread = on_rows(likelihood, data).scales(data.y)
    if is_constant(data.y) and not likelihood.discrete:
        spread = fallback.y_scale if fallback else 1.0
    scales = data.scales(fallback)._replace(y_center=center, y_scale=spread)
    if data.outputs is None:
        return scales
    column = data.encoder.inputs[data.outputs]
    codes = column.codes(data.X[:, data.encoder.owner == data.outputs])
    found = np.tile([center, np.nan], (column.width, 1))
    # Classes and counts have no units, so their outputs share the scales of all rows.
    for code in () if likelihood.discrete else np.unique(codes):
        part = data.select(np.flatnonzero(codes == code))
        found[code] = on_rows(likelihood, part).scales(part.y)
        found[code, 1] = np.nan if is_constant(part.y) else found[code, 1]
    centers, spreads = found.T
    usual = spread if np.isnan(spreads).all() else np.nanmedian(spreads)
    spreads = np.nan_to_num(spreads, nan=usual)
    # The spread of all rows would count the gaps between the outputs' means.
    return scales._replace(
        y_scale=float(np.exp(np.log(spreads).mean())), output_center=centers, output_scale=spreads
    )
