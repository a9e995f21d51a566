"""From a predictor that is affine in a `Block` to the kernel that stands in for it, and back."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace, vectorize_graph
from pytensor.graph.basic import Variable

from bayesgp._slots import Role, Slot
from bayesgp.kernels.features import Features
from bayesgp.model.numeric.hyperprior import Hyperprior, layout_of
from bayesgp.model.numeric.integrated import Integrated
from bayesgp.model.reduction.block import Block
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import freeze, gradient, shape_of, unlabelled
from bayesgp.model.tracing.signs import operation


def design_of(block: Block, variables: Sequence[Variable], predictor: Variable) -> Variable:
    """Return A, by row and weight: how a predictor moves with the weights of some variables."""
    own = [block.weights[rv] for rv in variables]
    sizes = [z.type.shape[0] for z in own]
    # Terms that these weights do not enter would bring their hyperparameters along.
    moving = sum(
        term
        for term in _summands(block.in_weights([predictor])[0])
        if not set(own).isdisjoint(ancestors([term]))
    )
    zeros = {z: pt.constant(np.zeros(z.type.shape)) for z in block.weights.values() if z not in own}
    moving = graph_replace(pt.atleast_1d(moving), zeros, strict=False)
    # The predictor at z = 0, and then with each weight at 1 in turn.
    probes = np.hsplit(np.eye(sum(sizes) + 1, sum(sizes), -1), np.cumsum(sizes)[:-1])
    values = vectorize_graph(moving, dict(zip(own, map(pt.constant, probes), strict=True))).astype("float64")
    return (values[1:] - values[0]).T


def _summands(total: Variable) -> list[Variable]:
    if operation(total) not in ("Add", "ViewOp"):
        return [total]
    return [term for part in total.owner.inputs for term in _summands(part)]


def features_of(
    model: pm.Model,
    block: Block,
    variables: Sequence[Variable],
    X: Variable,
    predictor: Variable,
    label: str,
    scales: Sequence[Variable] = (),
) -> Features:
    """Return the kernel of some variables' part in a predictor of the rows `X`."""
    size = sum(block.weights[rv].type.shape[0] for rv in variables)
    design = pt.broadcast_to(design_of(block, variables, predictor), (X.shape[0], size))
    return traced_features(model, X, design, label, size, scales)


def traced_features(
    model: pm.Model, X: Variable, design: Variable, label: str, size: int = 1, scales: Sequence[Variable] = ()
) -> Features:
    """Compile a design. Its slots hold the model's variables, and those data `scales` that it uses."""
    free, scales = free_ancestors(model, [design]), [v for v in scales if v in ancestors([design])]
    inputs, Q = [X, *free, *scales], pt.dmatrix()
    backward = freeze([Q, *inputs], gradient((Q * design).sum(), inputs))
    kernel = Features(label, *slots_of(free, scales), freeze(inputs, [design]), backward)
    return kernel._with(size=size)


def slots_of(
    free: Sequence[Variable], scales: Sequence[Variable] = ()
) -> tuple[list[Slot], list[tuple[int, ...]]]:
    """Return a slot for each variable, which holds it as a scalar or a vector, and their own shapes."""
    slots, plain = [], [unlabelled(variable) for variable in (*free, *scales)]
    for i, (variable, tensor) in enumerate(zip((*free, *scales), plain, strict=True)):
        role = Role.OTHER if i < len(free) else Role.UNITS
        slots.append(
            Slot(variable.name or f"parameter{i}", role, tensor.ravel() if tensor.ndim > 1 else tensor)
        )
    return slots, [shape_of(tensor) for tensor in plain]


def integrated_of(
    model: pm.Model, block: Block, prior: Hyperprior, predictor: Variable | None, whole: bool
) -> Integrated:
    """Return the way back from the weights to the block's variables, and to those computed from them.

    The `predictor` on the training rows is needed unless the kernel's term "mean" has all the weights.
    """
    free = [model[name] for name in prior.structure.free]
    named = [
        variable
        for variable in (*block.variables, *model.deterministics)
        if (sources := set(free_ancestors(model, [variable])))
        if sources.intersection(block.variables) and sources.issubset([*block.variables, *free])
        if set(model.observed_RVs).isdisjoint(ancestors([variable]))
    ]
    weights, values = list(block.weights.values()), [model.rvs_to_values[rv] for rv in free]
    outputs = model.replace_rvs_by_values(block.in_weights([unlabelled(variable) for variable in named]))
    design = None
    if predictor is not None:
        A = pt.broadcast_to(design_of(block, block.variables, predictor), (*shape_of(predictor), block.size))
        design = freeze(values, model.replace_rvs_by_values([A]))
    return Integrated(
        tuple(rv.name for rv in block.variables),
        tuple(variable.name for variable in named),
        block.size,
        freeze([*weights, *values], outputs),
        (layout_of([z.type.shape for z in weights]), prior.structure.u_layout),
        design,
        whole,
    )
