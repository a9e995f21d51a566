"""Reading a user's mean or noise, a function or an expression, as a graph of any rows."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesgp._types import Array
from bayesgp.data.training import Training
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.means import UNKNOWN, Affine, Mean
from bayesgp.model.tracing.compiler import free_ancestors, trial_point
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.named_inputs import with_names

#: What PyTensor and NumPy raise for a graph that only fits the training rows.
_MISFITS = (ValueError, TypeError, IndexError, AssertionError, NotImplementedError)


class RowFunction(NamedTuple):
    """One value for each row of the placeholder `X`, in terms of the model's variables."""

    X: Variable
    values: Variable
    #: The arrays in it that were given per training row.
    arrays: tuple[Affine, ...] = ()

    def compiled(self, model: pm.Model, prior: Hyperprior) -> Mean:
        """Return it as a program of the rows and the free parameters."""
        free = [model.rvs_to_values[model[name]] for name in prior.structure.free]
        program = freeze([self.X, *free], model.replace_rvs_by_values([self.values]))
        return Mean(program, prior.structure.u_layout, self.arrays)


def mark_views(expression: Any, X: Any) -> None:
    """Mark the arrays in an expression that are the user's X itself, and so were not computed from it."""
    columns = (
        [np.asarray(cells) for _, cells in X.items()]
        if hasattr(X, "columns") and hasattr(X, "items")
        else [np.asarray(X)]
    )
    for variable in ancestors([expression]):
        if isinstance(variable, Constant) and isinstance(variable.data, np.ndarray):
            variable.tag.is_input = any(np.shares_memory(variable.data, column) for column in columns)


def read_function(
    model: pm.Model, data: Training, name: str, function: Any, expression: Any, inputs: Any
) -> RowFunction | None:
    """Return the mean, or the slot of that `name`, at any rows, or None if it is unknown at new ones.

    `expression` is its value on the training rows. `function` made that from X, if the user gave a function,
    and `inputs` is X in the model's graph, if it is there.
    """
    X, new = data.X, pt.tensor(shape=(None, data.X.shape[1]), dtype="float64")
    point = trial_point(model, free_ancestors(model, [expression]))

    def from_function() -> RowFunction:
        values = pt.as_tensor(function(with_names(new, data.encoder)))
        # After pm.do or a copy, the function still holds the variables of the first model.
        if any(v.name in model.named_vars and model[v.name] is not v for v in ancestors([values])):
            raise ValueError(UNKNOWN)
        return RowFunction(new, values)

    def from_graph() -> RowFunction:
        return _on_new_rows(new, expression, inputs, X, point)

    def reproduces(found: RowFunction, X: Array) -> bool:
        """Whether rows get their values whichever rows are beside them."""
        run = freeze([new, *point], [found.values])
        rows = np.random.default_rng(0).permutation(len(X))[: min(len(X) - 1, 50)]
        tolerance = 1e-8 * np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
        # Each row alone too, because a sample often has the minimum, maximum or median of the whole.
        return all(
            np.allclose(run(X[some], *point.values())[0], expected[some], 0, tolerance, equal_nan=True)
            for some in (rows, *rows[:, None])
        )

    with np.errstate(all="ignore"):
        expected = np.broadcast_to(freeze(list(point), [expression])(*point.values())[0], len(X))
        for read, given in ((from_function, function), (from_graph, inputs)):
            with suppress(*_MISFITS):
                if given is not None and reproduces(found := read(), X):
                    break
        else:
            return None
        with suppress(*_MISFITS):
            if not data.encoder.coded.any() or reproduces(found, data.encoder.indicators(X)):
                return found
    if function is not None:
        raise ValueError(
            f"The {name} function reads the column of a Group, whose codes are no quantities. Pick the other "
            "columns, as in X['dose'] or X[:, 1:]."
        )
    return None


def _on_new_rows(
    new: Variable, expression: Any, inputs: Any, X: Array, point: dict[Variable, Array]
) -> RowFunction:
    """Rebuild the part of the graph that runs along the rows; sums over the training rows stay."""
    tensors = [v for v in ancestors([expression], blockers=point) if isinstance(v.type, pt.TensorType)]
    present = dict(zip(tensors, freeze(list(point), tensors)(*point.values()), strict=True))
    sources, arrays = set(ancestors([inputs])), []

    def from_data(numbers: Array, exact: bool) -> Any:
        if numbers.dtype == bool and numbers.all() == numbers.any():
            # A condition such as x > 0 that held on every training row need not hold on new ones.
            raise ValueError(UNKNOWN)
        axis = numbers.shape.index(len(X))
        arrays.append(array := Affine.through(X, np.moveaxis(numbers, axis, 0).astype(float), exact))
        return pt.moveaxis(array.extend(new), 0, axis)

    def resized(shape: Sequence[int]) -> list[Any]:
        return [new.shape[0] if size == len(X) else size for size in shape]

    @cache
    def rebuilt(variable: Any) -> Any:
        numbers = np.asarray(present.get(variable))
        if len(X) not in numbers.shape or variable in point:
            return variable
        if not variable.owner or variable in sources:
            return from_data(numbers, variable in sources or getattr(variable.tag, "is_input", False))
        op, (first, *others) = variable.owner.op, variable.owner.inputs
        if isinstance(op, SpecifyShape):
            return rebuilt(first)
        if isinstance(op, Alloc | Reshape):
            return (pt.broadcast_to if isinstance(op, Alloc) else pt.reshape)(
                rebuilt(first), resized(numbers.shape)
            )
        if isinstance(op, AdvancedSubtensor) and len(others) == 1 and not others[0].owner and first.ndim == 1:
            # An effect per group is known where X tells the groups apart.
            return from_data(np.eye(len(present[first]))[present[others[0]]], exact=True) @ first
        parts = [rebuilt(part) for part in variable.owner.inputs]
        return op.make_node(*parts).outputs[variable.index]

    return RowFunction(new, rebuilt(expression), tuple(arrays))
