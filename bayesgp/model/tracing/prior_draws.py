"""Draws from the prior that a fit was made under."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import Mode

from bayesgp._types import Array
from bayesgp.model.numeric.hyperprior import Hyperprior, join
from bayesgp.model.tracing.linker import graph_work, shared_inputs, unlabelled

# Drawing stops when fewer than one try in this many is kept, which lets five ordered values through.
_RAREST = 300
_FIRST_TRIES = 10 * _RAREST


def draw_prior(model: pm.Model, prior: Hyperprior, draws: int, rng: np.random.Generator) -> Array:
    """Draw u from the prior, at the data that it was read with.

    A transform such as ``ordered`` confines a variable to the values that it can reach. PyMC's own draws
    ignore that, so those that the transform cannot reproduce are rejected.
    """
    if model.potentials:
        raise ValueError(
            "The prior includes a Potential, so it cannot be drawn from. Use a distribution instead."
        )
    names = prior.structure.free
    if not names:
        return np.empty((draws, 0))
    outputs = [unlabelled(output) for name in names for output in _round_trip(model, name)]
    data = {name: value for name, value in prior.data if name}
    givens = {v: v.type.constant_type(v.type, data[v.name]) for v in shared_inputs(outputs) if v.name in data}
    # Interpreting a few hundred draws is quicker than compiling, and rewrites could cancel a round trip.
    mode = Mode(linker="py", optimizer="minimum_compile")
    with graph_work():
        draw = pm.compile([], outputs, random_seed=int(rng.integers(2**63)), mode=mode, givens=givens)
    kept: list[Array] = []
    misses, tries = np.zeros(len(names)), 0
    while len(kept) < draws:
        with np.errstate(all="ignore"):
            parts = draw()
            missed = [not _same(x, back) for x, back in zip(parts[::3], parts[2::3], strict=True)]
        if not any(missed):
            kept.append(join(parts[1::3]))
        misses, tries = misses + missed, tries + 1
        if tries >= max(_FIRST_TRIES, _RAREST * len(kept)):
            raise ValueError(
                f"The transform of {names[misses.argmax()]!r} rules out nearly all of its distribution, so "
                "the prior cannot be drawn from. Build the constraint in, as with a cumulative sum or "
                "pm.Truncated."
            )
    return np.array(kept)


def _round_trip(model: pm.Model, name: str) -> list[Any]:
    """Return a variable, its unconstrained value, and what that maps back to."""
    rv = model[name]
    if (transform := model.rvs_to_transforms[rv]) is None:
        return [rv, rv, rv]
    free = transform.forward(rv, *rv.owner.inputs)
    return [rv, free, transform.backward(free, *rv.owner.inputs)]


def _same(drawn: Array, back: Array) -> bool:
    return bool(np.all((drawn == back) | (np.abs(drawn - back) <= 1e-6 * (1 + np.abs(drawn).max(initial=0)))))
