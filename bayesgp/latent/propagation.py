"""Expectation propagation, updating all sites at once (Rasmussen & Williams, section 3.6).

Below, a site is a normal observation of f less its prior mean, with precision τ and mean ν/τ. P is the
inverse of K + diag(1/τ), and α = P ν/τ. An outlier under Student-t noise asks for a negative τ. It gets a τ
near zero instead, with the ν that matches the mean, which keeps every cavity proper.
"""

from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np
from scipy.linalg import lapack

from bayesgp._types import Array
from bayesgp.latent.base import Cavities, Posterior, Setting, Slopes
from bayesgp.latent.fixed_point import settle
from bayesgp.likelihoods.base import Approximated
from bayesgp.solvers import cholesky
from bayesgp.solvers.base import Conditioned

MAX_ROWS = 5000
_TOLERANCE = 1e-6
# Searches probe hyperparameters under which most rows are outliers, and sweeps there lead nowhere.
_PATIENCE = 25
# A site holds at least this share of its row's posterior precision, and leaves at least this share.
_WEAKEST, _STRONGEST = 1e-7, 1e-10


class Propagated(Posterior):
    """The posterior under the sites that match each row's tilted mean and variance."""

    def __init__(self, setting: Setting, near: Posterior | None = None, rough: bool = False) -> None:
        # With clipped sites, as under Student-t noise, the gradient needs the fixed point itself.
        self._rough = rough and setting.likelihood.discrete
        self._setting, self._likelihood = setting, cast(Approximated, setting.placed)
        self._K, self._pullback = setting.solver.matrix(setting.kernel, setting.X)
        if setting.nugget:
            self._K = self._K + setting.nugget * np.eye(len(self._K))
        self._prior_variance = self._K.diagonal() + 1e-200
        if isinstance(near, Propagated):
            tau, nu = near._natural.reshape(2, -1)
            try:
                self._run(tau, nu + tau * (near._setting.mean - setting.mean), _PATIENCE)
            except np.linalg.LinAlgError:
                pass
            else:
                return
        _, _, residual, variance = setting.as_normal()
        self._run(1 / variance, residual / variance, np.inf if near is None else 2 * _PATIENCE)

    def _run(self, tau: Array, nu: Array, patience: float) -> None:
        self._natural = settle(self._sweep, np.concatenate([tau, nu]), _TOLERANCE, patience, self._rough)

    def _sweep(self, natural: Array) -> tuple[Array, Callable[[Array], Array]]:
        n = len(self._K)
        tau, nu = natural[:n], natural[n:]
        np.maximum(tau, _WEAKEST / self._prior_variance, out=tau)
        self._factor = cholesky.factorize(lambda: self._K.copy().T, 1 / tau)[0]
        self._whitener = np.tril(cholesky.invert_factor(self._factor))
        self._diagonal = np.einsum("ij,ij->j", self._whitener, self._whitener)
        self._alpha = lapack.dpotrs(self._factor, nu / tau, lower=1)[0]
        self._variance = variance = np.maximum(1 / self._diagonal - 1 / tau, 1e-14 * self._prior_variance)
        fitted = self._K @ self._alpha
        self._mean = mean = fitted - variance * self._alpha
        self._tilted = self._likelihood.tilted(self._setting.y, mean + self._setting.mean, variance)
        slope, curvature = self._tilted.slopes
        self._weight = weight = np.clip(-curvature, _WEAKEST / variance, (1 - _STRONGEST) / variance)
        kept = 1 - variance * weight
        step = np.concatenate([weight / kept, (slope + weight * mean) / kept]) - natural
        spread = variance / (1 + variance * tau)
        sd = np.sqrt(spread)

        def scaled(steps: Array) -> Array:
            """Return the change of each marginal's log variance, and of its mean in standard deviations."""
            moved = (steps[..., n:] - steps[..., :n] * fitted) * sd
            return np.concatenate([steps[..., :n] * spread, moved], axis=-1)

        return step, scaled

    @cached_property
    def function(self) -> Conditioned:
        """The GP given the sites."""
        (tau, nu), setting = self._natural.reshape(2, -1), self._setting
        return setting.solver.condition(setting.kernel, setting.X, nu / tau, 1 / tau + setting.nugget)

    def cavities(self) -> Cavities:
        """Leave each row's site out (Vehtari et al., 2016)."""
        return Cavities(self._mean + self._setting.mean, self._variance, self._tilted.log_mass)

    def value(self, criterion: str) -> float:
        """Evaluate "nle" or "nlp_loo"."""
        loss = -float(self._tilted.log_mass.sum())
        if criterion == "nlp_loo":
            return loss
        # Eq. 3.65, arranged so that nothing large cancels when a site is weak.
        volume = np.log(self._factor.diagonal() ** 2 * self._diagonal).sum()
        return loss + 0.5 * float(self._alpha @ self._mean + volume)

    def gradient(self, criterion: str) -> Slopes:
        """Differentiate, through the sites too where the criterion is not stationary in them."""
        alpha, weight, variance = self._alpha, self._weight, self._variance
        P = self._whitener.T @ self._whitener
        first, second = self._tilted.slopes
        evidence = criterion == "nle"
        mismatch = -(second + weight) / 2
        stationary = evidence and np.abs(mismatch * variance).max() < _TOLERANCE
        Q = (P - np.outer(alpha, alpha)) / 2 if evidence else np.zeros(P.shape)
        if stationary and not self._likelihood._SLOTS:
            return Slopes(self._pullback(Q), [], -first)
        tilted = self._likelihood.tilted(self._setting.y, self.cavities().mean, variance, whole=True)
        if stationary:
            return Slopes(self._pullback(Q), [-slot[0] for slot in tilted.by_slot], -first)

        # How each site's α and weight follow its cavity's mean and variance; a clipped weight ignores y.
        third, fourth = tilted.slopes[2:]
        free = mismatch == 0
        alpha_by_variance = third / 2 + first * second
        weight_by_mean = -third * free
        weight_by_variance = np.where(free, -(fourth / 2 + second**2 + first * third), -weight / variance)
        B = P / self._diagonal[:, None]
        G = (np.eye(len(P)) - B) / weight
        squared = G * G
        by_mean, by_variance = (0 * first, mismatch) if evidence else (-first, -(first**2 + second) / 2)
        direct = np.concatenate([by_mean, by_variance - alpha * by_mean])
        units = np.concatenate([np.sqrt(variance), variance])

        def sweep(adjoint: Array) -> tuple[Array, Callable[[Array], Array]]:
            a, s = adjoint[: len(P)] @ G, adjoint[len(P) :] @ squared
            through = [
                (weight + second) * a - weight_by_mean * s,
                (alpha_by_variance - alpha * second) * a
                + (alpha * weight_by_mean - weight_by_variance - weight**2) * s,
            ]
            return direct + np.concatenate(through) - adjoint, lambda steps: steps * units

        # The criterion's total derivatives for each cavity's mean (plus α × variance) and variance.
        for_mean, for_variance = settle(sweep, direct.copy(), _TOLERANCE, rough=self._rough).reshape(2, -1)
        a, s = for_mean @ G, for_variance @ squared
        Q += np.outer(for_mean @ B, alpha) + B.T * for_variance @ B
        likelihood = [-mass + slope * a + bend * free * s for mass, slope, bend in tilted.by_slot]
        return Slopes(self._pullback(Q), likelihood, second * a - weight_by_mean * s - first)
