"""`Marginal`: the GP likelihood inside a user's model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesgp._types import Array
from bayesgp.data.training import Training, read_training, require_varying
from bayesgp.kernels.base import Kernel, is_symbolic
from bayesgp.model.assembly import assemble, known_noise, number_or_per_row, require_kernel
from bayesgp.model.likelihood import Specification, marginal_rv
from bayesgp.model.linker import evaluate
from bayesgp.solvers.base import Solver


def Marginal(
    name: str, X: Any, y: Any, *, kernel: Kernel, noise: Any, mean: Any = 0.0, solver: str | Solver = "auto"
) -> Any:
    """Add a GP likelihood, y ~ N(mean, K + noise²), to the current PyMC model. Nothing is rescaled.

    Parameters
    ----------
    name : str
        The observed variable's name.
    X : array_like, table or pm.Data of shape (rows, inputs) or (rows,)
        Text columns are one-hot encoded, and dates become days.
    y : array_like or pm.Data of shape (rows,)
    kernel : Kernel
        Its parameters are numbers or variables of the model.
    noise : float, array_like or PyMC variable
        The standard deviation of the noise, one or per row.
    mean : float, PyMC variable or callable, default 0
        A number; an expression that is linear in X, such as ``a + X @ b``; or any function from a matrix
        of inputs to one mean per row, such as a `pm.gp.mean` object.
    solver : str or solver object, default "auto"
        See `gp_model`.

    Returns
    -------
    TensorVariable
        The observed variable.

    Examples
    --------
    >>> with pm.Model() as model:  # doctest: +SKIP
    ...     ls, sigma = pm.LogNormal("ls", shape=X.shape[1]), pm.LogNormal("sigma", -1, 1)
    ...     bg.Marginal("y", X, y, kernel=bg.kernels.SE(ls, pm.HalfNormal("eta", 2)), noise=sigma)
    """
    if pm.Model.get_context(error_if_none=False) is None:
        raise TypeError("Marginal must be called inside a `with pm.Model():` block.")
    require_kernel(kernel)
    current = [fixed_value(v, label) if is_symbolic(v) else v for v, label in ((X, "X"), (y, "y"))]
    data, _ = read_training(*current, remedy="Drop those rows first, for example with DataFrame.dropna().")
    require_varying(data.y)
    inputs = X.reshape((X.shape[0], -1)).astype("float64") if is_symbolic(X) else pt.constant(data.X)
    function = mean if callable(mean) and not is_symbolic(mean) else None
    return add_likelihood(
        name,
        data,
        kernel=kernel,
        noise=known_noise(noise, X, data.labels),
        mean=number_or_per_row(function(inputs) if function else mean, "mean", X, data.labels),
        solver=solver,
        inputs=inputs,
        observed=y if is_symbolic(y) and y.ndim == 1 else data.y,
        function=function,
    )


def add_likelihood(
    name: str,
    data: Training,
    *,
    inputs: Any,
    observed: Any,
    function: Any = None,
    recipe: dict[str, Any] | None = None,
    **parts: Any,
) -> Any:
    """Register the likelihood in the current model; `parts` go to `assemble`."""
    process, variables = assemble(data, shape_of=shape_of, **parts)
    rv = marginal_rv(Specification(process, function, recipe), flatten(variables), inputs)
    return pm.modelcontext(None).register_rv(rv, name, observed=observed)


def flatten(variables: list[Any]) -> Any:
    """Join tensors into one vector of doubles."""
    parts = [v.astype("float64") for v in variables]
    return pt.concatenate([v[None] if v.ndim == 0 else v.ravel() for v in parts]) if parts else pt.zeros(0)


def shape_of(variable: Any) -> tuple[int, ...]:
    """Find a tensor's shape without compiling."""
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(int(size) for size in evaluate(variable.shape))


def fixed_value(data: Any, name: str) -> Array:
    """Evaluate an expression of data, refusing one that is random."""
    if pm.pytensorf.rvs_in_graph(data):
        raise ValueError(f"{name} depends on random variables. It must be fixed data: an array or pm.Data.")
    return np.asarray(evaluate(data), dtype=float)
