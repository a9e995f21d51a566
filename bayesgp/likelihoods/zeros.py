"""Counts and amounts with extra zeros, whose chance follows the inputs."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesgp._findings import Advice, Option
from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.amounts import Gamma
from bayesgp.likelihoods.base import Sites, refuse_rows
from bayesgp.likelihoods.counts import NegativeBinomial
from bayesgp.likelihoods.curves import curves
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import LOG
from bayesgp.likelihoods.quadrature import Tilted

_ZEROS = Slot("zeros", Role.SHARE, None, default=0.25)
_CURVES = (Slot("zero_weights", Role.WEIGHTS, None), Slot("zero_units", Role.UNITS, None))
#: Log odds are held within this, so that neither chance rounds to nothing.
_SURE = 25.0


class _ExtraZeros(Family):
    """Zero with the chance `zeros`, and otherwise a draw of `_rest`, whose mean is a multiple of eᶠ.

    Unless `zeros` is given, its log odds add a smooth curve of each input.
    """

    zeros: Any

    g, zero_weights, zero_units, _placed = LOG, None, None, False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zeros is None:
            vars(self)["_SLOTS"] = type(self)._SLOTS + _CURVES

    @property
    @abstractmethod
    def _rest(self) -> Family:
        """The distribution of y where it is no extra zero."""

    @property
    def size(self) -> Any:
        """The exposure, times the chance of no extra zero once the rows are known."""
        return self._rest.size * (1 - self.zeros) if self._placed and not self.column else self._rest.size

    @property
    def column(self) -> str | None:
        """The column of exposures."""
        return self._rest.column

    def _curves(self, X: Array) -> Array:
        return curves(X, np.asarray(self.zero_weights), np.asarray(self.zero_units))

    def at(self, X: Array) -> Self:
        """Give each row its own `zeros`."""
        zeros = self.zeros
        if self.zero_weights is not None:
            shift = self._curves(X) @ np.atleast_1d(self.zero_weights) if np.any(self.zero_weights) else 0.0
            zeros = expit(np.clip(logit(zeros) + shift + np.zeros(len(X)), -_SURE, _SURE))
        own = type(self)._SLOTS
        return self._with(zeros=zeros, zero_weights=None, zero_units=None, _SLOTS=own, _placed=True)

    def through_rows(self, y: Array, X: Array, by_slot: list[Array]) -> list[Any]:
        """Carry the derivatives for each row's `zeros` to the level and the curves."""
        if self.zero_weights is None:
            return by_slot
        zeros = self.at(X).zeros
        by_odds = by_slot[1] * zeros * (1 - zeros)
        by_level = by_odds / max(self.zeros * (1 - self.zeros), 1e-300)
        return [by_slot[0], by_level, by_odds @ self._curves(X), np.zeros(X.shape[1])]

    def _possible(self, y: Array) -> tuple[Any, Array]:
        """Return where `_rest` can give y, and y with a stand-in elsewhere."""
        possible = self.discrete | (y > 0)
        return possible, np.where(possible, y, 1.0)

    def _mixed(self, y: Array, possible: Any, log_rest: Array) -> tuple[Array, Array]:
        """Return the log of the mixture, and the chance that y came from `_rest`."""
        log_rest = np.where(possible, np.log1p(-self.zeros) + log_rest, -np.inf)
        log_mass = np.logaddexp(log_rest, np.where(y == 0, np.log(self.zeros), -np.inf))
        return log_mass, np.exp(log_rest - log_mass)

    def log_density(self, y: Array, f: Array) -> Array:
        """Return log p(y | f)."""
        possible, inside = self._possible(y)
        return self._mixed(y, possible, self._rest.log_density(inside, f))[0]

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Mix the integral of `_rest` with a constant. Its share r has the slope q for the log integral."""
        possible, inside = self._possible(y)
        rest = self._rest.tilted(inside, mean, variance, whole)
        (log_mass, r), (a, b, *higher) = self._mixed(y, possible, rest.log_mass), rest.slopes
        q = r * (1 - r)
        skew, slopes = q * (1 - 2 * r), [r * a, r * b + q * a**2]
        if not whole:
            return Tilted(log_mass, slopes)
        (c, d), ((by_mass, by_a, by_b),) = higher, rest.by_slot
        slopes.append(r * c + 3 * q * a * b + skew * a**3)
        slopes.append(r * d + q * (4 * a * c + 3 * b**2 + (1 - 6 * q) * a**4) + 6 * skew * a**2 * b)
        first, second, odds = q * a, q * b + skew * a**2, self.zeros * (1 - self.zeros)
        own = r * by_mass, r * by_a + first * by_mass, r * by_b + 2 * first * by_a + second * by_mass
        return Tilted(log_mass, slopes, [own, ((1 - r - self.zeros) / odds, -first / odds, -second / odds)])

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less, given f."""
        return self.zeros + (1 - self.zeros) * self._rest.probability(y, f)

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y, given f."""
        return (1 - self.zeros) * self._rest.exceedance(y, f)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        return self.zeros * (y >= 0) + (1 - self.zeros) * self._rest.cdf(y, mean, variance)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Bound a quantile by zero, and by that of `_rest`."""
        high = self._rest.bracket(level, mean, variance)[1]
        return np.zeros(high.shape), np.where(self.zeros >= level, 0.0, high)

    def variance(self, expected: Array) -> Array:
        """Add the variance between the two parts to that within the second."""
        rest = expected / (1 - self.zeros)
        return (1 - self.zeros) * (self._rest.variance(rest) + self.zeros * rest**2)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw y given f."""
        return self._rest.draw(f, rng) * (rng.uniform(size=f.shape) >= self.zeros)

    def sites(self, y: Array) -> Sites:
        """Guess as `_rest` does. A zero says little about f."""
        value, variance, _ = self._rest.sites(y if self.discrete else np.exp(self.signal(y)))
        return Sites(value, variance + 100.0 * (y == 0))


@dataclass(frozen=True, eq=False, repr=False)
class ZeroInflated(_ExtraZeros):
    """Counts with extra zeros. The other rows are negative binomial, with the mean exposure × eᶠ.

    Parameters
    ----------
    alpha, exposure
        As for `NegativeBinomial`. A large alpha, such as 1e6, gives the zero-inflated Poisson.
    zeros : float or PyMC variable, optional
        One chance of an extra zero for all rows. Unset, its log odds are learned as a sum of smooth curves,
        one for each input.
    """

    alpha: Any = None
    exposure: Any = None
    zeros: Any = None

    name, discrete, _SIZE = "zero-inflated negative binomial", True, "exposure"
    _SLOTS: ClassVar[tuple[Slot, ...]] = (*NegativeBinomial._SLOTS, _ZEROS)

    def __post_init__(self) -> None:
        super().__post_init__()
        NegativeBinomial(exposure=self.exposure)

    @property
    def _rest(self) -> NegativeBinomial:
        return NegativeBinomial()._with(alpha=self.alpha, exposure=self.exposure)

    def check_known(self, known: Array, labels: pd.Index) -> None:
        """Refuse an exposure that is not positive."""
        self._rest.check_known(known, labels)

    def signal(self, y: Array) -> Array:
        """Return the log rate."""
        return self._rest.signal(y)

    def scales(self, y: Array) -> tuple[float, float]:
        """Return those of plain counts."""
        return self._rest.scales(y)


@dataclass(frozen=True, eq=False, repr=False)
class Hurdle(_ExtraZeros):
    """Amounts that are exactly zero, or else gamma with the mean eᶠ.

    Parameters
    ----------
    shape
        As for `Gamma`.
    zeros
        As for `ZeroInflated`.
    """

    shape: Any = None
    zeros: Any = None

    name, measure = "hurdle gamma", "a probability of zero and densities above it"
    _SLOTS: ClassVar[tuple[Slot, ...]] = (*Gamma._SLOTS, _ZEROS)

    @property
    def _rest(self) -> Gamma:
        return Gamma()._with(shape=self.shape)

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse negative amounts."""
        remedy = Advice("Correct those rows, or use {}.", Option(likelihood="gaussian"))
        refuse_rows(y < 0, y, labels, f"The {self.name} likelihood needs y of at least 0", remedy)

    def before(self, y: Array) -> Array:
        """Step below a zero, which has a probability of its own."""
        return np.where(y == 0, -1.0, y)

    def signal(self, y: Array) -> Array:
        """Return log y, with the average of the others for a zero."""
        logs = np.log(np.where(y > 0, y, 1.0))
        return np.where(y > 0, logs, logs.sum() / max(np.sum(y > 0), 1))

    def scales(self, y: Array) -> tuple[float, float]:
        """Return those of the positive amounts."""
        center, spread = super().scales(y[y > 0] if y.any() else y)
        return center, spread if spread > 1e-12 else 1.0
