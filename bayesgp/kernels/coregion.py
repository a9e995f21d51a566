"""The kernel of several outputs."""

from typing import Any

import numpy as np

from bayesgp._checks import check_count
from bayesgp._slots import Role, Slot, is_symbolic
from bayesgp._types import Array, Index
from bayesgp.kernels.base import Columns, Leaf, Pullback


class Coregion(Leaf):
    """A learned covariance between the levels of a column, of either sign: several outputs.

    Stack the outputs in one y, with a column that says which each row is, and multiply this by a kernel of
    the other inputs, which leaves that column out. Between the levels a and b it is
    amplitude² × scale[a] × scale[b] × correlation[a, b]. In `gp_model`, each level also gets its own mean
    and noise, so the outputs may be in different units.

    Parameters
    ----------
    amplitude : float or PyMC variable, optional
    columns : name or position
        The column of labels, with up to 30 levels.
    rank : int, optional
        How many factors the levels share, besides a part of their own. Default: any correlations.
    scale, correlation : array_like or PyMC variable, optional
        By level, and by pair of levels as a square matrix, in the sorted order of the labels as text.
        `gp_model` learns them.

    Examples
    --------
    >>> model = bg.gp_model(X, y, kernel=k.Coregion(columns="output") * k.Matern())  # doctest: +SKIP
    """

    _SLOTS = Leaf._SLOTS | {name: Slot(name, Role.OTHER, None) for name in ("scale", "correlation")}
    low_rank = True

    rank: int | None
    scale: Any
    correlation: Any

    def __init__(
        self,
        amplitude: Any = None,
        *,
        columns: Columns = None,
        rank: int | None = None,
        scale: Any = None,
        correlation: Any = None,
    ) -> None:
        if isinstance(amplitude, str) or columns is None or np.asarray(columns).size != 1:
            raise TypeError("Name one column of labels by keyword, as in Coregion(columns='output').")
        if rank is not None:
            check_count("rank", rank)
        super().__init__(columns, {"rank": rank}, amplitude=amplitude, scale=scale, correlation=None)
        vars(self).update(correlation=_checked(correlation))

    def _matrices(self, A: Array) -> tuple[Array, Array]:
        """Return the scales and the correlations."""
        count = A.shape[1] if A.shape[1] > 1 else round(np.size(self.correlation) ** 0.5)
        if np.size(self.correlation) != max(count, 2) ** 2 or np.size(self.scale) not in (1, count):
            raise ValueError(
                "Coregion needs a correlation for each pair of its column's levels, as a square matrix, and "
                "one scale or one for each level. Left unset, they are learned by gp_model only."
            )
        return np.broadcast_to(self.scale, count), np.reshape(self.correlation, (count, count))

    def _pull_back(self, scale: Array, correlation: Array, Q: Array) -> Array:
        """Return the gradient, given the weights on each pair of levels."""
        weighted = Q * correlation
        return self._flat(
            amplitude=2 * self.amplitude * (scale @ weighted @ scale),
            scale=self.amplitude**2 * (weighted + weighted.T) @ scale,
            correlation=self.amplitude**2 * Q * np.outer(scale, scale),
        )

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        (scale, correlation), a, b = self._matrices(A), _codes(A), _codes(B)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            unit = np.eye(len(scale))
            return self._pull_back(scale, correlation, unit[a].T @ Q @ unit[b])

        return (self.amplitude**2 * np.outer(scale, scale) * correlation)[a][:, b], pullback

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        (scale, correlation), a = self._matrices(A), _codes(A)

        def pullback(Q: Array, dA: Array | None = None) -> Array:
            return self._pull_back(scale, correlation, np.diag(np.bincount(a, Q, len(scale))))

        return (self.amplitude**2 * scale**2 * correlation.diagonal())[a], pullback


def _codes(A: Array) -> Index:
    """Read one-hot columns, centered or not; or, where the kernel is called on an array, the codes."""
    return A.argmax(axis=1) if A.shape[1] > 1 else A[:, 0].astype(int)


def _checked(correlation: Any) -> Any:
    if correlation is None or is_symbolic(correlation):
        return correlation
    R = np.array(correlation, dtype=float)
    square = R.ndim == 2 and R.shape == R.T.shape and np.allclose(R, R.T) and np.allclose(R.diagonal(), 1)
    if not square or np.linalg.eigvalsh(R)[0] < -1e-10:
        raise ValueError("correlation must be symmetric and positive semidefinite, with a diagonal of ones.")
    return R
