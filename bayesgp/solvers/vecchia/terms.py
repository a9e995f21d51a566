"""A kernel on many small blocks. NumPy would take longer over those than their factorization does."""

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels import SE, Matern
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Sum
from bayesgp.native.loops.codes import Profile

_MATERNS = {0.5: Profile.MATERN12, 1.5: Profile.MATERN32, 2.5: Profile.MATERN52}


class _Plain:
    """Any term, by its own `block`."""

    def __init__(self, term: Kernel) -> None:
        self._term = term

    def add(self, A: Array, B: Array, K: Array) -> None:
        K += self._term.block(A, B)[0]

    def pull(self, A: Array, B: Array, Q: Array) -> Array:
        return self._term.block(A, B)[1](Q)


class _Compiled:
    """A squared exponential or one of the usual Matérns, in Numba."""

    def __init__(self, term: SE | Matern, profile: Profile) -> None:
        from bayesgp.native import vecchia

        self._term, self._loops, self._settings = term, vecchia, (int(profile), float(term.amplitude**2))
        self._columns = list(term.columns) if term.columns else slice(None)

    def _points(self, A: Array, B: Array) -> tuple[Array, Array, bool]:
        """Return both sets of rows in lengthscales, by coordinate, and whether they are the same."""
        first, *second = (
            np.divide(self._term.coordinates(X[:, self._columns]), self._term.lengthscale, order="F").T
            for X in ((A,) if B is A else (A, B))
        )
        return first, (second or [first])[0], B is A

    def add(self, A: Array, B: Array, K: Array) -> None:
        self._loops.add_term(*self._settings, *self._points(A, B), K)

    def pull(self, A: Array, B: Array, Q: Array) -> Array:
        logs, term = self._loops.pull_term(*self._settings, *self._points(A, B), Q), self._term
        lengths = logs[:-1] if np.size(term.lengthscale) > 1 else logs[:-1].sum(keepdims=True)
        return np.append(lengths / term.lengthscale, logs[-1] / term.amplitude if term.amplitude else 0.0)


def _fastest(term: Kernel) -> _Plain | _Compiled:
    if type(term) is SE:
        return _Compiled(term, Profile.SE)
    if type(term) is Matern and len(term.slots()) == 2:
        return _Compiled(term, _MATERNS[term.nu])
    return _Plain(term)


class Terms:
    """The sum of a kernel's terms, if it has any."""

    def __init__(self, kernel: Kernel | None) -> None:
        self._terms = [_fastest(term) for term in Sum(kernel).parts] if kernel else []

    def __call__(self, A: Array, B: Array) -> Array:
        """Return K(A, B) in a new array. If B is A, only the upper triangle is valid."""
        K = np.zeros((len(A), len(B)))
        for term in self._terms:
            term.add(A, B, K)
        return K

    def pull(self, A: Array, B: Array, Q: Array) -> Array:
        """Return the gradient of ΣQ∘K."""
        return np.concatenate([[], *(term.pull(A, B, Q) for term in self._terms)])
