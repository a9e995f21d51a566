"""Splitting the graph of a covariance matrix into our kernels and independent noise."""

from contextlib import suppress
from functools import cache, reduce
from itertools import product
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, basic, graph_replace
from pytensor.graph.basic import Variable

from bayesgp import kernels
from bayesgp.kernels.base import Kernel, Leaf
from bayesgp.kernels.combine import Product
from bayesgp.model.numeric.reduced import Coefficient, Compiled, Constant
from bayesgp.model.reduction.inputs import InputRows
from bayesgp.model.reduction.weights import slots_of
from bayesgp.model.tracing.linker import evaluate, freeze, gradient
from bayesgp.model.tracing.rows import MISFITS, agree, some_rows
from bayesgp.model.tracing.signs import collapsed, is_square, never_negative, operation, settled, uniform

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


class CovarianceReader:
    """Translates as much as is known, which is faster and gives the parameters their roles.

    A class of `pm.gp.cov` is recognized by the graph that the installed PyMC builds for it.
    """

    def __init__(self, model: pm.Model, rows: InputRows) -> None:
        self.model, self.rows = model, rows

    def read(self, node: Variable) -> Summands:
        """Read a matrix over the rows."""
        if (scalar := uniform(node)) is not None:
            return Summands([self._level(scalar)], [])
        if simple := self._simple(node):
            return simple
        if not self._holds_known(node):
            return self._product(node) if operation(node) == "Mul" else self._compiled(node)
        if operation(node) == "Add":
            parts = [self.read(part) for part in node.owner.inputs]
            return Summands([k for p in parts for k in p.kernels], [v for p in parts for v in p.noises])
        return self._product(node) if operation(node) == "Mul" else self.read(node.owner.inputs[0])

    def _holds_known(self, node: Variable) -> bool:
        """Whether splitting its sums and products would reach a known class or white noise."""
        splits = operation(node) in ("Add", "Mul", "ViewOp") and uniform(node) is None
        return splits and any(self._simple(part) or self._holds_known(part) for part in node.owner.inputs)

    def _simple(self, node: Variable) -> Summands | None:
        """Translate a diagonal matrix, or a known class on some columns of the inputs."""
        if operation(node) == "AllocDiag" and node.owner.op.offset == 0:
            return Summands([], [collapsed(node.owner.inputs[0])])
        if operation(node) == "Eye" and evaluate(node.owner.inputs[2]) == 0:
            return Summands([], [pt.constant(1.0, dtype="float64")])
        if uniform(node) is not None or node.ndim != 2:
            return None
        if (
            isinstance(node, basic.Constant)
            and len(node.data) == len(node.data.T)
            and np.array_equal(node.data, np.diag(np.diagonal(node.data)))
        ):
            variances = np.diagonal(node.data)
            return Summands([], [pt.constant(variances if np.ptp(variances) else variances[0])])
        for kind, template, holes in _templates():
            found: dict[Variable, Variable] = {}
            if _match(template, node, holes, found) and (columns := self._columns(found[holes[0]])):
                return Summands([_known_kernel(kind, columns, *(found[hole] for hole in holes[1:]))], [])
        return None

    def _columns(self, X: Variable) -> tuple[int, ...]:
        """Return which columns of the inputs a matrix holds; none if it is computed from them."""
        if pm.pytensorf.rvs_in_graph(X):
            return ()
        inputs = self.rows.inputs
        with suppress(*MISFITS):
            rebuilt = self.rows.rebuild(X, inputs.X, None)
            numbers = np.arange(inputs.matrix.shape[1], dtype=float)
            probes = np.vstack([numbers, -1e6 - numbers, 1e6 + numbers, inputs.matrix])
            found = self.rows.trial.run([rebuilt], {inputs.X: probes})[0]
            columns = np.nan_to_num(found[0], posinf=0, neginf=0).astype(int)
            same = np.array_equal(found, probes[:, columns])
            if same and np.array_equal(found[3:], self.rows.trial(X)[self.rows.picks]):
                return tuple(columns.tolist())
        return ()

    def _factors(self, node: Variable) -> list[Variable]:
        split = operation(node) == "Mul" and uniform(node) is None and not self._simple(node)
        return [factor for part in node.owner.inputs for factor in self._factors(part)] if split else [node]

    def _product(self, node: Variable) -> Summands:
        factors = [(factor, uniform(factor)) for factor in self._factors(node)]
        scalars = [scalar for _, scalar in factors if scalar is not None]
        matrices = [factor for factor, scalar in factors if scalar is None]
        known = [factor for factor in matrices if self._simple(factor) or self._holds_known(factor)]
        # The others are compiled as one, since a factor such as s(a) in s(a) s(b) is no covariance alone.
        others = [factor for factor in matrices if factor not in known]
        parts = [*map(self.read, known), *([self._compiled(reduce(mul, others))] if others else [])]
        if len(parts) > 1 and any(part.noises for part in parts):
            return self._compiled(node)
        sums = [reduce(add, part.kernels) for part in parts if part.kernels]
        found = Summands([reduce(mul, sums)] if sums else [], parts[0].noises)
        return self.scaled(found, reduce(mul, scalars)) if scalars else found

    def scaled(self, summands: Summands, variance: Variable) -> Summands:
        """Multiply by a scalar."""
        level = self._level(variance)
        return Summands(
            [_scaled(k, level) for k in summands.kernels], [variance * v for v in summands.noises]
        )

    def _level(self, variance: Any) -> Constant | Coefficient:
        """Only a value that cannot be negative is the square of an amplitude."""
        if never_negative(self.model, pt.as_tensor(variance)):
            return Constant(1.0).bind([root(variance)])
        return Coefficient(settled(variance))

    def _compiled(self, node: Variable) -> Summands:
        """Compile the covariance between two sets of rows. White noise is what that lacks on the diagonal."""
        rows, (A, B) = self.rows, (pt.dmatrix(), pt.dmatrix())
        node = node + pt.zeros((rows.count, rows.count), "float64") if 1 in rows.trial(node).shape else node
        expected, picks = rows.trial(node), rows.picks
        with suppress(*MISFITS):
            K = rows.rebuild(node, A, B)
            matrix, (others, *sets) = rows.inputs.matrix, some_rows(len(picks))
            blocks = (
                (some, rows.trial.run([K], {A: matrix[some], B: matrix[others]})[0])
                for some in (others, *sets)
            )
            whites = []
            for some, found in blocks:
                own, wanted = (
                    picks[some][:, None] == picks[others],
                    expected[np.ix_(picks[some], picks[others])],
                )
                if not agree(found[~own], wanted[~own], expected):
                    raise ValueError("It is no function of two rows alone.")
                whites.append(not agree(found[own], wanted[own], expected))
            if not any(whites):
                return Summands([self._compile(K, A, B)], [])
            if rows.index is None:
                cross = graph_replace(K, dict.fromkeys((A, B), pt.constant(matrix)), strict=False)
                return Summands([self._compile(K, A, B)], [pt.diagonal(node - cross)])
        why = "its covariance of two rows depends on other rows too"
        return Summands([self._compile(rows.by_number(node, (A, B), why), A, B)], [])

    def _compile(self, K: Variable, A: Variable, B: Variable) -> Compiled:
        K, Q = K.astype("float64"), pt.dmatrix()
        free = [
            rv for rv in self.rows.trial.point if rv in set(ancestors([K], blockers=self.rows.trial.point))
        ]
        backward = freeze([Q, A, B, *free], gradient((Q * K).sum(), free))
        name = "linear" if operation(K) == "Dot" else "covariance"
        return Compiled(name, *slots_of(free), freeze([A, B, *free], [K]), backward)


def _known_kernel(kind: type, columns: tuple[int, ...], ls: Any, other: Any = None) -> Kernel:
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


def root(variance: Any) -> Any:
    """Return the standard deviation of a variance, undoing a square where there is one."""
    variance = pt.as_tensor(variance)
    return settled(variance.owner.inputs[0] if is_square(variance) else pt.sqrt(variance.astype("float64")))


@cache
def _templates() -> list[tuple[type, Variable, list[Variable]]]:
    """Build each known class on placeholders for its inputs, its ``ls`` and its other parameter."""
    templates = []
    for kind, (_, _, other) in KNOWN.items():
        for parameters in product((pt.dscalar, pt.dvector), repeat=2 if other else 1):
            holes = [pt.dmatrix(), *(make() for make in parameters)]
            covariance = kind(1, **dict(zip(("ls", other or ""), holes[1:], strict=False)))
            covariance._slice = lambda X, Xs=None: (X, Xs)
            templates.append((kind, covariance.full(holes[0]), holes))
    return templates


def _match(
    template: Variable, node: Variable, holes: list[Variable], found: dict[Variable, Variable]
) -> bool:
    if template in found:
        return found[template] is node or (isinstance(node, basic.Constant) and node.equals(found[template]))
    found[template] = node
    if template in holes:
        return template.ndim == node.ndim
    if isinstance(template, basic.Constant):
        return isinstance(node, basic.Constant) and np.array_equal(template.data, node.data)
    if (
        not node.owner
        or node.owner.op != template.owner.op
        or len(node.owner.inputs) != len(template.owner.inputs)
    ):
        return False
    return all(
        _match(a, b, holes, found) for a, b in zip(template.owner.inputs, node.owner.inputs, strict=True)
    )
