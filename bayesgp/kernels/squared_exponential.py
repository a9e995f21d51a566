"""The squared exponential kernel."""

from typing import Any

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels.base import Columns
from bayesgp.kernels.stationary import EXPONENT_LIMIT, Profile, Stationary


class SE(Stationary):
    """Squared exponential kernel, amplitude² · exp(−r²/2) (Rasmussen & Williams, eq. 4.9).

    Here r is the distance between two rows after dividing each column by its lengthscale.

    Parameters
    ----------
    lengthscale : float, array_like or PyMC variable, optional
        One value, or one per column (ARD).
    amplitude : float or PyMC variable, optional
        The standard deviation of the function.
    columns : int, str or sequence of them, optional
        The input columns to use, by position or name. Default: all.
    distance : {"euclidean", "great-circle"}, optional
        For coordinates: one lengthscale for all the columns, whatever `gp_model`'s ``ard`` says. "euclidean"
        has it in the columns' common unit. "great-circle" has it in km, and takes longitude and then
        latitude, in degrees. It measures along the chord, for which every kernel is valid; that is within
        0.1% of the arc up to 1,000 km.

    Notes
    -----
    An unset parameter gets a default prior in `gp_model`, and is 1 elsewhere.
    """

    _gain = -0.5

    def __init__(
        self,
        lengthscale: Any = None,
        amplitude: Any = None,
        *,
        columns: Columns = None,
        distance: str | None = None,
    ) -> None:
        super().__init__(columns, None, distance, lengthscale=lengthscale, amplitude=amplitude)

    def _profile(self, squared: Array, width: int) -> Profile:
        K = np.exp(squared.clip(-EXPONENT_LIMIT, 0.0, out=squared), out=squared)
        K *= self.amplitude**2
        return Profile(K, K, -0.5)
