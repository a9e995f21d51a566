"""Ordered classes, as stretches of a latent scale."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit
from scipy.stats import rankdata

from bayesgp._slots import Role, Slot, is_symbolic
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood, Sites
from bayesgp.likelihoods.distribution import Response
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import OTHER
from bayesgp.likelihoods.quadrature import BEND, smooth_nodes, total

#: Stands for the open ends of the first and the last class.
_FAR = 1e9
#: The typical spread of f, as for two classes, and how much it widens the logistic noise's quantiles.
_SPREAD, _WIDENING = 1.7, 1.4


@dataclass(frozen=True, eq=False, repr=False)
class Ordinal(Family):
    """Ordered classes, by proportional odds: the log odds of class k or a lower one are cutpointₖ − f.

    y holds numbers, in which it is then predicted, or an ordered categorical, whose labels count as 0, 1, 2
    and so on, unless they are numbers.

    Parameters
    ----------
    cutpoints : sequence of float or PyMC variable, optional
        Increasing, and one fewer than the classes.
    """

    cutpoints: Any = None

    name, g = "ordinal", OTHER
    discrete = classifies = multiclass = ordered = log_concave = True
    learns_level = False

    def __post_init__(self) -> None:
        if self.cutpoints is not None and not is_symbolic(self.cutpoints):
            given = np.asarray(self.cutpoints, dtype=float)
            if given.ndim != 1 or not np.isfinite(given).all() or (np.diff(given) <= 0).any():
                raise ValueError(f"cutpoints must be increasing numbers, not {self.cutpoints!r}.")
            vars(self)["cutpoints"] = tuple(given.tolist())

    def for_classes(self, classes: tuple[Any, ...]) -> Self:
        """Give it a slot for each cutpoint, whose default makes the classes about equally likely."""
        count, given = len(classes) - 1, self.cutpoints
        size = (
            count if given is None else (given.type.shape[0] or count) if is_symbolic(given) else len(given)
        )
        if size != count:
            raise ValueError(f"y has {count + 1} classes, so it needs {count} cutpoints, not {size}.")
        even = _WIDENING * logit(np.arange(1, count + 1) / (count + 1))
        slots = tuple(Slot(f"cutpoint_{k + 1}", Role.CUTPOINT, None, default=c) for k, c in enumerate(even))
        numbers = pd.to_numeric(pd.Series(classes), errors="coerce").to_numpy(float)
        if not (words := np.isnan(numbers).any()) and (np.diff(numbers) <= 0).any():
            raise ValueError(
                f"y's classes are numbers in the order {listing(classes)}, in which no mean can be given. "
                "Put them in rising order, or give words."
            )
        codes = tuple(map(float, range(len(classes)) if words else numbers))
        values = [None if given is None else given[k] for k in range(count)]
        return self._with(_SLOTS=slots, codes=codes).bind(values)

    @property
    def measure(self) -> str:
        """Unlike a law of counts, it knows from every row which numbers never occur."""
        return super().measure if set(np.diff(self.codes)) <= {1} else "probabilities of the values in y"

    def check(self, y: Array, labels: pd.Index) -> None:
        """Accept anything, since the labels have been matched to the classes."""

    def before(self, y: Array) -> Array:
        """Step just below y, since the classes need not be whole numbers."""
        return np.nextafter(y, -np.inf)

    def _cut(self, y: Array) -> Array:
        """Return the cutpoint between the classes up to y and the others."""
        found = np.full(np.shape(y), -_FAR)
        for code, cut in zip(self.codes, [*(getattr(self, s.name) for s in self._SLOTS), _FAR], strict=True):
            found = np.where(y >= code, cut, found)
        return found

    def _ends(self, y: Array) -> tuple[Array, Array]:
        return self._cut(self.before(y)), self._cut(y)

    def log_density(self, y: Array, f: Array) -> Array:
        """Return the log of a difference of two logistic functions, as a product."""
        low, high = self._ends(y)
        return log_expit(high - f) + log_expit(f - low) + np.log(-np.expm1(low - high))

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Differentiate for f."""
        low, high = self._ends(y)
        under, over = expit(low - f), expit(f - high)
        return under - over, under * (1 - under) + over * (1 - over)

    def scores(self, y: Array, f: Array) -> list[Array]:
        """Differentiate for each cutpoint, which ends one class and begins the next."""
        low, high = self._ends(y)
        width = np.exp(low - high) / -np.expm1(low - high)
        by_low, by_high = -expit(low - f) - width, expit(f - high) + width
        return [by_high * (y == a) + by_low * (y == b) for a, b in pairwise(self.codes)]

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of this class or a lower one."""
        return expit(self._cut(y) - f)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of this class or a lower one."""
        f, weights = smooth_nodes(mean, variance, self._cut(y), 1.0)
        return total(weights, self.probability(y, f))

    def response(self, f: Array) -> Array:
        """Return the expected y."""
        steps = ((b - a) * self.probability(np.array(a), f) for a, b in pairwise(self.codes))
        return np.asarray(self.codes[-1] - sum(steps))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of y."""
        upto = [self.cdf(np.array(code), mean, variance) for code in self.codes[:-1]]
        chances = np.diff(upto, axis=0, prepend=0.0, append=1.0)
        center = np.tensordot(self.codes, chances, 1)
        return center, total(chances, np.subtract.outer(self.codes, center) ** 2)

    def variance(self, expected: Array) -> NoReturn:
        """Refuse: `moments` has it whole."""
        raise NotImplementedError

    def noiseless(self) -> Likelihood:
        """Return the likelihood of the expected y."""
        return Response(self)

    smooth, scatter = Likelihood.smooth, Likelihood.scatter  # type: ignore[assignment]

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Count the cutpoints below f plus logistic noise."""
        latent = f + rng.logistic(size=f.shape)
        return np.take(self.codes, sum(latent > getattr(self, slot.name) for slot in self._SLOTS))

    def signal(self, y: Array) -> Array:
        """Return the log odds of each row's rank."""
        return logit((rankdata(y) - 0.5) / len(y))

    def scales(self, y: Array) -> tuple[float, float]:
        """Return no level, which the cutpoints have, and a spread that y cannot show."""
        return 0.0, _SPREAD

    def sites(self, y: Array) -> Sites:
        """Guess one weak observation inside each class."""
        low, high = self._ends(y)
        return Sites(np.select([low == -_FAR, high == _FAR], [high - 1, low + 1], (low + high) / 2), 4.0)

    def _knots(self, y: Array) -> list[tuple[Any, Any, tuple[float, ...]]]:
        return [(end, 1.0, BEND) for end in self._ends(y)]
