"""The periodic kernel."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf, Pullback
from bayesgp.kernels.durations import Clock
from bayesgp.kernels.stationary import EXPONENT_LIMIT


class Periodic(Leaf):
    """Periodic kernel, amplitude² · exp(−2 Σₖ sin²(π (aₖ − bₖ)/periodₖ) / lengthscaleₖ²).

    This is Rasmussen & Williams' eq. 4.31, multiplied over the columns.

    Parameters
    ----------
    lengthscale : float, array_like or PyMC variable, optional
        Has no units: it sets the smoothness within one period. `pm.gp.cov.Periodic`'s ``ls`` is half of it.
    amplitude, columns
        As for `SE`.
    period : float, duration, array_like or PyMC variable, optional
        In the units of the inputs, which for dates are days; one value or one per column. A month is
        ``pd.DateOffset(months=1)``.
    calendar : bool, default True
        On dates, whether a fixed period follows the local wall clock if it is whole days or a part of a day
        or a week, and the calendar if it is whole months or a part of one. False keeps elapsed time, as for
        a cycle of the sun. Other periods, and learned ones, always do.
    """

    _SLOTS = Leaf._SLOTS | {
        "lengthscale": Slot("lengthscale", Role.SHAPE, None, per_column=True),
        "period": Slot("period", Role.PERIOD, None, per_column=True),
    }
    period: Any
    calendar: bool = True
    #: By the kernel's own columns, those that do not read elapsed time.
    _clocks: tuple[tuple[int, Clock], ...] = ()

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        period: Any = None,
        calendar: bool = True,
        columns: Columns = None,
    ) -> None:
        if not isinstance(calendar, bool | np.bool_):
            raise TypeError(f"calendar must be True or False, not {calendar!r}.")
        settings = {} if calendar else {"calendar": False}
        super().__init__(columns, settings, lengthscale=lengthscale, amplitude=amplitude, period=period)

    def on_calendar(self, zones: Sequence[str | None], origin: Array) -> Self:
        """Copy the kernel with a clock for each column of dates whose period is one of the calendar."""
        if self.period is None or not self.calendar:
            return self
        columns, clocks = self.columns or range(len(zones)), []
        for k, (j, period) in enumerate(zip(columns, np.resize(self.period, len(columns)), strict=True)):
            if (zone := zones[j]) is not None and (clock := Clock.of(period, zone, origin[j])):
                clocks.append((k, clock))
        return self._with(_clocks=tuple(clocks))

    def _read(self, X: Array) -> tuple[Array, Array]:
        """Return the inputs as the clocks show them, and the derivatives of that."""
        shown, rates = X.astype(float), np.ones(X.shape)
        for k, clock in self._clocks:
            shown[:, k], rates[:, k] = clock.read(X[:, k])
        return shown, rates

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        (A, rates), (B, _) = self._read(A), self._read(B)
        # −2 sin²((a − b)/2) = cos a cos b + sin a sin b − 1, so only O(n) sines are needed.
        origin, frequency = A.mean(axis=0), 2 * np.pi / self.period
        a, b = (A - origin) * frequency, (B - origin) * frequency
        cos_a, sin_a, cos_b, sin_b = np.cos(a), np.sin(a), np.cos(b), np.sin(b)
        weight = np.ones(A.shape[1]) / self.lengthscale**2
        K = np.hstack([cos_a * weight, sin_a * weight]) @ np.hstack([cos_b, sin_b]).T
        K -= weight.sum()
        np.exp(K.clip(-EXPONENT_LIMIT, 0.0, out=K), out=K)
        K *= self.amplitude**2

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            W = Q * K
            total = W.sum()
            Wc, Ws, Wbc, Wbs = np.hsplit(W @ np.hstack([cos_b, sin_b, b * cos_b, b * sin_b]), 4)
            sines = sin_a * Wc - cos_a * Ws
            if dA is not None:
                dA -= weight * frequency * rates * sines
            return self._flat(
                lengthscale=2 * weight / self.lengthscale * (total - (cos_a * Wc + sin_a * Ws).sum(axis=0)),
                amplitude=2 * total / self.amplitude,
                period=weight / self.period * (a * sines - sin_a * Wbc + cos_a * Wbs).sum(axis=0),
            )

        return K, pullback
