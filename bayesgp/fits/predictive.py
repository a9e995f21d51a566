"""`Predictive`: for each row, a mixture of normal latent values, each passed through its likelihood."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.laguerre import laggauss
from scipy.optimize.elementwise import find_root
from scipy.special import gammaincinv, logsumexp, ndtri, softmax

from bayesgp._types import Array
from bayesgp.latent.corrections import is_corrected
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.categorical import error_of, indicators
from bayesgp.likelihoods.censored import censor
from bayesgp.solvers.threads import spans

# How many numbers a likelihood's integrals may hold at once.
_CELLS = 2**19
#: Leaves a log-normal's mean exact while its 90% interval spans under 130-fold, wherever it lies.
_SKEW = 3.0


class Part(NamedTuple):
    """The components that share a kind of likelihood. Every array, its too, is by component and row.

    For `nominal` classes, `mean` and `variance` have a third axis: they are those of each class's indicator.
    """

    weights: Array
    mean: Array
    variance: Array
    likelihood: Likelihood
    #: The two results of `corrected_moments`, for a likelihood that can have them.
    corrected: tuple[Array, ...] = ()

    @classmethod
    def of(
        cls, weights: Any, mean: Array, variance: Array, likelihoods: Sequence[Likelihood], *corrected: Any
    ) -> Self:
        """Join components, given one likelihood each, placed at the rows."""
        first, *others = likelihoods
        joined = first.map(lambda *values: np.reshape(values, (len(values), -1)), *others)
        corrected = corrected or ((np.nan, np.nan) if is_corrected(first) else ())
        return cls(weights, mean, variance, joined, corrected).broadcast()

    def broadcast(self) -> Self:
        """Give every number the shape of `mean`."""
        return self.map(lambda array: np.broadcast_to(array, self.mean.shape[:2] + np.shape(array)[2:]))

    def map(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply `function` to each array, together with the same array of the `others`."""
        *arrays, likelihoods, corrected = zip(self, *others, strict=True)
        weights, mean, variance = (function(*each) for each in arrays)
        likelihood = likelihoods[0].map(function, *likelihoods[1:])
        return type(self)(weights, mean, variance, likelihood, tuple(map(function, *corrected)))

    def ask(self, method: str, *given: Any) -> Array:
        """Call a method of the likelihood, a few rows at a time. `given` comes before f's moments."""
        found = []
        for rows in spans(self.mean.shape[1], max(_CELLS // (len(self.mean) * self.likelihood.nodes), 1)):
            part, some = self.at(rows), (value[rows] if np.ndim(value) else value for value in given)
            found.append(getattr(part.likelihood, method)(*some, part.mean, part.variance))
        return np.concatenate(found, axis=-1)

    def average(self, values: Array) -> Array:
        """Return the part's share of each row's average. A component without weight may be infinite."""
        return np.einsum("ij,...ji->j...", self.weights, np.where(self.weights.T > 0, values.T, 0.0))

    def smooth(self) -> Self:
        """Put `Likelihood.smooth` in place of the likelihood."""
        return self._replace(likelihood=self.likelihood.smooth()).broadcast()

    def smooth_moments(self) -> Array:
        """Return the mean and variance of each component of `smooth`, corrected where it can be."""
        moments = self.smooth().ask("moments")
        for power, (own, corrected) in enumerate(zip(moments, self.corrected, strict=False), 1):
            np.copyto(own, corrected * self.likelihood.size**power, where=~np.isnan(corrected))
        return moments

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return self.map(lambda array: array[:, rows])

    def weighed(self, factor: Any) -> Self:
        """Multiply the weights."""
        return self._replace(weights=self.weights * factor)

    def thinned(self) -> Self:
        """Stand in for many components by a few of equal weight, at each row's quantiles of the mean."""
        if self.likelihood.nominal:
            total = self.weights.sum(axis=0, keepdims=True)
            chances = self.average(self.mean) / total.T
            return self.of(total, chances[None], (chances * (1 - chances))[None], [self.likelihood])
        most = 500 if self.likelihood.nodes == 1 else 100
        if len(self.mean) <= most:
            return self
        levels, picks = (np.arange(most) + 0.5) / most, []
        for weights, mean in zip(self.weights.T, self.mean.T, strict=True):
            order = np.argsort(mean)
            picks.append(order[np.searchsorted(np.cumsum(weights[order]), levels * weights.sum())])
        few = self.map(itemgetter((np.transpose(picks), np.arange(len(picks)))))
        return few._replace(weights=np.broadcast_to(self.weights.sum(axis=0) / most, few.mean.shape))


@dataclass(frozen=True, eq=False)
class Predictive:
    """The distribution of y at each of several rows. In each row, the parts' weights sum to 1."""

    parts: Sequence[Part]

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Put the rows of mixtures end to end. A part that a piece lacks has no weight in its rows."""
        keyed = [piece._by_kind() for piece in pieces]
        parts = []
        for key, spare in {key: part for each in keyed for key, part in each.items()}.items():
            first, *rest = (
                each.get(key) or spare.at(np.zeros(len(piece), dtype=int)).weighed(0.0)
                for piece, each in zip(pieces, keyed, strict=True)
            )
            parts.append(first.map(lambda *arrays: np.hstack(arrays), *rest))
        return cls(parts)

    def _by_kind(self) -> dict[tuple[str, int, int], Part]:
        kinds = [(part.likelihood.describe(), len(part.mean)) for part in self.parts]
        return {(*kind, kinds[:i].count(kind)): self.parts[i] for i, kind in enumerate(kinds)}

    @classmethod
    def mixed(cls, pieces: Sequence[Self], weights: Iterable[Any]) -> Self:
        """Mix distributions of the same rows. Each has one weight, or one per row."""
        pairs = zip(pieces, weights, strict=True)
        return cls([part.weighed(weight) for piece, weight in pairs for part in piece.parts])

    def __len__(self) -> int:
        return self.parts[0].mean.shape[1]

    @property
    def discrete(self) -> bool:
        """Whether y is a whole number."""
        return self.parts[0].likelihood.discrete

    @property
    def nominal(self) -> bool:
        """Whether y is a class without an order. Moments and quantiles are then by row and class."""
        return self.parts[0].likelihood.nominal

    @property
    def codes(self) -> tuple[float, ...]:
        """The only values that y takes, if it is ordinal."""
        return min((part.likelihood.codes for part in self.parts), key=len)

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return type(self)([part.at(rows) for part in self.parts])

    def censored(self, sides: Any) -> Self:
        """Say which y are bounds, for `log_density` and `levels`. Left-out training rows know it."""
        return type(self)(
            [p._replace(likelihood=censor(p.likelihood, sides)).broadcast() for p in self.parts]
        )

    def _average(self, values: Iterable[Array]) -> Any:
        """Average over all components, given each part's values."""
        return sum(part.average(each) for part, each in zip(self.parts, values, strict=True))

    def _limit_tails(self, moments: Sequence[Array]) -> None:
        """Apply the one rule for exponential links to each part's `smooth_moments`, in place.

        The mean of eᶠ is ruled by f's upper tail. No data inform what lies above the largest training y, or
        above the row's 99% quantile. So no component's mean counts for more than `_SKEW` times the row's mean
        with y stopped there, or its median if that is more; and no sd for more than `_SKEW` times that
        quantile. For counts, read the expected count for y.
        """
        ruled = [(p, m) for p, m in zip(self.parts, moments, strict=True) if p.likelihood.largest is not None]
        if not ruled:
            return
        smooth = type(self)([part.smooth() for part in self.parts])
        highest, widest = np.concatenate([each for _, each in ruled], axis=1).max(axis=1)
        skewed = (smooth.cdf(highest / _SKEW) > 0.5) | (smooth.cdf(np.sqrt(widest) / _SKEW) > 0.99)
        if not len(rows := np.flatnonzero(skewed)):
            return
        smooth, largest = smooth.at(rows), ruled[0][0].smooth().at(rows).likelihood.largest
        median, top = (np.maximum(smooth.quantile(level), 0.0) for level in (0.5, 0.99))
        stop = np.minimum(top, largest[0])
        # E min(y, stop) = ∫ P(y > stop e⁻ᵗ) stop e⁻ᵗ dt.
        stopped = stop * sum(w * (1 - smooth.cdf(stop * np.exp(-t))) for t, w in np.transpose(laggauss(8)))
        for _, (center, spread) in ruled:
            center[:, rows] = np.minimum(center[:, rows], _SKEW * np.maximum(stopped, median))
            spread[:, rows] = np.minimum(np.sqrt(spread[:, rows]), _SKEW * top) ** 2

    def _component_moments(self) -> list[Array]:
        """Return each part's means and variances of y."""
        if self.nominal:
            return [np.array([part.mean, part.variance]) for part in self.parts]
        found = [part.smooth_moments() for part in self.parts]
        self._limit_tails(found)
        for part, (center, spread) in zip(self.parts, found, strict=True):
            spread += part.likelihood.scatter(center, spread)
        return found

    def moments(self) -> tuple[Array, Array]:
        """Return the mean and standard deviation."""
        found = self._component_moments()
        mean = self._average(center for center, _ in found)
        return mean, np.sqrt(self._average(spread + (center - mean) ** 2 for center, spread in found))

    def squared_error(self, y: Array) -> Array:
        """Return the average, over the components, of the squared error of their own means."""
        return self._average(
            error_of(y, center, self.nominal) ** 2 for center, _ in self._component_moments()
        )

    def error(self, y: Array) -> Array:
        """Return `y` less the mean; see `error_of`."""
        return error_of(y, self.moments()[0], self.nominal)

    def log_density(self, y: Array) -> Array:
        """Return the log density, or log probability, of `y`."""
        values = np.vstack([part.ask("log_predictive", y) for part in self.parts])
        return logsumexp(values, b=np.vstack([part.weights for part in self.parts]), axis=0)

    def probabilities(self, classes: int) -> Array:
        """Return the probability of each class, by row and class."""
        logs = [self.log_density(np.full(len(self), float(code))) for code in self.codes or range(classes)]
        return softmax(np.transpose(logs), axis=1)

    def cdf(self, y: Array) -> Array:
        """Return the probability of `y` or less."""
        return self._average(part.ask("cdf", y) for part in self.parts)

    def above(self, threshold: Array) -> Array:
        """Return the probability of more than `threshold`."""
        return np.clip(
            1 - self.cdf(np.floor(threshold) if self.discrete and not self.codes else threshold), 0.0, 1.0
        )

    def levels(self, y: Array) -> tuple[Array, Array]:
        """Return the probabilities of less than `y`, and of `y` or less. A bound reaches to 0 or to 1.

        Nominal classes run outward from ½, likeliest first, so a central interval is the smallest set.
        """
        if self.nominal:
            chances = self.moments()[0]
            own = chances[indicators(y, chances.shape[1]), None]
            least, most = (np.sum(chances, axis=1, where=each) for each in (chances > own, chances >= own))
            return (1 + least) / 2, (1 + most) / 2
        below, upto = zip(*(part.ask("levels", y) for part in self.parts), strict=True)
        return self._average(below), self._average(upto)

    def pit(self, y: Array, rng: np.random.Generator) -> Array:
        """Return the probability integral transform; for a whole number or a bound, drawn within `levels`."""
        below, upto = self.levels(y)
        pit = below + rng.uniform(size=len(y)) * (upto - below)
        return np.abs(rng.integers(2, size=len(y)) - pit) if self.nominal else pit

    def quantile(self, level: float) -> Array:
        """Return a quantile of the mixture itself, not of a normal fitted to it."""
        if self.nominal:
            return (self.moments()[0] > 1 - level).astype(float)
        if self.codes:
            return np.take(self.codes, sum(self.cdf(np.array(code)) < level for code in self.codes[:-1]))
        # It lies between the components' quantiles.
        lows, highs = np.concatenate([part.ask("bracket", level) for part in self.parts], axis=1)
        low, high = lows.min(axis=0), highs.max(axis=0)
        if self.discrete:
            return self._least_count(level, low, high)
        wide, width = np.flatnonzero(high > low), np.minimum(high - low, 1e300)

        def excess(share: Array, rows: Any) -> Array:
            # As a normal score the CDF is nearly a line, whose root is found in a few steps.
            below = self.at(rows).cdf(low[rows] + share * width[rows])
            return ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - ndtri(level)

        if len(wide):
            tolerances = {"fatol": 1e-9, "xatol": 1e-300, "xrtol": 1e-12}
            found = find_root(excess, (0.0, 1.0), args=(wide,), tolerances=tolerances)
            # Without a change of sign, the quantile is at the end where the CDF is nearer to the level.
            # Where the CDF jumps over the level, it is at the top of the jump.
            share = np.where(np.abs(found.f_x) > 1e-6, found.bracket[1], found.x)
            low[wide] += width[wide] * np.where(found.status == -1, found.f_bracket[1] < 0, share)
        return low

    def _least_count(self, level: float, low: Array, high: Array) -> Array:
        """Search outward from a gamma's quantile, and bisect on a log scale: the bracket can be vast."""
        low, high = np.floor(np.fmax(low, 0.0)), np.ceil(np.fmin(high, 2.0**52))
        mean, sd = self.moments() if high.max() > 1 else (high, high)
        with np.errstate(all="ignore"):
            guess, reach = np.nan_to_num(np.round(gammaincinv((mean / sd) ** 2, level) * sd**2 / mean)), 0.0
        while len(open_rows := np.flatnonzero(low < high)):
            a, b, near = low[open_rows], high[open_rows], guess[open_rows]
            middle = np.floor(np.sqrt((a + 1) * (b + 1)) - 1).clip(near - reach, near + reach).clip(a, b - 1)
            reach = 3 * reach + 1
            enough = self.at(open_rows).cdf(middle) >= level
            low[open_rows], high[open_rows] = np.where(enough, a, middle + 1), np.where(enough, middle, b)
        return low

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draw each row on its own; return an array by draw and row."""
        weights = np.vstack([part.weights for part in self.parts])
        picks = np.transpose([rng.choice(len(w), size=count, p=w / w.sum()) for w in weights.T])
        out, first = np.empty(picks.shape), 0
        for part in self.parts:
            mine = (first <= picks) & (picks < first + len(part.mean))
            cells = picks[mine] - first, np.nonzero(mine)[1]
            out[mine], first = draw_each(part.map(itemgetter(cells)), rng), first + len(part.mean)
        return out


def covered(below: Array, upto: Array, prob: float, sides: Any = None) -> Array:
    """Mark the rows whose `levels` meet a central interval. A bound has the chance that y is inside it."""
    overlap = np.minimum(upto, (1 + prob) / 2) - np.maximum(below, (1 - prob) / 2)
    chance = np.maximum(overlap, 0.0) / np.maximum(upto - below, 1e-300)
    return np.where(False if sides is None else sides, chance, overlap >= 0)


def draw_each(part: Part, rng: np.random.Generator) -> Array:
    """Draw one y from every component of every row."""
    if part.likelihood.nominal:
        return (np.log(part.mean) + rng.gumbel(size=part.mean.shape)).argmax(axis=-1).astype(float)
    spread = np.sqrt(np.maximum(part.variance, 0.0))
    return part.likelihood.draw(part.mean + spread * rng.normal(size=spread.shape), rng)
