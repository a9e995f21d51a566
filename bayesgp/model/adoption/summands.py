"""Splitting a covariance into our kernels and independent noise, whatever form it is given in."""

from abc import ABC, abstractmethod
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape

from bayesgp import kernels
from bayesgp.kernels.base import Kernel, Leaf
from bayesgp.kernels.combine import Product
from bayesgp.model.adoption.parts import Coefficient, Compiled, Constant
from bayesgp.model.adoption.signs import never_negative, operation
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import evaluate, freeze, gradient, shape_of, unlabelled

#: Our equal of each class, the ratio of our lengthscale to its ``ls``, and its other parameter.
KNOWN: dict[type, tuple[Leaf, float, str | None]] = {
    pm.gp.cov.ExpQuad: (kernels.SE(), 1.0, None),
    pm.gp.cov.Matern52: (kernels.Matern(nu=2.5), 1.0, None),
    pm.gp.cov.Matern32: (kernels.Matern(nu=1.5), 1.0, None),
    pm.gp.cov.Matern12: (kernels.Matern(nu=0.5), 1.0, None),
    pm.gp.cov.Exponential: (kernels.Matern(nu=0.5), 2.0, None),
    pm.gp.cov.RatQuad: (kernels.RationalQuadratic(), 1.0, "alpha"),
    pm.gp.cov.Periodic: (kernels.Periodic(), 2.0, "period"),
}


class Summands(NamedTuple):
    """A sum of kernels and of independent noises."""

    kernels: list[Kernel]
    #: Variances, each one number or one per row.
    noises: list[Any]


class Reader(ABC):
    """Walks a covariance. A subclass says what its nodes are."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model

    @abstractmethod
    def scalar(self, node: Any) -> Any:
        """Return the node's value if that is the same for all pairs of rows, else None."""

    @abstractmethod
    def simple(self, node: Any) -> Summands | None:
        """Translate white noise or a known class."""

    @abstractmethod
    def operands(self, node: Any, operation: str) -> list[Any]:
        """Return what the node joins by "Add" or "Mul"; nothing if it is something else."""

    @abstractmethod
    def opaque(self, node: Any) -> Summands:
        """Compile the node as it is."""

    def read(self, node: Any) -> Summands:
        """Translate as much as is known, which is faster and gives the parameters their roles."""
        if (scalar := self.scalar(node)) is not None:
            return Summands([self._level(scalar)], [])
        if simple := self.simple(node):
            return simple
        if parts := [self.read(part) for part in self.operands(node, "Add")]:
            return Summands([k for p in parts for k in p.kernels], [v for p in parts for v in p.noises])
        return self._product(node) if self.operands(node, "Mul") else self.opaque(node)

    def _factors(self, node: Any) -> list[Any]:
        operands = [] if self.scalar(node) is not None or self.simple(node) else self.operands(node, "Mul")
        return [factor for operand in operands for factor in self._factors(operand)] or [node]

    def _product(self, node: Any) -> Summands:
        factors = [(factor, self.scalar(factor)) for factor in self._factors(node)]
        scalars = [scalar for _, scalar in factors if scalar is not None]
        parts = [self.read(factor) for factor, scalar in factors if scalar is None]
        if len(parts) > 1 and any(part.noises for part in parts):
            return self.opaque(node)
        sums = [reduce(add, part.kernels) for part in parts if part.kernels]
        found = Summands([reduce(mul, sums)] if sums else [], parts[0].noises)
        if not scalars:
            return found
        variance = reduce(mul, scalars)
        level = self._level(variance)
        return Summands([_scaled(k, level) for k in found.kernels], [variance * v for v in found.noises])

    def _level(self, variance: Any) -> Constant | Coefficient:
        """Only a value that cannot be negative is the square of an amplitude."""
        if never_negative(self.model, pt.as_tensor(variance)):
            return Constant(1.0).bind([root(variance)])
        return Coefficient(settled(variance))

    def compile[T: Compiled](self, kind: type[T], K: Variable, inputs: list[Variable]) -> T:
        """Make a kernel of a matrix that depends on `inputs` and on the model's variables."""
        free, K, Q = free_ancestors(self.model, [K]), K.astype("float64"), pt.dmatrix()
        plain = {rv.name: unlabelled(rv) for rv in free}
        return kind(
            {name: shape_of(rv) for name, rv in plain.items()},
            [rv.ravel() if rv.ndim > 1 else rv for rv in plain.values()],
            freeze([*inputs, *free], [K]),
            freeze([Q, *inputs, *free], gradient((Q * K).sum(), free)),
        )


def known_kernel(kind: type, columns: tuple[int, ...], ls: Any, other: Any = None) -> Kernel:
    """Make our equal of one of the `KNOWN` classes."""
    kernel, ratio, name = KNOWN[kind]
    values = {"lengthscale": settled(ls if ratio == 1 else ratio * ls)}
    return kernel._with(columns=columns, **values | ({name: settled(other)} if name else {}))


def _scaled(kernel: Kernel, level: Constant | Coefficient) -> Kernel:
    if isinstance(kernel, Product):
        return Product(_scaled(kernel.parts[0], level), *kernel.parts[1:])
    if isinstance(level, Constant) and getattr(kernel, "amplitude", 1.0) is None:
        return kernel._with(amplitude=level.amplitude)
    return level * kernel


def settled(value: Any) -> Any:
    """Return a scalar or vector: as numbers if nothing random enters it."""
    value = pt.as_tensor(value)
    value = value.ravel() if value.ndim > 1 else value
    return value if pm.pytensorf.rvs_in_graph(value) else np.asarray(evaluate(value), dtype=float)[()]


def root(variance: Any) -> Any:
    """Return the standard deviation of a variance, undoing a square where there is one."""
    variance = pt.as_tensor(variance)
    return settled(
        variance.owner.inputs[0] if operation(variance) == "Sqr" else pt.sqrt(variance.astype("float64"))
    )


def uniform(node: Variable) -> Any:
    """Return the scalar that fills a tensor, or None if its entries may differ."""
    if node.ndim == 0:
        return node
    op = node.owner and node.owner.op
    if isinstance(op, Alloc | DimShuffle | SpecifyShape):
        return uniform(node.owner.inputs[0])
    if all(node.type.broadcastable):
        return node.squeeze()
    if isinstance(op, Elemwise):
        inputs = [uniform(x) for x in node.owner.inputs]
        return None if any(x is None for x in inputs) else op(*inputs)
    return None


def collapsed(vector: Variable) -> Variable:
    """Return one value if all rows share it, else one per row."""
    return vector if (scalar := uniform(vector)) is None else scalar
