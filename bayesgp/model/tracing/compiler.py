"""Reading a `Hyperprior` out of a PyMC model, cached by the structure of its graph."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.type import RandomType

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Hyperprior, Structure, layout_of, split
from bayesgp.model.numeric.program import Program, summed
from bayesgp.model.priors.shrinkage import ShrinkageRV
from bayesgp.model.priors.vector import VectorRV
from bayesgp.model.tracing.linker import cached, freeze, gradient, link, outline, shared_inputs, unlabelled


def read_prior(model: pm.Model, theta: list[Variable], terms: Sequence[Variable] = ()) -> Hyperprior:
    """Compile the prior of the tensors `theta`, with more `terms` and without unrelated variables."""
    upstream, potentials = set(ancestors([*theta, *terms])), [t for t in terms if t in model.potentials]
    if set(ancestors([*theta, *potentials])).intersection(model.observed_RVs):
        raise ValueError("A hyperparameter or Potential depends on the observed variable, so it is no prior.")
    free = [rv for rv in model.free_RVs if rv in upstream]
    # Behind a free variable, unnamed ones are parts of its distribution, as in a mixture.
    for variable in set(ancestors([*theta, *potentials], blockers=free)).difference(free):
        if variable.owner and isinstance(variable.type, pt.TensorType) and _is_random(variable):
            raise ValueError(
                f"The GP uses the random variable {variable.name or variable}, which is not part of this "
                "model. Create it, with a name, inside the same `with pm.Model():` block."
            )
    for rv in free:
        if not rv.dtype.startswith("float"):
            raise ValueError(
                f"{rv.name!r} is discrete, and bg.fit needs gradients. Use pm.sample for this model."
            )
    others = {*model.basic_RVs}.difference(free)
    named = [*free, *(d for d in model.deterministics if others.isdisjoint(ancestors([d])))]
    observed = [model.rvs_to_values[term] for term in terms if term not in potentials]
    outputs = [*theta, *terms, *observed, *named]
    data = list(filter(_is_data, shared_inputs(outputs)))
    initial = _strategies(model, free)
    key = (
        _key(outputs, data),
        (len(theta), len(terms)),
        tuple(variable.name for variable in named),
        tuple((model.rvs_to_transforms[rv], repr(np.asarray(initial[rv]).tolist())) for rv in free),
    )
    structure, hidden = cached(_structure, key, model, theta, terms, named, data, initial)
    return Hyperprior(structure, tuple((v.name, v.get_value()) for v in (*data, *hidden)))


def _key(outputs: Sequence[Variable], data: Sequence[Variable]) -> Hashable:
    # Whole numbers can be sizes, such as a dimension's length, so their values are structure.
    values = [variable.get_value(borrow=True) for variable in data]
    return outline(outputs, data), tuple((x.shape, x.dtype.kind == "f" or x.tobytes()) for x in values)


def free_ancestors(model: pm.Model, outputs: Sequence[Variable]) -> list[Variable]:
    """List the model's free variables that the outputs depend on directly."""
    upstream = set(ancestors(outputs, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in upstream]


def trial_point(model: pm.Model, free: list[Variable]) -> dict[Variable, Array]:
    """Return values of some variables at which no term vanishes, as many do at the initial point."""
    upstream = set(ancestors(free))
    every = [rv for rv in model.free_RVs if rv in upstream]
    initial = freeze([], _initial(model, _strategies(model, every)), tuned=False)()
    steps = 0.3 + 0.2 * np.cos(np.arange(sum(map(np.size, initial))))
    moves = split(steps, layout_of([np.shape(part) for part in initial]))
    values = [
        part + move * rv.dtype.startswith("float")
        for part, move, rv in zip(initial, moves, every, strict=True)
    ]
    values = [
        np.asarray(value, model.rvs_to_values[rv].dtype) for value, rv in zip(values, every, strict=True)
    ]
    outputs = model.replace_rvs_by_values([unlabelled(rv) for rv in free])
    found = freeze([model.rvs_to_values[rv] for rv in every], outputs, tuned=False)(*values)
    return dict(zip(free, map(np.asarray, found), strict=True))


def _strategies(model: pm.Model, free: list[Variable]) -> dict[Variable, Any]:
    """Return the initial values that are numbers. A random one would make fits depend on more than a seed."""
    given = {rv: model.rvs_to_initial_values[rv] for rv in free}
    return {rv: None if isinstance(value, str | Variable) else value for rv, value in given.items()}


def _initial(model: pm.Model, strategies: dict[Variable, Any]) -> list[Variable]:
    return make_initial_point_expression(
        free_rvs=list(strategies),
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=strategies,
        return_transformed=True,
    )


def _is_data(variable: Variable) -> bool:
    return isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)


def _is_random(variable: Variable) -> bool:
    return any(isinstance(x.type, RandomType) for x in variable.owner.inputs)


def _is_plain(model: pm.Model, rv: Variable) -> bool:
    """Whether a variable is of a kind that `gp_model` makes, and depends on no other."""
    known = isinstance(rv.owner.op, NormalRV | VectorRV) and model.rvs_to_transforms[rv] is None
    return known and not free_ancestors(model, rv.owner.inputs)


def _product(free: list[Variable], data: list[Variable]) -> Program:
    """Return the log density of independent variables. Models share their terms, which are slow to make."""
    terms = []
    for rv in free:
        own = list(filter(_is_data, shared_inputs([rv])))
        terms.append((cached(_term, _key([rv], own), rv, own), list(map(data.index, own))))
    return summed(terms)


def _term(rv: Variable, data: list[Variable]) -> Program:
    logp = pm.logp(rv, value := rv.type()).sum()
    return link(data, [value], [logp, *gradient(logp, [value])])


def _structure(
    model: pm.Model,
    tensors: list[Variable],
    more: Sequence[Variable],
    named: list[Variable],
    known: list[Variable],
    strategies: dict[Variable, Any],
) -> tuple[Structure, list[Variable]]:
    """Return the programs, and the data that they take after the `known` data."""
    free = list(strategies)
    values = [model.rvs_to_values[rv] for rv in free]
    theta = [part.astype("float64") for part in model.replace_rvs_by_values(tensors)]
    cotangents = [part.type() for part in theta]
    terms, plain = [*free, *more], bool(free) and not more and all(_is_plain(model, rv) for rv in free)
    transformed = any(model.rvs_to_transforms[rv] is not None for rv in free)
    logps = [
        model.logp(terms, jacobian=jacobian) if terms else pt.zeros(())
        for jacobian in (() if plain else (True, False) if transformed else (True,))
    ]
    initial = _initial(model, strategies)
    # A user's density or transform can close over data, which then shows only in the graphs made from it.
    originals = {id(variable.container): variable for variable in known}
    for variable in filter(_is_data, [*shared_inputs([*logps, *theta]), *shared_inputs(initial)]):
        originals.setdefault(id(variable.container), variable)
    data = list(originals.values())
    numbers = [variable.get_value() for variable in data]
    # PyMC builds the initial point from clones of the data variables, which keep their storage.
    clones = {v: originals[id(v.container)] for v in filter(_is_data, shared_inputs(initial))}
    initial = graph_replace(initial, clones) if clones else initial
    weighted = sum(((c * part).sum() for c, part in zip(cotangents, theta, strict=True)), pt.zeros(()))
    densities = [link(data, values, [logp, *gradient(logp, values)]) for logp in logps] or [
        _product(free, data)
    ]
    programs = {
        "initial": link(data, [], initial),
        "theta": link(data, values, theta),
        "pull": link(data, [*values, *cotangents], gradient(weighted, values)),
        "density": densities[0],
        "declared": densities[-1],
        "report": link(data, values, model.replace_rvs_by_values(named)),
    }

    point = [np.asarray(part, dtype=float) for part in programs["initial"].bind(numbers)()]
    layout = layout_of([part.shape for part in point])
    used = set(free_ancestors(model, tensors))
    structure = Structure(
        programs,
        tuple(rv.name for rv in free),
        layout,
        layout_of([np.shape(part) for part in programs["theta"].bind(numbers)(*point)]),
        tuple(variable.name for variable in named),
        frozenset(variable.name for variable in named if set(free_ancestors(model, [variable])) <= used),
        tuple(
            span for rv, (span, _) in zip(free, layout, strict=True) if isinstance(rv.owner.op, ShrinkageRV)
        ),
    )
    return structure, data[len(known) :]
