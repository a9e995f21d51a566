"""From an observed variable to its linear predictor and its likelihood."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.compile import SharedVariable
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp
from pytensor.xtensor.type import XTensorType

from bayesgp._types import Array
from bayesgp.likelihoods import Bernoulli, Binomial, NegativeBinomial, Poisson, StudentT
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.links import LOGIT, PROBIT
from bayesgp.likelihoods.transformed import Log
from bayesgp.model.reduction.block import Block, find_block
from bayesgp.model.reduction.general import general_likelihood, is_distribution, parts_of, reach
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.rows import Trial
from bayesgp.model.tracing.signs import operation, settled, uniform

# No predictor ends in one of these, so the search spares itself the trial.
_LINKS = (
    *("Exp", "Sigmoid", "Softplus", "Erf", "Erfc", "Reciprocal", "Log", "Sqrt", "Sqr", "Pow"),
    *("Clip", "Minimum", "Maximum"),
)
_CLOSED = pm.Normal, pm.LogNormal, pm.StudentT, pm.Bernoulli, pm.Binomial, pm.Poisson, pm.NegativeBinomial


def plain_distribution(observed: Variable, shape: tuple[int, ...], trial: Trial) -> Variable:
    """Unwrap a `CustomDist`, and repeat the parameters that repeated measurements share."""
    op, inputs = observed.owner.op, observed.owner.inputs
    if isinstance(op, CustomSymbolicDistRV) and isinstance(op.inner_outputs[0].owner.op, RNGConsumerOp):
        inner = inline_ofg_node(observed.owner)[0]
        inner.name = observed.name
        return plain_distribution(inner, shape, trial)
    if len(shape) < 2 or not isinstance(op, RandomVariable) or any(op.ndims_params):
        return observed
    parts = [pt.broadcast_to(p, shape) if 1 < trial(p).size < np.prod(shape) else p for p in inputs[2:]]
    return op(*parts, rng=inputs[0], size=shape, name=observed.name)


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
        if is_distribution(model, variable):
            yield from (found for part in parts_of(variable) for found in candidates(part))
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
    if any(isinstance(variable.type, XTensorType) for variable in upstream):
        return f"{observed.name!r} uses pymc.dims, which is not read here; write it with pm.Normal and dims=."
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
    return _closed_form(observed, predictor, trial) or general_likelihood(
        model, observed, predictor, y, trial
    )


def _closed_form(observed: Variable, predictor: Variable, trial: Trial) -> Likelihood | None:
    op, parts = observed.owner.op, parts_of(observed)
    if not isinstance(op, _CLOSED):
        return None
    # Data beside the predictor, such as an exposure, could be 1 in these rows and not in new ones.
    linked = [part for part in parts if predictor in ancestors([part])]
    if any(isinstance(v, SharedVariable) and v.ndim for v in ancestors(linked, [predictor, *trial.point])):
        return None
    shape, far = trial(predictor).shape, reach(isinstance(op, pm.Normal | pm.LogNormal | pm.StudentT))
    f = np.stack(np.broadcast_arrays(np.linspace(-4, 5, trial(predictor).size).reshape(shape), -far, far))
    runs = zip(*(trial.run(parts, {predictor: each}) for each in f), strict=True)
    values = [np.array([np.resize(each, shape) for each in run]) for run in runs]

    def follows(found: Array, expected: Array) -> bool:
        # Some of PyMC's constants are in single precision.
        return np.allclose(found, expected, 1e-6, 1e-8)

    def own(position: int, by_row: bool = False) -> Any:
        """Return a parameter that the predictor does not enter, if it is one value or may be many."""
        if predictor in ancestors([parts[position]]):
            return None
        if (one := uniform(parts[position])) is not None:
            return settled(one)
        return settled(pt.broadcast_to(parts[position], shape)) if by_row else None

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
