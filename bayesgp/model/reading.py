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
from bayesgp.model.builder import build
from bayesgp.model.numeric.longer import Longer
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process, measure
from bayesgp.model.random_variable import MarginalRV
from bayesgp.model.recipe import has_scales, same_density
from bayesgp.model.reduction.latent_model import read_latent_model
from bayesgp.model.reduction.linear_mean import Reading, integrate_mean
from bayesgp.model.reduction.observation import name_of, observed_of, prior_terms
from bayesgp.model.reduction.vectors import with_student_t_scales
from bayesgp.model.reduction.weights import integrated_of
from bayesgp.model.tracing.compiler import read_prior
from bayesgp.model.tracing.linker import fixed_value, graph_work
from bayesgp.model.tracing.named_inputs import column_names, coordinate
from bayesgp.model.tracing.row_functions import read_function


@graph_work()
def recipe_of(model: pm.Model) -> dict[str, Any] | None:
    """Return the arguments that rebuild a `gp_model`; None if it has been changed, or is another model."""
    recipe = _original_recipe(model)
    if recipe is None:
        return None
    return recipe if same_density(model, build(read_process(model, None)[0].data, **recipe)) else None


def _original_recipe(model: pm.Model) -> dict[str, Any] | None:
    ops = [rv.owner.op for rv in model.observed_RVs]
    return ops[0].specification.recipe if len(ops) == 1 and isinstance(ops[0], MarginalRV) else None


@graph_work()
def reduce_model(
    model: pm.Model, gp: Any = None, observed: str | None = None, integrate: Collection[str] | None = None
) -> Reading:
    """Integrate out what is Gaussian and enters linearly. See `read_model`."""
    rv = observed_of(model, observed)
    if not isinstance(rv.owner.op, MarginalRV):
        reading = read_latent_model(model, rv, gp, integrate)
    elif gp is not None:
        raise ValueError("gp= is for a model written with pm.gp, and this one is not. Leave it out.")
    else:
        process, theta, given = read_process(model, rv)
        learned, rows = dict(zip(process.learned, theta, strict=True)), {}
        for name in filter(process.is_per_row, dict.fromkeys(["mean", *given])):
            place = process.places[name]
            expression = pt.as_tensor(learned.get(place, process.slots[place].value))
            if found := read_function(
                model, process.data, name, given.get(name), expression, rv.owner.inputs[2]
            ):
                rows[name] = found
        reading = integrate_mean(model, Reading(process, theta, rows), prior_terms(model, rv), integrate)
    return reading._replace(process=replace(reading.process, observed=name_of(rv)))


@graph_work()
def read_model(
    model: pm.Model, gp: Any = None, observed: str | None = None, integrate: Collection[str] | None = None
) -> Problem:
    """Turn a model, with the `pm.gp` object that it may need, into a `Problem`. Neither is changed.

    `integrate` names the only variables that may be integrated out, as a saved fit knows them.
    """
    observed, longer = name_of(observed_of(model, observed)), longer_of(model)
    model = with_student_t_scales(model)
    process, theta, rows, block, predictor, whole = reduce_model(model, gp, observed, integrate)
    prior = read_prior(model, theta, prior_terms(model, observed_of(model, observed)))
    functions = {name: function.compiled(model, prior) for name, function in rows.items()}
    integrated = integrated_of(model, block, prior, predictor, whole) if block else None
    reported = [*prior.structure.reported, *(integrated.reported if integrated else ())]
    dims = {dim for name in reported for dim in model.named_vars_to_dims.get(name, ())}
    process = replace(process, functions=functions, coords={dim: model.coords.get(dim) for dim in dims})
    scales = measure(process.data, process.likelihood)
    relative = _original_recipe(model) is not None and has_scales(model, scales)
    return Problem(longer.extend(process) if longer else process, prior, scales, relative, integrated)


def with_rows(model: pm.Model, longer: Longer) -> pm.Model:
    """Return a view of a model that `read_model` gives more rows. Its priors stay those of its own rows."""
    view = object.__new__(type(model))
    vars(view).update(vars(model), _longer=longer)
    return view


def longer_of(model: pm.Model) -> Longer | None:
    """Return what `with_rows` gave a model."""
    return vars(model).get("_longer")


def read_process(model: pm.Model, rv: Any = None) -> tuple[Process, list[Any], dict[str, Any]]:
    """Return a `Marginal`'s GP, the tensors that make up its θ, and the user's functions of X by slot."""
    rv = observed_of(model) if rv is None else rv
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
