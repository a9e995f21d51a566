"""Finding the GP in a PyMC model."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle

from bayesgp._text import listing
from bayesgp.data.reading import training_set
from bayesgp.data.tables import as_frame
from bayesgp.model.adoption.adopt import adopt
from bayesgp.model.builder import build
from bayesgp.model.marginal import fixed_value
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process, measure
from bayesgp.model.random_variable import MarginalRV
from bayesgp.model.recipe import has_scales, same_density
from bayesgp.model.reduction.linear_mean import Reading, integrate_mean
from bayesgp.model.reduction.weights import integrated_of
from bayesgp.model.tracing.compiler import read_prior
from bayesgp.model.tracing.linker import graph_work
from bayesgp.model.tracing.named_inputs import column_names, coordinate
from bayesgp.model.tracing.row_functions import read_function


def observed_of(model: pm.Model) -> Any:
    """Return the model's one observed variable."""
    if not isinstance(model, pm.Model):
        raise TypeError(f"Expected a PyMC model, such as bg.gp_model(X, y), not {type(model).__name__}.")
    if not model.observed_RVs and model.potentials:
        raise ValueError(
            "The model has no observed variable, only a Potential, as pm.gp.MarginalApprox makes; its rows "
            "cannot be read from that. Use pm.gp.Marginal, or bg.Marginal with solver='sparse'."
        )
    if not model.observed_RVs:
        raise ValueError("The model has no likelihood. Add one with bg.Marginal, or use bg.gp_model.")
    if len(model.observed_RVs) > 1:
        raise ValueError(
            f"The model has more than one likelihood ({listing(rv.name for rv in model.observed_RVs)}). The "
            "closed-form criteria need a single GP likelihood. Remove the others, or use pm.sample."
        )
    return model.observed_RVs[0]


@graph_work()
def recipe_of(model: pm.Model) -> dict[str, Any] | None:
    """Return the arguments that rebuild a `gp_model`; None if it has been changed, or is another model."""
    recipe = _original_recipe(model)
    if recipe is None:
        return None
    return recipe if same_density(model, build(read_process(model, None)[0].data, **recipe)) else None


def _original_recipe(model: pm.Model) -> dict[str, Any] | None:
    op = observed_of(model).owner.op
    return op.specification.recipe if isinstance(op, MarginalRV) else None


@graph_work()
def read_model(model: pm.Model, gp: Any = None, integrate: Collection[str] | None = None) -> Problem:
    """Turn a model, with its `pm.gp.Marginal` object if it has one, into a `Problem`. Neither is changed.

    `integrate` names the only variables that may be integrated out, as a saved fit knows them.
    """
    process, theta, given = read_process(model, gp)
    rv, rows = observed_of(model), {}
    inputs = rv.owner.inputs[2] if isinstance(rv.owner.op, MarginalRV) else None
    for name in filter(process.is_per_row, dict.fromkeys(["mean", *given])):
        place = process.places[name]
        learned = dict(zip(process.learned, theta, strict=True))
        expression = pt.as_tensor(learned.get(place, process.slots[place].value))
        if found := read_function(model, process.data, name, given.get(name), expression, inputs):
            rows[name] = found
    process, theta, rows, block = integrate_mean(model, Reading(process, theta, rows), integrate)
    prior = read_prior(model, theta)
    functions = {name: function.compiled(model, prior) for name, function in rows.items()}
    integrated = block and integrated_of(model, block, prior)
    reported = [*prior.structure.reported, *(integrated.reported if integrated else ())]
    dims = {dim for name in reported for dim in model.named_vars_to_dims.get(name, ())}
    process = replace(process, functions=functions, coords={dim: model.coords.get(dim) for dim in dims})
    scales = measure(process.data, process.likelihood)
    relative = _original_recipe(model) is not None and has_scales(model, scales)
    return Problem(process, prior, scales, relative, integrated)


def read_process(model: pm.Model, gp: Any) -> tuple[Process, list[Any], dict[str, Any]]:
    """Return the model's GP, the tensors that make up its θ, and the user's functions of X by slot."""
    rv = observed_of(model)
    if not isinstance(rv.owner.op, MarginalRV):
        return adopt(model, rv, gp)
    if gp is not None:
        raise ValueError("gp= is for a model written with pm.gp.Marginal, and this one is not. Leave it out.")
    specification = rv.owner.op.specification
    _, theta, X = rv.owner.inputs
    process = specification.on(fixed_value(X, "X"), fixed_value(model.rvs_to_values[rv], "y"))
    if process is not specification.process:
        training_set(process.data.X, process.data.y)
    return _labelled(model, rv, process), _parts(theta) if process.learned else [], specification.functions


def _labelled(model: pm.Model, rv: Any, process: Process) -> Process:
    """Give the rows the labels that the model now has for them, and check those of the columns."""
    data = process.data
    X, y = (_data_behind(model, part) for part in (rv.owner.inputs[2], model.rvs_to_values[rv]))
    if data.encoder.named and (names := column_names(model, X)) is not None:
        now = list(as_frame(pd.DataFrame(columns=names))[0].columns)
        if now != data.encoder.names:
            raise ValueError(
                f"The columns of X were {listing(data.encoder.names)} when the model was built, and are now "
                f"{listing(now)}. Set the data in the first order, or build the model again."
            )
    for variable in (rv, X, y):
        labels = coordinate(model, variable, 0)
        if labels is not None and len(labels) == len(data.y):
            return replace(process, data=replace(data, labels=labels))
    return process


def _data_behind(model: pm.Model, tensor: Any) -> Any:
    """Return the one ``pm.Data`` whose values a tensor holds, if there is one."""
    found = [variable for variable in ancestors([tensor]) if variable in model.data_vars]
    same = found and np.array_equal(fixed_value(found[0], "X").ravel(), fixed_value(tensor, "X").ravel())
    return found[0] if same else None


def _parts(theta: Any) -> list[Any]:
    """Undo `flatten`, which saves the programs a join and a split per evaluation."""
    parts = theta.owner.inputs if theta.owner and isinstance(theta.owner.op, Join) else [theta]
    return [p.owner.inputs[0] if _is_widened_scalar(p) else p for p in parts]


def _is_widened_scalar(part: Any) -> bool:
    return bool(part.owner) and isinstance(part.owner.op, DimShuffle) and part.owner.inputs[0].ndim == 0
