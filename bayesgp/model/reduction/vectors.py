"""Finding a model's GPs: normal vectors with a covariance matrix, centered or not."""

import warnings
from collections.abc import Iterator
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable

from bayesgp.model.reduction.block import parameters
from bayesgp.model.tracing.linker import evaluate, shape_of
from bayesgp.model.tracing.signs import operation, uniform

_AS_IT_IS = ("DimShuffle", "ViewOp", "Identity", "SpecifyShape")


class Vector(NamedTuple):
    """A tensor that is `mean` plus `scale` times a draw with this `covariance`, made from `variable`."""

    node: Variable
    variable: Variable
    covariance: Variable
    mean: Any = None
    scale: Any = 1.0

    @property
    def draw(self) -> Variable:
        """The draw itself, as a vector."""
        return (self.node if self.mean is None else self.node - self.mean).ravel() / self.scale


def find_vectors(model: pm.Model, outputs: list[Variable]) -> Iterator[Vector]:
    """Yield the GPs behind some tensors: each a multivariate normal, or a Cholesky factor times normals."""
    for node in ancestors(outputs, blockers=model.free_RVs):
        if node in model.free_RVs and isinstance(node.owner.op, pm.MvNormal) and node.ndim == 1:
            mean, covariance = parameters(node)
            yield Vector(node, node, covariance, without_broadcast(mean))
        elif (found := _factored(model, node)) and isinstance(found.variable.owner.op, pm.Normal):
            yield found


def without_broadcast(mean: Variable) -> Variable:
    """Return the mean that a multivariate distribution was given, before it met the covariance's shape."""
    return mean.owner.inputs[1] if operation(mean) == "Second" else mean


def _factored(model: pm.Model, node: Variable) -> Vector | None:
    """Read ``cholesky(K) @ v``, with any scalar factors, for a v of independent entries around zero."""
    if operation(node) != "Dot":
        return None
    sides = [_unscaled(model, part) for part in node.owner.inputs]
    (factor, flipped, scalars), (v, _, more) = sides if operation(sides[0][0]) == "Cholesky" else sides[::-1]
    if operation(factor) != "Cholesky" or v not in model.free_RVs or v.ndim != 1 or factor.ndim != 2:
        return None
    # L v and vᵀ Lᵀ have the covariance K. Lᵀ v has not.
    lower = getattr(factor.owner.op, "core_op", factor.owner.op).lower
    if (lower != flipped) != (factor is sides[0][0]) or not isinstance(v.owner.op, pm.Normal | pm.StudentT):
        return None
    mean, sd = map(uniform, parameters(v)[-2:])
    if mean is None or sd is None or pm.pytensorf.rvs_in_graph(mean) or evaluate(mean) != 0:
        return None
    return Vector(node, v, factor.owner.inputs[0], scale=reduce(mul, (*scalars, *more, sd)))


def _unscaled(model: pm.Model, node: Variable) -> tuple[Variable, bool, list[Variable]]:
    """Return what is under a tensor's reshaping and scalar factors, whether it is transposed, and those."""
    if node in model.free_RVs:
        return node, False, []
    parts = (
        node.owner.inputs[:1]
        if operation(node) in _AS_IT_IS
        else node.owner.inputs
        if operation(node) == "Mul"
        else []
    )
    wide = [part for part in parts if uniform(part) is None]
    if len(wide) != 1:
        return node, False, []
    core, flipped, scalars = _unscaled(model, wide[0])
    flipped ^= getattr(node.owner.op, "new_order", None) == (1, 0)
    return core, flipped, scalars + [uniform(part) for part in parts if part is not wide[0]]


def with_student_t_scales(model: pm.Model) -> pm.Model:
    """Write each Student-t process as a GP times a random scale (Shah, Wilson & Ghahramani, 2014).

    A model that has none is returned as it is, and any other is copied.
    """
    nodes = ancestors(model.observed_RVs)
    found = [vector.variable for node in nodes if (vector := _factored(model, node))]
    names = [rv.name for rv in found if isinstance(rv.owner.op, pm.StudentT)]
    names += [rv.name for rv in model.free_RVs if isinstance(rv.owner.op, pm.MvStudentT) and rv.ndim == 1]
    if not names:
        return model
    # PyMC warns that old pm.gp objects do not belong to a copy, and none is used with it.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with model.copy() as copy:
            changes = {name: _scale_mixture(copy[name]) for name in names}
        return pm.do(copy, changes)


def _scale_mixture(rv: Variable) -> Variable:
    """Add a normal variable and a precision to the present model, and return the Student-t that they make."""
    (nu, mean, scale), stem = parameters(rv), rv.name.removesuffix("_rotated_")
    nu, size = pt.as_tensor(nu).ravel()[0], shape_of(rv)
    precision = pm.Gamma(f"{stem}_precision", nu / 2, nu / 2)
    if rv.owner.op.ndim_supp:
        return (
            without_broadcast(mean) + pm.MvNormal(f"{stem}_normal", np.zeros(size), scale) * precision**-0.5
        )
    return pm.Normal(f"{stem}_normal", 0, scale, shape=size) * precision**-0.5
