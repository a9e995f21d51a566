"""`Marginal`: the GP likelihood inside a user's model."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesgp._slots import Role, is_symbolic
from bayesgp.data.reading import training_set
from bayesgp.data.training import Training
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.choose import choose_likelihood
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.assembly import assemble, known_noise, number_or_per_row, require_kernel
from bayesgp.model.random_variable import Specification, marginal_rv
from bayesgp.model.reduction.pymc_kernels import as_kernel, is_pymc_kernel
from bayesgp.model.tracing.linker import evaluate, fixed_value, graph_work, shape_of
from bayesgp.model.tracing.named_inputs import column_names, with_names
from bayesgp.model.tracing.row_functions import mark_views
from bayesgp.solvers.base import Solver


@graph_work()
def Marginal(
    name: str,
    X: Any,
    y: Any,
    *,
    kernel: Kernel,
    noise: Any = None,
    mean: Any = 0.0,
    solver: str | Solver = "auto",
    dims: str | Sequence[str] | None = None,
    likelihood: str | Likelihood = "gaussian",
) -> Any:
    """Add y to the current PyMC model, with the GP's function integrated out. Nothing is rescaled.

    With the Gaussian likelihood, y ~ N(mean, K + noise²).

    Parameters
    ----------
    name : str
        The observed variable's name.
    X : array_like, table or pm.Data of shape (rows, inputs) or (rows,)
        Text columns are one-hot encoded, and dates become days. The columns of a ``pm.Data`` are named by
        the coordinates of its ``dims``.
    y : array_like or pm.Data of shape (rows,)
    kernel : Kernel or pm.gp.cov object
        Its parameters are numbers or variables of the model.
    noise : float, array_like, PyMC variable or callable
        For the Gaussian likelihood, the standard deviation of the noise: one, one per row, or a function of
        the inputs as for `mean`, which new rows then get too.
    mean : float, PyMC variable or callable, default 0
        A number; an expression of X, such as ``a + X @ b``; or any function from the inputs to one mean per
        row, such as ``lambda X: b * X["dose"]`` or a `pm.gp.mean` object. It gets the encoded matrix, which
        also takes column names.
    solver : str or solver object, default "auto"
        See `gp_model`.
    dims : str, optional
        The model's dimension for the rows, whose coordinates then label them.
    likelihood : str or likelihood object, default "gaussian"
        See `gp_model`. An object's parameters are numbers or variables of the model.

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
    likelihood = _filled(choose_likelihood(likelihood, None, noise), noise)
    current = [fixed_value(v, label) if is_symbolic(v) else v for v, label in ((X, "X"), (y, "y"))]
    model = pm.modelcontext(None)
    if is_symbolic(X) and (names := column_names(model, X)) is not None:
        current[0] = pd.DataFrame(current[0], columns=names)
        current[1] = np.asarray(current[1])
    data = training_set(
        current[0], current[1], None if is_pymc_kernel(kernel) else require_kernel(kernel), likelihood
    )
    likelihood = likelihood.for_classes(data.classes)
    if likelihood.ordered and likelihood.slots()[0].value is None:
        raise TypeError("Marginal needs the cutpoints: likelihood=bg.likelihoods.Ordinal(cutpoints=...).")
    kernel = as_kernel(kernel, data, model) if is_pymc_kernel(kernel) else kernel
    if is_symbolic(X) and data.known is not None:
        raise ValueError(
            f"The likelihood reads the column {likelihood.column!r}, so give X as a table, not pm.Data."
        )
    if is_symbolic(X) and data.encoder.coded.any():
        raise ValueError("A Group reads a column of labels, so give X as a table or an array, not pm.Data.")
    if is_symbolic(y) and not np.array_equal(np.ravel(current[1]), data.y):
        raise ValueError("Classes in a pm.Data must be 0 and 1. Recode them, or give y as an array.")
    dims = (dims,) if isinstance(dims, str) else dims
    if dims is not None:
        _require_row_dimension(model, dims, len(data.y))
    inputs = X.reshape((X.shape[0], -1)).astype("float64") if is_symbolic(X) else pt.constant(data.X)
    given = {"mean": mean, "noise": noise}
    if is_symbolic(mean) and not is_symbolic(X):
        mark_views(mean, X)
    functions = {key: value for key, value in given.items() if callable(value) and not is_symbolic(value)}
    for key, function in functions.items():
        try:
            given[key] = function(with_names(inputs, data.encoder))
        except (TypeError, AttributeError, NotImplementedError) as error:
            raise TypeError(
                f"The {key} function gets X as a PyTensor matrix, and failed on it ({error}). Write it with "
                "pm.math in place of NumPy or pandas, as in lambda X: b * pm.math.abs(X[:, 0])."
            ) from error
    if noise is not None:
        likelihood = likelihood.with_noise(known_noise(given["noise"], X, data.labels))
    return add_likelihood(
        name,
        data,
        kernel=kernel,
        likelihood=likelihood,
        mean=number_or_per_row(given["mean"], "mean", X, data.labels),
        solver=solver,
        inputs=inputs,
        observed=(y if y.ndim == 1 else y[:, 0]) if is_symbolic(y) else data.y,
        functions=functions,
        dims=dims,
    )


def _filled(likelihood: Likelihood, noise: Any) -> Likelihood:
    """Give unset parameters their defaults, aloud: no prior is supplied here."""
    if isinstance(likelihood, Gaussian) and (noise is None or isinstance(noise, str)):
        raise TypeError(
            "Marginal needs noise= for the Gaussian likelihood: a number, a variable, or a function of X."
        )
    flat = {Role.WEIGHTS: 0.0, Role.UNITS: 1.0}
    likelihood = likelihood.bind([flat.get(slot.role, slot.value) for slot in likelihood.slots()])
    if unset := [slot for slot in likelihood.slots() if slot.value is None]:
        fixed = " and ".join(f"{slot.name} is fixed at {slot.default:g}" for slot in unset)
        warnings.warn(
            f"The likelihood's {fixed}. To learn a parameter, pass a variable: "
            f"bg.likelihoods.{type(likelihood).__name__}({unset[-1].name}=...).",
            stacklevel=3,
        )
    return likelihood.bind(
        [slot.default if slot.value is None else slot.value for slot in likelihood.slots()]
    )


def _require_row_dimension(model: pm.Model, dims: Sequence[str], rows: int) -> None:
    if len(dims) != 1:
        raise ValueError(f"dims must name one dimension, that of the rows, not {dims!r}.")
    if dims[0] in model.dim_lengths and (length := int(evaluate(model.dim_lengths[dims[0]]))) != rows:
        raise ValueError(f"The dimension {dims[0]!r} has length {length:,}, but the data has {rows:,} rows.")


def add_likelihood(
    name: str,
    data: Training,
    *,
    inputs: Any,
    observed: Any,
    functions: dict[str, Any] | None = None,
    recipe: dict[str, Any] | None = None,
    dims: Sequence[str] | None = None,
    **parts: Any,
) -> Any:
    """Register the likelihood in the current model; `parts` go to `assemble`."""
    process, variables = assemble(data, shape_of=shape_of, **parts)
    rv = marginal_rv(Specification(process, functions or {}, recipe), flatten(variables), inputs)
    return pm.modelcontext(None).register_rv(rv, name, observed=observed, dims=dims and tuple(dims))


def flatten(variables: list[Any]) -> Any:
    """Join tensors into one vector of doubles."""
    parts = [v.astype("float64") for v in variables]
    return pt.concatenate([v[None] if v.ndim == 0 else v.ravel() for v in parts]) if parts else pt.zeros(0)
