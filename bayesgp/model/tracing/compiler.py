"""Reading a `Hyperprior` out of a PyMC model, cached by the structure of its graph."""

import pickle
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType

from bayesgp.model.numeric.hyperprior import Hyperprior, Structure, layout_of
from bayesgp.model.priors.shrinkage import ShrinkageRV
from bayesgp.model.tracing.linker import gradient, link, shared_inputs


def read_prior(model: pm.Model, theta: list[Variable]) -> Hyperprior:
    """Compile the prior of the tensors `theta`, with potentials and without unrelated variables."""
    upstream = set(ancestors([*theta, *model.potentials]))
    if upstream.intersection(model.observed_RVs):
        raise ValueError("A hyperparameter or Potential depends on the observed variable, so it is no prior.")
    free = [rv for rv in model.free_RVs if rv in upstream]
    # Behind a free variable, unnamed ones are parts of its distribution, as in a mixture.
    for variable in set(ancestors([*theta, *model.potentials], blockers=free)).difference(free):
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
    request = _Request(model, theta, free, named)
    structure, hidden = _structure(request)
    prior = Hyperprior(structure, tuple((v.name, v.get_value()) for v in (*request.data, *hidden)))
    # The cache keeps the request, and must not keep a user's model alive.
    request.__dict__ = {"key": request.key}
    return prior


def _is_data(variable: Variable) -> bool:
    return isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)


def _content(value: Any) -> Hashable:
    """Identify a value by all that it holds; the repr of a sparse matrix, for one, gives only its size."""
    return np.shape(value), value.tobytes() if isinstance(value, np.ndarray) else pickle.dumps(value)


def _is_random(variable: Variable) -> bool:
    return any(isinstance(x.type, RandomType) for x in variable.owner.inputs)


class _Request:
    """A graph to compile, equal to any other that differs only in the values of its data."""

    def __init__(self, model: pm.Model, theta: list[Variable], free: list[Variable], named: list[Variable]):
        self.model, self.theta, self.free, self.named = model, theta, free, named
        self.data: list[Variable] = []
        self._tokens: dict[Variable, Hashable] = {}
        outputs = [*theta, *model.potentials, *named]
        nodes: list[Hashable] = []
        for node in toposort(outputs):
            nodes.append((node.op, *map(self._token, node.inputs)))
            self._tokens |= {output: (len(nodes), i) for i, output in enumerate(node.outputs)}
        # A random initial value would make fits depend on more than their seed.
        given = {rv: model.rvs_to_initial_values[rv] for rv in free}
        self.initial = {rv: None if isinstance(v, str | Variable) else v for rv, v in given.items()}
        self.key = (
            tuple(nodes),
            tuple(map(self._token, outputs)),
            len(theta),
            tuple(variable.name for variable in named),
            tuple((model.rvs_to_transforms[rv], repr(np.asarray(self.initial[rv]).tolist())) for rv in free),
        )

    def _token(self, variable: Variable) -> Hashable:
        if variable not in self._tokens:
            if isinstance(variable, Constant):
                token: Any = (variable.type, _content(variable.data))
            elif _is_data(variable):
                self.data.append(variable)
                value = variable.get_value(borrow=True)
                # Whole numbers can be sizes, such as a dimension's length, so their values are structure.
                sizes = None if value.dtype.kind == "f" else _content(value)
                token = (variable.type, value.shape, sizes, len(self.data))
            else:
                token = variable.type
            self._tokens[variable] = token
        return self._tokens[variable]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and self.key == other.key


@lru_cache(maxsize=64)
def _structure(request: _Request) -> tuple[Structure, list[Variable]]:
    """Return the programs, and the data that they take after the request's own."""
    model, free = request.model, request.free
    values = [model.rvs_to_values[rv] for rv in free]
    theta = [part.astype("float64") for part in model.replace_rvs_by_values(request.theta)]
    cotangents = [part.type() for part in theta]
    terms = [*free, *model.potentials]
    transformed = any(model.rvs_to_transforms[rv] is not None for rv in free)
    logps = [
        model.logp(terms, jacobian=jacobian) if terms else pt.zeros(())
        for jacobian in ((True, False) if transformed else (True,))
    ]
    initial = make_initial_point_expression(
        free_rvs=free,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=request.initial,
        return_transformed=True,
    )
    # A user's density or transform can close over data, which then shows only in the graphs made from it.
    originals = {id(variable.container): variable for variable in request.data}
    for variable in filter(_is_data, [*shared_inputs([*logps, *theta]), *shared_inputs(initial)]):
        originals.setdefault(id(variable.container), variable)
    data = list(originals.values())
    numbers = [variable.get_value() for variable in data]
    # PyMC builds the initial point from clones of the data variables, which keep their storage.
    clones = {v: originals[id(v.container)] for v in filter(_is_data, shared_inputs(initial))}
    initial = graph_replace(initial, clones) if clones else initial
    weighted = sum(((c * part).sum() for c, part in zip(cotangents, theta, strict=True)), pt.zeros(()))
    densities = [link(data, values, [logp, *gradient(logp, values)]) for logp in logps]
    programs = {
        "initial": link(data, [], initial),
        "theta": link(data, values, theta),
        "pull": link(data, [*values, *cotangents], gradient(weighted, values)),
        "density": densities[0],
        "declared": densities[-1],
        "report": link(data, values, model.replace_rvs_by_values(request.named)),
    }

    def drivers(outputs: list[Variable]) -> set[Variable]:
        return set(ancestors(outputs, blockers=free)).intersection(free)

    point = [np.asarray(part, dtype=float) for part in programs["initial"].bind(numbers)()]
    layout = layout_of([part.shape for part in point])
    used = drivers(request.theta)
    structure = Structure(
        programs,
        tuple(rv.name for rv in free),
        layout,
        layout_of([np.shape(part) for part in programs["theta"].bind(numbers)(*point)]),
        tuple(variable.name for variable in request.named),
        frozenset(variable.name for variable in request.named if drivers([variable]) <= used),
        tuple(
            span for rv, (span, _) in zip(free, layout, strict=True) if isinstance(rv.owner.op, ShrinkageRV)
        ),
    )
    return structure, data[len(request.data) :]
