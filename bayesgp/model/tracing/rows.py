"""Rebuilding a graph over the training rows as one over any rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesgp._types import Array
from bayesgp.model.numeric.program import Frozen
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.signs import operation

#: For each axis of a tensor, the matrix along whose rows it runs, or None. A covariance has two.
type Axes = tuple[Variable | None, ...]
#: What PyTensor and NumPy raise for a graph that only fits the training rows.
MISFITS = (ValueError, TypeError, IndexError, AssertionError, NotImplementedError)


class Trial:
    """The values of a model's tensors at one `point` of its variables, which show their shapes."""

    def __init__(self, point: dict[Variable, Array]) -> None:
        self.point, self._values = point, dict(point)
        self._programs: dict[Any, Frozen] = {}

    def __call__(self, variable: Variable) -> np.ndarray:
        """Return a tensor's value. Those behind it are worked out with it, as they will be asked for."""
        if not isinstance(variable.type, pt.TensorType):
            return np.zeros(())
        if variable not in self._values:
            behind = ancestors([variable], blockers=self.point)
            new = [v for v in behind if isinstance(v.type, pt.TensorType) and v not in self._values]
            self._values |= zip(new, self.run(new), strict=True)
        return self._values[variable]

    def run(self, outputs: Sequence[Variable], given: dict[Variable, Any] | None = None) -> list[Array]:
        """Evaluate tensors that also depend on the `given` placeholders."""
        inputs = self.point | (given or {})
        if (key := (*outputs, *inputs)) not in self._programs:
            self._programs[key] = freeze(list(inputs), outputs, tuned=False)
        with np.errstate(all="ignore"):
            return list(map(np.asarray, self._programs[key](*inputs.values())))


class Rows(ABC):
    """Follows the rows down a graph, from its output to the data. A subclass says what stands for that.

    Whatever does not run along the rows stays as it is, so a sum over the training rows keeps its value.
    """

    def __init__(self, trial: Trial, count: int) -> None:
        self.trial, self.count = trial, count
        self._rebuilt: dict[tuple[Variable, Axes], Variable] = {}

    @abstractmethod
    def special(self, variable: Variable, axes: Axes) -> Variable | None:
        """Return what stands for a tensor that is not to be followed further; None for any other."""

    def rebuild(self, variable: Variable, *axes: Variable | None) -> Variable:
        """Return the tensor with these `axes` along other rows."""
        if all(axis is None for axis in axes):
            return variable
        if (variable, axes) not in self._rebuilt:
            found = self.special(variable, axes)
            self._rebuilt[variable, axes] = self._follow(variable, axes) if found is None else found
        return self._rebuilt[variable, axes]

    def _follow(self, variable: Variable, axes: Axes) -> Variable:
        node, sizes = variable.owner, self.trial(variable).shape
        shape = [size if X is None else X.shape[0] for size, X in zip(sizes, axes, strict=True)]
        if operation(variable) in ("Eye", "AllocDiag"):
            # Two sets of rows share no white noise.
            return pt.zeros(shape, variable.dtype)
        first, *rest = (self.rebuild(x, *self._axes_of(variable, axes, i)) for i, x in enumerate(node.inputs))
        # Whole numbers are carried as floats, so that a curve or a slope along them has no steps.
        if operation(variable) in ("AND", "OR", "XOR", "Invert"):
            first, *rest = map(_as_typed, (first, *rest), node.inputs)
        elif not isinstance(getattr(node.op, "core_op", node.op), Elemwise | Dot | Join):
            rest = list(map(_as_typed, rest, node.inputs[1:]))
        if isinstance(node.op, SpecifyShape):
            return first
        if isinstance(node.op, Alloc | Reshape):
            return (pt.broadcast_to if isinstance(node.op, Alloc) else pt.reshape)(first, shape)
        return node.op.make_node(first, *rest).outputs[variable.index]

    def _axes_of(self, variable: Variable, axes: Axes, position: int) -> Axes:
        """Return the axes of one input of the Op that makes a tensor."""
        op, inputs = variable.owner.op, variable.owner.inputs
        shape = self.trial(inputs[position]).shape
        found: dict[Any, Variable | None]
        if isinstance(op, DimShuffle):
            found = dict(zip(op.new_order, axes, strict=True))
        elif isinstance(op, CAReduce):
            found = dict(zip([i for i in range(len(shape)) if i not in op.axis], axes, strict=True))
        elif isinstance(getattr(op, "core_op", op), Dot):
            found = dict(enumerate(axes)) | {len(shape) - 1 - position: None}
        elif (position == 0 and self.indexes(variable)) or (position and isinstance(op, Alloc | Reshape)):
            found = {}
        elif isinstance(op, Elemwise) or (len(shape) == len(axes) and not isinstance(op, Reshape)):
            found = dict(enumerate(axes))
        else:
            # Of any other Op, only the lengths tell.
            long = [i for i, size in enumerate(shape) if size == self.count]
            found = dict(zip(long, (X for X in axes if X is not None), strict=False))
        return tuple(found.get(i) if size == self.count else None for i, size in enumerate(shape))

    def indexes(self, variable: Variable) -> bool:
        """Whether the tensor picks an entry for each row, as ``offset[group]`` does."""
        node = variable.owner
        picks = node is not None and isinstance(node.op, AdvancedSubtensor)
        return picks and any(self.count in self.trial(index).shape for index in node.inputs[1:])


def _as_typed(rebuilt: Variable, original: Variable) -> Variable:
    return rebuilt if rebuilt is original else rebuilt.astype(original.dtype)


def some_rows(count: int) -> list[np.ndarray]:
    """Return sets of rows, each of which must get its own values from a function of rows alone.

    Single rows are among them, because a sample often has the minimum, maximum or median of the whole.
    """
    rows = np.random.default_rng(0).permutation(count)[: min(count - 1, 50)]
    return [rows, *rows[:, None]]


def agree(found: Array, expected: Array, scale: Array) -> bool:
    """Whether values are the same up to rounding, which under a square root leaves half the digits."""
    tolerance = 1e-7 * np.abs(scale[np.isfinite(scale)]).max(initial=0.0)
    return np.allclose(found, expected, 0, tolerance, equal_nan=True)
