"""Any PyMC distribution of one linear predictor, from programs of its own. Running them needs no PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesgp._slots import Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites, refuse_rows
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import IDENTITY, LOG, OTHER, Link
from bayesgp.likelihoods.quadrature import smooth_nodes, spread_of, total

type Program = Callable[..., tuple[Any, ...]]

# What PyMC has no formula for, such as a variance, comes from this many draws a row: an sd to about 2%.
_DRAWS = 4096
#: Distances at which to look for the likelihood's width, in any units that data come in.
_DISTANCES = 2.0 ** np.arange(-24, 25)
#: Stands for the log of zero.
_IMPOSSIBLE = -1e30


class Programs(NamedTuple):
    """Functions of vectors with one entry per row: y if they need it, f, and then the parameters."""

    log_density: Program
    cdf: Program | None
    mean: Program | None
    #: Takes its random `generators` first.
    draw: Program
    generators: int


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Family):
    """A distribution whose mean is a multiple of g⁻¹(f), for one of the usual links g."""

    nodes = 240
    _programs = Programs(tuple, None, None, tuple, 0)
    _typical = tuple[float, ...]()

    @classmethod
    def of(
        cls,
        name: str,
        programs: Programs,
        slots: Sequence[Slot],
        typical: tuple[float, ...],
        discrete: bool,
        link: Link | None,
    ) -> Self:
        """Make one. The parameters' `typical` values serve where none may enter."""
        values = {slot.name: slot.value for slot in slots}
        own = {"name": name, "discrete": discrete, "g": link or OTHER, "_SLOTS": tuple(slots)}
        return cls()._with(**values, **own, _programs=programs, _typical=typical)

    def _apply(self, program: Program, *arrays: Any) -> Array:
        """Run a program on arrays of any shape, once for each set of the single-valued parameters."""
        values = [np.asarray(getattr(self, slot.name), float) for slot in self._SLOTS]
        shape = np.broadcast_shapes(*map(np.shape, (*arrays, *values)))
        single = [value for value, slot in zip(values, self._SLOTS, strict=True) if not slot.per_row]
        sets = np.stack(np.broadcast_arrays(0.0, *single), axis=-1)
        distinct, which = np.unique(sets.reshape(-1, sets.shape[-1]), axis=0, return_inverse=True)
        which, out = np.broadcast_to(which.reshape(sets.shape[:-1]), shape), np.empty(shape)
        # With draws on the next to last axis, each set is a slice, which saves comparing every cell.
        by_draw = sets.ndim == 3 and (sets == sets[:, :1]).all()
        for i, numbers in enumerate(sets[:, 0] if by_draw else distinct):
            at: Any = (
                ...
                if len(distinct) == 1 and not by_draw
                else (..., i, slice(None))
                if by_draw
                else which == i
            )
            cells, rest = [np.broadcast_to(a, shape)[at] for a in arrays], iter(numbers[1:])
            own = [
                np.broadcast_to(v, shape)[at].ravel() if s.per_row else next(rest)
                for v, s in zip(values, self._SLOTS, strict=True)
            ]
            with np.errstate(all="ignore"):
                found = program(*(np.asarray(a, float).ravel() for a in cells), *own)[0]
            out[at] = np.broadcast_to(found, cells[0].size).reshape(cells[0].shape)
        return out

    def _sampled(self, f: Array, statistic: Callable[[Array], Any]) -> Any:
        """Average a statistic of y given f. A mixture's components share the draws out among them."""
        rng = np.random.default_rng(0)
        count = max(_DRAWS * np.shape(f)[-1] // np.size(f) // 64, 1) if np.ndim(f) else _DRAWS // 64
        batches = (statistic(self.draw(np.broadcast_to(f, (64, *np.shape(f))), rng)) for _ in range(count))
        return sum(batch.mean(axis=0) for batch in batches) / count

    def log_density(self, y: Array, f: Array) -> Array:
        """Return log p(y | f), which stays finite so that it can be differenced."""
        found = self._apply(self._programs.log_density, y, f)
        return np.where(np.abs(found) < -_IMPOSSIBLE, found, _IMPOSSIBLE)

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less, given f."""
        if self._programs.cdf is None:
            return self._sampled(f + 0 * y, lambda draws: draws <= y)
        return np.nan_to_num(self._apply(self._programs.cdf, y, f))

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw y given f."""
        programs = self._programs
        try:
            return self._apply(lambda *given: programs.draw(*rng.spawn(programs.generators), *given), f)
        except NotImplementedError:
            raise ValueError(
                "This needs draws of y, which its distribution cannot make. Give the CustomDist random= too."
            ) from None

    @property
    def size(self) -> Any:
        """The multiple."""
        return 1.0 if self.linear else (self._expected(np.zeros(())) / self.g.inverse(np.zeros(())))[()]

    def _expected(self, f: Array) -> Array:
        return self._apply(self._programs.mean, f) if self._programs.mean else self._sampled(f, np.positive)

    @property
    def measure(self) -> str:
        """Censoring and hurdles give single values a probability, beside a density."""
        mixed = not self.discrete and ("Censored" in self.name or "Hurdle" in self.name)
        return "probabilities of some values and densities of the others" if mixed else super().measure

    @property
    def column(self) -> None:
        """None, since whatever differs by row is among its parameters."""

    def trained_on(self, y: Array, known: Array | None = None) -> Self:
        """Copy it with the largest y."""
        return self._with(_largest=float(y.max()))

    @property
    def largest(self) -> Any:
        """Under an exponential link, the largest training y; else None."""
        return self._largest if self.g is LOG else None

    def variance(self, expected: Array) -> Array:
        """Return the variance of y, given its expected value."""
        return self._sampled(
            np.clip(self.linked(expected), -1e300, 1e300), lambda draws: (draws - expected) ** 2
        )

    def scatter(self, center: Array, spread: Array) -> Array:
        """Average `variance` over two possible means, placed so as to be exact for a quadratic."""
        low, high = (0.9 * np.abs(center - self.size * end) for end in self.g.support)
        down = np.maximum(np.clip(np.sqrt(spread), spread / high, low), 1e-300)
        up = spread / down
        return (up * self.variance(center - down) + down * self.variance(center + up)) / (up + down)

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse fractions under a discrete distribution."""
        need = f"The {self.name} likelihood needs y to be a whole number"
        refuse_rows(self.discrete & (y != np.round(y)), y, labels, need, "Correct those rows.")

    def signal(self, y: Array) -> Array:
        """Return the f that suits each y, at typical parameters."""
        typical = self.bind(self._typical)
        f = typical.sites(y).value
        # A row can be impossible there, as one above the typical limit of censoring is.
        possible = typical.log_density(y, f) > _IMPOSSIBLE
        return np.where(possible, f, np.median(f[possible]) if possible.any() else 0.0)

    def _center(self, y: Array) -> Array:
        """Return an f at which y is about as likely as it gets."""
        if self.linear:
            return y
        # An end of the range, such as a zero count, has no f of its own.
        margin = 0.5 if self.discrete else 1e-3 * float(np.mean(np.abs(y)))
        low, high = (self.size * end for end in self.g.support)
        return self.linked(np.where(y <= low, low + margin, np.where(y >= high, high - margin, y)))

    def sites(self, y: Array) -> Sites:
        """Guess from where the log density has fallen by a half, as a normal's has one sd away."""
        kept = vars(self).get("_guess")
        if not kept or kept[0] is not y or kept[1] != id(self):
            center = self._center(y)
            fall = self.log_density(y, center) - self.log_density(
                y, center + np.multiply.outer([-_DISTANCES, _DISTANCES], np.ones(np.shape(center)))
            )
            left, right = np.where((fall > 0.5).any(axis=1), _DISTANCES[(fall > 0.5).argmax(axis=1)], np.inf)
            width = np.nan_to_num(np.minimum(left, right), posinf=1.0)
            vars(self)["_guess"] = kept = y, id(self), Sites(center, width**2)
        return kept[2]

    def _with(self, **changes: Any) -> Self:
        return super()._with(**changes, _guess=None)

    def _bend(self, y: Array) -> tuple[Array, Array]:
        sites = self.sites(y)
        return sites.value, np.minimum(
            np.sqrt(sites.variance), np.inf if self.g in (IDENTITY, OTHER) else 1.0
        )

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        f, weights = smooth_nodes(mean, variance, *self._bend(y))
        return total(weights, self.probability(y, f))

    def __repr__(self) -> str:
        return self.name


class Unlinked(Distribution):
    """A distribution whose mean is some other function of f, as under censoring or ordered classes."""

    size, largest = 1.0, None

    def response(self, f: Array) -> Array:
        """Return the expected y."""
        return self._expected(f)

    def noiseless(self) -> Likelihood:
        """Return the likelihood of the expected y itself."""
        return Response(self)

    def smooth(self) -> Likelihood:
        """Return itself."""
        return self

    def scatter(self, center: Array, spread: Array) -> Any:
        """Return nothing more."""
        return 0.0

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of y."""
        f, weights = smooth_nodes(mean, variance, mean, np.sqrt(variance) + 1e-100)
        values, rng = self.response(f), np.random.default_rng(0)
        center = total(weights, values)
        count = max(_DRAWS // len(np.atleast_2d(mean)), 16)
        z = ndtri((np.arange(count) + 0.5) / count)
        return center, np.mean(
            (self.draw(mean + np.multiply.outer(z, np.sqrt(variance)), rng) - center) ** 2, axis=0
        )

    def _center(self, y: Array) -> Array:
        """Close in on the likeliest f. A slight pull to zero finds the edge of a plateau."""
        best, reach = (
            np.zeros(np.broadcast_shapes(np.shape(y), np.shape(self.log_density(y, np.zeros(()))))),
            20.0,
        )
        for _ in range(7):
            tried = best + np.multiply.outer(np.linspace(-reach, reach, 17), np.ones(best.shape))
            fit = self.log_density(y, np.sinh(tried)) - 0.05 * np.abs(tried)
            best, reach = np.take_along_axis(tried, fit.argmax(axis=0)[None], axis=0)[0], reach / 8
        return np.sinh(best)


@dataclass(frozen=True, eq=False, repr=False)
class Response(Likelihood):
    """The expected y under an `Unlinked` or ordered classes, for ``noise=False``. It may fall as f rises."""

    of: Likelihood

    name, g, nodes = "expected value's", OTHER, 121
    _Z = np.linspace(-6, 6, 121)

    def sites(self, y: Array) -> NoReturn:
        """Refuse."""
        raise ValueError("y is scored by its probability under this likelihood. Omit noise=.")

    def log_predictive(self, y: Array, mean: Array, variance: Array) -> NoReturn:
        """Refuse."""
        self.sites(y)

    def noiseless(self) -> Likelihood:
        """Return itself."""
        return self

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Return the expected y."""
        return self.of.response(f)

    def _along(self, mean: Array, variance: Array) -> Array:
        return self.of.response(mean + np.multiply.outer(self._Z, np.sqrt(variance)))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return its mean and variance."""
        return spread_of(self.of.response, mean, variance, mean, np.sqrt(variance) + 1e-100)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Add up the stretches of f over which it is y or less, taking it as straight within each."""
        values = self._along(mean, variance)
        low, high = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
        share = np.clip((y - low) / np.maximum(high - low, 1e-300), 0.0, 1.0)
        return np.tensordot(np.diff(ndtr(self._Z)), share, 1)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return its least and largest values."""
        values = self._along(mean, variance)
        return values.min(axis=0), values.max(axis=0)
