"""What every likelihood provides: the law of y given f, and given a normal distribution of f."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesgp._findings import Advice, Option
from bayesgp._slots import Role, Slot, is_symbolic, shown
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.likelihoods.links import IDENTITY, LOG
from bayesgp.likelihoods.quadrature import Tilted


class Sites(NamedTuple):
    """A likelihood as normal observations of f: exact if it is `conjugate`, else a first guess."""

    value: Array
    variance: Any
    #: log p(y | f) − log N(value | f, variance).
    offset: Any = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood(ABC):
    """The distribution of each y given the latent value f of its row, which includes the mean.

    Likelihoods are frozen dataclasses. Once bound to numbers and placed `at` some rows, their fields
    broadcast against arrays whose last axis is the rows.
    """

    #: What a fit's summary calls it. Saved fits are checked against `describe`.
    name: ClassVar[str]
    #: The `Link`: `response` is `size` × g⁻¹(f).
    g = IDENTITY
    #: Whether its `sites` are exact, so that f is integrated out in closed form and not by EP.
    conjugate: ClassVar[bool] = False
    #: Whether it gives probabilities of whole numbers rather than densities.
    discrete: ClassVar[bool] = False
    #: Whether y holds the positions of labels among `Training.classes`.
    classifies: ClassVar[bool] = False
    #: Whether it takes any number of classes, and not just two. Predictions then have ``probability``.
    multiclass: ClassVar[bool] = False
    #: Whether its classes have an order.
    ordered: ClassVar[bool] = False
    #: Whether they have none, and so each has a function of its own.
    nominal: ClassVar[bool] = False
    #: The numbers that stand for its classes in y, if those are not their positions.
    codes = tuple[float, ...]()
    #: What a model cannot give with it, whatever the solver; see `Solver.gives`.
    lacks: ClassVar[frozenset[str]] = frozenset({"squared-error", "training-error"})
    #: About how many points its integrals take, for planning memory and time.
    nodes: ClassVar[int] = 1
    #: The fields that are parameters, as unset slots.
    _SLOTS: ClassVar[tuple[Slot, ...]] = ()
    #: The field that holds `size`, or the name of its column.
    _SIZE: ClassVar[str] = ""
    _largest = np.inf

    def __post_init__(self) -> None:
        for slot in self._SLOTS:
            value = getattr(self, slot.name)
            limited = slot.role.positive or slot.role in (Role.DEGREES, Role.SHARE)
            if value is None or is_symbolic(value) or not limited:
                continue
            top, what = (1, "probability") if slot.role is Role.SHARE else (np.inf, "number")
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < top:
                raise ValueError(f"{slot.name} must be a positive {what} or a PyMC variable, not {value!r}.")
            self.__dict__[slot.name] = float(value)

    def slots(self) -> list[Slot]:
        """List the parameters, in the order of `bind` and of gradients."""
        return [replace(slot, value=getattr(self, slot.name), owner="likelihood") for slot in self._SLOTS]

    def bind(self, values: Sequence[Any]) -> Self:
        """Copy the likelihood with one new value per slot. The values are not checked."""
        return self._with(**{slot.name: value for slot, value in zip(self._SLOTS, values, strict=True)})

    @property
    def linear(self) -> bool:
        """Whether the expected y is f itself."""
        return self.g is IDENTITY

    @property
    def measure(self) -> str:
        """What `log_predictive` is the log of. Only likelihoods that agree in it can be compared."""
        return "probabilities of whole numbers" if self.discrete else "densities"

    @property
    def learns_level(self) -> bool:
        """Whether f needs an intercept, because no average of y tells its level."""
        return not (self.conjugate or self.linear)

    @property
    def uncensored(self) -> "Likelihood":
        """The likelihood of y itself, where this one takes some rows as bounds."""
        return self

    @property
    def bounded(self) -> bool:
        """Whether y has an upper limit, as a share or a number of successes has."""
        return self.g.support[1] < np.inf

    @property
    def size(self) -> Any:
        """The exposure or the number of trials; until it is `given`, the name of their column."""
        size = getattr(self, self._SIZE, None)
        return 1.0 if size is None else size

    @property
    def column(self) -> str | None:
        """The column of X that it reads, which is then no input of the kernel."""
        return self.size if isinstance(self.size, str) else None

    def given(self, known: Array | None) -> Self:
        """Copy it for rows with these values of `column`."""
        return self._with(**{self._SIZE: known}) if self._SIZE and known is not None else self

    def for_classes(self, classes: tuple[Any, ...]) -> Self:
        """Copy it for a y with these labels, before its `slots` are listed."""
        return self

    def trained_on(self, y: Array, known: Array | None = None) -> Self:
        """Copy it with whatever it measures on the training rows."""
        if self.g.support != LOG.support or (self.column and known is None):
            return self
        return self._with(_largest=float(np.max(y / self.given(known).size)))

    @property
    def largest(self) -> Any:
        """Under an exponential link, the largest training y, scaled to each row's `size`; else None."""
        return self.size * self._largest if self.g.support == LOG.support else None

    def at(self, X: Array) -> "Likelihood":
        """Return the likelihood of rows with these centered inputs, once it is bound to numbers."""
        return self

    def check_known(self, known: Array, labels: pd.Index) -> None:  # noqa: B027
        """Refuse impossible values of `column`."""

    def check(self, y: Array, labels: pd.Index) -> None:  # noqa: B027
        """Refuse impossible values of y."""

    def check_learnable(self, X: Array, y: Array) -> None:  # noqa: B027
        """Refuse training rows on which the parameters that are None have no optimum."""

    def describe(self) -> str:
        """Name it in a few words."""
        return self.name

    @abstractmethod
    def sites(self, y: Array) -> Sites:
        """Express y as normal observations of f."""

    def pull_back(self, y: Array, X: Array, cotangent: Sites) -> list[Any]:
        """If `conjugate`, turn derivatives for the sites into each slot's gradient; for one value, by row."""
        raise NotImplementedError

    def signal(self, y: Array) -> Array:
        """Return y on the scale of f, for guessing starts. No parameter may enter."""
        return y

    def scales(self, y: Array) -> tuple[float, float]:
        """Return a typical level and spread of f, to which priors and bounds are relative."""
        signal = self.signal(y)
        return float(signal.mean()), float(signal.std())

    def response(self, f: Array) -> Array:
        """Return what ``noise=False`` predicts."""
        return self.size * self.g.inverse(f)

    def linked(self, y: Array) -> Array:
        """Undo `response`."""
        return self.g.forward(np.clip(y / self.size, *self.g.support))

    @abstractmethod
    def noiseless(self) -> "Likelihood":
        """Return the likelihood under which y is `response` itself."""

    def with_noise(self, noise: Any) -> "Likelihood":
        """Copy it with another standard deviation of the noise."""
        raise ValueError(f"noise must be True or False, because the likelihood is {self.describe()}.")

    @abstractmethod
    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw y given f."""

    @abstractmethod
    def log_predictive(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the log density or probability of y, for f ~ N(mean, variance)."""

    @abstractmethod
    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less, for f ~ N(mean, variance)."""

    def before(self, y: Array) -> Array:
        """Return where the `cdf` is the probability of less than y: at y itself, under a density."""
        return y - 1 if self.discrete else y

    def levels(self, y: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the probabilities of less than y, and of y or less, for f ~ N(mean, variance)."""
        upto, under = self.cdf(y, mean, variance), self.before(y)
        return upto if under is y else self.cdf(under, mean, variance), upto

    @abstractmethod
    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of y, for f ~ N(mean, variance)."""

    @abstractmethod
    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return values below and above a quantile of y, for f ~ N(mean, variance)."""

    def smooth(self) -> "Likelihood":
        """Return the likelihood of a continuous quantity that has y's mean: y, or its expected value."""
        return self

    def scatter(self, center: Array, spread: Array) -> Any:
        """Return how much more variance y has than `smooth`, whose mean and variance are given."""
        return 0.0

    def map(self, function: Callable[..., Any], *others: Self) -> Self:
        """Copy it with `function` applied to each numeric field, its own and those of `others`."""
        changes = {}
        for name, value in vars(self).items():
            rest = [vars(other)[name] for other in others]
            if isinstance(value, Likelihood):
                changes[name] = value.map(function, *rest)
            elif isinstance(value, float | np.ndarray):
                changes[name] = function(value, *rest)
        return self._with(**changes)

    def _check_support(self, y: Array, labels: pd.Index, subject: str, remedy: str) -> None:
        low, high = self.g.support
        need = f"above {low:g}" if high == np.inf else f"strictly between {low:g} and {high:g}"
        refuse_rows(~self.g.takes(y), y, labels, f"{subject} needs y {need}", remedy)

    def _with(self, **changes: Any) -> Self:
        new = object.__new__(type(self))
        new.__dict__.update(self.__dict__, **changes)
        return new

    def __repr__(self) -> str:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        listed = (f"{name}={shown(value)}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({', '.join(listed)})"


class Approximated(Likelihood):
    """A likelihood that expectation propagation replaces by normal sites."""

    @abstractmethod
    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate against a normal. Unless `whole`, two slopes are enough."""

    def log_predictive(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the log density or probability of y."""
        return self.tilted(y, mean, variance).log_mass

    def through_rows(self, y: Array, X: Array, by_slot: list[Array]) -> list[Any]:
        """Turn the derivatives that `tilted` gives `at` the rows into each slot's."""
        return by_slot


def use_another(y: Array, bounded: bool = False) -> str:
    """Say which likelihood takes a y that was refused, by one whose range may be `bounded`."""
    whole = np.all(y % 1 == 0)
    if y.min() < 0:
        return Advice("use {}", Option(likelihood="gaussian"))
    if bounded and y.max() > 1:
        return Advice("for percentages, divide y by 100 and use {}", Option(likelihood="beta"))
    if bounded and (y.min() == 0 or y.max() == 1):
        trials = Advice("likelihood=bg.likelihoods.Binomial(trials=...)", shell="--trials COLUMN")
        text = "for successes out of trials, give their count as y and use {}; for rounded shares, {}"
        return Advice(text, trials, "move each 0 and 1 inward by half the rounding step")
    if y.min() > 0:
        return Advice("use {}", Option(likelihood="beta" if y.max() < 1 else "gamma"))
    if whole:
        return Advice("for counts, use {}", Option(likelihood="negative-binomial"))
    return Advice("for amounts with exact zeros, use {}", Option(likelihood="hurdle"))


def refuse_rows(bad: np.ndarray, values: Array, labels: pd.Index, need: str, remedy: str) -> None:
    """Name the rows that break a likelihood's rule."""
    if bad.any():
        found = listing((f"{value:g}" for value in values[bad]), 3).replace("'", "")
        rows = f"{'row' if bad.sum() == 1 else 'rows'} {listing(labels[bad], 3)}"
        raise ValueError(Advice("{}, but it is {} in {}. {}", need, found, rows, remedy))
