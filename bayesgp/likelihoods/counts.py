"""Counts whose expected value is exposure × eᶠ."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln, digamma, expit, gammaln, pdtr

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Sites, refuse_rows
from bayesgp.likelihoods.discrete import Discrete
from bayesgp.likelihoods.quadrature import log_trials, softplus
from bayesgp.likelihoods.transformed import log_normal_moments

# Draws from wide priors can ask for rates that NumPy's generator refuses.
_LARGEST_RATE = 1e15
_STIRLING = 1e4


def _log_peak(y: Array) -> Array:
    """Return the log probability of a large count at that very rate, by Stirling's series."""
    return -0.5 * np.log(2 * np.pi * y) - 1 / (12 * y)


class _Counts(Discrete):
    exposure: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exposure is not None and not isinstance(self.exposure, str):
            raise TypeError(
                "exposure must be the name of a column of X, so that new rows can have one too. The columns "
                "of an array are named 'x0', 'x1' and so on."
            )

    @property
    def column(self) -> str | None:
        return self.exposure

    @property
    def _size(self) -> Any:
        return 1.0 if self.exposure is None else self.exposure

    def given(self, known: Array | None) -> Self:
        return self if known is None else self._with(exposure=known)

    def check_known(self, known: Array, labels: pd.Index) -> None:
        need = f"The exposure {self.exposure!r} must be positive"
        refuse_rows(known <= 0, known, labels, need, "Drop the rows that had no exposure.")

    def _overall(self, y: Array) -> Array:
        """Return each row's expected count, if all had one rate."""
        size = self._size * np.ones(len(y))
        return size * (y.sum() + 0.5) / size.sum()

    def signal(self, y: Array) -> Array:
        overall = self._overall(y)
        return np.log((y + 0.5) / (overall + 0.5) * overall / self._size)

    def scales(self, y: Array) -> tuple[float, float]:
        # Small counts hide how much the rate varies, so their own noise is added.
        signal = self.signal(y)
        return float(signal.mean()), float(np.sqrt(signal.var() + np.mean(1 / (self._overall(y) + 1))))

    def response(self, f: Array) -> Array:
        return self._size * np.exp(f)

    def inverse(self, expected: Array) -> Array:
        return np.log(expected / self._size)

    def response_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return log_normal_moments(mean + np.log(self._size), variance)


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(_Counts):
    """Counts of independent events, with a log link.

    Parameters
    ----------
    exposure : str, optional
        The column of X that the expected count is proportional to, such as person-years. It is no input of
        the kernel, and new rows need it too.
    """

    exposure: Any = None

    def describe(self) -> str:
        """Name it."""
        return "Poisson"

    def sites(self, y: Array) -> Sites:
        """Guess from the log of the count."""
        return Sites(self.inverse(y + 0.5), 1 / (y + 0.5))

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw counts."""
        with np.errstate(over="ignore"):
            return rng.poisson(np.minimum(self.response(f), _LARGEST_RATE)).astype(float)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the count."""
        rate, spread = self.response_moments(mean, variance)
        return rate, rate + spread

    def _log_density(self, y: Array, f: Array) -> Array:
        # Measured from its peak: y f and the rate are each about y log y, and their rounding would stall EP.
        count = np.maximum(y, 1.0)
        excess = f - self.inverse(count)
        peak = np.where(y < _STIRLING, y * np.log(count) - count - gammaln(y + 1), _log_peak(count))
        return y * excess - count * np.expm1(excess) + peak

    def _slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        rate = self.response(f)
        return y - rate, rate

    def _probability(self, y: Array, f: Array) -> Array:
        return pdtr(y, np.minimum(self.response(f), 1e300))


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(_Counts):
    """Counts that vary more than Poisson's: with mean μ, the variance is μ + μ²/alpha.

    Parameters
    ----------
    alpha : float or PyMC variable, optional
        As in ``pm.NegativeBinomial``; large values give the Poisson.
    exposure : str, optional
        As for `Poisson`.
    """

    alpha: Any = None
    exposure: Any = None

    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("alpha", Role.DISPERSION, None, default=10.0),)

    def describe(self) -> str:
        """Name it."""
        return "negative binomial"

    def sites(self, y: Array) -> Sites:
        """Guess from the log of the count."""
        return Sites(self.inverse(y + 0.5), 1 / (y + 0.5) + 1 / self.alpha)

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw counts."""
        with np.errstate(over="ignore"):
            rate = np.minimum(self.response(f), _LARGEST_RATE) * rng.gamma(self.alpha, size=f.shape)
        return rng.poisson(np.minimum(rate / self.alpha, _LARGEST_RATE)).astype(float)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the count."""
        rate, spread = self.response_moments(mean, variance)
        return rate, rate + spread + (spread + rate * rate) / self.alpha

    def _log_odds(self, f: Array) -> Array:
        return f + np.log(self._size / self.alpha)

    def _log_density(self, y: Array, f: Array) -> Array:
        alpha = self.alpha
        return log_trials(y, alpha, self._log_odds(f)) - (betaln(alpha, y + 1) + np.log(y + alpha))

    def _slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        rest = expit(-self._log_odds(f))
        return (y + self.alpha) * rest - self.alpha, (y + self.alpha) * rest * (1 - rest)

    def _scores(self, y: Array, f: Array) -> list[Array]:
        level = digamma(y + self.alpha) - digamma(self.alpha)
        return [level - softplus(self._log_odds(f)) - self._slopes(y, f)[0] / self.alpha]

    def _probability(self, y: Array, f: Array) -> Array:
        return betainc(self.alpha, y + 1, expit(-self._log_odds(f)))
