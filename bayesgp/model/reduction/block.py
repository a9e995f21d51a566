"""The Gaussian block: the normal variables that enter a predictor linearly, and nothing else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import ZeroSumTransform
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Variable

from bayesgp._types import Array
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import freeze, shape_of
from bayesgp.model.tracing.rows import Trial

# Moves are tried at these multiples of a variable's prior sd. The second reaches a clip or a switch that
# only rare values would meet.
_REACHES = (1.0, 30.0)


@dataclass(frozen=True, eq=False)
class Block:
    """Variables to integrate out, each written as its prior mean plus its prior root times normal numbers.

    Attributes
    ----------
    variables : list of Variable
        In the model's order, so parents come first.
    weights : dict
        For each, a vector of standard normal numbers, z.
    """

    variables: list[Variable]
    weights: dict[Variable, Variable]
    _values: dict[Variable, Variable]

    @classmethod
    def of(cls, variables: list[Variable], shapes: Sequence[tuple[int, ...]]) -> Self:
        """Write the variables in terms of z."""
        weights, values = dict[Variable, Any](), dict[Variable, Any]()
        for rv, shape in zip(variables, shapes, strict=True):
            mean, scale = graph_replace(parameters(rv), values, strict=False)
            weights[rv] = pt.tensor(shape=(int(np.prod(shape)),), dtype="float64")
            z = weights[rv].reshape(shape) if len(shape) > 1 else weights[rv] if shape else weights[rv][0]
            values[rv] = pt.specify_shape(mean + _deviation(rv, scale, z), shape).astype(rv.dtype)
        return cls(variables, weights, values)

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(z.type.shape[0] for z in self.weights.values())

    def in_weights(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Write tensors in terms of z."""
        return graph_replace(list(outputs), self._values, strict=False)

    def at_prior_mean(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Write tensors with the variables at their prior means."""
        means: dict[Variable, Variable] = {}
        for rv, value in self._values.items():
            mean = graph_replace(parameters(rv)[0], means, strict=False)
            means[rv] = pt.broadcast_to(mean, value.type.shape).astype(rv.dtype)
        return graph_replace(list(outputs), means, strict=False)


def _is_normal(model: pm.Model, rv: Variable) -> bool:
    """Whether a variable is jointly normal. A transform would bound it, unless it only fixes the sum."""
    op, transform = rv.owner.op, model.rvs_to_transforms[rv]
    if isinstance(op, pm.ZeroSumNormal):
        return isinstance(transform, ZeroSumTransform)
    parts = rv.owner.inputs[:2] if isinstance(op, RandomWalkRV) else [rv]
    kinds = pm.Normal if isinstance(op, RandomWalkRV) else pm.Normal | pm.MvNormal
    return transform is None and all(isinstance(part.owner.op, kinds) for part in parts)


def parameters(rv: Variable) -> list[Variable]:
    """Return a normal variable's mean, and its standard deviation or covariance; a walk's is by step."""
    if isinstance(rv.owner.op, RandomWalkRV):
        *batch, length = shape_of(rv)
        # PyMC keeps time as the steps' first axis.
        first, steps = (parameters(part) for part in rv.owner.inputs[:2])
        mean, sd = (
            pt.concatenate([pt.broadcast_to(a, (1, *batch)), pt.broadcast_to(b, (length - 1, *batch))])
            for a, b in zip(first, steps, strict=True)
        )
        return [pt.moveaxis(mean.cumsum(0), 0, -1), pt.moveaxis(sd, 0, -1)]
    given = list(rv.owner.op.dist_params(rv.owner))
    return [pt.constant(0.0), given[0]] if isinstance(rv.owner.op, pm.ZeroSumNormal) else given


def _deviation(rv: Variable, scale: Variable, z: Variable) -> Variable:
    """Return a variable less its mean, from standard normal numbers of its shape."""
    op = rv.owner.op
    if isinstance(op, pm.MvNormal):
        return pt.matvec(pt.linalg.cholesky(scale), z)
    if isinstance(op, RandomWalkRV):
        return (scale * z).cumsum(-1)
    for axis in range(-op.ndim_supp, 0):
        z = z - z.mean(axis, keepdims=True)
    return scale * z


def find_block(
    model: pm.Model,
    predictors: list[Variable],
    others: list[Variable],
    trial: Trial,
    among: Collection[str] | None = None,
) -> Block | None:
    """Find the largest block of the `predictors` that the tensors `others` do not depend on.

    The graph says what depends on what. Whether a dependence is affine is tried out, since that can be
    written in too many ways. `among` names the only variables that may be taken.
    """
    upstream = set(ancestors([*predictors, *others]))
    free = [rv for rv in model.free_RVs if rv in upstream]
    barred = set(free_ancestors(model, others))
    candidates = [
        rv
        for rv in free
        if _is_normal(model, rv)
        and rv in trial.point
        and rv not in barred
        and (among is None or rv.name in among)
    ]
    if not candidates:
        return None
    point = trial.point
    means, scales = zip(*map(parameters, candidates), strict=True)
    # A variable is no input to its own parameters, so one program serves every choice.
    evaluate = freeze(list(point), [*predictors, *means], tuned=False)
    sds = dict(zip(candidates, trial.run(list(map(_spread, candidates, scales))), strict=True))

    def is_affine(block: list[Variable]) -> bool:
        rng = np.random.default_rng(0)
        wanted = [True] * len(predictors) + [rv in block for rv in candidates]

        def at(*moves: dict[Variable, Array]) -> list[Array]:
            moved = (value + sum(move.get(rv, 0.0) for move in moves) for rv, value in point.items())
            return [found for found, want in zip(evaluate(*moved), wanted, strict=True) if want]

        for reach in _REACHES:
            a, b = (
                {rv: reach * sds[rv] * rng.normal(size=np.shape(point[rv])) for rv in block} for _ in "ab"
            )
            back = {rv: -move for rv, move in a.items()}
            corners = zip(at(), at(a), at(b), at(a, b), at(back), strict=True)
            if not all(_on_a_plane(*values) for values in corners):
                return False
        return True

    def is_closed(block: list[Variable]) -> bool:
        """Whether the block enters no prior, but through the means of its own members."""
        priors = [part for rv in free for part in (parameters(rv)[1:] if rv in block else rv.owner.inputs)]
        return not set(free_ancestors(model, priors)).intersection(block)

    # Of two variables that multiply each other only one can be taken, so the larger goes first.
    waiting, block = sorted(candidates, key=lambda rv: -np.size(point[rv])), list[Variable]()
    with np.errstate(all="ignore"):
        # A parent can join only after its children, so each pass may admit more.
        for _ in candidates:
            before = len(block)
            for rv in waiting:
                if rv not in block and is_closed([*block, rv]) and is_affine([*block, rv]):
                    block.append(rv)
            if len(block) == before:
                break
    block = [rv for rv in free if rv in block]
    return Block.of(block, [np.shape(point[rv]) for rv in block]) if block else None


def _spread(rv: Variable, scale: Variable) -> Variable:
    joint = isinstance(rv.owner.op, pm.MvNormal)
    return pt.sqrt(pt.diagonal(scale, axis1=-2, axis2=-1)) if joint else scale


def _on_a_plane(origin: Array, a: Array, b: Array, both: Array, back: Array) -> bool:
    """Whether the values at 0, a, b, a + b and −a are those of an affine function, up to rounding."""
    moved = np.abs(a - origin).max(initial=0.0) + np.abs(b - origin).max(initial=0.0)
    precision = np.finfo(np.result_type(origin, np.float32)).eps
    tolerance = 1e3 * precision * moved + 10 * precision * np.abs(origin).max(initial=0.0)
    misfits = np.abs([both - a - b + origin, a + back - 2 * origin])
    return bool(np.isfinite(tolerance) and (misfits <= tolerance).all())
