"""Successes out of one or several trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln, expit, log_ndtr, logit, ndtr, ndtri

from bayesgp._checks import check_choice, check_count
from bayesgp._types import Array
from bayesgp.likelihoods.base import Sites, refuse_rows
from bayesgp.likelihoods.family import Family
from bayesgp.likelihoods.links import LOGIT, PROBIT, Link
from bayesgp.likelihoods.quadrature import Tilted, log_trials, probit_slopes

# A logit is about this many probits.
_LOGITS = 1.7


class _Trials(Family):
    """Written for the logit link."""

    trials: Any

    discrete, log_concave, _SIZE = True, True, "trials"

    def sites(self, y: Array) -> Sites:
        successes, failures = y + 0.5, np.maximum(self.trials - y, 0.0) + 0.5
        return Sites(np.log(successes / failures), 1 / successes + 1 / failures)

    def _overall(self, y: Array) -> float:
        return float((y.sum() + 0.5) / (np.sum(self.trials * np.ones(len(y))) + 1))

    def signal(self, y: Array) -> Array:
        # One imagined trial at the overall share keeps rare successes rare.
        return logit((y + self._overall(y)) / (self.trials + 1))

    def scales(self, y: Array) -> tuple[float, float]:
        signal, share = self.signal(y), self._overall(y)
        hidden = np.mean(1 / (self.trials * share * (1 - share) + 1))
        return float(signal.mean()), float(np.sqrt(signal.var() + hidden))

    def draw(self, f: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(self.trials, dtype=int), self.g.inverse(f)).astype(float)

    def variance(self, expected: Array) -> Array:
        return expected * (1 - expected / self.trials)

    def log_density(self, y: Array, f: Array) -> Array:
        n = self.trials
        return log_trials(y, n - y, f) - (betaln(y + 1, n - y + 1) + np.log1p(n))

    def slopes(self, y: Array, f: Array) -> tuple[Array, Array]:
        share = expit(f)
        return y - self.trials * share, self.trials * share * (1 - share)

    def probability(self, y: Array, f: Array) -> Array:
        return np.where(y < self.trials, betainc(np.maximum(self.trials - y, 1.0), y + 1, expit(-f)), 1.0)

    def exceedance(self, y: Array, f: Array) -> Array:
        return self.probability(self.trials - y - 1, -f)


@dataclass(frozen=True, eq=False, repr=False)
class Binomial(_Trials):
    """The number of successes in a known number of trials, with a logit link.

    Parameters
    ----------
    trials : str or int
        The column of X that holds the number of trials, or one number for all rows. The column is no input
        of the kernel, and new rows need it too.
    """

    trials: Any

    name, g = "binomial", LOGIT

    def __post_init__(self) -> None:
        if not isinstance(self.trials, str):
            check_count("trials, unless it names a column of X,", self.trials)

    def check_known(self, known: Array, labels: pd.Index) -> None:
        """Refuse anything but whole numbers of trials."""
        need = f"The number of trials {self.trials!r} must be a whole number of at least 1"
        refuse_rows((known < 1) | (known % 1 != 0), known, labels, need, "Drop or correct those rows.")

    def check(self, y: Array, labels: pd.Index) -> None:
        """Refuse anything but counts up to the number of trials."""
        super().check(y, labels)
        need = "y counts successes, so it cannot exceed the number of trials"
        refuse_rows(y > self.trials, y, labels, need, "Check that trials= counts the failures too.")


@dataclass(frozen=True, eq=False, repr=False)
class Bernoulli(_Trials):
    """Two classes. The probability of the later one is Φ(f) or 1 / (1 + e⁻ᶠ).

    The labels are sorted, unless they are an ordered categorical, which keeps its own order.

    Parameters
    ----------
    link : {"probit", "logit"}, default "probit"
        The probit's integrals have a closed form, which makes it several times faster.
    """

    link: str = "probit"

    classifies, trials = True, 1

    def __post_init__(self) -> None:
        check_choice("link", self.link, ("probit", "logit"))

    @property
    def g(self) -> Link:  # type: ignore[override]
        """The link."""
        return PROBIT if self.link == "probit" else LOGIT

    def describe(self) -> str:
        """Name it."""
        return f"Bernoulli ({self.link})"

    def sites(self, y: Array) -> Sites:
        """Guess one weak observation on the side of each label."""
        return Sites(2 * y - 1, 2.0)

    def signal(self, y: Array) -> Array:
        """Return the labels, with the level and spread of `scales`."""
        center, spread = self.scales(y)
        return center + spread * (y - y.mean()) / (y.std() or 1.0)

    def scales(self, y: Array) -> tuple[float, float]:
        """Return the level that gives the classes' shares under a function of unit spread in probits."""
        unit = 1.0 if self.link == "probit" else _LOGITS
        return unit * float(np.sqrt(2) * ndtri(self._overall(y))), unit

    def cdf(self, y: Array, mean: Array, variance: Array) -> Array:
        """Return the probability of this label or an earlier one."""
        first = ndtr(-mean / np.sqrt(1 + variance)) if self.g is PROBIT else LOGIT.moments(-mean, variance)[0]
        return np.where(y < 1, first * (y >= 0), 1.0)

    def bracket(self, level: float, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the two labels."""
        return np.zeros(mean.shape), np.ones(mean.shape)

    def tilted(self, y: Array, mean: Array, variance: Array, whole: bool = False) -> Tilted:
        """Integrate; for the probit in closed form."""
        if self.link != "probit":
            return super().tilted(y, mean, variance, whole)
        rate = (2 * y - 1) / np.sqrt(1 + variance)
        z = mean * rate
        log_mass = log_ndtr(z)
        return Tilted(log_mass, probit_slopes(z, log_mass, rate, whole))
