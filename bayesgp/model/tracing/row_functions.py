"""Reading a user's mean, a function or an expression, as a program for new rows."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Hyperprior, split
from bayesgp.model.numeric.means import UNKNOWN, Affine, Mean
from bayesgp.model.numeric.process import Process
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.named_inputs import with_names

#: What PyTensor and NumPy raise for a graph that only fits the training rows.
_MISFITS = (ValueError, TypeError, IndexError, AssertionError, NotImplementedError)


def read_gp_mean(model: pm.Model, function: Any, prior: Hyperprior, X: Array) -> Mean | None:
    """Return a `pm.gp` mean at new rows, or None if a row's mean depends on the rows beside it."""
    mean, u = _compile(model, function, prior, X.shape[1]), _generic_point(prior)
    with np.errstate(all="ignore"):
        return mean if _gives(mean, X, u, mean(X, u)) else None


def _generic_point(prior: Hyperprior) -> Array:
    """Return a point where no term vanishes, as many do at the initial one."""
    return prior.initial + 0.3 + 0.2 * np.cos(np.arange(len(prior.initial)))


def _gives(mean: Mean, X: Array, u: Array, expected: Array) -> bool:
    """Whether rows get their expected values whichever rows are beside them."""
    rows = np.random.default_rng(0).permutation(len(X))[: min(len(X) - 1, 50)]
    tolerance = 1e-8 * np.abs(expected[np.isfinite(expected)]).max(initial=0.0)
    # Each row alone too, because a sample often has the minimum, maximum or median of the whole.
    return all(
        np.allclose(mean(X[some], u), expected[some], 0, tolerance, equal_nan=True)
        for some in (rows, *rows[:, None])
    )


def _compile(model: pm.Model, function: Any, prior: Hyperprior, width: int) -> Mean:
    """Compile a user's function from inputs to means, for prediction."""
    X = pt.tensor(shape=(None, width))
    means = model.replace_rvs_by_values([pt.as_tensor(function(X))])
    return Mean(freeze([X, *_values(model, prior)], means), prior.structure.u_layout)


def read_function(
    model: pm.Model,
    process: Process,
    prior: Hyperprior,
    name: str,
    function: Any,
    expression: Any,
    inputs: Any,
) -> Mean | None:
    """Return the mean, or the slot of that `name`, at new rows, or None if it is unknown there.

    `expression` is the mean on the training rows, `inputs` is X in the model's graph, and `function` made
    the one from the other, if the user gave a function.
    """
    X, encoder, u = process.data.X, process.data.encoder, _generic_point(prior)

    def from_function() -> Mean:
        def named(X: Any) -> Any:
            means = pt.as_tensor(function(with_names(X, encoder)))
            # After pm.do or a copy, the function still holds the variables of the first model.
            if any(v.name in model.named_vars and model[v.name] is not v for v in ancestors([means])):
                raise ValueError(UNKNOWN)
            return means

        return _compile(model, named, prior, X.shape[1])

    def from_graph() -> Mean:
        return _on_new_rows(model, prior, expression, inputs, X, u)

    with np.errstate(all="ignore"):
        expected = np.broadcast_to(process.values(prior.theta(u))[process.places[name]], len(X))
        for read in (from_graph,) if function is None else (from_function, from_graph):
            with suppress(*_MISFITS):
                if _gives(mean := read(), X, u, expected):
                    break
        else:
            return None
        with suppress(*_MISFITS):
            if not encoder.coded.any() or _gives(mean, encoder.indicators(X), u, expected):
                return mean
    if function is not None:
        raise ValueError(
            f"The {name} function reads the column of a Group, whose codes are no quantities. Pick the other "
            "columns, as in X['dose'] or X[:, 1:]."
        )
    return None


def _values(model: pm.Model, prior: Hyperprior) -> list[Variable]:
    return [model.rvs_to_values[model[name]] for name in prior.structure.free]


def _on_new_rows(
    model: pm.Model, prior: Hyperprior, expression: Any, inputs: Any, X: Array, u: Array
) -> Mean:
    """Rebuild the part of the graph that runs along the rows; sums over the training rows stay."""
    values, layout = _values(model, prior), prior.structure.u_layout
    expression, inputs = model.replace_rvs_by_values([expression, inputs])
    tensors = [v for v in ancestors([expression]) if isinstance(v.type, pt.TensorType)]
    present = dict(zip(tensors, freeze(values, tensors)(*split(u, layout)), strict=True))
    sources, new = set(ancestors([inputs])), pt.tensor(shape=(None, X.shape[1]))
    per_row: dict[Variable, Affine] = {}

    def from_data(numbers: Array) -> Any:
        if np.array_equal(numbers, X):
            return new
        if numbers.dtype == bool and numbers.all() == numbers.any():
            # A condition such as x > 0 that held on every training row need not hold on new ones.
            raise ValueError(UNKNOWN)
        axis = numbers.shape.index(len(X))
        moved = np.moveaxis(numbers, axis, 0).astype(float)
        stand_in = pt.tensor(shape=(None, *moved.shape[1:]))
        per_row[stand_in] = Affine.through(X, moved)
        return pt.moveaxis(stand_in, 0, axis)

    def resized(shape: Sequence[int]) -> list[Any]:
        return [new.shape[0] if size == len(X) else size for size in shape]

    @cache
    def rebuilt(variable: Any) -> Any:
        numbers = np.asarray(present.get(variable))
        if len(X) not in numbers.shape or variable in values:
            return variable
        if not variable.owner or variable in sources:
            return from_data(numbers)
        op, (first, *others) = variable.owner.op, variable.owner.inputs
        if isinstance(op, SpecifyShape):
            return rebuilt(first)
        if isinstance(op, Alloc | Reshape):
            return (pt.broadcast_to if isinstance(op, Alloc) else pt.reshape)(
                rebuilt(first), resized(numbers.shape)
            )
        if isinstance(op, AdvancedSubtensor) and len(others) == 1 and not others[0].owner and first.ndim == 1:
            # An effect per group is known where X tells the groups apart.
            return from_data(np.eye(len(present[first]))[present[others[0]]]) @ first
        parts = [rebuilt(part) for part in variable.owner.inputs]
        return op.make_node(*parts).outputs[variable.index]

    means = rebuilt(expression)
    return Mean(freeze([new, *per_row, *values], [means]), layout, tuple(per_row.values()))
