"""Kernels that are a scalar profile of one scaled distance."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.spatial.distance import cdist

from bayesgp._checks import check_choice
from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Columns, Leaf, Pullback
from bayesgp.kernels.sphere import in_space, pull_to_degrees

# |a|² + |b|² − 2ab is off by about eps·|a|². Past the first of these values of |a|², the inputs are centered;
# if they are still past the second, the differences are taken directly.
_CENTERED, _EXPANSION_LIMIT = 100.0, 2e3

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

    distance: str | None = None
    #: The longitude and latitude that have been subtracted from the inputs.
    _origin: Any = 0.0

    def __init__(
        self,
        columns: Columns,
        settings: dict[str, Any] | None = None,
        distance: str | None = None,
        **parameters: Any,
    ) -> None:
        if distance is not None:
            check_choice("distance", distance, ("euclidean", "great-circle"))
            settings = (settings or {}) | {"distance": distance}
        super().__init__(columns, settings, **parameters)

    @property
    def decays(self) -> bool:  # type: ignore[override]
        """Not on a sphere, where longitudes meet again."""
        return self.distance != "great-circle"

    def slots(self) -> list[Slot]:
        """List the parameters."""
        slots = super().slots()
        if self.distance is None:
            return slots
        shared = {"per_column": False, "distance": self.distance}
        return [replace(s, **shared) if s.role is Role.LENGTHSCALE else s for s in slots]  # type: ignore[arg-type]

    def centered(self, origin: Array) -> Self:
        """Copy the kernel with the place on the sphere from which its inputs count."""
        return self if self.decays else self._with(_origin=origin[list(self.columns or (0, 1))])

    def coordinates(self, A: Array) -> Array:
        """Turn the kernel's columns into points whose distances, in lengthscales, are r."""
        if self.decays:
            return A
        if A.shape[1] != 2:
            raise ValueError(
                f"distance='great-circle' takes longitude and latitude, not {A.shape[1]} columns."
            )
        return in_space(A + self._origin)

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
        if self.decays:
            return self._between(A, B)
        points = self.coordinates(A)
        K, inner = self._between(points, points if B is A else self.coordinates(B))

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            if dA is None:
                return inner(Q)
            gradient = inner(Q, d_points := np.zeros_like(points))
            dA += pull_to_degrees(A + self._origin, d_points)
            return gradient

        return K, pullback

    def _between(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        width, gain = A.shape[1], self._gain
        weight = np.ones(width) / (self.lengthscale * self.lengthscale)
        a, origin = A, None
        a2 = a * a
        norms = a2 @ weight
        if norms.max() > _CENTERED:
            origin = np.add.reduce(A) / len(A)
            a = A - origin
            a2 = a * a
            norms = a2 @ weight

        def shifted() -> tuple[Array, Array]:
            # Made again for the pullback: kept for every panel, they would outgrow K when inputs are many.
            if B is A:
                return a, a2
            b = B if origin is None else B - origin
            return b, b * b

        b, b2 = shifted()
        if self._rough or (origin is not None and norms.max() > _EXPANSION_LIMIT):
            squared = cdist(a / self.lengthscale, b / self.lengthscale, "sqeuclidean")
            squared *= gain
        else:
            # Transposed, because BLAS accumulates in place only in Fortran order.
            sums = (gain * norms)[:, None] + b2 @ (gain * weight)
            squared = dgemm(-2 * gain, b.T, (a * weight).T, 1.0, sums.T, trans_a=1, overwrite_c=1).T
        K, slope, rate, others = self._profile(squared, width)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            # Σᵢⱼ Wᵢⱼ (aᵢₖ − bⱼₖ)² for every k from one matrix product, with no n×n×p tensor.
            W, (b, b2), ones = Q * slope, shifted(), np.ones(len(A))
            Wb, row_sums = W @ b, W @ np.ones(len(B))
            spread = row_sums @ a2 + (ones @ W) @ b2 - 2 * (ones @ (a * Wb))
            if dA is not None:
                dA += (2 * rate * weight) * (row_sums[:, None] * a - Wb)
            total = ones @ row_sums if slope is K else np.vdot(Q, K)
            gradient: dict[str, Any] = {name: np.vdot(Q, derivative) for name, derivative in others}
            return self._flat(
                lengthscale=spread * weight * (-2 * rate / self.lengthscale),
                amplitude=2 * total / self.amplitude,
                **gradient,
            )

        return K, pullback


def in_one_piece(longitudes: Any) -> Any:
    """Shift some by 360°, if that keeps together a region across the date line or Greenwich."""
    return min(
        longitudes, longitudes % 360, (longitudes + 180) % 360 - 180, key=lambda each: round(np.ptp(each))
    )
