"""The mixture of GPs from which an effect's size is read.

A fit is tuned to predict, and two of its economies make an effect's interval too narrow. A point fit ignores
the doubt about its hyperparameters. And a learned lengthscale shrinks a weak effect to nothing, while a
correlated input or a group's offsets take it over (Hahn, Carvalho, Puelz & He, 2018). So here the
hyperparameters are drawn, and each input in question also has a slope with a wide prior, as does the product
of two that are set together.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import mul

import numpy as np

from bayesgp._types import Array
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.data.encoding import Encoder
from bayesgp.fits.ensemble import Component, Ensemble
from bayesgp.fits.fit import Fit
from bayesgp.kernels import Additive, Polynomial
from bayesgp.kernels.combine import Sum
from bayesgp.kernels.features import Features
from bayesgp.methods.around import draws_around
from bayesgp.methods.importance import resample
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.priors.slopes import WIDE_SLOPE

#: A stack's member with less weight than this cannot move an interval by its hyperparameters.
_MINOR = 0.02
#: Past this time of a gradient, at some 2,500 rows, drawing would cost minutes.
_SLOW = 0.5
#: The least and the most draws of the hyperparameters. The most put an effect's sd within about 3%.
DRAWS = 16, 64


def for_inference(
    fitted: Fitted, names: Collection[str] = (), weight: float = 1.0, together: bool = False
) -> Ensemble:
    """Return the mixture for questions about these inputs. `weight` is the fit's own, in a stack."""
    if isinstance(fitted, Stack):
        used = fitted.used
        return Ensemble.mixed(
            [for_inference(fitted.fits[n], names, weight * w, together) for n, w in used.items()], used
        )
    columns, problem = _shrunk(fitted, names), fitted.estimate.problem
    pairs = _interacting(fitted, names) if together else ()
    # A prior that the method ignored may be improper, unless it is `gp_model`'s.
    drawn = fitted.is_point and (problem.relative or fitted.estimate.uses_prior)
    drawn &= weight > _MINOR and problem.seconds < _SLOW and len(problem.prior.initial) > 0
    if (key := ("inference", columns, pairs, drawn)) not in fitted.cache:
        problem = _with_slopes(problem, [columns]) if columns else problem
        problem = reduce(_with_slopes, pairs, problem)
        components = [replace(each, process=problem.process) for each in fitted.ensemble.components]
        if drawn:
            points, weights = draws_around(problem, components[0].u)
            picks = points[resample(weights, DRAWS[1], np.random.default_rng(0))]
            components = [
                Component(1 / len(picks), problem.process, problem.prior.theta(u), u) for u in picks
            ]
        fitted.cache[key] = Ensemble(components)
    return fitted.cache[key]


def slopes_of(component: Component) -> Array:
    """Return the slopes of `gp_model`'s mean, by matrix column: a known part, then one per weight."""
    process, width = component.process, component.process.X.shape[1]
    known, features = process.unpack(component.theta).slope, process.features(component.theta)
    if not known.size or not features:
        return np.c_[known if known.size else np.zeros(width)]
    # A step as long as the data, or the level would round it away.
    step = np.ptp(process.X, axis=0) + (np.ptp(process.X, axis=0) == 0)
    design = features.design(np.vstack([np.zeros(width), np.diag(step)]))[0]
    return np.c_[known, (design[1:] - design[0]) / step[:, None]]


def _shrunk(fit: Fit, names: Collection[str]) -> tuple[int, ...]:
    """Return the matrix columns of those inputs that only a kernel with `gp_model`'s priors learns about."""
    process, encoder = fit.process, fit.process.data.encoder
    if not fit.estimate.problem.relative:
        return ()
    slots = [process.slots[i] for i in process.learned if process.slots[i].role.units == "x"]
    read = np.isin(
        np.arange(len(encoder.owner)), [j for s in slots for j in s.columns or range(len(encoder.owner))]
    )
    sloped = slopes_of(fit.ensemble.components[0]).any(axis=1)
    return tuple(np.flatnonzero(_asked(encoder, names) & read & ~sloped).tolist())


def _asked(encoder: Encoder, names: Collection[str]) -> np.ndarray:
    """Mark the matrix columns of those inputs, but for the codes of groups, which can have no slope."""
    return np.isin(encoder.names, list(names))[encoder.owner] & ~encoder.coded


def _interacting(fit: Fit, names: Collection[str]) -> tuple[tuple[tuple[int, ...], ...], ...]:
    """Return the matrix columns of each two of those inputs that one term of the kernel reads together."""
    process, encoder = fit.process, fit.process.data.encoder
    asked, pairs = _asked(encoder, names), set[tuple[int, int]]()
    for term in Sum(process.kernel).parts if fit.estimate.problem.relative else ():
        leaves = [leaf for leaf, _ in Sum(term).leaves() if not isinstance(leaf, Additive | Features)]
        read = [j for leaf in leaves for j in getattr(leaf, "columns", None) or range(len(asked)) if asked[j]]
        if not all(isinstance(leaf, Polynomial) for leaf in leaves):
            pairs.update(combinations(np.unique(encoder.owner[read]), 2))
    return tuple(
        tuple(tuple(np.flatnonzero(encoder.owner == i).tolist()) for i in two) for two in sorted(pairs)
    )


def _with_slopes(problem: Problem, factors: Sequence[tuple[int, ...]]) -> Problem:
    """Put a product of lines with nothing to learn before the kernel, which leaves u and θ as they are."""
    process, scales = problem.process, problem.scales
    sizes, spreads = (WIDE_SLOPE * scales.y_scale, 1.0), scales.x_scale[process.data.encoder.owner]
    lines = (
        Polynomial(spreads[list(columns)], size, degree=1, offset=0.0, columns=columns)
        for columns, size in zip(factors, sizes, strict=False)
    )
    line = reduce(mul, lines)
    process = replace(
        process,
        kernel=Sum(line, process.kernel),
        slots=(*line.slots(), *process.slots),
        learned=tuple(i + len(line.slots()) for i in process.learned),
    )
    return replace(problem, process=process)
