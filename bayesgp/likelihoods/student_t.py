"""Heavy-tailed noise, as a normal whose variance is drawn anew for each row."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from scipy.stats import mode

from bayesgp._findings import Advice, Option
from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Approximated, Likelihood, Sites
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.quadrature import DROP, Tilted, tilt, total
from bayesgp.solvers.base import LOG_2PI

#: The nodes of the log precision: enough for log densities to 1e-4, even with nu = 1.
_GRID = np.linspace(0.0, 1.0, 48)
#: `gp_model` learns nu above this, so that the noise has a variance.
_LEAST_NU = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Approximated):
    """Noise with heavy tails, so that outliers hardly move the fit.

    Parameters
    ----------
    nu : float or PyMC variable, optional
        The degrees of freedom. `gp_model` learns them, above 2 so that the noise has a variance.
    scale : float or PyMC variable, optional
        In the units of y.
    """

    nu: Any = None
    scale: Any = None

    name, nodes, log_concave = "Student-t", len(_GRID), False
    _SLOTS: ClassVar[tuple[Slot, ...]] = (
        Slot("nu", Role.DEGREES, None, default=4.0),
        Slot("scale", Role.NOISE, None),
    )

    def check_learnable(self, X: Array, y: Array) -> None:
        """Refuse so many ties that the likelihood grows without limit as the scale shrinks.

        Each row that f meets exactly gains a factor 1 / scale, and each other row loses scale^nu (Fernández &
        Steel, 1999). So nu must exceed the odds that a row is met.
        """
        if self.scale is not None:
            return
        share = min(_tied_share(X, y), 1 - 1 / len(y))
        if (odds := share / (1 - share)) >= (self.nu or _LEAST_NU):
            found = "In {0:.0%} of the rows, y is tied with most others or with its neighbors, as at {1:g}. "
            found += "Student-t noise would shrink to zero and call the rest outliers. Use {2}"
            fix = ", or fix nu well above {3:.1f}: likelihood=bg.likelihoods.StudentT(nu={4:.0f})."
            parts = share, mode(y).mode, Option(likelihood="gaussian"), odds, np.ceil(2 * odds)
            raise ValueError(Advice(found + fix, *parts, shell=found + "."))

    def signal(self, y: Array) -> Array:
        """Return y with its wildest values pulled in."""
        low, high = np.quantile(y, [0.1, 0.9])
        return np.clip(y, 2 * low - high, 2 * high - low) if high > low else y

    def sites(self, y: Array) -> Sites:
        """Guess normal noise."""
        return Sites(self.signal(y), 2 * self.scale**2)

    def wider(self, y: Array) -> list[Self]:
        """Return copies whose scales fall from about the spread of y to three times this one's."""
        steps = np.log(np.ptp(self.signal(y)) / np.min(np.abs(self.scale)) + 1) / np.log(3)
        return [replace(self, scale=self.scale * 3.0**step) for step in range(int(min(steps, 30)), 0, -1)]

    def noiseless(self) -> Likelihood:
        """Return no noise."""
        return Gaussian(0.0)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Add noise."""
        return f + self.scale * rng.standard_t(self.nu, size=f.shape)

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less, given f."""
        return stdtr(self.nu, (y - f) / np.abs(self.scale))

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y, given f."""
        return self.probability(f, y)

    def _bend(self, y: Array) -> tuple[Array, Array]:
        return y, np.abs(self.scale)

    def _mixing(self, residual: Array, variance: Array) -> tuple[Array, Array]:
        """Return a grid of log precisions that explain each residual, and their gamma log weights."""
        nu = self.nu
        excess = np.maximum(residual**2 - variance, 0.0) / self.scale**2
        depth = 2 * DROP / nu
        low = -np.log1p(excess / nu) - depth - np.sqrt(2 * depth) / (1 + depth / 4)
        high = np.log1p(depth + np.sqrt(2 * depth))
        t = low + np.multiply.outer(_GRID, high - low)
        log_weights = nu / 2 * (t - np.expm1(t))
        log_weights -= log_weights.max(axis=0)
        return t, log_weights - np.log(np.exp(log_weights).sum(axis=0))

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate over the noise's precision; the integral over f is then exact."""
        residual = y - mean
        t, log_weights = self._mixing(residual, variance)
        precision = 1 / (variance + self.scale**2 * np.exp(-t))
        pull = residual * precision
        log_mass = log_weights + 0.5 * (np.log(precision) - residual * pull)
        top, scores = log_mass.max(axis=0), None
        if whole:
            by_nu = (t - np.expm1(t)) / 2
            scores = [by_nu - total(np.exp(log_weights), by_nu), -self.nu * np.expm1(t) / self.scale]
        return tilt(np.exp(log_mass - top), top - LOG_2PI / 2, pull, precision, scores)

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of y or less."""
        t, log_weights = self._mixing(y - mean, variance)
        return total(np.exp(log_weights), ndtr((y - mean) / np.sqrt(variance + self.scale**2 * np.exp(-t))))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Add the noise's variance, which is infinite for up to 2 degrees of freedom."""
        with np.errstate(divide="ignore"):
            return mean, variance + self.scale**2 * self.nu / np.maximum(self.nu - 2, 0.0)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Bound the sum's quantile by those of its two parts."""
        tail = min(level, 1 - level) / 2
        reach = -ndtri(tail) * np.sqrt(variance) - stdtrit(self.nu, tail) * np.abs(self.scale)
        return mean - reach, mean + reach


def _tied_share(X: Array, y: Array) -> float:
    """Return the share of rows that a simple f meets exactly: a constant, or a few plateaus.

    A row is on a plateau if it equals most of its five nearest neighbors. Rounding makes many small plateaus,
    which a smooth f does not follow, so each must hold a tenth of the rows or lie at one value of the inputs.
    """
    _, value, counts = np.unique(y, return_inverse=True, return_counts=True)
    if counts.max() < 4 or len(y) < 6:
        return (counts.max() - 1) / len(y)
    points, rows = X / np.where(np.ptp(X, axis=0), X.std(axis=0), 1.0), slice(None, None, 1 + len(y) // 1000)
    distance, near = KDTree(points).query(points[rows], k=6)
    tied = (y[near] == y[rows, None]) & ((counts[value[rows], None] >= len(y) / 10) | (distance == 0))
    return max(counts.max() / len(y), np.mean(tied.sum(axis=1) >= 4))
