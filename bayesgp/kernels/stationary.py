"""Kernels that are a scalar profile of one scaled distance."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bayesgp._types import Array
from bayesgp.kernels.base import Leaf, Pullback

# |a|² + |b|² − 2ab is off by about eps·|b|², so past this |b|² the differences are taken directly.
_EXPANSION_LIMIT = 2e3

#: Exponents are cut here: e⁻¹⁰⁰ is as good as zero, and subnormal numbers slow LAPACK tenfold.
EXPONENT_LIMIT = 100.0


class Profile(NamedTuple):
    """A kernel's values at some distances, with its derivatives.

    ∂K/∂(r²) is ``rate * slope``; the constant is kept apart to save a pass over the matrix.
    """

    K: Array
    slope: Array
    rate: float
    #: ∂K/∂parameter for parameters other than the lengthscale and amplitude.
    others: tuple[tuple[str, Array], ...] = ()


class Stationary(Leaf):
    """A function of r² = Σ ((aₖ − bₖ) / lengthscaleₖ)². A subclass writes `_profile`."""

    @property
    def _gain(self) -> float:
        """The multiple of r² that `_profile` takes; it costs nothing here, and a pass there."""
        return 1.0

    @property
    def _rough(self) -> bool:
        """Whether the profile has a cusp at zero, which magnifies rounding in small distances."""
        return False

    @abstractmethod
    def _profile(self, squared: Array, width: int) -> Profile:
        """Evaluate at ``squared = _gain * r²``, which may be overwritten and may round past zero."""

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        width, gain = A.shape[1], self._gain
        origin = np.add.reduce(A) / len(A)
        a = (A - origin) / self.lengthscale
        b = a if B is A else (B - origin) / self.lengthscale
        a2 = a * a
        b2 = a2 if B is A else b * b
        left, right = np.empty((width + 2, len(A))), np.empty((width + 2, len(B)))
        ones = np.ones(width)
        right[:width], right[width], right[width + 1] = b.T, 1.0, b2 @ ones
        left[:width], left[width], left[width + 1] = -2 * a.T, a2 @ ones, 1.0
        if self._rough or left[width].max() > _EXPANSION_LIMIT:
            squared = cdist(a, b, "sqeuclidean")
            squared *= gain
        else:
            left *= gain
            squared = left.T @ right
        K, slope, rate, others = self._profile(squared, width)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            # Σᵢⱼ Wᵢⱼ (aᵢₖ − bⱼₖ)² for every k from one matrix product, with no n×n×p tensor.
            W = Q * slope
            product = W @ right[: width + 1].T
            Wb, row_sums = product[:, :width], product[:, width]
            spread = row_sums @ a2 + (np.ones(len(A)) @ W) @ b2 - 2 * np.add.reduce(a * Wb)
            if dA is not None:
                dA += (2 * rate / self.lengthscale) * (row_sums[:, None] * a - Wb)
            total = row_sums.sum() if slope is K else np.vdot(Q, K)
            gradient: dict[str, Any] = {name: np.vdot(Q, derivative) for name, derivative in others}
            return self._flat(
                lengthscale=spread * (-2 * rate / self.lengthscale),
                amplitude=2 * total / self.amplitude,
                **gradient,
            )

        return K, pullback
