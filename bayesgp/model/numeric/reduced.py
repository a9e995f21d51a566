"""The kernels and the process that only a user's own PyMC model needs. Running them needs no PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.kernels.base import Kernel, Leaf, Pullback
from bayesgp.kernels.combine import Product, Sum, named_terms
from bayesgp.kernels.features import Traced
from bayesgp.kernels.group import Group
from bayesgp.likelihoods.base import Likelihood
from bayesgp.model.numeric.hyperprior import join
from bayesgp.model.numeric.process import Process

_DIAGONAL_BLOCK = 128


class Constant(Leaf):
    """amplitude² everywhere: a shared offset or, in a product, a scale."""

    def __init__(self, amplitude: Any) -> None:
        super().__init__(None, amplitude=amplitude)

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        return np.full((len(A), len(B)), self.amplitude**2), self._diagonal(A)[1]


class Coefficient(Leaf):
    """One value everywhere, like `Constant`, but of either sign."""

    _SLOTS: ClassVar[dict[str, Slot]] = {"value": Slot("value", Role.OTHER, None)}
    value: Any

    def __init__(self, value: Any) -> None:
        # Set afterwards, because a leaf's own check admits only positive numbers.
        super().__init__(None, value=None)
        self.__dict__["value"] = value

    def _block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        return np.full((len(A), len(B)), self.value), self._diagonal(A)[1]

    def _diagonal(self, A: Array) -> tuple[Array, Pullback]:
        return np.full(len(A), self.value), _pullback(lambda Q: [Q.sum()])


class White(Leaf):
    """amplitude² between rows with equal inputs, and 0 between others."""

    def __init__(self, columns: tuple[int, ...]) -> None:
        super().__init__(columns, amplitude=None)

    _block = Group._block


class Compiled(Traced):
    """Any covariance function, from programs for K(A, B) and for the gradient of ΣQ∘K."""

    def block(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return K(A, B) and its pullback."""
        return self._run(self.forward, A, B)[0], _pullback(lambda Q: self._run(self.backward, Q, A, B))

    def diagonal(self, A: Array) -> tuple[Array, Pullback]:
        """Return the diagonal of K(A, A) and its pullback, from small blocks."""
        spans = [slice(start, start + _DIAGONAL_BLOCK) for start in range(0, len(A), _DIAGONAL_BLOCK)]
        diagonal = np.concatenate([self.block(A[s], A[s])[0].diagonal().copy() for s in spans])
        return diagonal, _pullback(lambda Q: [sum(self.block(A[s], A[s])[1](np.diag(Q[s])) for s in spans)])


def _pullback(gradient: Callable[[Array], Sequence[Any]]) -> Pullback:
    def pullback(Q: Array, dA: Array | None = None) -> Array:
        if dA is not None:
            raise ValueError("A pm.gp covariance has no gradient for its inputs. Use bg.kernels.")
        return join(gradient(Q))

    return pullback


def _unscaled(kernel: Kernel) -> list[tuple[Kernel, Kernel]]:
    """Return each term with and without its scalar factors, multiplying out a scalar times a sum."""
    if isinstance(kernel, Sum):
        return [term for part in kernel.parts for term in _unscaled(part)]
    factors = Product(kernel).parts
    scalars = [factor for factor in factors if isinstance(factor, Constant | Coefficient)]
    others = [factor for factor in factors if factor not in scalars]
    if len(others) == 1 and isinstance(others[0], Sum):
        return [(Product(*scalars, whole), shape) for whole, shape in _unscaled(others[0])]
    return [(kernel, Product(*others or scalars[:1]))]


@dataclass(frozen=True, eq=False)
class Reduced(Process):
    """A process with `pm.gp`'s notion of noise that is itself a covariance."""

    #: Which of the kernel's terms came from ``sigma=``, and are no part of the function.
    noise_terms: range = range(0)

    def function_kernel(self, theta: Array) -> Kernel | None:
        """Leave out the terms that are noise."""
        parts = Sum(self.unpack(theta).kernel).parts
        return (
            Sum(*(k for i, k in enumerate(parts) if i not in self.noise_terms)) if self.noise_terms else None
        )

    def terms(self, theta: Array) -> dict[str, Kernel]:
        """Return the terms of the function's kernel, named without the numbers that scale them."""
        wholes, shapes = zip(*_unscaled(Sum(*super().terms(theta).values())), strict=True)
        return dict(zip(named_terms(Sum(*shapes)), wholes, strict=True))

    def term_titles(self, theta: Array) -> dict[str, str]:
        """Return the names, since the matrix's columns are ours and not the user's."""
        return {name: name for name in self.terms(theta)}

    def new_likelihood(self, X: Array, theta: Array, u: Array) -> Likelihood | None:
        """Give new rows noise of their own, as `pm.gp` does."""
        likelihood: Any = super().new_likelihood(X, theta, u)
        if likelihood is None or not self.noise_terms:
            return likelihood
        total: Any = self.unpack(theta).kernel
        variance = Sum(*(total.parts[i] for i in self.noise_terms)).diagonal(self.X)[0]
        level = np.allclose(variance, variance[0], 1e-6, 0)
        return likelihood.with_noise(np.sqrt(likelihood.noise**2 + variance[0])) if level else None
