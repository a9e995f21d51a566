"""From a `pm.gp.Marginal` likelihood to a `Process`."""

import warnings
from dataclasses import fields, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable, equal_computations

from bayesgp._slots import is_symbolic
from bayesgp.data.reading import training_set
from bayesgp.kernels.combine import Sum
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.model.adoption.graphs import GraphReader
from bayesgp.model.adoption.objects import ObjectReader
from bayesgp.model.adoption.parts import Adopted, Constant, UnknownInputs
from bayesgp.model.adoption.signs import operation
from bayesgp.model.adoption.summands import Summands, collapsed, root, settled, uniform
from bayesgp.model.assembly import assemble
from bayesgp.model.marginal import fixed_value
from bayesgp.model.tracing.linker import shape_of


def adopt(model: pm.Model, rv: Variable, gp: Any) -> tuple[Adopted, list[Variable], dict[str, Any]]:
    """Return the process, the tensors that make up its θ, and the mean function if prediction needs one."""
    _require_marginal(rv)
    y = fixed_value(model.rvs_to_values[rv], "y")
    mean, covariance = rv.owner.op.dist_params(rv.owner)
    if y.ndim != 1 or covariance.ndim != 2:
        raise ValueError(f"{rv.name!r} observes an array of shape {y.shape}. Give one value per row of X.")
    # MvNormal broadcasts its mean against its covariance.
    mean = mean.owner.inputs[1] if operation(mean) == "Second" else mean
    covariance, nugget = _without_jitter(covariance)
    X: Any
    with warnings.catch_warnings():
        # The user has seen this one when the model was built.
        warnings.filterwarnings("ignore", r"Only \d+ column")
        if gp is None:
            graphs = GraphReader(model, len(y))
            function, noise = graphs.read(covariance), Summands([], [])
            X = pd.DataFrame(graphs.inputs())
        else:
            _require_source(gp, rv, mean, covariance)
            X = fixed_value(pt.as_tensor(gp.X), "X")
            function, noise = (ObjectReader(model, X).read(part) for part in (gp.cov_func, gp.sigma))
    data = training_set(X, y, likelihood=Gaussian())
    labels = model.coords.get(next(iter(model.named_vars_to_dims.get(rv.name, ())), None))
    data = replace(
        data,
        encoder=UnknownInputs(data.encoder.columns, True) if gp is None else data.encoder,
        labels=data.labels if labels is None else pd.Index(labels),
        target=rv.name,
    )
    variances = function.noises + noise.noises
    deviation = root(reduce(add, variances)) if variances else 0.0
    if not is_symbolic(deviation) and np.isnan(deviation).any():
        raise ValueError("The covariance's white noise adds up to a negative variance. Check its signs.")
    process, theta = assemble(
        data,
        kernel=reduce(add, (function.kernels or [Constant(1.0).bind([0.0])]) + noise.kernels),
        likelihood=Gaussian(deviation),
        mean=settled(collapsed(mean)),
        solver="exact",
        shape_of=shape_of,
    )
    held: dict[str, Any] = {field.name: getattr(process, field.name) for field in fields(process)}
    held["nugget"] = nugget
    count = len(Sum(process.kernel).parts)
    adopted = Adopted(**held, noise_terms=range(count - len(Sum(*noise.kernels).parts), count))
    level = gp is None or type(gp.mean_func) in (pm.gp.mean.Zero, pm.gp.mean.Constant)
    return adopted, theta, {} if level else {"mean": gp.mean_func}


def _require_marginal(rv: Variable) -> None:
    if isinstance(rv.owner.op, pm.MvNormal):
        return
    if isinstance(rv.owner.op, PartialObservedRV):
        raise ValueError(
            f"{rv.name.removesuffix('_observed')!r} has missing values, which PyMC would sample as unknowns. "
            "Drop those rows from X and y, and use Fit.predict to estimate them."
        )
    reason = f"{rv.name!r} is not a marginal GP likelihood"
    if isinstance(rv.owner.op, pm.KroneckerNormal):
        reason = f"{rv.name!r} is a Kronecker GP, which bayesgp cannot read"
    elif any(_is_latent(variable) for variable in ancestors(rv.owner.inputs)):
        reason = (
            f"{rv.name!r} depends on a latent GP, whose function values are sampled and not integrated out"
        )
    raise ValueError(
        f"{reason}, so there is no closed-form evidence or leave-one-out term to use. With Gaussian noise, "
        "write the model with pm.gp.Marginal, bg.Marginal or bg.gp_model. Otherwise use pm.sample."
    )


def _is_latent(variable: Variable) -> bool:
    joint = variable.owner is not None and isinstance(variable.owner.op, pm.MvNormal | pm.MvStudentT)
    return joint or any(mark in (variable.name or "") for mark in ("_rotated_", "_hsgp_coeffs"))


def _without_jitter(covariance: Variable) -> tuple[Variable, float]:
    """Undo `pm.gp.util.stabilize`."""
    if operation(covariance) == "Add" and len(covariance.owner.inputs) == 2:
        inner, last = covariance.owner.inputs
        if operation(last) == "Mul" and [operation(x) for x in last.owner.inputs[1:]] == ["Eye"]:
            jitter = uniform(last.owner.inputs[0])
            if jitter is not None and isinstance(jitter := settled(jitter), float):
                return inner, jitter
    return covariance, 0.0


def _require_source(gp: Any, rv: Variable, mean: Variable, covariance: Variable) -> None:
    """Refuse a gp object other than the one that made the likelihood: it would predict something else."""
    if not isinstance(gp, pm.gp.Marginal):
        raise TypeError(f"gp must be the model's pm.gp.Marginal object, not {type(gp).__name__}.")
    if getattr(gp, "X", None) is None or not equal_computations(
        [pt.as_tensor(gp.mean_func(gp.X)), gp.cov_func(gp.X) + gp.sigma(gp.X)], [mean, covariance]
    ):
        raise ValueError(
            f"This gp object did not make {rv.name!r}. Pass the one whose marginal_likelihood was called in "
            "this model; for a sum of GPs, that is the sum."
        )
