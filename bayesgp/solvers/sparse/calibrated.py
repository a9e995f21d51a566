"""Predictions through a basis, at hyperparameters that were fitted without it.

Such hyperparameters make no room for what the basis misses, and a greedy basis misses much less of the
function than of its prior. So rows that the basis has not seen say how far to trust it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.optimize import minimize

from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel
from bayesgp.solvers.base import log_normal
from bayesgp.solvers.sparse.projected import Projected

type Rows = tuple[Array, Array, Array]

# Lengthscales double while that takes this share off the squared error; less is not worth another kernel.
_WORTHWHILE = 0.05


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.maximum(whole, np.finfo(float).tiny)


class Calibration(NamedTuple):
    """What held-out rows set. The defaults leave DTC as it is."""

    #: A factor on the lengthscales, for detail so fine that the basis would leave holes.
    stretch: float = 1.0
    #: A variance added to the training rows' noise, for the basis's misfit.
    ridge: float = 0.0
    #: The share of the gap that counts among the rows. Far from them, all of it does.
    share: float = 1.0
    #: A variance added to every prediction.
    nugget: float = 0.0
    #: The gap up to which the held-out rows vouch for that share. What exceeds it counts in full.
    reach: float = np.inf

    def stretched(self, kernel: Kernel) -> Kernel:
        """Return the kernel that predicts."""
        factors = {Role.LENGTHSCALE: self.stretch}
        return kernel.bind([slot.value * factors.get(slot.role, 1.0) for slot in kernel.slots()])

    def trust(self, gap: Array, prior: Array) -> Array:
        """Return the factor on each gap."""
        beyond = _ratio(np.maximum(gap - self.reach, 0.0), gap)
        return self.share + (1 - self.share) * np.maximum(beyond, _ratio(gap, prior) ** 2)


class Calibrated(Projected):
    """DTC under a `Calibration`. It predicts; its criteria have no gradients."""

    # On a smooth function the cells can choose an amplitude of many thousand times the noise. Without
    # gradients to keep smooth, the basis can follow them nearly as far as rounding error allows.
    _noise_floor, _basis_jitter = 1e-10, 1e-12

    def __init__(self, kernel: Kernel, rows: Rows, points: Array, calibration: Calibration) -> None:
        (X, residual, variance), self._calibration = rows, calibration
        super().__init__(
            calibration.stretched(kernel), X, residual, variance + calibration.ridge, points, "dtc"
        )
        self._padding = np.full(len(X), calibration.ridge)

    def kernel_of(self, term: Kernel | None = None) -> Kernel:
        """Return the stretched kernel."""
        return self._kernel if term is None else self._calibration.stretched(term)

    def _nuggets(self, X: Array, prior: Array) -> Array:
        """Share the nugget among the kernel's terms, by their prior variances."""
        return self._calibration.nugget * _ratio(prior, self._kernel.diagonal(X)[0])

    def parts(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array, Array, Array]:
        """Return the mean, spread, gap and prior variance."""
        return *self._moments(X, term=term), self.kernel_of(term).diagonal(X)[0]

    def predict(self, X: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """Return the function's mean and variance."""
        mean, spread, gap, prior = self.parts(X, term)
        return mean, spread + gap * self._calibration.trust(gap, prior) + self._nuggets(X, prior)

    def _missed(self, X: Array, term: Kernel | None = None) -> Array:
        missed, prior = np.asarray(super()._missed(X, term)), self.kernel_of(term).diagonal(X)[0]
        root = np.sqrt(self._calibration.trust(missed.diagonal(), prior))
        return missed * np.outer(root, root) + np.diag(self._nuggets(X, prior))

    def leave_one_out(self) -> tuple[Array, Array]:
        """Return each row's residual and variance given all other rows."""
        (error, variance), given = super().leave_one_out(), self._calibration
        trust = given.trust(self._gap, self._kernel.diagonal(self._X)[0])
        return error, variance - given.ridge + (trust - 1) * self._gap + given.nugget

    def _score_gradient(self, *arguments: Any) -> NoReturn:
        raise ValueError("This solver has a gradient only for the evidence. Use solver='sparse'.")


def _is_better(errors: Array, before: Array) -> bool:
    """Whether the gain is worthwhile, and over two standard errors: not that of a few isolated rows."""
    gain = before - errors
    return bool(gain.mean() > max(_WORTHWHILE * before.mean(), 2 * gain.std() / np.sqrt(len(gain))))


def calibrate(kernel: Kernel, training: Rows, held_out: Rows, points: Array) -> Calibration:
    """Fit a calibration to rows that had no part in choosing the `points`, which are best first."""
    X, y, noise = held_out

    def squared_errors(stretch: float) -> Array:
        # Half the basis takes a quarter of the time.
        gp = Calibrated(kernel, training, points[: -(-len(points) // 2)], Calibration(stretch))
        return (y - gp.parts(X)[0]) ** 2

    stretch, least = 1.0, squared_errors(1.0)
    while _is_better(errors := squared_errors(2 * stretch), least):
        stretch, least = 2 * stretch, errors
    # About a quarter of half the basis's misfit is left to the whole.
    rough = Calibration(stretch, ridge=max(least.mean() - noise.mean(), 0.0) / 4)
    mean, spread, gap, prior = Calibrated(kernel, training, points, rough).parts(X)
    # Not the largest gap, which is that of an isolated row.
    rough = rough._replace(reach=float(np.quantile(gap, 0.95)))
    unit = np.mean((y - mean) ** 2 + noise)

    def candidate(v: Sequence[float]) -> Calibration:
        return rough._replace(share=float(v[0]), nugget=float(v[1] ** 2 * unit))

    def loss(v: Sequence[float]) -> float:
        tried = candidate(v)
        variance = noise + spread + gap * tried.trust(gap, prior) + tried.nugget
        return -float(log_normal((y - mean) / np.sqrt(unit), variance / unit).mean())

    return candidate(minimize(loss, [0.5, 0.5], method="Nelder-Mead", bounds=[(0, 1), (0, 2)]).x)
