"""From an observed variable to its linear predictor and its likelihood."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, SpecifyShape

from bayesgp._slots import Role, Slot
from bayesgp._types import Array
from bayesgp.likelihoods import Bernoulli, Binomial, NegativeBinomial, Poisson, StudentT
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.distribution import Distribution, Programs, Unlinked
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.links import IDENTITY, LOG, LOGIT, PROBIT
from bayesgp.likelihoods.transformed import Log
from bayesgp.model.reduction.block import Block, find_block, parameters
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import freeze
from bayesgp.model.tracing.rows import MISFITS, Trial
from bayesgp.model.tracing.signs import collapsed, operation, settled, uniform

# No predictor ends in one of these, so the search spares itself the trial.
_LINKS = ("Exp", "Sigmoid", "Softplus", "Erf", "Erfc", "Reciprocal", "Log", "Sqrt", "Sqr", "Pow", "Clip")


def _is_distribution(model: pm.Model, variable: Variable) -> bool:
    """Whether it is the observed variable or a part of that, as a mixture's components are."""
    return (
        bool(variable.owner)
        and isinstance(variable.owner.op, RNGConsumerOp)
        and variable not in model.free_RVs
    )


def _parts(distribution: Variable) -> list[Variable]:
    """Return its parameters, among which may be other distributions."""
    op, inputs = distribution.owner.op, distribution.owner.inputs
    if isinstance(op, TruncatedRV):
        return [op.base_rv_op.make_node(*inputs[: len(inputs) - 2]).default_output(), *inputs[-2:]]
    return parameters(distribution)


def find_predictor(
    model: pm.Model,
    observed: Variable,
    shape: tuple[int, ...],
    trial: Trial,
    priors: list[Variable],
    among: Collection[str] | None,
) -> tuple[Variable, Block]:
    """Return the tensor with one value per row that has the most to integrate out, and its block."""

    def candidates(variable: Variable) -> Iterator[Variable]:
        """Walk down from the distribution, as long as each row has entries of its own."""
        if _is_distribution(model, variable):
            yield from (found for part in _parts(variable) for found in candidates(part))
        elif free_ancestors(model, [variable]) and trial(variable).size >= np.prod(shape):
            if trial(variable).shape == shape and operation(variable) not in _LINKS:
                yield variable
            if variable not in model.free_RVs and operation(variable) not in (
                "Dot",
                "AdvancedSubtensor",
                "Sum",
            ):
                yield from (found for part in variable.owner.inputs for found in candidates(part))

    best, searched = None, set[Variable]()
    # Of predictors with one block, such as η and η/√2 under a probit, one that has a closed form goes first.
    closed = {each: bool(_closed_form(observed, each, trial)) for each in candidates(observed)}
    for predictor in sorted(closed, key=lambda each: not closed[each]):
        beside = ancestors([observed], blockers=[predictor, *model.free_RVs])
        others = [rv for rv in beside if rv in model.free_RVs and rv is not predictor]
        if predictor in searched or not (
            block := find_block(model, [predictor], [*others, *priors], trial, among)
        ):
            continue
        # PyMC may undo a link, as in log(exp(η)). What lies behind that is the user's own predictor.
        links = [v for v in ancestors([predictor]) if operation(v) in _LINKS]
        searched.update(ancestors([predictor], blockers=links))
        if (
            best is None
            or block.size + (not closed[best[0]] and predictor in ancestors([best[0]])) > best[1].size
        ):
            best = predictor, block
    if best is None:
        raise ValueError(_why_not(model, observed, priors))
    return best


def _why_not(model: pm.Model, observed: Variable, priors: list[Variable]) -> str:
    upstream, shared = set(ancestors([observed])), set(ancestors(priors))
    normals = [
        rv for rv in model.free_RVs if rv in upstream and isinstance(rv.owner.op, pm.Normal | pm.MvNormal)
    ]
    if not normals:
        why = "depends on no Normal or MvNormal variable"
    elif (rv := max(normals, key=lambda rv: rv.ndim)) in shared:
        why = f"shares {rv.name!r} with a Potential or another observed variable"
    else:
        why = f"depends on {rv.name!r} otherwise than through one linear predictor with a value for each row"
    return f"{observed.name!r} {why}, so there is nothing to integrate out; use pm.sample for this model."


def read_likelihood(
    model: pm.Model, observed: Variable, predictor: Variable, y: Array, trial: Trial
) -> Likelihood:
    """Return our closed form of the distribution, however its link is written, or else its own programs."""
    if observed.owner.op.ndim_supp:
        raise ValueError(
            f"{observed.name!r} is multivariate and not normal, so its rows cannot be scored one by one; use "
            "pm.sample for this model."
        )
    return _closed_form(observed, predictor, trial) or _general(model, observed, predictor, y, trial)


def _closed_form(observed: Variable, predictor: Variable, trial: Trial) -> Likelihood | None:
    op, parts = observed.owner.op, _parts(observed)
    f = np.linspace(-4, 5, trial(predictor).size).reshape(trial(predictor).shape)
    values = trial.run(parts, {predictor: f})

    def follows(found: Array, expected: Array) -> bool:
        # Some of PyMC's constants are in single precision.
        return np.allclose(found, expected, 1e-6, 1e-8)

    def own(position: int, by_row: bool = False) -> Any:
        """Return a parameter that the predictor does not enter, if it is one value or may be many."""
        if predictor in ancestors([parts[position]]):
            return None
        if (one := uniform(parts[position])) is not None:
            return settled(one)
        return settled(pt.broadcast_to(parts[position], f.shape)) if by_row else None

    if (
        isinstance(op, pm.Normal | pm.LogNormal)
        and follows(values[0], f)
        and (sd := own(1, True)) is not None
    ):
        return Gaussian(sd) if isinstance(op, pm.Normal) else Log(Gaussian(sd))
    if isinstance(op, pm.StudentT) and follows(values[1], f) and own(0) is not None and own(2) is not None:
        return StudentT(own(0), own(2))
    if isinstance(op, pm.Bernoulli):
        links = (
            name for name, g in (("logit", LOGIT), ("probit", PROBIT)) if follows(values[0], g.inverse(f))
        )
        return next(map(Bernoulli, links), None)
    if isinstance(op, pm.Binomial) and follows(values[1], LOGIT.inverse(f)) and isinstance(own(0), float):
        return Binomial(int(own(0)))
    if isinstance(op, pm.Poisson) and follows(values[0], np.exp(f)):
        return Poisson()
    if isinstance(op, pm.NegativeBinomial) and own(0) is not None:
        return NegativeBinomial(own(0)) if follows(values[1], values[0] / (values[0] + np.exp(f))) else None
    return None


def _general(model: pm.Model, observed: Variable, predictor: Variable, y: Array, trial: Trial) -> Likelihood:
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
        if _is_distribution(model, variable):
            if isinstance(node.op, TruncatedRV):
                return node.op.rv_op(*map(rebuilt, _parts(variable)), max_n_steps=node.op.max_n_steps)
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
            f"The rows of {observed.name!r} are not each a distribution of their own linear predictor, so "
            "they cannot be scored one by one; use pm.sample for this model."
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
        cdf = freeze([y, f, *holes], [pt.exp(pm.logcdf(rv, value))])
    with suppress(NotImplementedError):
        try:
            center = freeze([f, *holes], [mean_of(rv)])
        except UndefinedMomentException:
            center = freeze([f, *holes], [pm.icdf(rv, 0.5)])
    generators = [v for v in ancestors([rv]) if isinstance(v.type, RandomType) and not v.owner]
    draw = freeze([*generators, f, *holes], [rv])
    return Programs(freeze([y, f, *holes], [pm.logp(rv, value)]), cdf, center, draw, len(generators))


def _link(programs: Programs, numbers: list[Any], rows: int) -> Any:
    """Return the link under which the mean of y is a multiple of g⁻¹(f), if it is one of the usual."""
    if programs.mean is None:
        return None
    with np.errstate(all="ignore"):
        probes = np.array([-4.0, -1.0, 0.5, 3.0])
        means = np.array(
            [np.broadcast_to(programs.mean(np.full(rows, f), *numbers)[0], rows) for f in probes]
        )
    for link in (IDENTITY, LOG, LOGIT, PROBIT):
        sizes = means / link.inverse(probes)[:, None]
        if np.allclose(sizes, 1.0 if link is IDENTITY else sizes[0], 1e-8, 0) and (sizes > 0).all():
            return link
    return None
