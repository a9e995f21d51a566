"""`Predictive`: for each row, a mixture of normal latent values, each passed through its likelihood."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp

from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood
from bayesgp.solvers.threads import spans

# How many numbers a likelihood's integrals may hold at once.
_CELLS = 2**19


class Part(NamedTuple):
    """The components that share a kind of likelihood. Every array, its too, is by component and row."""

    weights: Array
    mean: Array
    variance: Array
    likelihood: Likelihood

    @classmethod
    def of(cls, weights: Any, mean: Array, variance: Array, likelihoods: Sequence[Likelihood]) -> Self:
        """Join components, given one likelihood each, placed at the rows."""
        first, *others = likelihoods
        joined = first.map(lambda *values: np.reshape(values, (len(values), -1)), *others)
        return cls(weights, mean, variance, joined).map(lambda a: np.broadcast_to(a, mean.shape))

    def map(self, function: Callable[..., Array], *others: Self) -> Self:
        """Apply `function` to each array, together with the same array of the `others`."""
        weights, mean, variance, likelihoods = zip(self, *others, strict=True)
        likelihood = likelihoods[0].map(function, *likelihoods[1:])
        return type(self)(function(*weights), function(*mean), function(*variance), likelihood)

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return self.map(lambda array: array[:, rows])

    def weighed(self, factor: Any) -> Self:
        """Multiply the weights."""
        return self._replace(weights=self.weights * factor)

    def thinned(self) -> Self:
        """Stand in for many components by a few of equal weight, at each row's quantiles of the mean."""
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

    def at(self, rows: Any) -> Self:
        """Keep some rows."""
        return type(self)([part.at(rows) for part in self.parts])

    def _reduce(self, each: Callable[..., Any], over: Callable[[Array, Array], Any], *by_row: Array) -> Array:
        """Return ``over(weights, each(likelihood, *by_row, mean, variance))``, a few rows at a time."""
        size, found = sum(len(part.mean) * part.likelihood.nodes for part in self.parts), []
        for rows in spans(len(self), max(_CELLS // size, 1)):
            parts, given = self.at(rows).parts, [values[rows] for values in by_row]
            values = [np.asarray(each(p.likelihood, *given, p.mean, p.variance)) for p in parts]
            found.append(over(np.vstack([p.weights for p in parts]), np.concatenate(values, axis=-2)))
        return np.concatenate(found, axis=-1)

    def moments(self) -> tuple[Array, Array]:
        """Return the mean and standard deviation."""

        def over(weights: Array, moments: Array) -> Any:
            mean = _average(weights, moments[0])
            return mean, np.sqrt(_average(weights, moments[1] + (moments[0] - mean) ** 2))

        mean, sd = self._reduce(lambda likelihood, *latent: likelihood.moments(*latent), over)
        return mean, sd

    def squared_error(self, y: Array) -> Array:
        """Return the average, over the components, of the squared error of their own means."""
        return self._reduce(lambda likelihood, y, *f: (y - likelihood.moments(*f)[0]) ** 2, _average, y)

    def log_density(self, y: Array) -> Array:
        """Return the log density, or log probability, of `y`."""
        return self._reduce(
            lambda likelihood, *given: likelihood.log_predictive(*given),
            lambda weights, values: logsumexp(values, b=weights, axis=0),
            y,
        )

    def cdf(self, y: Array) -> Array:
        """Return the probability of `y` or less."""
        return self._reduce(lambda likelihood, *given: likelihood.cdf(*given), _average, y)

    def levels(self, y: Array) -> tuple[Array, Array]:
        """Return the probabilities of less than `y`, and of `y` or less."""
        upto = self.cdf(y)
        return self.cdf(y - 1) if self.discrete else upto, upto

    def pit(self, y: Array, rng: np.random.Generator) -> Array:
        """Return the probability integral transform; for whole numbers, drawn within y's step of the CDF."""
        below, upto = self.levels(y)
        return below + rng.uniform(size=len(y)) * (upto - below)

    def quantile(self, level: float) -> Array:
        """Return a quantile of the mixture itself, not of a normal fitted to it."""
        # It lies between the components' quantiles.
        low, high = self._reduce(
            lambda likelihood, *latent: likelihood.bracket(level, *latent),
            lambda _, ends: (ends[0].min(axis=0), ends[1].max(axis=0)),
        )
        if self.discrete:
            return self._least_count(level, low, high)
        wide, width = np.flatnonzero(high > low), np.minimum(high - low, 1e300)
        if len(wide):
            found = find_root(
                lambda t, at: self.at(at).cdf(low[at] + t * width[at]) - level,
                (0.0, 1.0),
                args=(wide,),
                tolerances={"fatol": 1e-10, "xatol": 1e-300, "xrtol": 1e-12},
            )
            # Without a change of sign, the quantile is at the end where the CDF is nearer to the level.
            low[wide] += width[wide] * np.where(found.status == -1, found.f_bracket[1] < 0, found.x)
        return low

    def _least_count(self, level: float, low: Array, high: Array) -> Array:
        """Bisect, on a log scale because the bracket can span many orders of magnitude."""
        low, high = np.floor(np.fmax(low, 0.0)), np.ceil(np.fmin(high, 2.0**52))
        while len(open_rows := np.flatnonzero(low < high)):
            a, b = low[open_rows], high[open_rows]
            middle = np.clip(np.floor(np.sqrt((a + 1) * (b + 1)) - 1), a, b - 1)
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


def draw_each(part: Part, rng: np.random.Generator) -> Array:
    """Draw one y from every component of every row."""
    spread = np.sqrt(np.maximum(part.variance, 0.0))
    return part.likelihood.draw(part.mean + spread * rng.normal(size=spread.shape), rng)


def _average(weights: Array, values: Array) -> Array:
    # A component without weight may have an infinite variance.
    return np.einsum("ij,ij->j", weights, np.where(weights > 0, values, 0.0))
