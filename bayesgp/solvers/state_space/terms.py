"""Reading a kernel as a sum of products, each of them features times independent copies of one process."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, product
from math import comb, prod
from typing import Any, NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.kernels import SE, Group, Matern, Periodic, Polynomial
from bayesgp.kernels.base import Kernel
from bayesgp.kernels.combine import Product, Sum
from bayesgp.kernels.coregion import Coregion
from bayesgp.kernels.features import Features
from bayesgp.solvers.state_space import features, markov

# Routh's table is accurate to this smoothness, beyond which a Matérn is as good as a squared exponential.
_SMOOTHEST = 10.5
# A kernel with this lengthscale is a constant, in any number of inputs.
_ENDLESS = 1e100


class Unsuited(ValueError):
    """The kernel is no state-space model."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The state-space solver {reason}. Use solver='auto'.")


class Factor(NamedTuple):
    """One kernel of a product."""

    #: Its place among the whole kernel's leaves.
    place: int
    leaf: Any
    design: Callable[[Any, Array], features.Design]
    #: The number of its features.
    size: int = 1
    #: Its smoothness, if it is a Markov process.
    nu: float | None = None


class Term(NamedTuple):
    """A product of kernels."""

    factors: list[Factor]
    #: Whether it begins anew in each series.
    restarts: bool

    @property
    def moving(self) -> list[Factor]:
        """The factors that are Markov processes."""
        return [factor for factor in self.factors if factor.nu]

    @property
    def states(self) -> int:
        """The number of its states."""
        return prod(markov.order(f.nu) if f.nu else f.size for f in self.factors)


class Terms(NamedTuple):
    """A kernel's terms, and the columns by which the rows must be sorted for them."""

    parts: list[Term]
    #: The columns whose levels are independent series.
    series: tuple[int, ...]
    #: The ordered input, unless nothing moves.
    time: tuple[int, ...]

    @property
    def states(self) -> int:
        """The number of all states."""
        return sum(term.states for term in self.parts)

    @property
    def error(self) -> float:
        """The most by which a squared exponential's covariance is off, as a share of its variance."""
        return markov.SE_ERROR * any(f.nu == np.inf for term in self.parts for f in term.factors)

    def states_of(self, part: Kernel) -> Array:
        """Mark the states of a kernel that has some of these terms."""
        own = [_signature([factor.leaf for factor in term.factors]) for term in self.parts]
        leaves = ([leaf for _, leaf in each] for each in _products(part, count()))
        wanted = Counter(_signature(each) for each in leaves if all(getattr(k, "amplitude", 1) for k in each))
        if wanted - Counter(own):
            raise Unsuited(f"predicts only terms of its own kernel, which {part!r} is not")
        marks = [own[: i + 1].count(signature) <= wanted[signature] for i, signature in enumerate(own)]
        return np.repeat(marks, [term.states for term in self.parts])


def read_terms(kernel: Kernel, X: Array) -> Terms:
    """Multiply out a kernel on these rows, or raise `Unsuited`."""
    products = [[_factor(*each, X.shape[1]) for each in factors] for factors in _products(kernel, count())]
    time = {factor.leaf.columns or (0,) for factors in products for factor in factors if factor.nu}
    if len(time) > 1:
        raise Unsuited("needs all Matérn and squared exponential terms to be of the same one input")

    def groups(factors: list[Factor]) -> set[tuple[int, ...]]:
        return {factor.leaf.columns or () for factor in factors if type(factor.leaf) is Group}

    # Rows can be taken one series after another only if nothing that moves is shared between series.
    sizes = {c: features.codes(X[:, c]).max() + 1 for c in kernel.levels}
    moving = [groups(factors) for factors in products if any(factor.nu for factor in factors)]
    series = max(sorted(set(sizes).intersection(*moving)), key=lambda columns: sizes[columns], default=())

    def placed(factor: Factor) -> Factor:
        if type(factor.leaf) is not Group or factor.leaf.columns == series:
            return factor
        return factor._replace(design=features.levels, size=int(sizes[factor.leaf.columns or ()]))

    parts = [Term([*map(placed, factors)], series in groups(factors)) for factors in products]
    return Terms(parts, series, next(iter(time), ()))


def _products(kernel: Kernel, places: Iterator[int]) -> list[list[tuple[int, Any]]]:
    if not isinstance(kernel, Sum | Product):
        return [[(next(places), kernel)]]
    parts = [_products(part, places) for part in kernel.parts]
    if isinstance(kernel, Sum):
        return [factors for part in parts for factors in part]
    return [[factor for factors in chosen for factor in factors] for chosen in product(*parts)]


def _factor(place: int, leaf: Any, width: int) -> Factor:
    # Exact types, because a subclass may compute anything.
    kind, inputs = type(leaf), len(getattr(leaf, "columns", None) or range(width))
    if isinstance(leaf, Features):
        return Factor(place, leaf, Features.design, leaf.size)
    if kind is Coregion:
        return Factor(place, leaf, features.outputs, round(np.size(leaf.correlation) ** 0.5))
    if kind is Polynomial:
        return Factor(place, leaf, features.monomials, comb(inputs + leaf.degree, inputs))
    if kind is Group or (kind is SE and np.min(leaf.lengthscale) >= _ENDLESS):
        return Factor(place, leaf, features.amplitude)
    if kind not in (Matern, SE, Periodic):
        raise Unsuited(f"takes Matern, SE, Periodic, Polynomial, Group and Coregion, not {kind.__name__}")
    if inputs > 1:
        raise Unsuited(f"needs a {kind.__name__} to have one input, not {inputs}; choose it with columns=")
    if kind is Periodic:
        return Factor(place, leaf, features.harmonics, 2 * features.count_harmonics(leaf) + 1)
    if kind is Matern and (leaf.nu % 1 != 0.5 or leaf.nu > _SMOOTHEST):
        raise Unsuited(f"needs a Matérn's nu to be fixed at one of 0.5, 1.5, 2.5, …, {_SMOOTHEST}")
    return Factor(place, leaf, features.amplitude, nu=float(getattr(leaf, "nu", np.inf)))


def _signature(leaves: list[Any]) -> tuple[Any, ...]:
    """Identify a product by its values, since each binding of a kernel makes new objects."""
    return tuple(
        (
            type(leaf),
            leaf.label,
            getattr(leaf, "nu", 0),
            *((s.columns, *np.ravel(s.value)) for s in leaf.slots()),
        )
        for leaf in leaves
    )
