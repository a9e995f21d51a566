"""Projecting a fitted GP on some of its inputs (after Piironen & Vehtari, 2016).

The *submodel* is the same GP with the other inputs held constant, and with a white term in f for what they
explained. Under the fit, new sites at the training rows have the mean r and the covariance C. The submodel
says that they are N(0, K), where K includes the noise. Up to a constant, its Kullback-Leibler divergence is

    ½ (tr(P S) + log |K|),    with P = K⁻¹ and S = r rᵀ + C,

whose derivative for K is (P − P S P)/2. Only the fit enters this, and not the scatter of y about it.
"""

import numpy as np
from scipy import linalg, optimize

from bayesgp._slots import Role
from bayesgp._types import Array, Index
from bayesgp.latent.base import Posterior, Setting
from bayesgp.latent.choose import condition
from bayesgp.model.numeric.process import Process

# The divergence is measured on this many rows at most, where a gradient takes a few milliseconds. The fit
# that it is measured against, and the submodel's predictions, still use every row.
_ROWS = 256
_TUNED = (Role.LENGTHSCALE, Role.AMPLITUDE, Role.FACTOR)
# As a share of the prior variance, enough to factorize rows that have become equal.
_FLOOR = 1e-10


class Projection:
    """A submodel that follows a fit as its inputs are dropped. `kept` below marks matrix columns.

    Parameters
    ----------
    process : Process
        With an exact solver, on all rows.
    rows : ndarray
        Those that the fit has seen.
    draws : ndarray
        Its values of θ, by draw.
    center : ndarray
        The θ that the submodel starts from. It keeps all but the lengthscales and amplitudes.
    """

    def __init__(self, process: Process, rows: Index, draws: Array, center: Array) -> None:
        self._whole, self._center, seen = process, center, process.select(rows)
        some = np.random.default_rng(0).permutation(len(rows))[:_ROWS]
        self._some, self._typical = seen.select(some), _typical_row(seen)
        slots = [(i, slot) for i, slot in enumerate(process.slots) if slot.owner == "kernel"]
        flags = [(i in process.learned, s.role in _TUNED) for i, s in slots for _ in range(np.size(s.value))]
        learned, tuned = np.array(flags, dtype=bool).reshape(-1, 2).T
        self._in_kernel, self._in_theta = np.flatnonzero(learned & tuned), np.flatnonzero(tuned[learned])
        #: The logs of the tuned parameters over the fit's, and of 1 + the white variance over the noise's.
        self._state = np.zeros(len(self._in_theta) + 1)

        posterior = seen.condition(center)
        sites, X = posterior.definite.sites, self._some.X
        self._noise = np.broadcast_to(sites.variance, len(rows))[some]
        noise = self._noise + self._some.setting(center).nugget
        self._unit = float(np.median(noise)) + _FLOOR * np.var(sites.value)
        self._moment, level = np.diag(noise), np.mean(seen.setting(center).mean)
        for theta in draws:
            posterior = seen.condition(theta, posterior)
            mean, factor = posterior.function.mean(X) + np.mean(seen.setting(theta).mean), 1.0
            if process.likelihood.conjugate:
                # A learned transform gives each draw a scale of its own.
                own = posterior.sites.value
                factor = sites.value.std() / own.std()
                mean = sites.value.mean() + factor * (mean - own.mean())
            spread = factor**2 * posterior.function.covariance(X)
            self._moment += (np.outer(mean - level, mean - level) + spread) / len(draws)
        self._last: Posterior | None = None

    def _setting(self, process: Process, kept: np.ndarray, state: Array) -> Setting:
        theta = self._center.copy()
        theta[self._in_theta] *= np.exp(state[:-1])
        setting, white = process.setting(theta), self._unit * np.expm1(state[-1])
        return setting._replace(X=np.where(kept, setting.X, self._typical), nugget=setting.nugget + white)

    def _divergence(self, state: Array, kept: np.ndarray, gradient: bool = True) -> tuple[float, Array]:
        setting = self._setting(self._some, kept, state)
        K, pullback = setting.kernel.block(setting.X, setting.X)
        # Normal noise may itself depend on the inputs.
        noise = setting.as_normal()[3] if setting.likelihood.conjugate else self._noise + setting.nugget
        factor = linalg.cholesky(K + np.diag(noise + _FLOOR * K.diagonal()), lower=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
        P = inverse.T @ inverse
        # A standard normal penalty holds what the rows hardly determine near the fit's own value.
        value = np.vdot(P, self._moment) / 2 + np.log(factor.diagonal()).sum() + state[:-1] @ state[:-1] / 2
        if not gradient:
            return value, state
        Q = (P - P @ self._moment @ P) / 2
        tuned = pullback(Q)[self._in_kernel] * self._center[self._in_theta] * np.exp(state[:-1])
        return value, np.append(tuned + state[:-1], Q.trace() * self._unit * np.exp(state[-1]))

    def divergence(self, kept: np.ndarray) -> float:
        """Return the divergence with these columns, in nats and up to a constant, without tuning."""
        return self._divergence(self._state, kept, gradient=False)[0]

    def tune(self, kept: np.ndarray) -> None:
        """Bring the submodel of these columns as near to the fit as it gets."""
        # Each tuned parameter stays within 20-fold of its last value, which keeps the first steps sane.
        bounds = [*zip(self._state[:-1] - 3, self._state[:-1] + 3, strict=True), (0.0, -np.log(_FLOOR))]
        # A slope of 0.1 against that penalty leaves 0.005 nats to gain.
        options = {"gtol": 0.1, "ftol": 1e-5, "maxiter": 30}
        self._state = optimize.minimize(
            self._divergence, self._state, (kept,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        ).x

    def posterior(self, kept: np.ndarray) -> Posterior:
        """Condition the submodel on the y of all rows."""
        self._last = condition(self._setting(self._whole, kept, self._state), self._last)
        return self._last


def _typical_row(process: Process) -> Array:
    """Return each input at its median row, so that a category stays one of its levels."""
    X, owner = process.X, process.data.encoder.owner
    rows = np.argsort(X, axis=0)[len(X) // 2]
    return X[rows[np.searchsorted(owner, owner)], np.arange(X.shape[1])]
