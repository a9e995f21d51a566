"""What a model observes: y, with its linear predictor and, if it is multivariate, its covariance."""

import warnings
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import ancestors
from pytensor.graph.basic import Variable, equal_computations

from bayesgp._checks import check_choice
from bayesgp._text import listing
from bayesgp._types import Array
from bayesgp.model.random_variable import MarginalRV
from bayesgp.model.reduction.block import parameters
from bayesgp.model.reduction.vectors import without_broadcast
from bayesgp.model.tracing.compiler import free_ancestors
from bayesgp.model.tracing.linker import fixed_value, shape_of, unlabelled
from bayesgp.model.tracing.signs import operation, settled, uniform
from bayesgp.solvers import Sparse
from bayesgp.solvers.base import Solver

#: `pm.gp.MarginalApprox` observes nothing, and adds a Potential with this prefix.
_APPROXIMATE = "marginalapprox_loglik_"
#: A fixed variance up to this, a hundred times PyMC's default, is there for the factorization.
JITTER = 1e-4


class Joint(NamedTuple):
    """y ~ N(mean, covariance + noise), with `jitter` more on the diagonal for the training rows alone."""

    y: Array
    mean: Variable
    covariance: Variable
    #: The part that is no part of the function, if the model tells it apart.
    noise: Variable | None = None
    jitter: float = 0.0
    #: The whole input matrix, if a `pm.gp` object has shown it.
    X: Variable | None = None
    solver: str | Solver = "exact"


def observed_of(model: pm.Model, name: str | None = None) -> Variable:
    """Return the variable to score and predict: the one of that name, or the only one that could be meant."""
    if not isinstance(model, pm.Model):
        raise TypeError(f"Expected a PyMC model, such as bg.gp_model(X, y), not {type(model).__name__}.")
    approximate = [term for term in model.potentials if _APPROXIMATE in term.name]
    observed = {name_of(rv): rv for rv in (*model.observed_RVs, *approximate)}
    if not observed:
        raise ValueError("The model has no observed variable. Give one observed=, or use bg.gp_model.")
    if name is not None:
        check_choice("observed variable", name, observed)
        return observed[name]
    likely = [rv for rv in observed.values() if rv in approximate or is_joint(rv) or _has_vector(model, rv)]
    if len(choices := likely or list(observed.values())) > 1:
        raise ValueError(
            f"The model observes {listing(map(name_of, choices))}. Say which to score and predict, as in "
            f"observed={name_of(choices[0])!r}; the others then join the prior."
        )
    return choices[0]


def name_of(observed: Variable) -> str:
    """Return the name that the user gave."""
    return observed.name.replace(_APPROXIMATE, "")


def prior_terms(model: pm.Model, observed: Variable) -> list[Variable]:
    """List the potentials and the other observed variables, which all count as prior."""
    return [term for term in (*model.potentials, *model.observed_RVs) if term is not observed]


def is_joint(observed: Variable) -> bool:
    """Whether all rows are observed as one normal vector."""
    joint = isinstance(observed.owner.op, pm.MvNormal | pm.KroneckerNormal | MarginalRV | PartialObservedRV)
    return joint or _APPROXIMATE in observed.name


def _has_vector(model: pm.Model, observed: Variable) -> bool:
    return any(np.prod(shape_of(unlabelled(rv))) > 1 for rv in ancestors([observed]) if rv in model.free_RVs)


def read_joint(model: pm.Model, observed: Variable, gp: Any) -> Joint:
    """Return a multivariate normal observation, from its graph or from the object that made it."""
    name, op = name_of(observed), observed.owner.op
    if isinstance(op, PartialObservedRV):
        raise ValueError(
            f"{name.removesuffix('_observed')!r} has missing values, which PyMC would sample as unknowns. "
            "Drop those rows from X and y, and use Fit.predict to estimate them."
        )
    if not isinstance(op, pm.MvNormal):
        return _from_object(model, observed, gp)
    y, (mean, covariance) = fixed_value(model.rvs_to_values[observed], "y"), parameters(observed)
    if y.ndim != 1 or covariance.ndim != 2:
        raise ValueError(f"{name!r} observes an array of shape {y.shape}. Give one value per row of X.")
    joint = Joint(y, without_broadcast(mean), *_without_jitter(covariance))
    if gp is None:
        return joint
    with warnings.catch_warnings():
        # The user has seen this one when the model was built.
        warnings.filterwarnings("ignore", r"Only \d+ column")
        made = isinstance(gp, pm.gp.Marginal) and getattr(gp, "X", None) is not None
        theirs = [pt.as_tensor(gp.mean_func(gp.X)), gp.cov_func(gp.X) + gp.sigma(gp.X)] if made else []
        _require_source(made and equal_computations(theirs, [joint.mean, joint.covariance]), name)
        X = _as_data(gp.X)
        return Joint(y, _mean(gp, X, joint.mean), gp.cov_func(X), gp.sigma(X), joint.jitter, X)


def _from_object(model: pm.Model, observed: Variable, gp: Any) -> Joint:
    """Read a Kronecker or a sparse GP, whose graph does not show the rows."""
    name, approximate = name_of(observed), observed not in model.observed_RVs
    if gp is None:
        kind = "MarginalApprox" if approximate else "MarginalKron"
        raise ValueError(
            f"{name!r} does not show its rows. Pass the pm.gp.{kind} object, as bg.fit(model, gp=gp)."
        )
    _require_source(hasattr(gp, "Xu" if approximate else "Xs") and hasattr(gp, "y"), name)
    X, y = _as_data(gp.X), fixed_value(pt.as_tensor(gp.y), "y")
    if approximate:
        points = fixed_value(pt.as_tensor(gp.Xu), "Xu")
        covariance, solver = gp.cov_func(X), Sparse(points=points, approximation=gp.approx.lower())
    else:
        edges = np.cumsum([0, *(np.reshape(each, (len(each), -1)).shape[1] for each in gp.Xs)])
        parts = zip(gp.cov_funcs, edges, edges[1:], strict=False)
        covariance, solver = reduce(mul, (cov(X[:, start:stop]) for cov, start, stop in parts)), "exact"  # type: ignore[assignment]
    noise = pm.gp.cov.WhiteNoise(0.0 if gp.sigma is None else gp.sigma)(X)
    joint = Joint(y, _mean(gp, X, pt.as_tensor(gp.mean_func(gp.X))), covariance, noise, 0.0, X, solver)
    _require_source(free_ancestors(model, joint[1:4]) == free_ancestors(model, [observed]), name)
    return joint


def _mean(gp: Any, X: Variable, as_written: Variable) -> Variable:
    """Return the mean as a graph of X, unless it is written in NumPy."""
    try:
        return pt.as_tensor(gp.mean_func(X))
    except (TypeError, AttributeError, NotImplementedError):
        return as_written


def _require_source(made: bool, name: str) -> None:
    if not made:
        raise ValueError(
            f"This gp object did not make {name!r}. Pass the one whose marginal_likelihood was called in "
            "this model; for a sum of GPs, that is the sum."
        )


def _as_data(X: Any) -> Variable:
    """Return X as a tensor whose columns are picked in the graph, and not beforehand by NumPy."""
    return X if isinstance(X, Variable) else pytensor.shared(np.array(X, float), shape=np.shape(X))


def _without_jitter(covariance: Variable) -> tuple[Variable, None, float]:
    """Undo `pm.gp.util.stabilize`."""
    if operation(covariance) == "Add" and len(covariance.owner.inputs) == 2:
        inner, last = covariance.owner.inputs
        if operation(last) == "Mul" and [operation(x) for x in last.owner.inputs[1:]] == ["Eye"]:
            jitter = uniform(last.owner.inputs[0])
            if jitter is not None and isinstance(value := settled(jitter), float) and value <= JITTER:
                return inner, None, value
    return covariance, None, 0.0
