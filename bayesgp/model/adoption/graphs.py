"""Reading a covariance from the likelihood's graph, all that a model keeps of its `pm.gp` objects."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable

from bayesgp._types import Array
from bayesgp.model.adoption.parts import Tabulated
from bayesgp.model.adoption.signs import operation
from bayesgp.model.adoption.summands import KNOWN, Reader, Summands, collapsed, known_kernel, uniform
from bayesgp.model.marginal import fixed_value


class GraphReader(Reader):
    """Recognizes the known classes by the graphs that the installed PyMC builds for them."""

    def __init__(self, model: pm.Model, rows: int) -> None:
        super().__init__(model)
        self._rows, self._tabulated = rows, False
        self._columns: list[Array] = []

    def inputs(self) -> dict[str, Array]:
        """Return the columns that the kernels read so far use."""
        columns = {f"kernel_input_{j}": column for j, column in enumerate(self._columns)}
        numbers = {"row_number": np.arange(self._rows, dtype=float)}
        return columns | (numbers if self._tabulated or not columns else {})

    def scalar(self, node: Variable) -> Any:
        """Return the value that fills the matrix, if there is one."""
        return uniform(node)

    def simple(self, node: Variable) -> Summands | None:
        """Translate a diagonal matrix or a known class."""
        if operation(node) == "AllocDiag" and node.owner.op.offset == 0:
            return Summands([], [collapsed(node.owner.inputs[0])])
        if operation(node) == "Eye" and fixed_value(node.owner.inputs[2], "The diagonal") == 0:
            return Summands([], [pt.constant(1.0, dtype="float64")])
        for kind, template, holes in _templates():
            found: dict[Variable, Variable] = {}
            if _match(template, node, holes, found) and not pm.pytensorf.rvs_in_graph(found[holes[0]]):
                columns = tuple(self._place(fixed_value(found[holes[0]], "X")))
                return Summands([known_kernel(kind, columns, *(found[hole] for hole in holes[1:]))], [])
        return None

    def _place(self, X: Array) -> Iterator[int]:
        """Find each column among those seen, or add it. One kernel's equal columns stay apart."""
        free = list(range(len(self._columns)))
        for column in X.T:
            same = next((j for j in free if np.array_equal(self._columns[j], column)), None)
            if same is None:
                self._columns.append(column)
            else:
                free.remove(same)
            yield len(self._columns) - 1 if same is None else same

    def operands(self, node: Variable, name: str) -> list[Variable]:
        """Return the parts of a sum or a product."""
        return node.owner.inputs if operation(node) == name else []

    def opaque(self, node: Variable) -> Summands:
        """Compile the matrix over the training rows."""
        self._tabulated = True
        return Summands([self.compile(Tabulated, node + pt.zeros((self._rows, self._rows)), [])], [])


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
        return found[template] is node or (isinstance(node, Constant) and node.equals(found[template]))
    found[template] = node
    if template in holes:
        return template.ndim == node.ndim
    if isinstance(template, Constant):
        return isinstance(node, Constant) and np.array_equal(template.data, node.data)
    if (
        not node.owner
        or node.owner.op != template.owner.op
        or len(node.owner.inputs) != len(template.owner.inputs)
    ):
        return False
    return all(
        _match(a, b, holes, found) for a, b in zip(template.owner.inputs, node.owner.inputs, strict=True)
    )
