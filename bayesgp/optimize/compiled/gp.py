"""Recognizing a GP that `loops.evidence` can evaluate, and laying it out for that."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel

from bayesgp._types import Array, Index
from bayesgp.kernels import SE, Additive, Matern, Polynomial
from bayesgp.kernels.combine import Sum
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.transformed import BoxCox, Log, Logit
from bayesgp.model.numeric.hyperprior import Hyperprior, split
from bayesgp.model.numeric.problem import Problem
from bayesgp.model.numeric.process import Process
from bayesgp.native.loops.codes import Criterion, Profile, Want
from bayesgp.native.routine import Routine, address_of, lapack
from bayesgp.optimize.compiled.tracing import (
    Traced,
    Unsupported,
    compose,
    is_constant,
    joined,
    trace_program,
    variables,
)
from bayesgp.solvers.cholesky import FLOORS
from bayesgp.solvers.exact import VAGUE

#: Past this, LAPACK is nearly all of the time.
MAX_ROWS = 800
# Past this many (64 MB), reading the features takes longer than the general path's matrix products.
_MAX_FEATURES = 8e6

_PROFILES: dict[Any, Profile] = {
    (SE, None): Profile.SE,
    (Matern, 0.5): Profile.MATERN12,
    (Matern, 1.5): Profile.MATERN32,
    (Matern, 2.5): Profile.MATERN52,
}


class _Term(NamedTuple):
    """scale · profile(weights · features)."""

    profile: Profile
    scale: Any
    weights: Any
    #: One array for each weight, and what makes a feature of it for the pairs of rows i and j.
    data: Array
    feature: Callable[[Array, Index, Index], Array] = lambda x, i, j: (x[i] - x[j]) ** 2


def _terms(process: Process, kernel: Any, values: list[Any]) -> Iterator[_Term]:
    """Read the kernel as a sum, given the traced values of the slots."""
    remaining = iter(values)
    parts: Any = kernel.parts if type(kernel) is Sum else (kernel,)
    for part in parts:
        own = list(islice(remaining, len(part.slots())))
        # Exact types, because a subclass may compute anything.
        formula: Any = part.formula if type(part) is Additive else part
        profile = _PROFILES.get((type(formula), getattr(formula, "nu", None))) if len(own) == 2 else None
        linear = type(part) is Polynomial and part.degree == 1
        if not (linear or profile is not None) or part.columns == ():
            if not all(map(is_constant, own)):
                raise Unsupported("this kernel")
            K = part.block(process.X, process.X)[0]
            yield _Term(Profile.IDENTITY, 1.0, [1.0], K[None], lambda K, i, j: K[i, j])
            continue
        (lengthscale, amplitude), X = own[:2], process.X[:, list(part.columns)] if part.columns else process.X
        X = X if linear else formula.coordinates(X)
        weights = np.broadcast_to(1 / (lengthscale * lengthscale), X.shape[1])
        if profile is None:
            weights, X = joined([weights, own[2]]), np.c_[X, np.ones(len(X))]
            yield _Term(Profile.IDENTITY, amplitude * amplitude, weights, X.T, lambda x, i, j: x[i] * x[j])
            continue
        spans = part.inputs(X.shape[1]) if type(part) is Additive else [slice(None)]
        for span in spans:
            yield _Term(profile, amplitude * amplitude / len(spans), weights[span], X.T[span])


def _by_row(process: Process, values: list[Any]) -> list[Any]:
    """Return g(y), log g′(y), the mean and the variance of the noise."""
    own, y = {name: values[position] for name, position in process.places.items()}, process.data.y
    likelihood: Any = process.likelihood
    if type(likelihood.inner if type(likelihood) in (Log, Logit, BoxCox) else likelihood) is not Gaussian:
        raise Unsupported("this likelihood")
    if process.data.gaps is not None:
        raise Unsupported("imputed inputs")
    if type(likelihood) is BoxCox:
        x = np.log(y) - own["pivot"]
        y, log_slope = own["pivot"] + x * exprel(own["power"] * x), own["power"] * x - np.log(y)
    else:
        y, _, log_slope = likelihood.bind([1.0]).sites(y)
    mean = own["mean"] + process.X @ own["slope"] if own["slope"].size else own["mean"]
    return [np.broadcast_to(part, len(y)) for part in (y, log_slope, mean, own["noise"] * own["noise"])]


def _has_vague_mean(process: Process, theta: Array) -> bool:
    """Whether the noise may get so small beside the mean's prior that only weight space can keep it."""
    if (features := process.features(theta)) is None:
        return False
    _, X, residual, variance = process.arguments(theta)
    A = features.design(X)[0]
    if A.shape[1] < len(X) - 1:
        unit = A / np.maximum(np.abs(A).max(axis=0), np.finfo(float).tiny)
        residual = residual - unit @ np.linalg.lstsq(unit, residual)[0]
    # The kernel may explain most of what least squares leaves.
    return bool(((A * A).sum(axis=1) > VAGUE * np.minimum(variance, residual.var() / 100)).any())


def _evidence(problem: Problem, u: Traced, criterion: str) -> tuple[Routine, Traced]:
    """Return the criterion as a routine, and its argument at u."""
    process, prior, n = problem.process, problem.prior, len(problem.process.X)
    values = process.values(joined(_trace(prior, "theta", u)))
    kernel = process.unpack(prior.theta(prior.initial)).kernel
    by_row, terms = _by_row(process, values), list(_terms(process, kernel, values))
    if _has_vague_mean(process, prior.theta(prior.initial)):
        raise Unsupported("so vague a mean")
    (i, j), edges = np.triu_indices(n), np.cumsum([0, *(len(term.weights) for term in terms)])
    if edges[-1] * len(i) > _MAX_FEATURES:
        raise Unsupported("this many inputs")
    features = np.empty((edges[-1], len(i)))
    for term, start in zip(terms, edges, strict=False):
        for k, x in enumerate(term.data, start):
            features[k] = term.feature(x, i, j)
    profiles, scales, weights, *_ = zip(*terms, strict=True)
    argument = joined([*by_row, process.nugget, *scales, *weights])
    layout = np.column_stack([profiles, edges[:-1], edges[1:]])
    fields = Criterion[criterion], n, layout, features, np.array([0.0, *FLOORS]), lapack()
    seconds = 1e-5 + n**2 * (2e-9 * (1 + len(terms)) + 1.3e-10 * len(features)) + 2.5e-11 * n**3
    return Routine(address_of("evidence"), len(argument), fields, seconds), argument


def _trace(prior: Hyperprior, name: str, u: Traced) -> tuple[Any, ...]:
    structure = prior.structure
    return trace_program(structure.programs[name], [x for _, x in prior.data], split(u, structure.u_layout))


def log_prior(prior: Hyperprior, u: Traced, jacobian: bool = True) -> Any:
    """Trace `Hyperprior.log_density`, or raise `Unsupported`."""
    return _trace(prior, "density" if jacobian else "declared", prior.unstretched(u))[0]


def objective(problem: Problem, criterion: str, penalized: bool, jacobian: bool) -> Routine | None:
    """Return an `Objective` as a routine, if it can be one.

    That takes a small exact GP with normal noise on y or on a transform of it; a kernel that is a sum of
    the known profiles, lines and terms with nothing to learn; and a prior whose operations the tape has.
    """
    process, prior = problem.process, problem.prior
    if not process.solver.exact or len(process.X) > MAX_ROWS or not process.learned:
        return None
    if criterion == "mse_loo" and "squared-error" not in process.gives:
        return None
    u = variables(len(prior.initial))
    try:
        routine, argument = _evidence(problem, u, criterion)
        return compose(u, routine, argument, -log_prior(prior, u, jacobian) if penalized else 0.0)
    except Unsupported:
        return None


def terms(routine: Routine, u: Array, rows: int) -> tuple[Any, ...]:
    """Return the negative log evidence, the jitter, and the parts of the rows' `Cavities`."""
    out = routine.run(Want.TERMS, u, 1 + 3 * rows)
    return out[0], out[1], *out[2:].reshape(3, rows)
