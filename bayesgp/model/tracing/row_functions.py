"""Reading a user's mean or noise, a function or an expression, as a graph of any rows."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant, Variable

from bayesgp._types import Array
from bayesgp.data.training import Training
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.means import UNKNOWN, Affine, Mean
from bayesgp.model.tracing.compiler import free_ancestors, trial_point
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.named_inputs import with_names
from bayesgp.model.tracing.rows import MISFITS, Axes, Rows, Trial, agree, some_rows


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
    and `inputs` is X in the model's graph.
    """
    X, new = data.X, pt.tensor(shape=(None, data.X.shape[1]), dtype="float64")
    trial = Trial(trial_point(model, free_ancestors(model, [expression])))

    def from_function() -> RowFunction:
        values = pt.as_tensor(function(with_names(new, data.encoder)))
        # After pm.do or a copy, the function still holds the variables of the first model.
        if any(v.name in model.named_vars and model[v.name] is not v for v in ancestors([values])):
            raise ValueError(UNKNOWN)
        return RowFunction(new, values)

    def from_graph() -> RowFunction:
        rows = _TableRows(trial, X, inputs)
        return RowFunction(new, rows.rebuild(expression, new), tuple(rows.arrays))

    def reproduces(found: RowFunction, X: Array) -> bool:
        """Whether rows get their values whichever rows are beside them."""
        run = freeze([new, *trial.point], [found.values], tuned=False)
        return all(
            agree(run(X[some], *trial.point.values())[0], expected[some], expected)
            for some in some_rows(len(X))
        )

    with np.errstate(all="ignore"):
        expected = np.broadcast_to(trial(expression), len(X))
        for read, given in ((from_function, function), (from_graph, inputs)):
            with suppress(*MISFITS):
                if given is not None and reproduces(found := read(), X):
                    break
        else:
            return None
        with suppress(*MISFITS):
            if not data.encoder.coded.any() or reproduces(found, data.encoder.indicators(X)):
                return found
    if function is not None:
        raise ValueError(
            f"The {name} function reads the column of a Group, whose codes are no quantities. Pick the other "
            "columns, as in X['dose'] or X[:, 1:]."
        )
    return None


class _TableRows(Rows):
    """Rebuilds a mean as a function of the table X, of which each array in it must be an affine function."""

    def __init__(self, trial: Trial, X: Array, inputs: Variable) -> None:
        super().__init__(trial, len(X))
        self._X, self._sources, self.arrays = X, set(ancestors([inputs])), list[Affine]()

    def special(self, variable: Any, axes: Axes) -> Variable | None:
        (axis, new), *more = ((i, X) for i, X in enumerate(axes) if X is not None)
        if more or variable in self.trial.point:
            raise ValueError(UNKNOWN)
        if not variable.owner or variable in self._sources:
            whole = self._X.shape[1] > 1 and np.array_equal(self.trial(variable), self._X)
            exact = whole or variable in self._sources or getattr(variable.tag, "is_input", False)
            return pt.moveaxis(
                self._extended(np.moveaxis(self.trial(variable), axis, 0), new, exact), 0, axis
            )
        if self.indexes(variable):
            entries, index, *more = variable.owner.inputs
            if not more and not index.owner and entries.ndim == 1:
                # An effect per group is known where X tells the groups apart.
                return (
                    self._extended(np.eye(len(self.trial(entries)))[self.trial(index)], new, True) @ entries
                )
        return None

    def _extended(self, numbers: Array, new: Variable, exact: bool) -> Variable:
        if numbers.dtype == bool and numbers.all() == numbers.any():
            # A condition such as x > 0 that held on every training row need not hold on new ones.
            raise ValueError(UNKNOWN)
        self.arrays.append(Affine.through(self._X, numbers.astype(float), exact))
        return self.arrays[-1].extend(new)
