"""From a predictor that is affine in a `Block` to the kernel that stands in for it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, vectorize_graph
from pytensor.graph.basic import Variable

from bayesgp._slots import Role, Slot
from bayesgp.data.training import Scales
from bayesgp.kernels.features import Features
from bayesgp.model.adoption.signs import operation
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.integrated import Integrated
from bayesgp.model.reduction.block import Block
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import freeze, gradient, shape_of, unlabelled


def features_of(model: pm.Model, block: Block, X: Variable, predictor: Variable, label: str) -> Features:
    """Return the kernel of the block's part in a predictor of the rows `X`. Its slots hold variables."""
    (size,) = block.weights.type.shape
    # The predictor at z = 0, and then with each weight at 1 in turn.
    probes = {block.weights: pt.constant(np.eye(size + 1, size, -1))}
    moving = sum(
        term for term in summands(block.in_weights([predictor])[0]) if block.weights in ancestors([term])
    )
    values = vectorize_graph(pt.zeros(X.shape[0], "float64") + moving, probes).astype("float64")
    design = (values[1:] - values[0]).T
    # A refit on other rows measures the data's scales anew, so they must not be frozen in.
    scales = [v for v in model.data_vars if v.name in Scales._fields and v in ancestors([design])]
    free = free_ancestors(model, [design])
    slots = [Slot(v.name, Role.UNITS if v in scales else Role.OTHER, flat(v)) for v in (*free, *scales)]
    inputs, Q = [X, *free, *scales], pt.dmatrix()
    backward = freeze([Q, *inputs], gradient((Q * design).sum(), inputs))
    return Features(
        label, slots, [shape_of(unlabelled(v)) for v in inputs[1:]], freeze(inputs, [design]), backward
    )


def summands(total: Variable) -> list[Variable]:
    """Split a sum, however it is nested."""
    if operation(total) not in ("Add", "ViewOp"):
        return [total]
    return [term for part in total.owner.inputs for term in summands(part)]


def flat(variable: Variable) -> Variable:
    """Return a variable as a scalar or a vector, which is what a slot holds."""
    plain = unlabelled(variable)
    return plain.ravel() if plain.ndim > 1 else plain


def integrated_of(model: pm.Model, block: Block, prior: Hyperprior) -> Integrated:
    """Return the way back from the weights to the block's variables, and to those computed from them."""
    free = [model[name] for name in prior.structure.free]
    named = [
        variable
        for variable in (*block.variables, *model.deterministics)
        if (sources := set(free_ancestors(model, [variable])))
        if sources.intersection(block.variables) and sources.issubset([*block.variables, *free])
        if set(model.observed_RVs).isdisjoint(ancestors([variable]))
    ]
    outputs = model.replace_rvs_by_values(block.in_weights([unlabelled(variable) for variable in named]))
    report = freeze([block.weights, *(model.rvs_to_values[rv] for rv in free)], outputs)
    names = (tuple(variable.name for variable in variables) for variables in (block.variables, named))
    return Integrated(*names, report, prior.structure.u_layout)
