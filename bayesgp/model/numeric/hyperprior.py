"""A model's prior as plain functions of one unconstrained vector u. Needs no PyMC."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesgp._types import Array
from bayesgp.model.numeric.program import Program

#: Where each tensor lies in a flat vector, and its shape.
type Layout = tuple[tuple[slice, tuple[int, ...]], ...]


def layout_of(shapes: list[tuple[int, ...]]) -> Layout:
    """Lay tensors end to end."""
    edges = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)]).tolist()
    return tuple((slice(edges[i], edges[i + 1]), shape) for i, shape in enumerate(shapes))


def split(flat: Array, layout: Layout) -> list[Any]:
    """Cut a flat vector into its tensors."""
    return [flat[span].reshape(shape) if shape else flat[span.start] for span, shape in layout]


def join(parts: Any) -> Array:
    """Put tensors into one flat vector."""
    return np.concatenate(parts, axis=None, dtype=float) if len(parts) else np.empty(0)


@dataclass(frozen=True, eq=False)
class Structure:
    """What all models with one prior graph share, whatever their data."""

    programs: dict[str, Program]
    #: The free variables, in u's order.
    free: tuple[str, ...]
    u_layout: Layout
    theta_layout: Layout
    #: What the "report" program returns: free variables and deterministics.
    reported: tuple[str, ...]
    #: Those of `reported` that mean something when the prior is ignored.
    informed: frozenset[str]
    #: The parts of u whose deviations from their mean share a learned spread.
    shared_spread: tuple[slice, ...] = ()


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """The map from u to θ, and the prior density of u."""

    structure: Structure
    #: The model's data variables, by name, in the order that the programs take them.
    data: tuple[tuple[str | None, Any], ...]
    #: The density of u is the model's, stretched by this factor about `center`.
    width: float = 1.0
    center: Any = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the bound functions, which cannot be pickled.
        return type(self), (self.structure, self.data, self.width, self.center)

    @cached_property
    def _run(self) -> dict[str, Callable[..., tuple[Any, ...]]]:
        values = [value for _, value in self.data]
        return {name: program.bind(values) for name, program in self.structure.programs.items()}

    def with_data(self, **values: Any) -> Self:
        """Copy the prior with other values for some data variables."""
        data = tuple((name, np.asarray(values[name]) if name in values else old) for name, old in self.data)
        return replace(self, data=data)

    @cached_property
    def initial(self) -> Array:
        """The model's initial point."""
        return join(self._run["initial"]())

    def theta(self, u: Array) -> Array:
        """Return the GP's hyperparameters."""
        return join(self._run["theta"](*split(u, self.structure.u_layout)))

    def pull_back(self, u: Array, gradient: Array) -> Array:
        """Turn a gradient for θ into one for u."""
        structure = self.structure
        return join(
            self._run["pull"](*split(u, structure.u_layout), *split(gradient, structure.theta_layout))
        )

    def unstretched(self, u: Any) -> Any:
        """Return where the model's own density is that of u, up to a constant factor."""
        return u if self.width == 1 else self.center + (u - self.center) / self.width

    def log_density(self, u: Array, jacobian: bool = True) -> tuple[float, Array]:
        """Return the log prior and its gradient: of u or, with no Jacobian, of the declared variables."""
        value, *gradient = self._run["density" if jacobian else "declared"](
            *split(self.unstretched(u), self.structure.u_layout)
        )
        return float(value), join(gradient) / self.width

    def report(self, u: Array) -> dict[str, Any]:
        """Return the model's named variables."""
        values = self._run["report"](*split(u, self.structure.u_layout))
        return dict(zip(self.structure.reported, values, strict=True))
