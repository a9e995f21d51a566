"""Any distribution of y given f, with a link to its expected value, integrated by quadrature."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesgp._findings import Advice
from bayesgp._types import Array
from bayesgp.likelihoods.base import Approximated, Likelihood, Sites, refuse_rows, use_another
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.quadrature import BEND, DROP, NORMAL, Tilted, rule, smooth_nodes, tilt, total
from bayesgp.likelihoods.transformed import Expected
from bayesgp.solvers.base import LOG_2PI

#: Knots for a normal that the likelihood has cut off on one side only.
_FAR = (-8.0, -4.0, -1.5, 1.5, 4.0, 8.0)
#: More knots for a likelihood's bend, in a ratio that suits tails which fall as a power.
_HEAVY = tuple(side * knot for side in (-1, 1) for knot in (1.0, *(20 * 3.0 ** np.arange(1, 6))))


class Family(Approximated):
    """A distribution whose mean is `response`.

    A subclass gives a `name` and the link `g`, and writes `log_density`, `probability`, `variance` and
    `draw`. Declaring `log_concave`, and writing `slopes` and `scores`, only make it faster.
    """

    #: Whether `log_density` is concave in f.
    log_concave: ClassVar[bool] = False
    nodes = 120

    @abstractmethod
    def log_density(self, y: Array, f: Array) -> Array:
        """Return log p(y | f)."""

    @abstractmethod
    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of a possible y or less, given f."""

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y, given f. A formula of its own is exact further out."""
        return 1 - self.probability(y, f)

    @abstractmethod
    def variance(self, expected: Array) -> Array:
        """Return the variance of y, given its expected value."""

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Return the first derivative of `log_density` for f, and minus the second."""
        step = 1e-3 * self._bend(y)[1]
        behind, here, ahead = (self.log_density(y, f + side * step) for side in (-1, 0, 1))
        return (ahead - behind) / (2 * step), (2 * here - ahead - behind) / step**2

    def scores(self, y: Array, f: Array) -> list[Array]:
        """Return the derivative of `log_density` for each slot."""
        found, values = [], [slot.value for slot in self.slots()]
        for i, slot in enumerate(self.slots()):
            step = 1e-5 * (np.abs(slot.value) + (not slot.role.positive))
            moved = ([*values[:i], slot.value + side * step, *values[i + 1 :]] for side in (1, -1))
            ahead, behind = map(self.bind, moved)
            found.append((ahead.log_density(y, f) - behind.log_density(y, f)) / (2 * step))
        return found

    def expansion(self, y: Array, f: Array) -> tuple[Array, Array, Array]:
        """Return `log_density` and its `slopes`."""
        return self.log_density(y, f), *self.slopes(y, f)

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse anything but counts or, if it is not discrete, values that the link takes."""
        subject, other = f"The {self.describe()} likelihood", use_another(y, self.bounded)
        if not self.discrete:
            return self._check_support(y, labels, subject, Advice("Correct those rows, or {}.", other))
        need = f"{subject} needs y to be a whole number of at least 0"
        remedy = "For a rate or a share, give the count as y, and name a column as exposure= or trials=."
        remedy = Advice("{} Otherwise {}.", remedy, other)
        return refuse_rows((y < 0) | (y != np.round(y)), y, labels, need, remedy)

    def signal(self, y: Array) -> Array:
        """Return g(y), with half a count added to keep zeros finite."""
        return self.linked(y + 0.5 * self.discrete)

    def sites(self, y: Array) -> Sites:
        """Guess g(y), with its variance by the delta method."""
        start = y + 0.5 * self.discrete
        slope = np.exp(self.g.log_slope(start / self.size)) / self.size
        return Sites(self.linked(start), self.variance(start) * slope**2)

    def noiseless(self) -> Likelihood:
        """Return the likelihood of the expected value itself."""
        return Expected(Gaussian(0.0), self.g, self.size, self.largest)

    smooth = noiseless

    def scatter(self, center: Array, spread: Array) -> Array:
        """Average `variance` over two points, which is exact for a quadratic, as the usual families have."""
        return np.maximum(sum(self.variance(center + side * np.sqrt(spread)) for side in (-1, 1)) / 2, 0.0)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of y."""
        center, spread = self.smooth().moments(mean, variance)
        return center, spread + self.scatter(center, spread)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Bound a quantile by Cantelli's inequality."""
        center, spread = self.moments(mean, variance)
        odds = level / (1 - level)
        return center - np.sqrt(spread / odds), center + np.sqrt(spread * odds)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        possible = y >= 0 if self.discrete else self.g.takes(y)
        inside = np.where(possible, y, 0.0 if self.discrete else 0.5)
        f, weights = smooth_nodes(mean, variance, *self._bend(inside))
        with np.errstate(over="ignore"):
            return np.where(possible, total(weights, self.probability(inside, f)), y > self.g.support[0])

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate around the peak."""
        variance = np.maximum(variance, 1e-14)
        with np.errstate(over="ignore"):
            mode, step, weights = self._nodes(y, mean, variance)
            f, distance = mode + step, (mode - mean) + step
            pull = distance / variance
            log_mass = self.log_density(y, f) - 0.5 * distance * pull
        top = log_mass.max(axis=0)
        shift = top - (np.log(variance) + LOG_2PI) / 2
        scores = self.scores(y, f) if whole else None
        return tilt(weights * np.exp(log_mass - top), shift, pull, 1 / variance, scores)

    def _bend(self, y: Array) -> tuple[Array, Array]:
        """Return where p(y | f) changes, and within what width; a link itself bends within 1."""
        sites = self.sites(y)
        return sites.value, np.minimum(np.sqrt(sites.variance), 1.0)

    def _knots(self, y: Array) -> list[tuple[Any, Any, tuple[float, ...]]]:
        """Return the sets of knots that follow p(y | f)."""
        return [(*self._bend(y), BEND)]

    def _is_smooth(self) -> bool:
        """Whether p(y | f) is log-concave, and nowhere much sharper than at the peak or than a link."""
        return self.log_concave

    def _peak(self, y: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return a peak of likelihood × normal and its width, by Newton's steps inside a bracket."""
        sites = self.sites(y)
        f = mean + (sites.value - mean) * variance / (variance + sites.variance)
        margin = 30 + 8 * np.sqrt(variance)
        low, high = np.minimum(mean, sites.value) - margin, np.maximum(mean, sites.value) + margin
        for _ in range(100):
            slope, curvature = self.slopes(y, f)
            slope, width = slope - (f - mean) / variance, (np.maximum(curvature, 0.0) + 1 / variance) ** -0.5
            if not np.abs(slope * width).max() > 0.1:
                break
            low, high = np.where(slope > 0, f, low), np.where(slope > 0, high, f)
            step = f + slope * width**2
            f = np.where((low <= step) & (step <= high), step, (low + high) / 2)
        return f + slope * width**2, width

    def _nodes(self, y: Array, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """Return the peak, and nodes around it with their weights."""
        (mode, width), sd = self._peak(y, mean, variance), np.sqrt(variance)
        if self._is_smooth():
            # Beyond these points, the integrand falls at least as fast as it does there.
            near = np.multiply.outer((-4.0, 4.0), width)
            slope = np.abs(self.slopes(y, mode + near)[0] - (mode + near - mean) / variance)
            low, high = np.minimum(np.abs(near) + DROP / slope, 6.5 * sd)
            count = np.max((low + high) / np.minimum(0.7 * width, 0.45))
            if count < self.nodes:
                # Evenly spaced nodes converge geometrically, and are few unless the normal is very wide.
                grid = np.arange(int(count) + 2) / (int(count) + 1)
                return mode, np.multiply.outer(grid, low + high) - low, (low + high) * grid[1]
        reach = 8 * sd
        knots: list[tuple[Any, ...]] = [(0.0, width, NORMAL), (0.0, sd, _FAR)]
        knots += [(bend - mode, *rest) for bend, *rest in self._knots(y)]
        if not self.log_concave:
            bend, sharpness = self._bend(y)
            # There may be another peak, where the normal has its own or where the likelihood has.
            reach = reach + np.abs(mean - mode) + np.abs(bend - mode)
            knots += [(mean - mode, sd, NORMAL), (bend - mode, sharpness, _HEAVY)]
        return mode, *rule(mode.shape, reach, *knots)
