"""Counts whose expected value is exposure × eᶠ."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln, digamma, expit, gammaln, pdtr, pdtrc

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import refuse_rows
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import LOG
from bayesgp.likelihoods.quadrature import log_trials

# Draws from wide priors can ask for rates that NumPy's generator refuses.
_LARGEST_RATE = 1e15


class _Counts(Family):
    exposure: Any

    g, discrete, log_concave, _SIZE = LOG, True, True, "exposure"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exposure is not None and not isinstance(self.exposure, str):
            raise TypeError(
                "exposure must be the name of a column of X, so that new rows can have one too. The columns "
                "of an array are named 'x0', 'x1' and so on."
            )

    def check_known(self, known: Array, labels: pd.Index) -> None:
        need = f"The exposure {self.exposure!r} must be positive"
        refuse_rows(known <= 0, known, labels, need, "Drop the rows that had no exposure.")

    def _overall(self, y: Array) -> Array:
        """Return each row's expected count, if all had one rate."""
        size = self.size * np.ones(len(y))
        return size * (y.sum() + 0.5) / size.sum()

    def signal(self, y: Array) -> Array:
        overall = self._overall(y)
        return np.log((y + 0.5) / (overall + 0.5) * overall / self.size)

    def scales(self, y: Array) -> tuple[float, float]:
        # Small counts hide how much the rate varies, so their own noise is added.
        signal = self.signal(y)
        return float(signal.mean()), float(np.sqrt(signal.var() + np.mean(1 / (self._overall(y) + 1))))

    def _rate(self, f: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.minimum(self.response(f), _LARGEST_RATE)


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

    name = "Poisson"

    def log_density(self, y: Array, f: Array) -> Array:
        """Measure it from its peak: y f and the rate are near y log y, and their rounding would stall EP."""
        count = np.maximum(y, 1.0)
        excess = f - self.linked(count)
        stirling = -0.5 * np.log(2 * np.pi * count) - 1 / (12 * count)
        peak = np.where(y < 1e4, y * np.log(count) - count - gammaln(y + 1), stirling)
        return y * excess - count * np.expm1(excess) + peak

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less."""
        return pdtr(y, np.minimum(self.response(f), 1e300))

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y."""
        return pdtrc(y, np.minimum(self.response(f), 1e300))

    def variance(self, expected: Array) -> Array:
        """Return the mean."""
        return expected

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw counts."""
        return rng.poisson(self._rate(f)).astype(float)

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Differentiate for f."""
        rate = self.response(f)
        return y - rate, rate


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

    name = "negative binomial"
    _SLOTS: ClassVar[tuple[Slot, ...]] = (Slot("alpha", Role.DISPERSION, None, default=10.0),)

    def _log_odds(self, f: Array) -> Array:
        return f + np.log(self.size / self.alpha)

    def log_density(self, y: Array, f: Array) -> Array:
        """Return that of y successes before alpha failures."""
        alpha = self.alpha
        return log_trials(y, alpha, self._log_odds(f)) - (betaln(alpha, y + 1) + np.log(y + alpha))

    def probability(self, y: Array, f: Array) -> Array:
        """Return the probability of y or less."""
        return betainc(self.alpha, y + 1, expit(-self._log_odds(f)))

    def exceedance(self, y: Array, f: Array) -> Array:
        """Return the probability of more than y."""
        return betainc(y + 1, self.alpha, expit(self._log_odds(f)))

    def variance(self, expected: Array) -> Array:
        """Return μ + μ²/alpha."""
        return expected + expected**2 / self.alpha

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        """Draw Poisson counts at gamma rates."""
        rate = self._rate(f) * rng.gamma(self.alpha, size=f.shape) / self.alpha
        return rng.poisson(np.minimum(rate, _LARGEST_RATE)).astype(float)

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Differentiate for f."""
        rest = expit(-self._log_odds(f))
        return (y + self.alpha) * rest - self.alpha, (y + self.alpha) * rest * (1 - rest)

    def scores(self, y: Array, f: Array) -> list[Array]:
        """Differentiate for alpha."""
        level = digamma(y + self.alpha) - digamma(self.alpha)
        return [level + log_trials(0.0, 1.0, self._log_odds(f)) - self.slopes(y, f)[0] / self.alpha]
