"""Any distribution of one linear predictor, rebuilt on any rows as programs of its own."""

from contextlib import suppress
from functools import cache, reduce
from operator import and_
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, SpecifyShape

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.distribution import Distribution, Programs, Unlinked
from bayesgp.likelihoods.links import IDENTITY, LOG, LOGIT, PROBIT
from bayesgp.model.reduction.block import parameters
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.rows import MISFITS, Trial
from bayesgp.model.tracing.signs import collapsed, operation, settled, uniform


def is_distribution(model: pm.Model, variable: Variable) -> bool:
    """Whether it is the observed variable or a part of that, as a mixture's components are."""
    return (
        bool(variable.owner)
        and isinstance(variable.owner.op, RNGConsumerOp)
        and variable not in model.free_RVs
    )


def parts_of(distribution: Variable) -> list[Variable]:
    """Return its parameters, among which may be other distributions."""
    op, inputs = distribution.owner.op, distribution.owner.inputs
    if isinstance(op, TruncatedRV):
        return [op.base_rv_op.make_node(*inputs[: len(inputs) - 2]).default_output(), *inputs[-2:]]
    return parameters(distribution)


def general_likelihood(
    model: pm.Model, observed: Variable, predictor: Variable, y: Array, trial: Trial
) -> Likelihood:
    """Rebuild the distribution on any number of rows, with whatever else enters it as parameters."""
    f, rows, shape = pt.dvector("f"), y.size, y.shape
    held: dict[Variable, Variable] = {}

    def resized(sizes: Any) -> list[Any]:
        sizes = [int(size) for size in sizes]
        if tuple(sizes[: len(shape)]) == shape:
            return [f.shape[0], *sizes[len(shape) :]]
        return [f.shape[0] if size == rows else size for size in sizes]

    def parameter(variable: Variable) -> Variable:
        """Hold a tensor as numbers, each of which is one value or one per row."""
        sizes = trial(variable).shape
        if sizes[: len(shape)] != shape:
            if not free_ancestors(model, [variable]):
                return variable
            parts, holes = (
                [variable[at] for at in np.ndindex(sizes)],
                [pt.dscalar() for _ in np.ndindex(sizes)],
            )
            joined = pt.stack(holes).reshape(sizes) if sizes else holes[0]
        elif (one := uniform(variable)) is not None:
            return pt.broadcast_to(parameter(one), resized(sizes))
        else:
            parts = [variable[..., *at].ravel() for at in np.ndindex(sizes[len(shape) :])]
            holes = [pt.dvector() for _ in parts]
            joined = pt.stack(holes, axis=1).reshape(resized(sizes)) if sizes != shape else holes[0]
        held.update(zip(holes, parts, strict=True))
        return joined.astype(variable.dtype)

    @cache
    def rebuilt(variable: Variable) -> Any:
        node = variable.owner
        if variable is predictor:
            return f
        if is_distribution(model, variable):
            if isinstance(node.op, TruncatedRV):
                return node.op.rv_op(*map(rebuilt, parts_of(variable)), max_n_steps=node.op.max_n_steps)
            size = node.op.size_param(node)
            size = None if size is None or rv_size_is_none(size) else resized(trial(size))
            parts = list(map(rebuilt, parameters(variable)))
            return (
                node.op.rebuild_rv(*parts, size=size)
                if hasattr(node.op, "rebuild_rv")
                else node.op.make_node(node.inputs[0], size, *parts).outputs[1]
            )
        if not isinstance(variable.type, pt.TensorType):
            return variable
        if predictor not in ancestors([variable], blockers=model.free_RVs):
            return parameter(variable)
        if isinstance(node.op, SpecifyShape):
            return rebuilt(node.inputs[0])
        if isinstance(node.op, Alloc | Reshape):
            change = pt.broadcast_to if isinstance(node.op, Alloc) else pt.reshape
            return change(rebuilt(node.inputs[0]), resized(trial(variable).shape))
        return node.op.make_node(*map(rebuilt, node.inputs)).outputs[variable.index]

    try:
        programs = _programs(rebuilt(observed), f, list(held))
        numbers = [np.asarray(trial(part), float)[()] for part in held.values()]
        given, some = (y.ravel(), trial(predictor).ravel(), *numbers), slice(rows // 2, None)
        with np.errstate(all="ignore"):
            (together,) = programs.log_density(*given)
            (apart,) = programs.log_density(*(part[some] if np.ndim(part) else part for part in given))
        same = np.allclose(apart, together[some], equal_nan=True)
    except MISFITS:
        same = False
    if not same:
        raise ValueError(
            f"The rows of {observed.name!r} cannot each be read as a distribution of one predictor, "
            "so they cannot be scored one by one; use pm.sample for this model."
        )
    slots = [
        Slot(
            f"parameter{i}",
            Role.OTHER,
            part if part.ndim else settled(collapsed(part)),
            per_row=bool(part.ndim),
        )
        for i, part in enumerate(held.values())
    ]
    name, discrete = type(observed.owner.op).__name__.removesuffix("RV").lstrip("_"), "int" in observed.dtype
    typical = tuple(float(np.median(number)) for number in numbers)
    link = _link(programs, numbers, rows)
    return (Distribution if link else Unlinked).of(name, programs, slots, typical, discrete, link)


def _programs(rv: Variable, f: Variable, holes: list[Variable]) -> Programs:
    y, cdf, center = pt.dvector("y"), None, None
    value = y.astype(rv.dtype)
    with suppress(NotImplementedError, TypeError):
        cdf = freeze([y, f, *holes], [pt.exp(_checked_by_row(pm.logcdf(rv, value), f))])
    with suppress(NotImplementedError):
        try:
            center = freeze([f, *holes], [mean_of(rv)])
        except UndefinedMomentException:
            center = freeze([f, *holes], [pm.icdf(rv, 0.5)])
    generators = [v for v in ancestors([rv]) if isinstance(v.type, RandomType) and not v.owner]
    draw = freeze([*generators, f, *holes], [rv])
    log_density = freeze([y, f, *holes], [_checked_by_row(pm.logp(rv, value), f)])
    return Programs(log_density, cdf, center, draw, len(generators))


def _checked_by_row(log: Variable, f: Variable) -> Variable:
    """Check each row's parameters alone. In PyMC, one invalid value would make every row impossible."""

    def by_row(condition: Variable) -> Variable:
        if f not in ancestors([condition]):
            return pt.all(condition)
        if operation(condition) in ("ScalarFromTensor", "All", "MakeVector"):
            return reduce(and_, map(by_row, condition.owner.inputs))
        return pt.all(condition, axis=tuple(range(1, condition.ndim)))

    while checks := [v for v in ancestors([log]) if v.owner and isinstance(v.owner.op, CheckParameterValue)]:
        unchecked, valid = checks[0].owner.inputs
        log = pt.switch(by_row(valid), log, -np.inf)
        log = graph_replace(log, {checks[0]: unchecked})
    return log


def _link(programs: Programs, numbers: list[Any], rows: int) -> Any:
    """Return the link under which the mean of y is a multiple of g⁻¹(f), if it is one of the usual."""
    if programs.mean is None:
        return None
    for link in (IDENTITY, LOG, LOGIT, PROBIT):
        far = reach(link is IDENTITY)
        probes = np.outer([0.5, -4.0, -1.0, 3.0, -far, far], np.ones(rows))
        with np.errstate(all="ignore"):
            means = np.array([np.broadcast_to(programs.mean(f, *numbers)[0], rows) for f in probes])
            sizes = np.ones(rows) if link is IDENTITY else means[0] / link.inverse(probes[0])
            if (sizes > 0).all() and np.allclose(means / sizes, link.inverse(probes), 1e-8, 1e-10):
                return link
    return None


def reach(identity: bool) -> float:
    """Return a predictor beyond any real one, so that a link which bends or is capped anywhere shows that."""
    return 1e30 if identity else 30.0
