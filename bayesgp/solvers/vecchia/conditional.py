"""The normal distribution of some rows given others, from their joint covariance."""

import numpy as np

from bayesgp._types import Array


class Conditional:
    """The last rows of a covariance C + diag(noise), given the first ones.

    It reads the upper triangle of C, in as many rows as there are noises.

    Attributes
    ----------
    U : ndarray
        A column for each of the last rows. Uᵀy holds their standardized innovations.
    signs : ndarray
        Those of the innovations' variances, which only a negative noise can make negative.
    volume : float
        The log of the absolute determinant of their conditional covariance.
    """

    def __init__(self, C: Array, noise: Array, given: int) -> None:
        from bayesgp.native import vecchia

        size, own, self._given, self._definite = len(noise), len(noise) - given, given, noise.min() >= 0
        self.U, self.signs, self._factor = np.zeros((size, own)), np.ones(own), np.empty((size, size))
        if self._definite:
            self.volume = vecchia.factorize(vecchia.LAPACK, C, noise, self._factor, self.U)
            if not np.isfinite(self.volume):
                raise np.linalg.LinAlgError(
                    "The covariance of some neighboring rows is not positive definite. Check that the kernel "
                    "is a valid covariance and its parameters are finite, or give the model some noise."
                )
            return
        upper = np.triu(C[:size, :size])
        self._factor = C = upper + upper.T + np.diag(noise - upper.diagonal())
        self.U[given:] = np.eye(own)
        self.U[:given] = -self.solve(C[:given, given:])
        # Variances can differ by many orders, and eigenvalues are only as exact as the largest.
        self.U /= (unit := np.sqrt(np.abs(C.diagonal()[given:])))
        variances, axes = np.linalg.eigh(C[given:] @ self.U / unit[:, None])
        self.U, self.signs = self.U @ (axes / np.sqrt(np.abs(variances))), np.sign(variances)
        self.volume = np.log(np.abs(variances) * unit**2).sum()

    def solve(self, B: Array) -> Array:
        """Solve with the covariance of the given rows."""
        from bayesgp.native import vecchia

        if not B.size:
            return B
        if not self._definite:
            return np.linalg.solve(self._factor[: self._given, : self._given], B)
        vecchia.solve(vecchia.LAPACK, self._factor, solved := np.array(B, order="C"))
        return solved
